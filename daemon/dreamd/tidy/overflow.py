"""Shortens an index that its agent would not read to the end, by moving text word for word into topic files."""

import itertools
import re
import sys
from dataclasses import dataclass

from dreamd.text.clean import counted
from dreamd.text.dates import is_relative
from dreamd.tidy.draft import Draft, Edit, Splice, insertion
from dreamd.tidy.links import link_to, target_of
from dreamd.tidy.notes import ATTACHED, INDEX, LINK, POINTER, RULE, Note, plain

_LONG_HINT = 150


@dataclass(frozen=True)
class _IndexLimit:
    """How much of an index an agent loads, and where it finds what is moved out."""

    most_lines: int
    most_size: int
    encoding: str
    folder: str
    label: str

    def size(self, text: str) -> int:
        return len(text.encode(self.encoding)) // len(" ".encode(self.encoding))

    def is_over(self, text: str, spare_lines: int = 0, spare_size: int = 0) -> bool:
        lines = text.rstrip("\n").count("\n") + 1
        return lines + spare_lines > self.most_lines or self.size(f"\ufeff{text}") + spare_size > self.most_size

    def excess(self, index: Note) -> tuple[int, int]:
        """Returns the lines and the size that must go, to leave a tenth free for what the agent adds next."""
        aim_lines, aim_size = (most - most // 10 for most in (self.most_lines, self.most_size))
        return len(index.lines) - aim_lines, self.size(index.text) - aim_size


_CLAUDE_CODE = _IndexLimit(199, 25_000, "utf-8", "", "199 lines or 25 KB")
_OPENCLAW = _IndexLimit(sys.maxsize, 20_000, "utf-16-le", "memory/", "20,000 characters")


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
    """Moves long hints, then details, then the end of the index, until it fits."""
    limit = _limit_of(draft)
    if not limit.is_over(draft.note_for(INDEX).text):
        return
    index, folder = draft.notes[INDEX], draft.folder.path / limit.folder
    fixed = "".join(index.lines[each] for each in index.closed if each < len(index.lines))
    can_receive = not folder.is_symlink() and not folder.is_file()
    if can_receive and not limit.is_over(fixed, spare_lines=3, spare_size=200):
        for step in (_move_hints, _move_details, _move_the_end):
            if limit.is_over(draft.notes[INDEX].text):
                step(draft, draft.notes[INDEX], limit)
                draft.settle()
    if limit.is_over(draft.notes[INDEX].text):
        draft.refuse(Edit("move", INDEX, "", "", ""), f"the index is still over {limit.label}")


def _limit_of(draft: Draft) -> _IndexLimit:
    return _OPENCLAW if draft.folder.is_workspace else _CLAUDE_CODE


def _move_hints(draft: Draft, index: Note, limit: _IndexLimit) -> None:
    """Moves long hints to their topic files, the longest first."""
    _, excess = limit.excess(index)
    for block in sorted(index.blocks, key=lambda block: block.start - block.end):
        pointer = block.pointer
        if excess <= 0 or not pointer or limit.size(hint := pointer["hint"] or "") <= _LONG_HINT:
            continue
        note = draft.notes.get(target_of(pointer, index) or "")
        if not note or note is index or note.is_journal or is_relative(hint) or LINK.search(hint) or _ends_open(note):
            continue
        splices = [Splice(index, block.start + pointer.end("link"), block.end)]
        if not any(plain(hint) == plain(each.text) for each in note.blocks):
            splices.append(insertion(note, len(note.text), f"\n{hint}"))
        if draft.make(Edit("move", INDEX, hint, "", f"the index is too long; it is now in {note.name}"), *splices):
            draft.receivers.add(note.name)
            excess -= limit.size(hint)


def _move_details(draft: Draft, index: Note, limit: _IndexLimit) -> None:
    """Moves details out, from the longest sections first. Rules and pointers stay."""
    details = (piece for piece in _pieces(index) if piece.is_detail and not piece.text.startswith("#"))
    sections = [list(group) for _, group in itertools.groupby(details, key=lambda piece: piece.headings)]
    lines, size = limit.excess(index)
    taken: set[str] = set()
    for section in sorted(sections, key=lambda pieces: -sum(len(piece.text) for piece in pieces)):
        moved, lines_left, size_left = [], lines + 2, size + 100
        for piece in section:
            if (lines > 0 and lines_left > 0) or (size > 0 and size_left > 0):
                moved.append(piece)
                lines_left, size_left = lines_left - piece.text.count("\n"), size_left - limit.size(piece.text)
        if (lines > 0 and lines_left < lines) or (size > 0 and size_left < size):
            _move(draft, index, moved, moved[0].headings[-1].strip("# \r\n") if moved[0].headings else "", taken)
            lines, size = lines_left, size_left


def _move_the_end(draft: Draft, index: Note, limit: _IndexLimit) -> None:
    lines, size = limit.excess(index)
    lines, size = lines + 2, size + 100  # The link takes room too.
    moved: list[_Piece] = []
    pieces = _pieces(index)
    while pieces and (lines > 0 or size > 0 or (pieces[-1].text.startswith("#") and len(pieces) > 1)):
        moved.append(piece := pieces.pop())
        lines, size = lines - piece.text.count("\n"), size - limit.size(piece.text)
    if moved:
        _move(draft, index, moved[::-1], "", set())


def _move(draft: Draft, index: Note, pieces: list[_Piece], title: str, taken: set[str]) -> None:
    """Moves the pieces to a file named after the title, and leaves a link to it."""
    slug = "_".join(re.findall(r"[^\W\d_]+", plain(title).lower()))[:40] or "notes"
    stem = f"{_limit_of(draft).folder}more_{slug}"
    names = (f"{stem}{f'_{number}' if number > 1 else ''}.md" for number in itertools.count(1))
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
    """Returns the top-level blocks, bullets and headings, each with the empty lines after it."""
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
    """Tells whether text at the note's end would land inside code or another program's block."""
    blocks = Note(note.name, note.text + "\n\nEnd.\n").blocks
    return not blocks or blocks[-1].text != "End."
