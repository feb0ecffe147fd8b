"""Sets each claim against what is already remembered, and proposes the edits that follow."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from dreamd.checks.matching import about_the_same_person
from dreamd.config.schema import Embedding
from dreamd.models.meaning import repeats, replaces, restates
from dreamd.offline.claims import Claim
from dreamd.offline.objections import corrections_above, removals
from dreamd.scopes import lineage
from dreamd.store.edits import Add, Again, Edit, Line, Replace
from dreamd.store.memories import new_memory_id
from dreamd.store.records import FIX, REMOVED, Memory, Operation, Source, is_news
from dreamd.text.compare import announces_a_change, content_terms, ends, says_the_same
from dreamd.text.subjects import differ_twice

_AMBIGUOUS = "the later statement could replace either of two different memories"
# Beyond these, only the words are compared: each further pair is one more chance of a wrong guess.
_NEAREST_JUDGED = 3
# A passing remark must not retire what a person meant to last.
_WORTH_TO_REPLACE = 0.5


class Draft(Protocol):
    """A scope's memory as the edits so far would leave it. Later claims build on it."""

    scope: str
    memories: dict[str, Memory]
    inherited: dict[str, Memory]

    def nearest(self, text: str) -> list[tuple[Memory, float]]: ...

    def consider(self, edit: Edit) -> None: ...

    def refuse(self, operation: Operation, text: str, reason: str, evidence: tuple[Source, ...]) -> None: ...


def propose(claims: Sequence[Claim], draft: Draft, thresholds: Embedding) -> None:
    for claim in claims:
        if not claim.is_quoted:
            draft.refuse("add", claim.text, "its quote is not in the message that it cites", claim.sources)
        elif claim.states:
            _state(claim, draft, thresholds)
        else:
            for edit in removals(claim, [*draft.memories.values(), *draft.inherited.values()]):
                draft.consider(edit)


def _state(claim: Claim, draft: Draft, thresholds: Embedding) -> None:
    memories, lesson = draft.memories, _is_a_lesson(claim)
    near = [
        (memory, cosine)
        for memory, cosine in draft.nearest(claim.text)
        if about_the_same_person(memory, claim) and memory.kind != "insight" and memory.status not in REMOVED
    ]
    if same := _repeated_by(claim, near, memories, thresholds):
        memory_id = same.id
        may_reword = same.speaker == claim.speaker and same.status == "current" and not (same.ruled_at or same.by_model)
        text = claim.text if may_reword and content_terms(same.statement) < content_terms(claim.statement) else ""
        draft.consider(Again(same.id, claim.sources, claim.worth, text, claim.explicit, lesson, checked=claim.checked))
    else:
        memory_id = new_memory_id(draft.scope, claim.sources[0].message_id, claim.text)
        line = Line(
            memory_id, claim.text, claim.speaker, claim.kind, claim.worth, claim.sources, claim.explicit, lesson
        )
        draft.consider(Add(line, checked=claim.checked))
    if memory_id not in memories or claim.sources[0].kind == FIX:
        return
    others = [memory.id for memory, _ in near if memory is not same and memory.id != memory_id]
    rivals = _rivals(claim, [memories[key] for key in others[:_NEAREST_JUDGED]])
    for found in _contradictions(claim, memory_id, others, memories):
        draft.consider(replace(found, hold_reason=_AMBIGUOUS) if found.memory_id in rivals else found)
    if claim.intent == "correct":
        above = [each for each in draft.inherited.values() if each.scope in lineage(draft.scope)]
        for edit in corrections_above(claim, above):
            draft.consider(edit)


def _is_a_lesson(claim: Claim) -> bool:
    return claim.intent == "correct" and claim.kind == "rule"


def _repeated_by(
    claim: Claim, near: Sequence[tuple[Memory, float]], memories: Mapping[str, Memory], thresholds: Embedding
) -> Memory | None:
    near = [(memory, cosine) for memory, cosine in near if not _returns_to(claim, memory, memories)]
    for place, (memory, cosine) in enumerate(near):
        judge = repeats if place < _NEAREST_JUDGED and claim.sources[0].kind != FIX else says_the_same
        if judge(memory.statement, claim.statement, close=cosine >= thresholds.same_above):
            return memory
    # Looser where a miss costs more: a stale statement would be current again, or a rule would get a copy.
    for memory, _ in near:
        if successor := memories.get(memory.superseded_by or ""):
            if restates(claim.statement, memory.statement) and not restates(claim.statement, successor.statement):
                return memory
        elif claim.kind == memory.kind == "rule" and (claim.intent == "correct" or memory.corrective):
            shorter, longer = sorted((claim.statement, memory.statement), key=lambda text: len(content_terms(text)))
            if claim.sources[0].kind != FIX and restates(longer, shorter):
                return memory
    return None


def _returns_to(claim: Claim, memory: Memory, memories: Mapping[str, Memory]) -> bool:
    """Going back to an old value starts a new memory; an old statement read late only joins the old one."""
    successor = memories.get(memory.superseded_by or "")
    if successor and successor.ruled_at and successor.explicit:
        return is_news(claim.sources, successor.said_at)
    ended_at = successor.said_at if successor else memory.true_until
    return ended_at is not None and claim.said_at >= ended_at


def _contradictions(
    claim: Claim, memory_id: str, others: Sequence[str], memories: Mapping[str, Memory]
) -> Iterator[Replace]:
    """Newer wins, by when it was said and not by when it was read. `others` are nearest first."""
    for other_id in sorted(others, key=lambda key: memories[key].said_at):
        older, newer = sorted((memories[other_id], memories[memory_id]), key=lambda memory: memory.said_at)
        if older.status != "current" or older.id in _successors(newer, memories) or newer.sources[0].kind == FIX:
            continue
        corrects = claim.intent == "correct" if newer.id == memory_id else bool(newer.ruled_at)
        as_said = newer.sources[0].quote
        # Two sentences of one message seldom take each other back.
        if other_id in others[:_NEAREST_JUDGED] and older.sources[0].message_id != newer.sources[0].message_id:
            verdict = replaces(older.statement, newer.statement, as_said, corrects=corrects and other_id == others[0])
        else:
            verdict = "surely" if ends(older.statement, newer.statement, newer_as_said=as_said) else None
            verdict = "perhaps" if verdict and differ_twice(older.statement, newer.statement) else verdict
        in_earnest = corrects or newer.worth >= min(older.worth, _WORTH_TO_REPLACE) or announces_a_change(as_said)
        if verdict == "surely" and in_earnest:
            yield Replace(older.id, newer.id)
        elif older.lasting and (verdict == "surely" or (verdict and in_earnest)):
            yield Replace(older.id, newer.id, hold_reason="the two may contradict each other, or may both be true")


def _rivals(claim: Claim, near: Sequence[Memory]) -> set[str]:
    """A statement changes one thing. If it would end two memories that differ in two, it does not tell which."""
    older = [memory for memory in near if memory.status == "current" and memory.said_at < claim.said_at]
    return {
        memory.id
        for pair in itertools.combinations(older, 2)
        if differ_twice(pair[0].statement, pair[1].statement)
        and all(replaces(each.statement, claim.statement, claim.sources[0].quote) == "surely" for each in pair)
        for memory in pair
    }


def _successors(memory: Memory, memories: Mapping[str, Memory]) -> set[str]:
    found: set[str] = set()
    while (key := memory.superseded_by or "") in memories and key not in found:
        memory = memories[key]
        found.add(memory.id)
    return found
