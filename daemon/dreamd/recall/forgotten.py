"""A forgotten memory must not show through the messages that state, ask about or echo it."""

from collections.abc import Sequence

import sqlalchemy

from dreamd.scopes import person_of
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.tables import memories, seen_from
from dreamd.text.clean import one_line
from dreamd.text.compare import mentions
from dreamd.text.sentences import sentences
from dreamd.text.words import words

_ANY = sqlalchemy.text("SELECT 1 FROM memories WHERE person = :person AND status = 'forgotten' LIMIT 1")


def load_forgotten(connection: sqlalchemy.Connection, scope: str) -> list[Memory]:
    """Every search asks, and mostly there are none."""
    if not connection.execute(_ANY, {"person": person_of(scope)}).rowcount:
        return []
    return load_memories(connection, seen_from(memories, scope), memories.c.status == "forgotten")


def without_mentions(text: str, forgotten: Sequence[Memory]) -> str:
    """Empty if nothing else is left."""
    quotes = [one_line(source.quote) for memory in forgotten if memory.kind != "insight" for source in memory.sources]
    for sentence in sentences(text):
        said = one_line(sentence)
        quoted = any(quote in said or (len(words(said)) > 2 and said in quote) for quote in quotes)
        if quoted or any(mentions(said, memory.statement) for memory in forgotten):
            text = text.replace(sentence, "…")
    return text if words(text) else ""
