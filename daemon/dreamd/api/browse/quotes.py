"""Gathers quotes and their conversations, without what would give a forgotten memory away."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from dreamd.api.client import Client
from dreamd.errors import NotFoundError
from dreamd.recall.search import load_forgotten, without_mentions
from dreamd.store.database import Connection
from dreamd.store.evidence import conversation_of, messages_by_id, turns_before
from dreamd.store.memories import MemoryFilter, filter_memories, find_memory, quotes_from
from dreamd.store.records import Source
from dreamd.text.analysis import content_terms
from dreamd.text.clean import one_line

_LONGEST_EXCERPT = 200


@dataclass(frozen=True)
class Quote:
    message_id: int
    speaker: str
    time: datetime | None
    text: str


def quotes_of(sources: Iterable[Source]) -> list[Quote]:
    return [Quote(each.message_id, each.speaker, each.time, each.quote) for each in sources]


def memory_quotes(client: Client, memory_id: str) -> list[Quote]:
    with client.store.transaction() as connection:
        return quotes_of(find_memory(connection, memory_id, client.scope).sources)


def agent_turns_before(client: Client, quotes: Iterable[Quote]) -> dict[int, str]:
    """Returns the end of the agent's turn that each quote answers, by the quote's message."""
    found = {}
    with client.store.transaction() as connection:
        cited = list(messages_by_id(connection, client.scope, {quote.message_id for quote in quotes}))
        for scope in {row.scope for row in cited}:
            forgotten = load_forgotten(connection, scope)
            for message_id, turn in turns_before(connection, scope, [row.id for row in cited]).items():
                if turn.origin == "agent":
                    text = one_line(without_mentions(turn.text, forgotten) if forgotten else turn.text)
                    is_long = len(text) > _LONGEST_EXCERPT
                    found[message_id] = "…" + re.sub(r"^\S{,20} ", "", text[-_LONGEST_EXCERPT:]) if is_long else text
    return found


@dataclass(frozen=True)
class Turn:
    id: int
    speaker: str
    is_person: bool
    time: datetime | None
    parts: list[str]
    """Every second part is a passage that a memory cites."""


@dataclass(frozen=True)
class Conversation:
    scope: str
    session: str
    turns: list[Turn]
    page: int
    total: int


def conversation(client: Client, message_id: int, page: int | None, size: int) -> Conversation:
    """Returns one page of a message's session, by default the page that holds the message."""
    with client.store.transaction() as connection:
        if not (ids := conversation_of(connection, client.scope, message_id)):
            raise NotFoundError("that conversation was forgotten, or is no longer stored")
        page = min(page or ids.index(message_id) // size + 1, (len(ids) - 1) // size + 1)
        rows = list(messages_by_id(connection, client.scope, ids[(page - 1) * size : page * size]))
        forgotten = load_forgotten(connection, rows[0].scope)
        cited = quotes_from(connection, client.scope, message_id)
    turns = []
    for row in rows:
        text = without_mentions(row.text, forgotten) if forgotten else row.text
        parts = _split_at(text, cited if row.id == message_id else [])
        turns.append(Turn(row.id, row.speaker or row.role, row.origin == "person", row.time, parts))
    return Conversation(rows[0].scope, rows[0].session, turns, page, len(ids))


def _split_at(text: str, quotes: Sequence[str]) -> list[str]:
    patterns = [r"\s+".join(map(re.escape, quote.split())) for quote in sorted(quotes, key=len, reverse=True)]
    return re.split(f"({'|'.join(patterns)})", text) if patterns else [text]


def without_forgotten_subjects(connection: Connection, scope: str, text: str) -> str:
    """Blanks what gives a forgotten memory away, and each of its words that no current memory holds."""
    if not (forgotten := load_forgotten(connection, scope)):
        return text
    terms = {term for memory in forgotten for term in content_terms(memory.statement)}

    def masked(word: re.Match[str]) -> str:
        holders = MemoryFilter(status="current", words=word[0])
        is_gone = (
            content_terms(word[0]) & terms and not filter_memories(connection, scope, holders, offset=0, limit=1)[0]
        )
        return "…" if is_gone else word[0]

    return re.sub(r"\w+(?:[-.]\w+)*", masked, without_mentions(text, forgotten))
