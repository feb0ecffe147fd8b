"""Applies edits to a copy of a scope's memory. Each becomes changes, a hold for a person, or a refusal."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, assert_never

from dreamd.checks import (
    Neighbours,
    about_the_same_person,
    fault_of_statement,
    in_groups,
    inbox_key,
    inbox_keys,
    insights_on,
    overruled_by_agent,
)
from dreamd.config.schema import Settings
from dreamd.dream import skeptic
from dreamd.dream.rulings import Rulings
from dreamd.dream.scores import is_sure
from dreamd.dream.snapshot import Snapshot
from dreamd.models.embedder import CachingEmbedder
from dreamd.models.vectors import Vectors
from dreamd.scopes import lineage, person_of
from dreamd.store.edits import Add, Again, Edit, Line, Merge, Replace, Retire
from dreamd.store.memories import one_for_each_message
from dreamd.store.records import (
    FIX,
    NOTED_WORTH,
    REMOVED,
    Change,
    Hold,
    Memory,
    Operation,
    Refusal,
    Source,
    person_said_since,
    removed_as,
)
from dreamd.text.changes import text_key
from dreamd.text.words import sentences

_MOST_RELATIONS = 3
_LIVE = ("current", "faded")
_RETIRING: dict[str, Operation] = {"expired": "expire", "disputed": "dispute", "forgotten": "forget"}


class Draft:
    """A scope's memories as they would be after the changes passed so far. It writes nothing."""

    def __init__(self, snapshot: Snapshot, embedder: CachingEmbedder, settings: Settings, now: datetime) -> None:
        self.scope, self.person = snapshot.scope, person_of(snapshot.scope)
        self.embedder, self.settings, self.now = embedder, settings, now
        self.memories = {memory.id: memory for memory in snapshot.memories}
        self.inherited = {memory.id: memory for memory in snapshot.inherited}
        self.reopened = set(snapshot.reopened)
        self.changes: list[Change] = []
        self.holds: list[Hold] = []
        self.refusals: list[Refusal] = []
        self.snapshot = snapshot
        self._asked = inbox_keys(snapshot.items)
        self._rulings = self._rulings_in_sight()
        rejected = (change for item in snapshot.items if item.status == "rejected" for change in item.changes)
        # A rejected addition becomes a memory, but a rejected rewording leaves only its item.
        reworded = ((each.new.text, each.old.text) for each in rejected if each.operation == "revise" and each.old)
        self._rejected_wordings = {key for new, old in reworded for key in _new_sentences(new, old)}
        self._neighbours = Neighbours()
        for memory_id, vector in snapshot.vectors.items():
            if self.memories[memory_id].status not in REMOVED:
                self._neighbours.add(memory_id, vector)
        self._nearest_to: dict[str, list[str]] = {}
        self._were_lasting = {memory.id for memory in snapshot.memories if memory.lasting}
        self._most_retired = max(5, len(self._were_lasting) // 4)
        self._retired = 0

    def consider(self, edit: Edit) -> None:
        match edit:
            case Add():
                self._add(edit, edit.line)
            case Again():
                self._again(edit)
            case Replace():
                self._replace(edit)
            case Retire():
                self._retire(edit)
            case Merge():
                self._merge(edit)
            case _:
                assert_never(edit)

    def accept(self, *changes: Change, hold_reason: str | None = None) -> bool:
        """Returns whether they passed. What a person has been asked about already is dropped."""
        keys = set(map(inbox_key, changes))
        if keys & self._asked:
            return False
        if hold_reason:
            self._asked |= keys
            self.holds.append(Hold(hold_reason, tuple(map(_as_offered, changes))))
            return False
        for change in changes:
            new = change.new
            self._memories_beside(new)[new.id] = new
            if change.old is None and new.scope == self.scope:
                self._index(new)
        self.changes += changes
        return True

    def refuse(
        self, operation: Operation | Literal["reflect"], text: str, reason: str, evidence: tuple[Source, ...]
    ) -> None:
        self.refusals.append(Refusal(operation, text, reason, evidence))

    def hold_back(self, reason_for: Callable[[Sequence[Change]], str | None]) -> None:
        """Moves to the inbox each group of passed changes for which there is a reason."""
        for group in in_groups(self.changes):
            if reason := reason_for(group):
                self.holds.append(Hold(reason, tuple(group)))
                for change in reversed(group):
                    known = self._memories_beside(change.new)
                    del known[change.new.id]
                    known |= {change.old.id: change.old} if change.old else {}
        held = {id(change) for hold in self.holds for change in hold.changes}
        self.changes = [change for change in self.changes if id(change) not in held]
        # A hold that points at a memory which now waits itself could not be applied first.
        self.holds.sort(key=lambda hold: not any(change.old is None for change in hold.changes))

    def link(self) -> None:
        """Relates each new memory to the older ones nearest to it."""
        for memory_id, akin in self._nearest_to.items():
            memory = self.memories[memory_id]
            related = [key for key in akin if self.memories[key].status == "current"][:_MOST_RELATIONS]
            if related and memory.status == "current":
                self.accept(Change.of("relate", memory, "they are about the same thing", (), related=tuple(related)))

    def vectors_of(self, memories: Sequence[Memory]) -> list[Vectors]:
        """Embeds in one call those that have no stored vector, such as the removed and the waiting lines."""
        stored = self.snapshot.vectors
        made = iter(self.embedder.embed([each.text for each in memories if each.id not in stored]))
        return [stored[each.id] if each.id in stored else next(made) for each in memories]

    def find(self, memory_id: str | None) -> Memory | None:
        return self.memories.get(memory_id or "") or self.inherited.get(memory_id or "")

    def was_corrected(self, memory: Memory) -> bool:
        successor = self.find(memory.superseded_by)
        return bool(successor and successor.ruled_at and memory.true_until)

    @property
    def waiting(self) -> list[Memory]:
        """Returns the new memories that a person has yet to decide on."""
        items = [item for item in self.snapshot.items if item.status == "waiting"]
        groups: list[Collection[Change]] = [*(item.changes for item in items), *(hold.changes for hold in self.holds)]
        return [change.new for changes in groups for change in changes if change.old is None]

    @property
    def contested(self) -> set[str]:
        """Returns the memories that would replace what a person set, on no word of theirs."""
        pairs = [
            (each.memory_id, each.successor_id) for each in self._asked if each.successor_id and not each.by_person
        ]
        return {
            new for old, new in pairs if (each := self.memories.get(old)) and each.ruled_at and each.status == "current"
        }

    def _add(self, edit: Edit, line: Line, hold_reason: str | None = None) -> None:
        if same := edit.by_model and self._saying(line):
            again = Again(same.id, line.sources, line.worth, kind=line.kind, by_model=True)
            self._again(replace(again, verdict=edit.verdict, objection=edit.objection))
            return
        change, reason_to_ask = self._addition(edit, line)
        if change:
            self.accept(change, hold_reason=hold_reason or reason_to_ask)

    def _addition(self, edit: Edit, line: Line) -> tuple[Change | None, str | None]:
        """Returns the change, unless it is refused, and any reason to hold it."""
        sources = one_for_each_message(line.sources)
        memory = Memory(
            id=line.id,
            scope=self.person if line.everywhere and edit.verdict == "stands" else self.scope,
            text=line.text,
            speaker=line.speaker,
            kind=line.kind,
            tier="episodic",
            status="current",
            worth=min(line.worth, NOTED_WORTH) if edit.verdict == "once" else line.worth,
            explicit=line.explicit,
            said_at=sources[0].said_at,
            touched_at=self.now,
            corrective=line.corrective,
            by_model=edit.by_model,
            sources=sources,
        )
        if self.find(line.id):
            return None, None
        removed, reason_to_ask = self._rulings.against_adding(memory)
        if removed:
            # The diary must not repeat what a person wanted gone.
            cited = tuple(replace(source, quote="") for source in sources)
            self.refuse("add", f"a repeat of memory {removed.id}", "a person had set that one aside", cited)
            return None, None
        if fault := _fault(edit, memory):
            self.refuse("add", memory.text, fault, sources)
            return None, None
        reason_to_ask = reason_to_ask or (self._was_rejected(memory.text) if edit.by_model else None)
        reason = "it was asked to be remembered" if memory.explicit else "it may matter later"
        return Change("add", None, memory, reason, sources), edit.hold_reason or reason_to_ask

    def _again(self, edit: Again) -> None:
        memory = self.find(edit.memory_id)
        if not memory or memory.status in REMOVED:
            return
        if edit.verdict == "wrong" and not (edit.text and is_sure(memory)):
            self.refuse("reinforce", edit.text or memory.text, _objection(edit), edit.sources)
            return
        sources = one_for_each_message((*edit.sources, *memory.sources))
        confirms = edit.by_model and edit.verdict == "stands" and not (memory.by_model or memory.ruled_at)
        worth = max(memory.worth, edit.worth) if edit.verdict == "stands" and not edit.hold_reason else memory.worth
        gained = tuple(source for source in sources if source not in memory.sources)
        if gained or confirms or (edit.by_model and worth > memory.worth):
            self.accept(
                Change.of(
                    "reinforce",
                    memory,
                    "it was said again" if gained else "a chat model confirmed it",
                    gained,
                    sources=sources,
                    said_at=sources[0].said_at,
                    touched_at=self.now,
                    worth=worth,
                    explicit=memory.explicit or edit.explicit,
                    corrective=memory.corrective or edit.corrective,
                    kind="rule" if edit.corrective else (confirms and edit.kind) or memory.kind,
                    status="current" if memory.status == "faded" else memory.status,
                    by_model=memory.by_model or confirms,
                )
            )
        memory = self.find(edit.memory_id) or memory
        if edit.text and memory.status == "current":
            change = Change.of("revise", memory, "it was said more fully", edit.sources, text=edit.text)
            if fault := _fault(edit, change.new):
                self.refuse("revise", edit.text, fault, edit.sources)
            elif edit.verdict == "stands" or not is_sure(memory):
                self.accept(change, hold_reason=edit.hold_reason or self._hold_for_rewording(edit, memory, change.new))

    def _hold_for_rewording(self, edit: Again, old: Memory, new: Memory) -> str | None:
        """Returns any reason to ask the person about a model's new words for a line."""
        if not edit.by_model:
            return None
        return (
            _is_the_persons(old)
            or overruled_by_agent(old, replace(old, sources=edit.sources))
            or self._was_rejected(new.text, old.text)
            or self._rulings.against_rewording(old, new, [source.quote for source in edit.sources])
        )

    def _was_rejected(self, text: str, old: str = "") -> str | None:
        is_rejected = not self._rejected_wordings.isdisjoint(_new_sentences(text, old))
        return "you have rejected these words before" if is_rejected else None

    def _replace(self, edit: Replace) -> None:
        memory = self.find(edit.memory_id)
        if isinstance(edit.successor, str):
            added, reason_to_ask, successor = None, edit.hold_reason, self.find(edit.successor)
        elif not memory or memory.status not in _LIVE:
            is_settled = memory and (memory.ruled_at or self.was_corrected(memory))
            self._add(edit, edit.successor, "you have changed the line that it would replace" if is_settled else None)
            return
        elif edit.verdict == "once":
            self.refuse("supersede", memory.text, _objection(edit), edit.successor.sources)
            return
        elif same := self._saying(edit.successor, other_than=memory):
            self._add(edit, edit.successor)
            added, reason_to_ask, successor = (
                None,
                edit.hold_reason,
                self.find(same.id) if edit.verdict == "stands" else None,
            )
        else:
            added, reason_to_ask = self._addition(edit, edit.successor)
            successor = added.new if added else None
        if not memory or not successor or memory.status not in _LIVE:
            return
        evidence = successor.sources[:1]
        fault = _fault_of_ending(memory, successor)
        if fault := fault or (None if about_the_same_person(memory, successor) else "they are about different people"):
            self.refuse("supersede", memory.text, fault, evidence)
            return
        if memory.scope != successor.scope and memory.scope != self.scope:
            # What is said in a project may hold only there, so the wider line is a question of its own.
            if added:
                self.accept(added, hold_reason=reason_to_ask)
            reason_to_ask = f"it holds in all of {memory.scope}, but was taken back here"
            self._retire(
                Retire(memory.id, "expired", "a later statement says otherwise", evidence, hold_reason=reason_to_ask)
            )
            return
        if (
            memory.ruled_at
            and not person_said_since(successor.sources, memory.ruled_at)
            and successor.said_at > memory.ruled_at
        ):
            reason_to_ask = "an agent's note or an undated message contradicts what a person set"
        reason = "it holds in all projects" if successor.scope != memory.scope else "a later statement says otherwise"
        ended = Change.of("supersede", memory, reason, evidence, **memory.ended_by(successor))
        self._end(edit, memory, [*filter(None, [added]), ended], reason_to_ask or overruled_by_agent(memory, successor))

    def _retire(self, edit: Retire) -> None:
        memory = self.find(edit.memory_id)
        if not memory or (edit.by_model and memory.status not in _LIVE):
            return
        operation = _RETIRING[edit.status]
        # From when it was said: whatever the person says after that is new.
        when = edit.sources[0].said_at if edit.sources else self.now
        reason_to_ask = edit.hold_reason
        if edit.by_model:
            word = replace(memory, said_at=when, sources=edit.sources)
            if fault := _objection(edit) or _fault_of_ending(memory, word):
                self.refuse(operation, memory.text, fault, edit.sources)
                return
            if memory.scope != self.scope:
                reason_to_ask = f"it holds in all of {memory.scope}, but was taken back here"
            reason_to_ask = reason_to_ask or (overruled_by_agent(memory, word) if edit.sources else None)
        fields = {"status": "expired", "true_until": when} if operation == "expire" else removed_as(edit.status, when)
        reasons = {memory: edit.reason} | dict.fromkeys(
            insights_on([memory], self.memories.values()), "what it rested on is gone"
        )
        changes = [Change.of(operation, each, reason, edit.sources, **fields) for each, reason in reasons.items()]
        if self._end(edit, memory, changes, reason_to_ask) and edit.status in REMOVED:
            self._rulings = self._rulings_in_sight()

    def _merge(self, edit: Merge) -> None:
        memory, into = self.find(edit.memory_id), self.find(edit.into_id)
        if not (memory and into and memory.status in _LIVE and into.status in _LIVE):
            return
        fault = _objection(edit) or skeptic.fault_of_rewording(memory.text, into.text, [into.text])
        if not about_the_same_person(memory, into):
            fault = "they are about different people"
        if fault:
            self.refuse("merge", memory.text, fault, memory.sources[:1])
            return
        sources = one_for_each_message((*memory.sources, *into.sources))
        kept = Change.of(
            "merge",
            into,
            "another memory said the same",
            memory.sources,
            sources=sources,
            said_at=sources[0].said_at,
            touched_at=self.now,
            worth=max(memory.worth, into.worth),
            explicit=memory.explicit or into.explicit,
            status="current",
        )
        reason = "it is now part of another memory"
        absorbed = Change.of("merge", memory, reason, (), status="superseded", superseded_by=into.id)
        self._end(edit, memory, [kept, absorbed], edit.hold_reason or overruled_by_agent(memory, into))

    def _end(self, edit: Edit, memory: Memory, changes: Sequence[Change], reason_to_ask: str | None) -> bool:
        """Passes changes that take a memory out of the prompt. A model may make only so many in one dream."""
        counts = edit.by_model and memory.id in self._were_lasting
        if counts and self._retired >= self._most_retired:
            reason_to_ask = (
                reason_to_ask or f"the model has already retired {self._most_retired} memories in this dream"
            )
        passed = self.accept(*changes, hold_reason=(edit.by_model and _is_the_persons(memory)) or reason_to_ask)
        self._retired += passed and counts
        return passed

    def _saying(self, line: Line, other_than: Memory | None = None) -> Memory | None:
        """Returns a memory that has the line's very text, where the line would be seen."""
        scopes = [self.person] if line.everywhere else lineage(self.scope)
        known = (*self.memories.values(), *self.inherited.values())
        live = (each for each in known if each.status in _LIVE and each.scope in scopes and each is not other_than)
        return next((each for each in live if text_key(each.text) == text_key(line.text)), None)

    def _rulings_in_sight(self) -> Rulings:
        """Returns what a person has set, corrected or removed, where this scope sees it."""
        known = [each for each in (*self.memories.values(), *self.inherited.values()) if each.id not in self.reopened]
        corrected = [
            replace(each, status="disputed", ruled_at=successor.ruled_at)
            for each in known
            if self.was_corrected(each) and (successor := self.find(each.superseded_by))
        ]
        decided = [each for each in (*known, *corrected) if each.ruled_at and each.scope in lineage(self.scope)]
        return Rulings(decided, self.embedder, self.vectors_of, self.settings.embedding)

    def _index(self, memory: Memory) -> None:
        (vector,) = self.vectors_of([memory])
        near = [] if memory.sources[0].kind == FIX else self._neighbours.nearest(vector)
        self._nearest_to[memory.id] = [
            key
            for key, cosine in near
            if cosine >= self.settings.embedding.related_above and about_the_same_person(self.memories[key], memory)
        ]
        self._neighbours.add(memory.id, vector)

    def _memories_beside(self, memory: Memory) -> dict[str, Memory]:
        return self.memories if memory.scope == self.scope else self.inherited


def _fault(edit: Edit, memory: Memory) -> str | None:
    if edit.by_model:
        return _objection(edit) if edit.verdict == "wrong" else None
    return fault_of_statement(memory.statement, explicit=memory.explicit)


def _objection(edit: Edit) -> str:
    if edit.verdict == "stands":
        return ""
    finding = "it was meant only once" if edit.verdict == "once" else "the person would not stand by it"
    return f"on a second reading, {finding}" + (f" ({edit.objection.rstrip('.')[:200]})" if edit.objection else "")


def _is_the_persons(memory: Memory) -> str | None:
    return "the model wants to change what a person set" if memory.ruled_at or memory.tier == "core" else None


def _fault_of_ending(memory: Memory, later: Memory) -> str | None:
    return "what would end it was said earlier" if later.said_at < memory.said_at else None


def _as_offered(change: Change) -> Change:
    """Makes a new line long-term, so that it is in the prompt as soon as a person accepts it."""
    is_new = change.old is None and is_sure(change.new)
    return replace(change, new=replace(change.new, tier="long-term")) if is_new else change


def _new_sentences(text: str, old: str) -> set[str]:
    return {*map(text_key, sentences(text))} - {*map(text_key, sentences(old))}
