"""Finds what somebody changed in a MEMORY.md since dreamd wrote it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher

from sqlalchemy import Connection

from dreamd.publish.context import HEADINGS
from dreamd.scopes import person_of
from dreamd.store.erasures import load_erasures, loose_fingerprint
from dreamd.store.inbox import Edit, add_edit, drop_edits_of, items_in
from dreamd.store.memories import any_retired, memories_by_id
from dreamd.store.records import Memory
from dreamd.text.clean import clean, one_line
from dreamd.text.markdown import ANY_PREAMBLE, unescaped
from dreamd.text.redact import redact
from dreamd.text.words import words

_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])(?: +|$)")
_DATE = re.compile(r" *\(said \d{4}-\d\d-\d\d\)")
_OWN_LINE = re.compile(r"`dreamd recall` can find |</?dreamd-memory>")
_PREAMBLE = re.compile(rf"^ *{ANY_PREAMBLE}", re.M)
_LIKE_A_REWORDING = 0.5
_SECTIONS = {heading.lower(): section for section, heading in HEADINGS.items()}


def line_digest(text: str) -> str:
    return hashlib.sha256(one_line(text).encode()).hexdigest()[:16]


def queue_edits(connection: Connection, scope: str, content: str, written: Mapping[str, str], now: datetime) -> None:
    """Puts each edit in the inbox. `written` maps the digest of each line that dreamd wrote to its memory's id."""
    erased = load_erasures(connection, person_of(scope))
    lines = {text: (section, dated) for text, section, dated in _lines(content)}
    if not lines and (len(written) > 1 or not content.strip()):
        return  # An emptied file is an accident, not a wish to forget everything.
    present = set(map(line_digest, lines))
    missing = [key for digest, key in written.items() if digest not in present]
    gone = memories_by_id(connection, scope, missing)
    gone = [memory for memory in gone if memory.status != "purged"]
    added = {text: dated for text, (_, dated) in lines.items() if line_digest(text) not in written}
    purged = {text for text in added if loose_fingerprint(text, None) in erased}
    stale = bool(purged) or any_retired(connection, scope, added)
    added = {text: dated for text, dated in added.items() if text not in purged}
    reworded = _rewordings(gone, added)
    edits = [Edit(memory.id, memory.text, reworded.get(memory.id)) for memory in gone]
    edits += [Edit(None, None, text, lines[text][0]) for text in added if text not in reworded.values()]
    deleted = len(gone) - len(reworded)
    # Of two edits of one line, the later is meant.
    drop_edits_of(connection, scope, "own", (memory.id for memory in gone))
    waiting = {item.edit for item in items_in(connection, scope, status="waiting")}
    for edit in edits:
        suspicion = ", perhaps from an old copy" if stale else ""
        if edit.new is None and deleted > max(5, len(written) // 4):
            suspicion = f", and lost {deleted} lines at once"
        if not waiting & {edit, replace(edit, is_suspect=True)}:
            add_edit(
                connection, scope, replace(edit, is_suspect=bool(suspicion)), f"MEMORY.md was edited{suspicion}", now
            )


def _lines(content: str) -> Iterator[tuple[str, str | None, bool]]:
    """Yields each statement with its section, and whether it still has the date that dreamd put after it."""
    section = None
    content = _PREAMBLE.sub("", re.sub(r"(?<!\\)<!--.*?(?:-->|\Z)", "", content, flags=re.S))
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
    """Maps the id of each reworded memory to its new line, pairing the likest first.

    A line that has kept its date was written over an old one, however unlike it is.
    """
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
