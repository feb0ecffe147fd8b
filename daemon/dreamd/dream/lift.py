"""Lifts what recurs across a person's projects into their own scope."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.dream import rem
from dreamd.dream.claims import Claim
from dreamd.dream.deep import hold_for_review
from dreamd.dream.snapshot import memory_vectors
from dreamd.models.embedder import Vectors
from dreamd.skeptic.grounding import load_testimony
from dreamd.skeptic.holds import questions_asked
from dreamd.skeptic.matching import Neighbours, about_the_same_person
from dreamd.skeptic.proposals import Add, Promote, Reinforce
from dreamd.skeptic.review import Review
from dreamd.store.inbox import load_items
from dreamd.store.memories import load_memories, newest_first
from dreamd.store.records import Memory
from dreamd.store.tables import in_scope, inbox, is_lasting, memories
from dreamd.text.compare import content_terms, ends, is_first_person, says_the_same

_OF_THIS_PLACE = re.compile(r"\b(?:here|this (?:repo\w*|project|code\w*|app|service|package|folder))\b", re.I)
# Two projects may share a port or a database by chance. A rule, a taste or a fact about oneself belongs to the person.
_PROJECTS_FOR_PERSONAL, _PROJECTS_FOR_OTHER = 2, 3


def review_lift(connection: Connection, settings: Settings, person: str, now: datetime) -> Review:
    in_projects = load_memories(connection, memories.c.person == person, memories.c.scope != person, is_lasting)
    vectors: dict[str, Vectors] = {}
    for scope in {memory.scope for memory in in_projects}:
        vectors |= memory_vectors(connection, scope)
    claims = list(_recurring([memory for memory in in_projects if memory.id in vectors], vectors, settings))
    claims.sort(key=lambda claim: claim.said_at)

    testimony = load_testimony(connection, person, (source for claim in claims for source in claim.sources))
    asked = questions_asked(load_items(connection, in_scope(inbox, person)))
    review = Review(load_memories(connection, in_scope(memories, person)), testimony, now, settings.zone, asked=asked)
    lifted = []
    for proposal in rem.propose(claims, review, memory_vectors(connection, person), person, settings.embedding, now):
        if review.consider(proposal) and isinstance(proposal, Add | Reinforce):
            lifted.append(review.changes[-1].new.id)
    for memory_id in lifted:
        if review.memories[memory_id].status == "current" and not review.memories[memory_id].lasting:
            review.consider(Promote(memory_id, "it holds in several projects"))
    hold_for_review(review, settings)
    return review


def _recurring(found: Sequence[Memory], vectors: dict[str, Vectors], settings: Settings) -> Iterator[Claim]:
    by_id = {memory.id: memory for memory in found}
    neighbours = Neighbours(len(found))
    for memory in found:
        neighbours.add(memory.id, vectors[memory.id])
    taken: set[str] = set()
    for memory in found:
        if memory.id in taken or memory.corrective or _OF_THIS_PLACE.search(memory.statement):
            continue
        near = [(by_id[key], cosine) for key, cosine in neighbours.nearest(vectors[memory.id])]
        near = [(other, cosine) for other, cosine in near if about_the_same_person(memory, other)]
        same = [
            other
            for other, cosine in near
            if says_the_same(memory.statement, other.statement, close=cosine >= settings.embedding.same_above)
            and not _OF_THIS_PLACE.search(other.statement)
        ]
        taken |= {other.id for other in same}
        personal = memory.kind in ("rule", "preference") or is_first_person(memory.statement)
        needed = _PROJECTS_FOR_PERSONAL if personal else _PROJECTS_FOR_OTHER
        disputed = any(
            ends(memory.statement, other.statement, newer_as_said=other.sources[0].quote) for other, _ in near
        )
        if len({other.scope.split("/")[1] for other in same}) >= needed and not disputed:
            # The words that all of the projects bear out.
            least = min(same, key=lambda other: len(content_terms(other.statement)))
            yield Claim(
                ids=(),
                statement=least.statement,
                speaker=least.speaker,
                kind=least.kind,
                worth=max(other.worth for other in same),
                explicit=any(other.explicit for other in same),
                sources=newest_first(source for other in same for source in other.sources),
                vector=vectors[least.id],
            )
