"""Finds what gives a memory away: its quotes, its echoes, and the words that identify it."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from dreamd.models.embedder import local_embedder
from dreamd.store.evidence import MessageRow, messages_holding
from dreamd.store.records import PURGED, Memory
from dreamd.store.texts import TEXT_KEYS
from dreamd.text.changes import text_key
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms, mentions, names_in, particulars
from dreamd.text.statements import without_request
from dreamd.text.words import UNSPACED, sentences, stem, words

# The embedder's vocabulary spells an everyday word in one or two pieces.
_PIECES_OF_A_RARE_WORD = 3
# A rare word that a person uses in more sessions than this is part of their daily work.
_MOST_SESSIONS = 5
# In scripts without spaces, this many characters in a row are seldom shared by chance.
_RUN = 4


@dataclass
class Traces:
    statements: set[str] = field(default_factory=set)
    """These are the wordings that the purged memories have had, and their quotes."""
    rare_words: set[str] = field(default_factory=set)
    """These go wherever they stand."""
    names: set[str] = field(default_factory=set)
    """These go only from the conversations that the memories came from."""
    memory_ids: set[str] = field(default_factory=set)
    message_ids: set[int] = field(default_factory=set)
    """These messages go whole."""
    wordings: set[str] = field(default_factory=set)
    """These exact texts go, though their memory stays."""
    spared: set[object] = field(default_factory=set)
    """These are the ids of messages in which somebody else says the same of themselves."""
    kept: set[str] = field(default_factory=set)
    """These are the sentences of other memories and their quotes, which stay."""

    def shows(self, sentence: str, *, is_reply: bool = False) -> bool:
        """Tells whether it repeats a statement. The reply to one may do so in half of its words."""
        key, terms = text_key(without_request(sentence)), content_terms(sentence)
        for statement in self.statements:
            wanted = content_terms(statement)
            is_specific = len(wanted) > 2 or bool(particulars(statement))
            is_echo = (is_reply and 2 * len(wanted & terms) >= len(wanted) > 0) or (is_specific and wanted <= terms)
            if key == text_key(without_request(statement)) or (is_echo and one_line(sentence) not in self.kept):
                return True
        return False

    def without(self, text: str, *, is_near: bool = True, is_reply: bool = False) -> str:
        for sentence in sentences(text) if self.statements else ():
            if self.shows(sentence, is_reply=is_reply):
                text = text.replace(sentence, PURGED)
        return self.without_rare_words(_without(self.names, text) if is_near else text)

    def without_rare_words(self, text: str) -> str:
        return _without(self.rare_words, text, re.I)

    def scrub(self, value: Any, *, is_text: bool = False, whole: bool = False) -> Any:
        """Takes any stored JSON: memories, sources, changes, themes, or rows that hold them."""
        if isinstance(value, str):
            return value if not is_text else PURGED if whole or value in self.wordings else self.without(value)
        if isinstance(value, list):
            return [self.scrub(each, is_text=is_text, whole=whole) for each in value]
        if not isinstance(value, dict) or value.get("message_id") in self.spared:
            return value
        own = value.get("memory_id", value.get("id")) in self.memory_ids or value.get("message_id") in self.message_ids
        if "tier" in value and not own and value["text"] not in self.wordings:
            return value  # The history of a memory that stays must still replay.
        own |= isinstance(value.get("new"), dict) and value["new"]["id"] in self.memory_ids
        return {key: self.scrub(each, is_text=key in _SAID, whole=whole or own) for key, each in value.items()}


_SAID = TEXT_KEYS - {"reason", "session", "given_id", "hid", "showed"}


def messages_with(connection: Connection, person: str, texts: Collection[str]) -> list[MessageRow]:
    """Returns at least those that share a content word with one of the texts."""
    starts = {
        stem(word)[:-1] if len(stem(word)) > 3 else word
        for text in texts
        for word in words(text)
        if content_terms(word)
    }
    return messages_holding(connection, person, {*starts, *texts})


def identifying_words(purged: Collection[Memory]) -> tuple[set[str], set[str]]:
    """Returns their rare words and their names. In another language than English, every word would look rare."""
    rare, names = set(), set()
    for statement in {memory.statement for memory in purged}:
        found = re.findall(rf"[^\W_{UNSPACED}]+(?:[-.@/_][^\W_{UNSPACED}]+)*", statement)
        pieces = {word: local_embedder().pieces(word) for word in found}
        plain = [word for word in found if word.islower()]
        is_english = 2 * sum(pieces[word] == 1 for word in plain) >= len(plain)
        for word in found:
            is_code = len(word) > 3 and bool(re.search(r"\d|\w[.@/_]\w", word)) and not re.match(r"(19|20)\d\d\b", word)
            if is_code or (is_english and word.isalpha() and pieces[word] >= _PIECES_OF_A_RARE_WORD):
                rare.add(word)
        names |= {name for name in names_in(statement) if len(name) > 2}
        for run in re.findall(f"[{UNSPACED}]{{{_RUN},}}", statement):
            names |= {run[start : start + _RUN] for start in range(len(run) - _RUN + 1)}
    return rare, names


def holds(word: str, text: str) -> bool:
    return bool(re.search(_pattern(word), text, re.I))


def daily_words(found: Iterable[str], said: Collection[MessageRow]) -> Iterator[str]:
    for word in found:
        if len({row.session for row in said if row.origin == "person" and holds(word, row.text)}) > _MOST_SESSIONS:
            yield word


def may_give_away(memory: Memory, traces: Traces, identifying: Iterable[str]) -> bool:
    return any(holds(word, memory.text) for word in identifying) or any(
        mentions(memory.statement, statement) for statement in traces.statements
    )


def _pattern(word: str) -> str:
    if re.match(f"[{UNSPACED}]", word):
        return re.escape(word)
    return rf"(?<![^\W_{UNSPACED}]){re.escape(word)}(?:'?s)?(?![^\W_{UNSPACED}])"


def _without(found: Collection[str], text: str, flags: int = 0) -> str:
    """Runs of characters overlap, so their places are joined before they are replaced."""
    places = {at for word in found for match in re.finditer(_pattern(word), text, flags) for at in range(*match.span())}
    if not places:
        return text
    return "".join(PURGED * (at - 1 not in places) if at in places else letter for at, letter in enumerate(text))
