"""Lifts what several of a person's projects hold in the same words into the person's own scope."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection

from dreamd.checks import planted_by_agent
from dreamd.config.schema import Settings
from dreamd.dream.deep import hold_for_review
from dreamd.dream.edits import Draft
from dreamd.dream.snapshot import take_snapshot
from dreamd.models.embedder import CachingEmbedder, Embedder
from dreamd.offline.claims import Claim
from dreamd.offline.propose import propose
from dreamd.store.memories import memories_in, newest_first
from dreamd.store.records import SURE_WORTH, Change, Memory
from dreamd.text.analysis import is_first_person
from dreamd.text.changes import plain_change, text_key

_OF_THIS_PLACE = re.compile(r"\b(?:here|this (?:repo\w*|project|code\w*|app|service|package|folder))\b", re.I)
# Two projects may share a port or a database by chance. A rule, a taste or a fact about oneself belongs to the person.
_PROJECTS_FOR_PERSONAL, _PROJECTS_FOR_OTHER = 2, 3


def draft_lift(connection: Connection, embedder: Embedder, settings: Settings, person: str, now: datetime) -> Draft:
    in_projects = [each for each in memories_in(connection, person, "below", lasting=True) if each.scope != person]
    draft = Draft(take_snapshot(connection, person, None), CachingEmbedder(embedder), settings, now)
    propose(list(_recurring(in_projects)), draft)
    draft.link()
    for key in dict.fromkeys(change.new.id for change in draft.changes if change.operation in ("add", "reinforce")):
        if (memory := draft.memories[key]).status == "current" and not memory.lasting:
            promotion = Change.of(
                "promote", memory, "it holds in several projects", memory.sources[:1], tier="long-term"
            )
            draft.accept(promotion, hold_reason=planted_by_agent(memory, ()))
    hold_for_review(draft)
    return draft


def _recurring(found: Sequence[Memory]) -> Iterator[Claim]:
    copies = defaultdict(list)
    for memory in found:
        if not (memory.corrective or _OF_THIS_PLACE.search(memory.statement)):
            copies[text_key(memory.text)].append(memory)
    for same in copies.values():
        first = same[0]
        personal = first.kind in ("rule", "preference") or is_first_person(first.statement)
        needed = _PROJECTS_FOR_PERSONAL if personal else _PROJECTS_FOR_OTHER
        if len({each.scope.split("/")[1] for each in same}) < needed:
            continue
        if not any(plain_change(first.statement, each.statement, each.sources[0].quote) for each in found):
            sources = newest_first(source for each in same for source in each.sources)
            explicit = any(each.explicit for each in same)
            yield Claim(first.statement, first.speaker, sources, kind=first.kind, worth=SURE_WORTH, explicit=explicit)
