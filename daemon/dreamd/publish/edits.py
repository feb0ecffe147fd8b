"""Finds what somebody changed in a MEMORY.md since dreamd wrote it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from difflib import SequenceMatcher

from sqlalchemy import Connection

from dreamd.recall.context import HEADINGS
from dreamd.scopes import person_of
from dreamd.store.inbox import Edit, add_edit, is_waiting, load_items
from dreamd.store.memories import load_memories
from dreamd.store.records import Memory
from dreamd.store.tables import among, in_scope, inbox, memories
from dreamd.text.clean import clean, one_line
from dreamd.text.markdown import unescaped
from dreamd.text.redact import redact
from dreamd.text.words import words

EDITED = "MEMORY.md was edited"
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])(?: +|$)")
_DATE = re.compile(r" *\(said \d{4}-\d\d-\d\d\)$")
_OWN_LINE = re.compile(r"`dreamd recall` can find |<!--|</?dreamd-memory>")
_LIKE_A_REWORDING = 0.5
_SECTIONS = {heading.lower(): section for section, heading in HEADINGS.items()}


def line_digest(text: str) -> str:
    return hashlib.sha256(one_line(text).encode()).hexdigest()[:16]


def queue_edits(connection: Connection, scope: str, content: str, written: Mapping[str, str], now: datetime) -> None:
    """`written` has the id of the memory for the digest of each line that dreamd wrote."""
    lines = {text: (section, dated) for text, section, dated in _lines(content)}
    if not lines:
        return  # an emptied file is an accident, not a wish to forget everything
    missing = [key for digest, key in written.items() if digest not in set(map(line_digest, lines))]
    gone = load_memories(connection, memories.c.person == person_of(scope), among(memories.c.id, missing))
    gone = [memory for memory in gone if memory.status != "purged"]
    added = {text: dated for text, (_, dated) in lines.items() if line_digest(text) not in written}
    reworded = _rewordings(gone, added)
    edits = [Edit(memory.id, memory.text, reworded.get(memory.id)) for memory in gone]
    edits += [Edit(None, None, text, lines[text][0]) for text in added if text not in reworded.values()]
    deleted = len(gone) - len(reworded)
    waiting = {item.edit for item in load_items(connection, in_scope(inbox, scope), is_waiting)}
    for edit in edits:
        large = edit.new is None and deleted > max(5, len(written) // 4)
        if edit not in waiting:
            add_edit(connection, scope, edit, f"{EDITED}, and lost {deleted} lines at once" if large else EDITED, now)


def _lines(content: str) -> Iterator[tuple[str, str | None, bool]]:
    """Each statement with its section, and whether it still has the date that dreamd put after it."""
    section = None
    # An editor may have wrapped a long line.
    for line in map(one_line, re.sub(r"(?<=\S) *\n {2,}(?![-*+\s])", " ", redact(clean(content))).split("\n")):
        if re.match(r"#+ ", line):
            section = _SECTIONS.get(line.lstrip("# ").lower())
        elif not _OWN_LINE.match(line):
            bullet = _BULLET.match(line)
            text, dates = _DATE.subn("", line[bullet.end() :] if bullet else line)
            if words(text):
                yield unescaped(text), section, bool(dates)


def _rewordings(gone: list[Memory], added: Mapping[str, bool]) -> dict[str, str]:
    """The likest pairs first. A line that has kept its date was written over an old one, however unlike it is."""
    pairs = [
        (SequenceMatcher(None, words(memory.text.lower()), words(text.lower())).ratio() + dated / 2, memory.id, text)
        for memory in gone
        for text, dated in added.items()
    ]
    found: dict[str, str] = {}
    for likeness, key, text in sorted(pairs, reverse=True):
        if likeness >= _LIKE_A_REWORDING and key not in found and text not in found.values():
            found[key] = text
    return found
