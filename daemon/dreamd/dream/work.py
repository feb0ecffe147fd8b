"""Works out for one dream which sessions wait, who reads them, and what has been read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from sqlalchemy import Connection

from dreamd.caches import clear_caches
from dreamd.checkouts import project_root
from dreamd.config.schema import Settings
from dreamd.dream.edits import Draft
from dreamd.dream.snapshot import take_snapshot
from dreamd.intake.readers.content import without_own_memory
from dreamd.logs import progress
from dreamd.models.embedder import CachingEmbedder, Embedder
from dreamd.models.routing import CONFIGURED, model_for, models_allowed
from dreamd.offline.claims import Claim, Turns, select_claims
from dreamd.offline.propose import propose
from dreamd.scopes import person_of
from dreamd.store.backlog import (
    Batch,
    Waiting,
    backlog_ids,
    drop_batches_by_id,
    load_batches,
    sessions_set_aside,
    waiting_sessions,
)
from dreamd.store.database import Store
from dreamd.store.evidence import in_order_said, load_messages, turns_before
from dreamd.store.runs import last_by_hand
from dreamd.store.scopes import directories_of
from dreamd.text.clean import clean
from dreamd.text.redact import redact

_AT_ONCE = 1000
# The claims of more messages than this are not held in memory together.
_SLICE = 10_000
_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "GEMINI.md")
_LONGEST = 40_000


class Work:
    """A scope's waiting sessions, sorted by who reads them. One with a message after `idle_since` is left for later."""

    def __init__(
        self,
        store: Store,
        embedder: Embedder,
        settings: Settings,
        scope: str,
        now: datetime,
        idle_since: datetime | None,
    ) -> None:
        self.store, self.settings, self.scope, self.now = store, settings, scope, now
        self.embedder = CachingEmbedder(embedder)
        self.for_models: dict[str, list[Waiting]] = defaultdict(list)
        """It has each model's sessions by its name, starting with the model that has the oldest."""
        self.without_model: list[int] = []
        self.too_old: list[int] = []
        """An agent would read these messages but for chat.history_days. Only their requests are taken."""
        self._claims: dict[tuple[tuple[int, ...], bool], list[Claim]] = {}
        with store.transaction() as connection:
            allowed = models_allowed(settings.chat)
            orphans = [
                each.id for each in load_batches(connection, scope) if not (each.is_checked or each.model in allowed)
            ]
            drop_batches_by_id(connection, scope, orphans)
            self.files = load_instructions(connection, settings, scope)
            aside = sessions_set_aside(connection, scope)
            waiting = waiting_sessions(connection, scope, idle_since, timedelta(days=settings.chat.history_days))
        self.set_aside = 0
        for session in waiting:
            name = model_for(settings.chat, session.agent) if session.has_evidence else None
            if not name:
                self.without_model += session.message_ids
            elif session.is_old and name != CONFIGURED:
                self.too_old += session.message_ids
            elif session.session in aside:
                self.set_aside += 1
            else:
                self.for_models[name].append(session)

    def batches(self) -> list[Batch]:
        with self.store.transaction() as connection:
            return load_batches(connection, self.scope)

    def draft(self, choose: Callable[[list[Batch]], list[Batch]]) -> tuple[Draft, list[Batch]]:
        """Returns memory as it is now, after the edits that need no model and those of the chosen batches."""
        with self.store.transaction() as connection:
            # This comes first, so that any later change by hand shows at commit.
            by_hand = last_by_hand(connection, person_of(self.scope))
            # A session may have been forgotten since it was found waiting.
            still = backlog_ids(connection, self.scope)
            batches = choose(load_batches(connection, self.scope))
        self.without_model, self.too_old = (
            [key for key in ids if key in still] for ids in (self.without_model, self.too_old)
        )
        is_large = len(self.without_model) > _SLICE
        claims = [*self.claims(self.too_old, only_requests=True), *self.claims([] if is_large else self.without_model)]
        requests = [self.claims(batch.message_ids, only_requests=True) for batch in batches]
        forgets = any(claim.intent.startswith("forget") for each in (claims, *requests) for claim in each)
        with self.store.transaction() as connection:
            snapshot = take_snapshot(connection, self.scope, by_hand, with_below=forgets or is_large)
        draft = Draft(snapshot, self.embedder, self.settings, self.now)
        if is_large:
            self._propose_in_slices(claims, draft)
        else:
            propose(claims, draft)
        for batch, asked in zip(batches, requests, strict=True):
            propose(asked, draft)
            apply_batch(batch, draft)
        return draft, batches

    def claims(self, message_ids: Collection[int], *, only_requests: bool = False) -> list[Claim]:
        ids = tuple(sorted(message_ids))
        if (ids, only_requests) not in self._claims:
            with progress("Finding statements", 0 if only_requests else len(ids)) as advance:
                self._claims[ids, only_requests] = self._find_claims(ids, only_requests, advance)
        return self._claims[ids, only_requests]

    def find_claims_ahead(self) -> None:
        """Finds the claims that need no model for the drafts to come, unless they are too many to keep."""
        if len(self.without_model) <= _SLICE:
            self.claims(self.without_model)

    def _propose_in_slices(self, requests: list[Claim], draft: Draft) -> None:
        """Proposes the requests and the edits that need no model, in the order of their saying, and keeps no claim."""
        with self.store.transaction() as connection:
            ids = in_order_said(connection, self.scope, self.without_model)
        with progress("Finding statements", len(ids)) as advance:
            for start in range(0, len(ids), _SLICE):
                if claims := self._find_claims(sorted(ids[start : start + _SLICE]), False, advance):
                    last = max(claim.said_at for claim in claims)
                    propose([*(each for each in requests if each.said_at <= last), *claims], draft)
                    requests = [each for each in requests if each.said_at > last]
                clear_caches()
        propose(requests, draft)

    def _find_claims(self, ids: Sequence[int], only_requests: bool, advance: Callable[[int], None]) -> list[Claim]:
        found = []
        for start in range(0, len(ids), _AT_ONCE):
            with self.store.transaction() as connection:
                turns = load_turns(connection, self.scope, ids[start : start + _AT_ONCE])
            found += select_claims(turns, self.settings.zone, only_requests=only_requests)
            advance(len(turns.rows))
        return found


def load_turns(connection: Connection, scope: str, ids: Sequence[int]) -> Turns:
    rows = load_messages(connection, scope, ids)
    spoken = [row.id for row in rows if row.origin == "person"]
    return Turns(rows, turns_before(connection, scope, spoken), turns_before(connection, scope, spoken, ["person"]))


def apply_batch(batch: Batch, draft: Draft) -> None:
    draft.refusals += batch.refusals
    for edit in batch.edits:
        # The next batch is read on the supposition that this one's edits will stand.
        draft.consider(edit if edit.verdict else replace(edit, verdict="stands"))


def ready(batches: Iterable[Batch]) -> list[Batch]:
    """Returns the batches that may be committed. Each of a model's batches builds on its earlier ones."""
    by_model = defaultdict(list)
    for batch in batches:
        by_model[batch.model].append(batch)
    checked = [batch for own in by_model.values() for batch in takewhile(lambda each: each.is_checked, own)]
    return sorted(checked, key=lambda batch: batch.id)


def load_instructions(connection: Connection, settings: Settings, scope: str) -> dict[str, str]:
    """Returns the project's instruction files by name, redacted and without dreamd's own block."""
    if scope == person_of(scope):
        return {}
    stored = directories_of(connection, scope)
    directories = {*stored, *(str(project.path) for project in settings.project if project.scope == scope)}
    found: dict[str, str] = {}
    for root in sorted(Path(root) for root in set(map(project_root, directories))):
        for name in _NAMES if root.is_absolute() else ():
            if name not in found and (text := _read(root, name)) and text not in found.values():
                found[name] = text
    return found


def _read(root: Path, name: str) -> str:
    with suppress(OSError, RuntimeError):
        path = (root / name).resolve()
        # A link in a cloned repository must not send any other file of this machine to a model.
        if path.is_file() and path.is_relative_to(root.resolve()) and path.suffix.lower() == ".md":
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return redact(clean(without_own_memory(file.read(_LONGEST))))
    return ""
