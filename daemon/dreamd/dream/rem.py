"""REM has a chat model read the waiting sessions in batches, beside the memory. It stores the edits."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from dreamd.config.schema import Chat, Diary
from dreamd.dream.edits import Draft
from dreamd.dream.material import (
    REPLY_SHOWN,
    Turn,
    conversation_lines,
    notebook_for,
    sessions_of,
    shown_text,
    tokens_wanted,
    turns_of,
)
from dreamd.dream.prompt import reading_prompt
from dreamd.dream.recording import Phases
from dreamd.dream.reply import batch_from
from dreamd.dream.second_reading import read_again
from dreamd.dream.work import Work, apply_batch, ready
from dreamd.intake.message import Message
from dreamd.logs import progress
from dreamd.models.backends import ModelError, OutageError, SlowReplyError, UnavailableError
from dreamd.models.chat import CapReachedError, ChatModel, estimate_tokens, room_for_material
from dreamd.models.routing import CONFIGURED, ChatModels, model_for, settings_of, title_of
from dreamd.offline.propose import propose
from dreamd.store.backlog import (
    Batch,
    SessionFailure,
    Waiting,
    add_batch,
    clear_failures_of,
    load_failures,
    record_failure,
    update_batch,
)
from dreamd.store.evidence import load_messages, turns_before
from dreamd.store.records import is_evidence

# Of conversation, however large the window is. In a longer batch a model overlooks more.
MOST_BATCH_TOKENS = 16_000
_MOST_FAILED_RETRIES = 2
_MOST_FAILED_READINGS = 3
# The tokens of a full notebook, and the shares of the talk that the replies and the second reading come to.
_NOTEBOOK, _REPLIES, _READ_AGAIN = 3000, 0.1, 0.5


class Rem:
    """One model's reading of its share of a scope's sessions."""

    def __init__(self, work: Work, name: str, chat: ChatModel) -> None:
        self._work, self._name, self._chat = work, name, chat
        self._room = room_for_material(chat.settings, reading_prompt(work.settings.diary).instructions)
        self._draft: Draft | None = None
        self._answered = False
        self._needs_checking = False
        self._slowest = 0.0

    def read(self, title: str, *, only_full: bool) -> None:
        """Raises the first failure, once it has read what it can. With `only_full`, the last, partial batch waits."""
        work, sessions = self._work, self._work.for_models.get(self._name, [])
        with work.store.transaction() as connection:
            known = load_failures(connection, work.scope)
        failures: list[tuple[list[str], ModelError]] = []
        try:
            with progress(
                f"{work.scope}: reading with {title}", sum(len(each.message_ids) for each in sessions)
            ) as advance:
                for group in _groups(sessions, known):
                    if group[0].session not in known or len(failures) < _MOST_FAILED_RETRIES:
                        failures += filter(None, [self._read_group(group, only_full, advance)])
        finally:
            with work.store.transaction() as connection:
                for failed, error in failures:
                    record_failure(connection, work.scope, failed, str(error), proven=self._answered)
        if failures:
            raise failures[0][1]

    def _read_group(
        self, group: Sequence[Waiting], only_full: bool, advance: Callable[[int], None]
    ) -> tuple[list[str], ModelError] | None:
        """Ends at the first batch that fails, and returns its sessions with the error."""
        upcoming, waiting = self._turns(group), deque[Turn]()
        while True:
            room = min(
                MOST_BATCH_TOKENS, self._room - min(self._room // 2, tokens_wanted(self._memory, self._work.files))
            )
            turns: list[Turn] = []
            while waiting or (waiting := deque(next(upcoming, ()))):
                if turns and waiting[0].tokens > room:
                    break
                room -= waiting[0].tokens
                turns.append(waiting.popleft())
            if not turns or (only_full and not waiting):
                return None
            try:
                self._read_batch(turns)
            except UnavailableError:
                raise
            except ModelError as error:
                return sessions_of(turns), error
            advance(sum(len(turn.covers) for turn in turns))

    def _read_batch(self, turns: Sequence[Turn]) -> None:
        work, draft, tokens = self._work, self._memory, sum(turn.tokens for turn in turns)
        # Edits that cannot have their second reading cannot be committed either.
        if self._needs_checking:
            self._chat.meter.require_room(2, 3 * tokens, 2 * self._slowest)
        propose(work.claims([key for turn in turns for key in turn.covers], only_requests=True), draft)
        notebook = notebook_for(draft, work.files, turns, self._room - tokens)
        material = "\n".join([*notebook.lines(draft), *conversation_lines(turns, work.settings.zone)])
        states = {entry.state for entry in notebook.entries.values()}
        prompt = reading_prompt(work.settings.diary, states, files=bool(notebook.files))
        started = time.monotonic()
        try:
            reply = self._chat.ask(prompt, material)
        except ModelError:
            self._draft = None  # it holds this batch's requests
            raise
        self._answered, self._slowest = True, max(self._slowest, time.monotonic() - started)
        with work.store.transaction() as connection:
            batch = add_batch(connection, work.scope, batch_from(reply, self._name, turns, notebook, draft))
            clear_failures_of(connection, work.scope, sessions_of(turns))
        if batch:
            apply_batch(batch, draft)
            self._needs_checking |= not batch.is_checked
        else:
            self._draft = None

    @property
    def _memory(self) -> Draft:
        """Returns the memory after this model's own batches, and those of others that are sure to be committed."""
        if self._draft is None:

            def choose(stored: list[Batch]) -> list[Batch]:
                checked = {batch.id for batch in ready(stored)}
                return [batch for batch in stored if batch.model == self._name or batch.id in checked]

            self._draft, batches = self._work.draft(choose)
            self._needs_checking = not all(batch.is_checked for batch in batches)
        return self._draft

    def _turns(self, sessions: Sequence[Waiting]) -> Iterator[list[Turn]]:
        for session in sessions:
            with self._work.store.transaction() as connection:
                rows = load_messages(connection, self._work.scope, session.message_ids)
                before = turns_before(connection, self._work.scope, (row.id for row in rows if row.origin == "person"))
            yield turns_of(rows, before, self._room // 2)


def _groups(sessions: Sequence[Waiting], known: Mapping[str, SessionFailure]) -> list[list[Waiting]]:
    """Puts sessions on which the model has failed into small groups of their own, so that one cannot block the rest."""
    suspects = sorted(
        (each for each in sessions if each.session in known), key=lambda each: -known[each.session].batch_size
    )
    groups = []
    while suspects:
        size = known[suspects[0].session].batch_size
        groups.append(suspects[:size])
        del suspects[:size]
    return list(filter(None, [*groups, [each for each in sessions if each.session not in known]]))


@dataclass
class ReadingResult:
    cap: str | None = None
    """It names the cap that ended the work early."""
    failures: dict[str, str] = field(default_factory=dict)
    """It has each failed model's reason, by the model's name."""


def read_sessions(
    work: Work,
    models: ChatModels,
    phases: Phases,
    down: dict[str, str],
    only_full: Collection[str] = (),
    *,
    check: bool = True,
) -> ReadingResult:
    """Has each chat model read its sessions and, with `check`, give its edits the second reading.

    A model in `down` is not called, and one that turns out to be unavailable is added to it. Those in `only_full` read
    only full batches.
    """
    outcome = ReadingResult()
    unchecked = [batch.model for batch in work.batches() if not batch.is_checked]
    for name in dict.fromkeys([*unchecked, *work.for_models]):
        for phase in ("rem", "deep") if check else ("rem",):
            try:
                if name in down:
                    raise UnavailableError(down[name])
                with phases.timing(phase):
                    if phase == "deep":
                        _check(work, models, name)
                    elif not outcome.cap:
                        title = title_of(models.settings, name)
                        Rem(work, name, models.get(name)).read(title, only_full=name in only_full)
            except CapReachedError as cap:
                outcome.cap = outcome.cap or str(cap)
            except ModelError as error:
                outcome.failures.setdefault(name, str(error))
                down |= {name: str(error)} if isinstance(error, UnavailableError) else {}
    return outcome


def _check(work: Work, models: ChatModels, name: str) -> None:
    if not any(batch.model == name and not batch.is_checked for batch in work.batches()):
        return
    try:
        own = [batch for batch in work.batches() if batch.model == name]
        for checked in read_again(models.get(name), work.store, work.scope, own, work.settings):
            # If only some were stored, the next dream would ask about the rest in a new prompt, and pay again.
            with work.store.transaction() as connection:
                for batch in checked:
                    update_batch(connection, work.scope, batch)
    except ModelError as error:
        if not isinstance(error, UnavailableError | OutageError | SlowReplyError):
            _count_failure(work, name)
        raise


def _count_failure(work: Work, name: str) -> None:
    """Counts a failed second reading. After several the edits go to the person, so that they block nothing."""
    batch = next((each for each in work.batches() if each.model == name and not each.is_checked), None)
    if batch is None:
        return
    batch = replace(batch, failures=batch.failures + 1)
    if batch.failures >= _MOST_FAILED_READINGS:
        reason = "the model keeps failing to give it a second reading"
        edits = (edit if edit.verdict else replace(edit, verdict="stands", hold_reason=reason) for edit in batch.edits)
        batch = replace(batch, edits=tuple(edits))
    with work.store.transaction() as connection:
        update_batch(connection, work.scope, batch)


def estimate_waiting(work: Work) -> tuple[int, int]:
    """Returns the calls and tokens for a scope's backlog."""
    talk: Counter[str] = Counter()
    for name, sessions in work.for_models.items():
        for session in sessions:
            with work.store.transaction() as connection:
                rows = load_messages(connection, work.scope, session.message_ids)
                before = turns_before(connection, work.scope, (row.id for row in rows if row.origin == "person"))
            talk[name] += sum(turn.tokens for turn in turns_of(rows, before, MOST_BATCH_TOKENS))
    return _cost(work.settings.chat, talk)


def estimate_first_dream(messages: Iterable[Message], settings: Chat, now: datetime) -> tuple[int, int]:
    """Returns the calls and tokens for messages that are not stored yet, over all of their scopes."""
    talk: dict[str | None, Counter[str]] = {}
    replies: dict[str, str] = {}
    for message in messages:
        name = model_for(settings, message.agent)
        if not name or (name != CONFIGURED and now - (message.time or now) > timedelta(days=settings.history_days)):
            continue
        if is_evidence(message.origin, message.kind):
            shown = replies.pop(message.session, "") + shown_text(message.text, message.kind)
            talk.setdefault(message.scope, Counter())[name] += estimate_tokens(shown)
        elif message.origin == "agent":
            replies[message.session] = message.text[-REPLY_SHOWN:]
    costs = [_cost(settings, each) for each in talk.values()]
    return sum(calls for calls, _ in costs), sum(tokens for _, tokens in costs)


def _cost(settings: Chat, talk: Mapping[str, int]) -> tuple[int, int]:
    calls = tokens = 0
    instructions = reading_prompt(Diary()).instructions
    for name, said in talk.items():
        room = room_for_material(settings_of(settings, name), instructions)
        notebook = min(_NOTEBOOK, room // 2)
        batches = math.ceil(said / min(MOST_BATCH_TOKENS, room - notebook))
        readings = math.ceil(said * _READ_AGAIN / min(MOST_BATCH_TOKENS, room))
        calls += batches + readings
        tokens += round(said * (1 + _REPLIES + _READ_AGAIN)) + batches * estimate_tokens(instructions)
        tokens += (batches - 1) * notebook
    return calls, tokens
