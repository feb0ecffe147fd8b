"""REM: sets each claim against what is already remembered, and proposes what follows."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from dreamd.config.schema import Embedding
from dreamd.dream.claims import Claim
from dreamd.dream.matching import Neighbours, about_the_same_person
from dreamd.models.embedder import Vectors
from dreamd.skeptic.proposals import Add, Proposal, Reinforce, Relate, Revise, Supersede
from dreamd.store.records import Memory
from dreamd.text.compare import content_terms, ends, says_the_same

_MOST_RELATIONS = 3
# No vowels and no digits, so that an id never spells a word or looks like a value.
_ID_LETTERS = "bcdfghjklmnpqrstvwxz"
# A passing remark must not retire what a person meant to last.
_WORTH_TO_REPLACE = 0.5


def propose(
    claims: Sequence[Claim],
    memories: Mapping[str, Memory],
    vectors: Mapping[str, Vectors],
    scope: str,
    thresholds: Embedding,
    now: datetime,
) -> Iterator[Proposal]:
    """`memories` must reflect each proposal that was passed before the next is drawn: later claims build on it."""
    neighbours = Neighbours(len(vectors) + len(claims))
    for memory_id, vector in vectors.items():
        neighbours.add(memory_id, vector)
    for claim in claims:
        near = [
            (memories[key], cosine)
            for key, cosine in neighbours.nearest(claim.vector)
            if about_the_same_person(memories[key], claim) and memories[key].kind != "insight"
        ]
        same = next(
            (
                memory
                for memory, cosine in near
                if says_the_same(memory.statement, claim.statement, close=cosine >= thresholds.same_above)
                and not _returns_to(claim, memory, memories)
            ),
            None,
        )
        if same:
            memory_id = same.id
            yield Reinforce(same.id, claim.sources, claim.worth, claim.explicit)
            may_reword = (
                same.speaker == claim.speaker and same.tier != "core" and not (claim.distilled and same.kind == "rule")
            )
            if may_reword and content_terms(same.statement) < content_terms(claim.statement):
                yield Revise(same.id, claim.text, claim.sources, claim.distilled)
        else:
            memory_id = new_memory_id(scope, claim.sources[0].message_id, claim.text)
            yield Add(_memory_of(claim, memory_id, scope, now), claim.distilled)
            if memory_id not in memories:
                continue
            neighbours.add(memory_id, claim.vector)
        yield from _contradictions(memory_id, [memory.id for memory, _ in near if memory is not same], memories)
        if not same and memories[memory_id].status == "current":
            related = [memory.id for memory, cosine in near if cosine >= thresholds.related_above]
            for other_id in [key for key in related if memories[key].status == "current"][:_MOST_RELATIONS]:
                yield Relate(memory_id, other_id)


def _returns_to(claim: Claim, memory: Memory, memories: Mapping[str, Memory]) -> bool:
    """Going back to an old value starts a new memory; an old statement read late only joins the old one."""
    return memory.superseded_by is not None and claim.said_at >= memories[memory.superseded_by].said_at


def _contradictions(memory_id: str, others: Sequence[str], memories: Mapping[str, Memory]) -> Iterator[Supersede]:
    """Newer wins, by when it was said and not by when it was read."""
    for other_id in sorted(others, key=lambda key: memories[key].said_at):
        older, newer = sorted((memories[other_id], memories[memory_id]), key=lambda memory: memory.said_at)
        if (
            older.status == "current"
            and newer.worth >= min(older.worth, _WORTH_TO_REPLACE)
            and newer.superseded_by != older.id
            and ends(older.statement, newer.statement, newer_as_said=newer.sources[0].quote)
        ):
            yield Supersede(older.id, newer.id)


def new_memory_id(scope: str, message_id: int, text: str) -> str:
    number = int.from_bytes(hashlib.sha256(f"{scope} {message_id} {text}".encode()).digest())
    return "".join(_ID_LETTERS[number // 20**place % 20] for place in range(10))


def _memory_of(claim: Claim, memory_id: str, scope: str, now: datetime) -> Memory:
    return Memory(
        id=memory_id,
        scope=scope,
        text=claim.text,
        speaker=claim.speaker,
        kind=claim.kind,
        tier="episodic",
        status="current",
        worth=claim.worth,
        explicit=claim.explicit,
        said_at=claim.said_at,
        touched_at=now,
        sources=claim.sources,
    )
