"""Finds every sentence that gives away what is to be purged."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, false, or_, select

from dreamd.models.embedder import local_embedder
from dreamd.models.meaning import mentions
from dreamd.store.evidence import MessageRow
from dreamd.store.records import PURGED, Memory
from dreamd.store.tables import messages
from dreamd.text.compare import content_terms, particulars
from dreamd.text.sentences import sentences
from dreamd.text.words import stem, words

# A word as rare as the name of a disease gives the memory away by itself, unless it is part of the daily work.
_PIECES_OF_A_RARE_WORD, _MOST_SESSIONS_OF_A_RARE_WORD = 3, 5
_TEXT_FIELDS = (
    "text",
    "quote",
    "old",
    "new",
    "name",
    "entities",
    "description",
    "steps",
    "question",
    "must",
    "must_not",
    "prompt",
    "reply",
    "handover",
)


@dataclass
class Traces:
    statements: set[str] = field(default_factory=set)
    """Each wording that the purged memories have had, and their quotes."""
    telling: set[str] = field(default_factory=set)
    """Terms that give them away alone."""
    memory_ids: set[str] = field(default_factory=set)
    message_ids: set[int] = field(default_factory=set)
    """Messages that go whole."""

    spared: set[object] = field(default_factory=set)
    """Ids of the memories and messages in which somebody else says the same of themselves."""
    wordings: set[str] = field(default_factory=set)
    """Exact texts that go, though their memory stays."""

    def shows(self, text: str) -> bool:
        terms = content_terms(text)
        return bool(terms & self.telling) or any(
            terms & content_terms(statement) and mentions(text, statement) for statement in self.statements
        )

    def without(self, text: str) -> str:
        for sentence in filter(self.shows, sentences(text)) if self.statements else ():
            text = text.replace(sentence, PURGED)
        return text

    def scrub(self, value: Any, *, is_text: bool = False, whole: bool = False) -> Any:
        """Any stored JSON: memories, sources, changes, themes, or rows that hold them."""
        if isinstance(value, str):
            return value if not is_text else PURGED if whole or value in self.wordings else self.without(value)
        if isinstance(value, list):
            return [self.scrub(each, is_text=is_text, whole=whole) for each in value]
        if not isinstance(value, dict) or value.get("message_id", str(value.get("id"))) in self.spared:
            return value
        own = value.get("memory_id", value.get("id")) in self.memory_ids or value.get("message_id") in self.message_ids
        own |= isinstance(value.get("new"), dict) and value["new"]["id"] in self.memory_ids
        return {key: self.scrub(each, is_text=key in _TEXT_FIELDS, whole=whole or own) for key, each in value.items()}


def messages_with(connection: Connection, person: str, statements: Collection[str]) -> Iterator[MessageRow]:
    """At least those that share a word with one of the statements."""
    starts = {
        stem(word)[:-1] if len(stem(word)) > 3 else word
        for statement in statements
        for word in words(statement)
        if content_terms(word)
    }
    shares_a_word = or_(
        *(messages.c.text.icontains(start, autoescape=True) for start in {*starts, *statements}), false()
    )
    yield from connection.execute(select(messages).where(messages.c.person == person, shares_a_word)).all()


def telling_terms(
    said: Iterable[MessageRow], purged: Collection[Memory], kept: Iterable[Memory], traces: Traces
) -> set[str]:
    """The words of the purged memories that no other has, and that the person has hardly used for anything else."""
    terms = {term for memory in purged for term in content_terms(memory.statement) if len(term) > 3}
    terms -= {term for memory in kept for term in content_terms(memory.text)}
    cited = {source.session for memory in purged for source in memory.sources}
    elsewhere = defaultdict(set)
    for row in said:
        for sentence in sentences(row.text) if row.origin == "person" and row.session not in cited else ():
            if (shared := terms & content_terms(sentence)) and not traces.shows(sentence):
                for term in shared:
                    elsewhere[term].add(row.session)
    rare = {
        stem(word)
        for memory in purged
        for word in words(memory.statement)
        if (not word.isalpha() or stem(word) not in particulars(memory.statement))
        and local_embedder().pieces(word) >= _PIECES_OF_A_RARE_WORD
    }
    return {term for term in terms if len(elsewhere[term]) <= (_MOST_SESSIONS_OF_A_RARE_WORD if term in rare else 0)}
