"""Lifts what recurs across a person's projects into their own scope."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection

from dreamd.checks.authority import planted_by_agent
from dreamd.checks.matching import Neighbours, about_the_same_person
from dreamd.config.schema import Settings
from dreamd.dream.deep import hold_for_review
from dreamd.dream.edits import Draft
from dreamd.dream.snapshot import memory_vectors, take_snapshot
from dreamd.models.embedder import Embedder, RememberingEmbedder, Vectors
from dreamd.offline.claims import Claim
from dreamd.offline.propose import propose
from dreamd.store.memories import load_memories, newest_first
from dreamd.store.records import Change, Memory
from dreamd.store.tables import is_lasting, memories
from dreamd.text.compare import content_terms, ends, is_first_person, says_the_same

_OF_THIS_PLACE = re.compile(r"\b(?:here|this (?:repo\w*|project|code\w*|app|service|package|folder))\b", re.I)
# Two projects may share a port or a database by chance. A rule, a taste or a fact about oneself belongs to the person.
_PROJECTS_FOR_PERSONAL, _PROJECTS_FOR_OTHER = 2, 3


def draft_lift(connection: Connection, embedder: Embedder, settings: Settings, person: str, now: datetime) -> Draft:
    in_projects = load_memories(connection, memories.c.person == person, memories.c.scope != person, is_lasting)
    vectors: dict[str, Vectors] = {}
    for scope in {memory.scope for memory in in_projects}:
        vectors |= memory_vectors(connection, scope)
    claims = list(_recurring([memory for memory in in_projects if memory.id in vectors], vectors, settings))
    claims.sort(key=lambda claim: claim.said_at)

    draft = Draft(take_snapshot(connection, person, None), RememberingEmbedder(embedder), settings, now)
    propose(claims, draft, settings.embedding)
    draft.link()
    for key in dict.fromkeys(change.new.id for change in draft.changes if change.operation in ("add", "reinforce")):
        if (memory := draft.memories[key]).status == "current" and not memory.lasting:
            promotion = Change.of(
                "promote", memory, "it holds in several projects", memory.sources[:1], tier="long-term"
            )
            draft.accept(promotion, hold_reason=planted_by_agent(memory, ()))
    hold_for_review(draft)
    return draft


def _recurring(found: Sequence[Memory], vectors: dict[str, Vectors], settings: Settings) -> Iterator[Claim]:
    by_id = {memory.id: memory for memory in found}
    neighbours = Neighbours()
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
                statement=least.statement,
                speaker=least.speaker,
                kind=least.kind,
                worth=max(other.worth for other in same),
                explicit=any(other.explicit for other in same),
                sources=newest_first(source for other in same for source in other.sources),
                checked=True,
            )
