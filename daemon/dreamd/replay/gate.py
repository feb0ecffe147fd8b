"""Puts cases to memory as an agent would meet it, and holds the changes of a dream that make one worse."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection

from dreamd.checks import in_groups, is_bookkeeping
from dreamd.config.schema import Settings
from dreamd.models.embedder import Embedder
from dreamd.publish.context import prompt_for
from dreamd.recall.search import Query, recall
from dreamd.recall.vectors import fill_memory_vectors, fill_vectors_holding
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.cases import Case, has_phrase, record_answers, update_case
from dreamd.store.database import Store
from dreamd.store.records import REMOVED, Change, Memory, person_said_since
from dreamd.store.runs import Run
from dreamd.text.analysis import content_terms
from dreamd.text.words import search_terms

RESULTS_READ = 5
Group = Sequence[Change]


@dataclass(frozen=True)
class Answer:
    in_context: bool
    in_recall: bool
    spoilers: tuple[str, ...]
    """These current texts on the question's subject hold what the answer must not."""
    text: str
    """It is the line that answers, or else the first result."""
    bearing: tuple[str, ...]
    """These are the ids of the memories that answer."""
    found: tuple[tuple[str, str], ...]
    """It has what recall gave as current, each after its memory's id or, for a message, its place."""

    @property
    def clean(self) -> bool:
        return not self.spoilers

    @property
    def passes(self) -> bool:
        return self.clean and (self.in_context or self.in_recall)

    def is_worse_than(self, other: "Answer", case: Case) -> bool:
        """Tells whether the answer has regressed in the prompt or in recall.

        An agent that is not told a thing may never search for it. But affirmed memories compete for the prompt's slots,
        and one must not keep the next out.
        """
        if case.origin in ("affirmed", "corrected"):
            return self.passes < other.passes or bool(other.bearing and not self.bearing)
        return self.in_context < other.in_context or self.in_recall < other.in_recall or self.clean < other.clean


@dataclass(frozen=True)
class Replayer:
    connection: Connection
    embedder: Embedder
    settings: Settings
    scope: str
    now: datetime

    @property
    def store(self) -> Store:
        return Store(lambda: nullcontext(self.connection))

    def answers(self, cases: Iterable[Case], unchanged: dict[int, Answer] | None = None) -> dict[int, Answer]:
        """Returns the answers by case. Where `unchanged` has one, recall is not asked again."""
        prompt = {memory.id: memory.text for memory in prompt_for(self.connection, self.settings, self.scope).memories}
        return {case.id: self._answer(case, prompt, (unchanged or {}).get(case.id)) for case in cases}

    def _answer(self, case: Case, prompt: dict[str, str], before: Answer | None) -> Answer:
        found = before.found if before else self._recalled(case)
        texts = {**dict(found), **prompt}
        bearing = [key for key, text in texts.items() if case.must and _bears_on(case, text)]
        # A thumb judged a search, and says nothing of the prompt.
        asked = frozenset() if case.origin == "thumb" else content_terms(case.question)
        relevant = dict(found) | {key: text for key, text in prompt.items() if asked & content_terms(text)}
        return Answer(
            in_context=case.is_answered_by(list(prompt.values())),
            in_recall=case.is_answered_by([text for _, text in found]),
            spoilers=tuple(key for key, text in relevant.items() if case.is_spoilt_by([text])),
            text=next((texts[key] for key in (*bearing, *dict(found))), ""),
            bearing=tuple(key for key in bearing if not key.startswith("#")),
            found=found,
        )

    def _recalled(self, case: Case) -> tuple[tuple[str, str], ...]:
        query = Query(case.question, self.scope, RESULTS_READ)
        results = recall(self.store, self.embedder, self.settings, query, self.now)
        return tuple(
            (each.memory.id if each.memory else f"#{place}", each.text)
            for place, each in enumerate(results)
            if not each.superseded
        )


def _bears_on(case: Case, text: str) -> bool:
    return (any if case.origin == "user" else all)(has_phrase(text, phrase) for phrase in case.must)


@dataclass
class Replay:
    cases: list[Case] = field(default_factory=list)
    before: dict[int, Answer] = field(default_factory=dict)
    after: dict[int, Answer] = field(default_factory=dict)
    retired: dict[int, str] = field(default_factory=dict)
    held: dict[str, str] = field(default_factory=dict)
    """It says for each memory why its changes must wait for a person."""

    def summary(self) -> dict[str, int]:
        counted = [case.id for case in self.cases if case.id not in self.retired]
        scores = {
            name: sum(answers[key].passes for key in counted)
            for name, answers in (("before", self.before), ("after", self.after))
        }
        return (
            {"cases": len(counted), **scores, "held": len(self.held), "retired": len(self.retired)}
            if self.cases
            else {}
        )


def embed_evidence(store: Store, embedder: Embedder, scope: str, cases: Iterable[Case]) -> None:
    """Embeds the waiting messages that could answer or spoil a case, so that recall meets them as it will later."""
    phrases = []
    for case in cases:
        # The phrases that dreamd drew from a memory must stand in one text.
        phrases += [*(case.must if case.origin == "user" else [" ".join(case.must)]), *case.must_not]
    fill_vectors_holding(store, embedder, scope, filter(None, map(search_terms, set(phrases))), RESULTS_READ)


def pass_gate(
    replayer: Replayer, cases: list[Case], changes: Sequence[Change], memories: Mapping[str, Memory]
) -> Replay:
    """Finds the changes that make a case worse, and leaves the store as it was.

    `memories` are as the changes would leave them.
    """
    replay = Replay(cases, replayer.answers(cases))
    groups = in_groups(changes)
    untouched = {
        case.id: replay.before[case.id]
        for case in cases
        if not _may_touch(replayer, case, replay.before[case.id], changes)
    }
    blamed: dict[str, Case] = {}
    with replayer.connection.begin_nested() as trial:
        _apply(replayer, [group for group in groups if _cannot_be_held(group)])
        holdable = [group for group in groups if not _cannot_be_held(group)]
        watched: list[Case] = []
        base: dict[int, Answer] = {}
        while True:
            with replayer.connection.begin_nested() as attempt:
                blamed = dict(_apply_harmless(replayer, holdable, watched, base))
                replay.after = replayer.answers(cases, untouched)
                attempt.rollback()
            replay.retired = {
                case.id: reason for case in cases if (reason := _staleness(replayer, case, replay, memories))
            }
            worse = [case for case in cases if replay.after[case.id].is_worse_than(replay.before[case.id], case)]
            if not (more := [case for case in worse if case.id not in replay.retired and case not in watched]):
                break
            watched += more
            base = replayer.answers(watched)
        trial.rollback()
    replay.held = {key: f"it makes the answer to replay case {case.id} worse" for key, case in blamed.items()}
    return replay


def record_replay(connection: Connection, run: Run, replay: Replay) -> None:
    for case in replay.cases:
        before, after = replay.before[case.id], replay.after[case.id]
        if reason := replay.retired.get(case.id):
            update_case(connection, case, retired_because=reason, run_id=run.id)
            continue
        if not {*after.bearing} <= {*case.memory_ids}:
            update_case(connection, case, memory_ids=sorted({*case.memory_ids, *after.bearing}))
        record_answers(connection, run, case, (before.passes, before.text), (after.passes, after.text))


def _apply_harmless(
    replayer: Replayer, groups: Sequence[Group], cases: Sequence[Case], base: Mapping[int, Answer]
) -> Iterator[tuple[str, Case]]:
    """Applies the groups by halving. Yields each that stays out, as its first memory's id and the case it spoils."""
    with replayer.connection.begin_nested() as attempt:
        _apply(replayer, groups)
        answers = replayer.answers(cases) if cases and groups else base
        if not (spoilt := next((case for case in cases if answers[case.id].is_worse_than(base[case.id], case)), None)):
            return
        attempt.rollback()
    if len(groups) == 1:
        yield groups[0][0].new.id, spoilt
    else:
        for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
            yield from _apply_harmless(replayer, half, cases, base)


def _apply(replayer: Replayer, groups: Sequence[Group]) -> None:
    changes = [change for group in groups for change in group]
    ledger.commit(replayer.connection, changes, run_id=None, actor="replay", now=replayer.now)
    fill_memory_vectors(replayer.store, replayer.embedder, person_of(replayer.scope))


def _cannot_be_held(group: Group) -> bool:
    """Tells whether the group is a person's newer word, or the passing of a date."""
    return any(
        change.operation == "expire"
        or (
            change.operation in ("supersede", "dispute", "forget")
            and any(each.origin == "person" for each in change.evidence)
        )
        for change in group
    )


def _may_touch(replayer: Replayer, case: Case, before: Answer, changes: Sequence[Change]) -> bool:
    """Tells whether recall could now differ: a memory that it gave has changed, or one like the question has."""
    given, asked = {key for key, _ in before.found}, content_terms(case.question)
    if any(change.new.id in given for change in changes):
        return True
    if not (texts := [change.new.text for change in changes if not is_bookkeeping(change)]):
        return False
    if any(3 * len(asked & content_terms(text)) >= len(asked) for text in texts):
        return True
    cosines = replayer.embedder.embed(texts) @ replayer.embedder.embed([case.question])[0]
    return bool(cosines.max() >= replayer.settings.embedding.related_above)


def _staleness(replayer: Replayer, case: Case, replay: Replay, memories: Mapping[str, Memory]) -> str | None:
    if case.until and case.until < replayer.now.astimezone(replayer.settings.zone).date():
        return "its date has passed"
    after = replay.after[case.id]
    if after.passes and case.origin == "user" and not after.is_worse_than(replay.before[case.id], case):
        return None
    for key in (*case.memory_ids, *replay.before[case.id].bearing):
        memory = memories.get(key)
        if memory and memory.status == "expired":
            return "its memory has come to an end"
        if memory and (memory.status in REMOVED or _was_replaced_by_a_person(memory, memories)):
            return "a person has changed the fact"
    said_since = (
        person_said_since(memories[key].sources, case.created_at) for key in after.spoilers if key in memories
    )
    return "a person has changed the fact" if any(said_since) else None


def _was_replaced_by_a_person(memory: Memory, memories: Mapping[str, Memory]) -> bool:
    """Tells whether a person's words ended the memory. One that was only merged into another has no end."""
    successor = memories.get(memory.superseded_by or "")
    return bool(memory.true_until and successor and successor.sources[0].origin == "person")
