"""Holds the folder as it would be after the edits so far, and writes nothing."""

import bisect
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from dreamd.text.clean import one_line
from dreamd.tidy.folder import Folder
from dreamd.tidy.notes import INDEX, Block, Note, Statement

Operation = Literal["merge", "supersede", "revise", "relink", "unlink", "point", "move", "skip"]


@dataclass(frozen=True)
class Edit:
    """A change as the report tells it."""

    operation: Operation
    file: str
    old: str
    new: str
    reason: str

    @property
    def key(self) -> str:
        """Returns an id that stays the same when a later pass proposes the edit again among other lines."""
        subject = "" if self.operation == "move" else one_line(self.old or self.new.partition(")")[0].split("(")[-1])
        return hashlib.sha256(f"{self.operation} {self.file} {subject}".encode(errors="replace")).hexdigest()[:16]


class Splice(NamedTuple):
    """A span of a note's text, and what takes its place."""

    note: Note
    start: int
    end: int
    text: str = ""


class Draft:
    def __init__(self, folder: Folder, declined: Collection[str], *, may_remove: bool) -> None:
        self.folder, self.notes, self.may_remove = folder, dict(folder.notes), may_remove
        self.edits: list[Edit] = []
        self.refusals: dict[Edit, None] = {}
        self.removals = 0
        """This counts the statements whose words then stand nowhere."""
        self.receivers: set[str] = set()
        """Text was moved to these files."""
        self.signposts: dict[str, str] = {}
        """This maps each file that lost a statement to a link to where its subject is now."""
        self._declined = declined
        self._splices: dict[str, list[Splice]] = defaultdict(list)

    def blocks(self) -> Iterator[Block]:
        for note in list(self.notes.values()):
            yield from note.blocks

    def refuse(self, edit: Edit, reason: str) -> None:
        self.refusals[Edit(edit.operation, edit.file, edit.old, edit.new, reason)] = None

    def make(self, edit: Edit, *splices: Splice, doubt: str | None = None) -> bool:
        """Records the edit for `settle`, or refuses it, and tells whether it was recorded.

        An edit that touches the text of another waits for the next round.
        """
        if doubt := doubt or ("you undid it" if edit.key in self._declined else None):
            self.refuse(edit, doubt)
            return False
        for new in splices:
            made = self._splices[new.note.name]
            place = bisect.bisect(made, _span(new), key=_span)
            if any(new.start < old.end and old.start < new.end for old in made[max(0, place - 1) : place + 1]):
                return False
        for splice in splices:
            bisect.insort(self._splices[splice.note.name], splice, key=_span)
        self.edits.append(edit)
        return True

    def settle(self) -> None:
        """Applies the recorded splices to the notes."""
        for name, splices in self._splices.items():
            if splices:
                note = splices[0].note
                note = Note(name, _spliced(note, splices), note.modified)
                # No file is deleted, since others may link to it. An emptied one says where to look.
                if not note.blocks and self.signposts.get(name) and name != INDEX:
                    signpost = insertion(note, len(note.text), f"See {self.signposts[name]}.", apart=True)
                    note = Note(name, note.text + signpost.text, note.modified)
                self.notes[name] = note
        self._splices.clear()

    def note_for(self, name: str) -> Note:
        return self.notes.get(name) or Note(name, "", date.max)


def newline(note: Note) -> str:
    return "\r\n" if note.lines and note.lines[0].endswith("\r\n") else "\n"


def insertion(note: Note, place: int, text: str, *, apart: bool = False) -> Splice:
    """Inserts whole lines, with the note's own line ends. `apart` puts an empty line before them."""
    above = note.text[max(0, place - 4) : place].replace("\r", "")
    gap = "" if not above else "\n" * max(0, 1 + apart - (len(above) - len(above.rstrip("\n"))))
    lines = gap + text.replace("\r\n", "\n").rstrip("\n") + "\n"
    return Splice(note, place, place, lines.replace("\n", newline(note)))


def replacement(statement: Statement, text: str) -> Splice:
    return Splice(statement.block.note, statement.start, statement.end, text)


def removal(statement: Statement) -> Splice:
    """Removes the statement with the sentences that lean on it, and its whole line if nothing else is there."""
    block, last = statement.block, [statement, *statement.followers][-1]
    place, after = block.statements.index(statement), block.statements.index(last) + 1
    if after < len(block.statements):
        return Splice(block.note, statement.start, block.statements[after].start)
    if place:
        return Splice(block.note, block.statements[place - 1].end, last.end)
    return Splice(block.note, block.line_start, block.line_end)


def _span(splice: Splice) -> tuple[int, int]:
    return splice.start, splice.end


def _spliced(note: Note, splices: list[Splice]) -> str:
    text, place = "", 0
    for splice in splices:
        text += note.text[place : splice.start] + splice.text
        place = max(place, splice.end)
        # A paragraph that goes takes one of its two empty lines along.
        blank = newline(note)
        if not splice.text and (not text or text.endswith("\n" + blank)):
            if note.text.startswith(blank, place):
                place += len(blank)
            elif place == len(note.text):
                text = text.removesuffix(blank)
    return text + note.text[place:]
