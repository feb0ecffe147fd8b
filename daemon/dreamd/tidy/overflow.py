"""Shortens an index that its agent would not read to the end, by moving text word for word into topic files."""

import itertools
import re
from dataclasses import dataclass

from dreamd.text.clean import counted
from dreamd.tidy.draft import Draft, Edit, Splice, insertion
from dreamd.tidy.folder import INDEX, is_journal
from dreamd.tidy.links import link_to, target_of
from dreamd.tidy.notes.dates import is_relative
from dreamd.tidy.notes.lines import ATTACHED, LINK, POINTER, RULE, plain
from dreamd.tidy.notes.parsing import Note

MOST_LINES, MOST_BYTES = 199, 25_000
# Room for what the agent adds next.
_AIM_LINES, _AIM_BYTES = 180, 22_500
_LONG_HINT = 150


@dataclass
class _Piece:
    """Lines that only make sense together."""

    start: int
    end: int
    headings: tuple[str, ...]
    text: str

    @property
    def is_detail(self) -> bool:
        return not POINTER.fullmatch(self.text.strip().lstrip("-*+ ")) and not RULE.search(self.text)


def shorten_index(draft: Draft) -> None:
    if not _is_over(draft.note_for(INDEX).text, MOST_LINES, MOST_BYTES):
        return
    index = draft.notes[INDEX]
    if not _is_over(
        "".join(index.lines[each] for each in index.closed if each < len(index.lines)), MOST_LINES - 3, MOST_BYTES - 200
    ):
        for step in (_move_hints, _move_details, _move_the_end):
            if _is_over(draft.notes[INDEX].text, MOST_LINES, MOST_BYTES):
                step(draft, draft.notes[INDEX])
                draft.settle()
    if _is_over(draft.notes[INDEX].text, MOST_LINES, MOST_BYTES):
        draft.refuse(Edit("move", INDEX, "", "", ""), "the index is still over 199 lines or 25 KB")


def _is_over(text: str, lines: int, size: int) -> bool:
    return text.rstrip("\n").count("\n") >= lines or len(text.encode()) + len("\ufeff".encode()) > size


def _move_hints(draft: Draft, index: Note) -> None:
    excess = len(index.text.encode()) - _AIM_BYTES
    for block in sorted(index.blocks, key=lambda block: block.start - block.end):
        pointer = block.pointer
        if excess <= 0 or not pointer or len((hint := pointer["hint"] or "").encode()) <= _LONG_HINT:
            continue
        note = draft.notes.get(target_of(pointer, index) or "")
        if not note or note is index or is_journal(note) or is_relative(hint) or LINK.search(hint) or _ends_open(note):
            continue
        splices = [Splice(index, block.start + pointer.end("link"), block.end)]
        if not any(plain(hint) == plain(each.text) for each in note.blocks):
            splices.append(insertion(note, len(note.text), f"\n{hint}"))
        if draft.make(Edit("move", INDEX, hint, "", f"the index is too long; it is now in {note.name}"), *splices):
            draft.receivers.add(note.name)
            excess -= len(hint.encode())


def _move_details(draft: Draft, index: Note) -> None:
    """From the longest sections first. Rules and pointers stay."""
    details = (piece for piece in _pieces(index) if piece.is_detail and not piece.text.startswith("#"))
    sections = [list(group) for _, group in itertools.groupby(details, key=lambda piece: piece.headings)]
    lines, size = len(index.lines) - _AIM_LINES, len(index.text.encode()) - _AIM_BYTES
    taken: set[str] = set()
    for section in sorted(sections, key=lambda pieces: -sum(len(piece.text) for piece in pieces)):
        moved, lines_left, size_left = [], lines + 2, size + 100
        for piece in section:
            if (lines > 0 and lines_left > 0) or (size > 0 and size_left > 0):
                moved.append(piece)
                lines_left, size_left = lines_left - piece.text.count("\n"), size_left - len(piece.text.encode())
        if (lines > 0 and lines_left < lines) or (size > 0 and size_left < size):
            _move(draft, index, moved, moved[0].headings[-1].strip("# \r\n") if moved[0].headings else "", taken)
            lines, size = lines_left, size_left


def _move_the_end(draft: Draft, index: Note) -> None:
    lines, size = len(index.lines) + 2 - _AIM_LINES, len(index.text.encode()) + 100 - _AIM_BYTES
    moved: list[_Piece] = []
    pieces = _pieces(index)
    while pieces and (lines > 0 or size > 0 or (pieces[-1].text.startswith("#") and len(pieces) > 1)):
        moved.append(piece := pieces.pop())
        lines, size = lines - piece.text.count("\n"), size - len(piece.text.encode())
    if moved:
        _move(draft, index, moved[::-1], "", set())


def _move(draft: Draft, index: Note, pieces: list[_Piece], title: str, taken: set[str]) -> None:
    slug = "_".join(re.findall(r"[^\W\d_]+", plain(title).lower()))[:40] or "notes"
    names = (f"more_{slug}{f'_{number}' if number > 1 else ''}.md" for number in itertools.count(1))
    name = next(
        name
        for name in names
        if name not in taken
        and (not _ends_open(draft.notes[name]) if name in draft.notes else not draft.folder.has(name))
    )
    taken.add(name)
    note, link = draft.note_for(name), link_to(name, index)
    # Under the same headings, which may hold its subject or its date.
    above = [heading.rstrip() for heading in pieces[0].headings if heading.rstrip() != pieces[0].text.rstrip()]
    text = "\n\n".join([*above, "".join(piece.text for piece in pieces)])
    splices = [Splice(index, piece.start, piece.end) for piece in pieces]
    if link not in index.text or any(link in piece.text for piece in pieces):
        last = pieces[-1]
        ending = last.text[len(last.text.rstrip()) :].lstrip(" \t") or "\n"
        splices[-1] = Splice(index, last.start, last.end, f"- {link}{ending}")
    reason = f"the index is too long; {counted(text.count(chr(10)), 'line')} went to {name}"
    if draft.make(Edit("move", INDEX, "", link, reason), *splices, insertion(note, len(note.text), text, apart=True)):
        draft.receivers.add(name)


def _pieces(index: Note) -> list[_Piece]:
    """Top-level blocks and bullets, each with the empty lines after it. A heading is a piece of its own."""
    pieces: list[_Piece] = []
    headings: dict[str, str] = {}
    numbered = joins = False
    for token in index.tokens:
        if token.level == 0 and token.nesting >= 0:
            text = "".join(index.lines[slice(*token.map)]) if token.map else ""
            led = bool(pieces) and plain(pieces[-1].text).endswith(":") and not pieces[-1].text.startswith("#")
            joins = token.type != "heading_open" and (led or bool(ATTACHED.match(text)) or token.tag == "code")
            numbered = token.tag == "ol" or joins
        is_item = token.type == "list_item_open" and token.level == 1 and not numbered
        if not token.map or not (is_item or (token.level == 0 and (token.tag != "ul" or joins))):
            continue
        first, last = token.map
        while last < len(index.lines) and not index.lines[last].strip() and last not in index.closed:
            last += 1
        last = min((each for each in range(first, last) if each in index.closed), default=last)
        start, end = index.offsets[first], index.offsets[min(last, len(index.lines))]
        if token.type == "heading_open":
            headings = {tag: text for tag, text in headings.items() if tag < token.tag}
            headings[token.tag] = index.text[start:end]
        if joins and pieces and pieces[-1].end == start and not pieces[-1].text.startswith("#"):
            start = pieces.pop().start
        pieces.append(_Piece(start, end, tuple(headings.values()), index.text[start:end]))
    return pieces


def _ends_open(note: Note) -> bool:
    """Whether text at its end would land inside code or another program's block."""
    blocks = Note(note.name, note.text + "\n\nEnd.\n").blocks
    return not blocks or blocks[-1].text != "End."
