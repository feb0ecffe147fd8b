"""Parses a file of Markdown memory into statements, each with its exact place, its headings and its date."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token

from dreamd.intake.readers.markdown import split_front_matter
from dreamd.text.clean import BLOCK_BEGIN, BLOCK_END, OPENCLAW_DREAM, clean, one_line
from dreamd.text.dates import is_relative
from dreamd.text.words import WRAP_WIDTH, sentences

INDEX = "MEMORY.md"
CODE = re.compile(r"(?<!`)(`{1,3})(?!`).+?(?<!`)\1(?!`)", re.S)
_LINK = r"""\[(?P<label>[^\[\]]*)\]\((?P<target><[^<>\n]*>|[^()\n"]*?)(?: +"[^"\n]*")?\)"""
LINK = re.compile(rf"(?<![!\\]){_LINK}")
# A pointer is a line of the index: a link to a topic file, and perhaps a hint of what it holds.
POINTER = re.compile(rf"(?P<link>(?:\*\*)?{_LINK}(?:\*\*)?)(?:(?:\s+(?:[–—]|--?)|:)\s+(?P<hint>.*))?", re.S)
ATTACHED = re.compile(r"[*_]*(?:Why|How to apply|Reason|Example|Exception|Context)s?[*_]*:", re.I)
# A sentence that opens with one of these needs the one before it.
LEANS = re.compile(
    r"(?:this|that|these|those|it|its|they|their|he|his|she|her|so|but|and|or|then|otherwise|instead|because|except|"
    r"unless|only|however|there(?:fore)?|both|neither|same|not|e\.g|for example)\b|\(",
    re.I,
)
RULE = re.compile(r"\b(?:always|never|must|do not|don['’]t|important)\b", re.I)
SIGNPOST = re.compile(rf"See {_LINK}\.")
OUTDATED = re.compile(r"Outdated since \d{4}-\d\d-\d\d\b")
_FILE_NAME = re.compile(r"`?(?:[\w./-]+\.md|[a-z0-9]+(?:_[a-z0-9]+)+)`?", re.I)
_DECORATION = re.compile(r"\*\*|[\[\]]| \(`[^`]+\.md`\)")
_PARSER = MarkdownIt().enable("table").disable(["inline"])
# This finds what dreamd and OpenClaw's dreaming wrote. A block that is never closed runs to the end of the file.
_FOREIGN = re.compile(
    rf"{BLOCK_BEGIN}.*?(?:{BLOCK_END}|\Z)|<dreamd-memory.*?(?:</dreamd-memory>|\Z)|{OPENCLAW_DREAM.pattern}",
    re.S | re.M,
)
_MARKER = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)*")

_DAY = r"(?<!\d)(?:19|20)\d\d-\d\d-\d\d(?!\d)"
_WHEN = r"(?:as of|said|noted|added|update[d]?|confirmed|decided)"
_FIELD = re.compile(
    r"""^\s*["']?(?:date|created|(?:last[_ -]?)?(?:modified|updated))(?:_?at)?["']?\s*:(.*)""", re.M | re.I
)
_OPENING = re.compile(
    rf"[*_\[(]*(?:{_WHEN} \(?({_DAY})[*_\])]*[:,]?|({_DAY})[*_\])]*(?::| [–—-]|(?<=\])))[*_]* +", re.I
)
_CLOSING = re.compile(rf" \(({_WHEN} )?({_DAY})\)(?=\.?$)", re.I)
# "Release on 2026-05-01" over a paragraph says when something happens, not when it was written.
_HEADING = re.compile(
    rf"[*_\[]*(?:(?:[^\W\d]+day|{_WHEN}|notes?|session|log)[,:]? )?\(?({_DAY}).*|.* \(({_DAY})\)", re.I
)


def is_file_name(label: str) -> bool:
    return bool(_FILE_NAME.fullmatch(label))


def is_title(label: str) -> bool:
    """Tells whether the label only names a topic. A longer one, or one with a figure or an order, may be a fact."""
    return is_file_name(label) or (
        len(label.split()) <= 3 and not re.search(r"\d|\b(?:no|not|never|always|use|is|are)\b|n't", label, re.I)
    )


def plain(text: str) -> str:
    """Returns what the text says, without links, emphasis, or the file name that a pointer shows."""
    if (pointer := POINTER.fullmatch(text)) and is_file_name(pointer["label"]):
        text = pointer["hint"] or ""
    elif pointer and pointer["hint"]:
        text = f"{pointer['label']} — {pointer['hint']}"
    return one_line(clean(_DECORATION.sub("", LINK.sub(r"\g<label>", text))))


@dataclass(frozen=True)
class Written:
    """The first and the last day on which a line may have been written."""

    first: date = date.min
    last: date = date.max

    @property
    def day(self) -> date | None:
        return self.first if self.first == self.last else None


def unstamped(text: str) -> str:
    """Returns the text without a date stamp at its start or end."""
    opening = _OPENING.match(text)
    return _CLOSING.sub("", text[opening.end() :] if opening else text)


def modified_on(file: Path) -> date:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC).date()


@dataclass(eq=False)
class Block:
    """A paragraph, or the text of a list item. Places are offsets into the note's text."""

    note: "Note"
    line_start: int
    start: int
    end: int
    line_end: int
    headings: tuple[str, ...]
    written: Written
    parent: "Block | None" = None
    """The block belongs to this item, lead-in or rule."""
    attached: list["Block"] = field(default_factory=list)
    """These are its "Why:" and "How to apply:" lines."""
    leads: bool = False
    """Sub-items, code or a list depend on it."""

    @property
    def text(self) -> str:
        return self.note.text[self.start : self.end]

    @property
    def marker(self) -> str:
        return self.note.text[self.line_start : self.start]

    @property
    def pointer(self) -> re.Match[str] | None:
        return POINTER.fullmatch(self.text) if self.marker.strip() or self.note.name == INDEX else None

    @cached_property
    def statements(self) -> list["Statement"]:
        # No sentence ends inside code or a link, so they are masked. The length stays, so that offsets hold.
        masked = re.sub(r"\s", " ", LINK.sub(_masked, CODE.sub(_masked, self.text)))
        masked = re.sub(r"(?<=[.!?]) (?=\(said )", "_", masked).replace("**", "  ")
        starts, place = [0], 0
        for number, sentence in enumerate(sentences(masked)):
            place = masked.index(sentence, place)
            start = place - 2 * self.text.endswith("**", 0, place)
            if number and self.text[start - 1].isspace() and self.text.count("**", 0, start) % 2 == 0:
                starts.append(start)
            place += len(sentence)
        return [
            Statement(self, self.start + start, self.text[start:end].rstrip())
            for start, end in itertools.pairwise([*starts, len(masked)])
        ]


@dataclass(eq=False)
class Statement:
    """One sentence of a block."""

    block: Block
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @cached_property
    def claim(self) -> str:
        """Returns what the sentence says, without markup and date stamps."""
        return unstamped(plain(self.text))

    @cached_property
    def written(self) -> Written:
        return _date_of_sentence(plain(self.text)) or self.block.written

    @cached_property
    def followers(self) -> list["Statement"]:
        """Returns the sentences after this one that make no sense without it."""
        rest = self.block.statements[self.block.statements.index(self) + 1 :]
        return list(itertools.takewhile(lambda each: LEANS.match(each.claim), rest))

    @property
    def is_relied_on(self) -> bool:
        """Tells whether reasons or sub-items rest on it, or other sentences take their date from it."""
        dates_others = len(self.block.statements) > 1 and _date_of_opening(self.text)
        return bool(self.block.attached or self.block.leads or dates_others)


@dataclass(eq=False)
class Note:
    """A Markdown file of the folder."""

    name: str
    """The name is its path in the folder."""
    text: str
    modified: date = date.max

    @cached_property
    def head(self) -> str:
        """Returns the front matter."""
        return split_front_matter(self.text.replace("\r\n", "\n"))[0]

    def field(self, name: str) -> str:
        found = re.search(rf"^[ \t]*{name}:[ \t]*([^\s>|].*)", self.head, re.M)
        value = found[1].strip() if found else ""
        return value[1:-1] if value[:1] in ("'", '"') and value[0] == value[-1] else value

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def is_journal(self) -> bool:
        """Tells whether it is a day's page, in which nothing is a repeat or out of date."""
        return bool(re.fullmatch(_DAY, self.stem))

    @cached_property
    def lines(self) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", self.text)

    @cached_property
    def offsets(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))]

    @cached_property
    def closed(self) -> set[int]:
        """Returns the numbers of the lines that are front matter or belong to another program."""
        closed: set[int] = set()
        if self.head:
            opening = self.text[: self.text.index("---")].count("\n")
            closed.update(range(opening + self.head.count("\n") + 2))
        line = place = 0
        for found in _FOREIGN.finditer(self.text):
            line += self.text.count("\n", place, found.start())
            closed.update(range(line, line + found[0].count("\n") + 1))
            place = found.start()
        return closed

    @cached_property
    def tokens(self) -> list[Token]:
        lines = ("" if number in self.closed else line.rstrip() for number, line in enumerate(self.lines))
        return _PARSER.parse("\n".join(line.replace("\r", " ") for line in lines) + "\n")

    @cached_property
    def headings(self) -> list[str]:
        return [text.content for token, text in itertools.pairwise(self.tokens) if token.type == "heading_open"]

    @cached_property
    def blocks(self) -> list[Block]:
        """Returns the paragraphs and list items. Code, tables, quotations and HTML are left out."""
        blocks: list[Block] = []
        of_file = _date_of_file(self.stem, self.head, self.modified)
        headings: dict[str, str] = {}
        # This holds the lead-in of each open list, and the text of each open item.
        items: list[Block | None] = []
        last: Block | None = None
        quoted = 0
        for token, following in itertools.pairwise([*self.tokens, *self.tokens[:1]]):
            quoted += token.nesting if token.tag == "blockquote" else 0
            if token.type == "heading_open":
                headings = {tag: text for tag, text in headings.items() if tag < token.tag}
                headings[token.tag], last = following.content, None
            elif token.tag in ("ul", "ol", "li") and token.nesting < 0:
                items.pop()
            elif token.tag == "li":
                items.append(None)
            elif token.tag in ("ul", "ol", "code", "table", "blockquote") and token.nesting >= 0:
                lead = items[-1] if items else last if last and plain(last.text).endswith(":") else None
                if lead:
                    lead.leads = True
                items += [lead] if token.tag in ("ul", "ol") else []
            elif token.type == "paragraph_open" and token.map and not quoted:
                dated = next(filter(None, map(_date_of_heading, reversed(headings.values()))), of_file)
                for first, end in self._runs(*token.map):
                    block = self._block(first, end, tuple(headings.values()), dated)
                    _attach(block, next(filter(None, reversed(items)), None), last)
                    if items and not items[-1]:
                        items[-1] = block
                    blocks.append(last := block)
        return blocks

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for block in self.blocks for statement in block.statements]

    def _runs(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Yields the spans of a paragraph's lines that are one thought each: a single line, or several wrapped ones."""
        starts = [first]
        for number in range(first + 1, end):
            above, line = self.lines[number - 1].rstrip(), self.lines[number].lstrip()
            ended = len(above) < WRAP_WIDTH and not line[:1].islower() and not LEANS.match(line)
            if ATTACHED.match(line) or line.startswith(("**", "[")) or ended:
                starts.append(number)
        return itertools.pairwise([*starts, end])

    def _block(self, first: int, end: int, headings: tuple[str, ...], written: Written) -> Block:
        line_start, line_end = self.offsets[first], self.offsets[end]
        text = self.text[line_start:line_end].rstrip()
        marker = _MARKER.match(text)
        start = marker.end() if marker else 0
        written = _date_of_opening(text[start:]) or written
        return Block(self, line_start, line_start + start, line_start + len(text), line_end, headings, written)


def _attach(block: Block, outer: Block | None, last: Block | None) -> None:
    """Links the block to the list item around it, or to the rule whose reason it gives."""
    if outer:
        block.parent, outer.leads = outer, True
    elif last and ATTACHED.match(block.text):
        block.parent = last
        while block.parent.parent:
            block.parent = block.parent.parent
        block.parent.attached.append(block)
    if block.parent and not _date_of_opening(block.text):
        block.written = block.parent.written


def _masked(match: re.Match[str]) -> str:
    return "X" * len(match[0])


def _date_of_file(stem: str, front_matter: str, modified: date) -> Written:
    """Dates a note by its name and front matter. A file's time shows only that no line in it is younger."""
    days = [day for text in (stem, *_FIELD.findall(front_matter)) if (day := _day_in(text))]
    return Written(min(days), max(days)) if days else Written(last=modified)


def _date_of_heading(heading: str) -> Written | None:
    found = _HEADING.fullmatch(heading)
    return _on(found[1] or found[2]) if found else None


def _date_of_opening(text: str) -> Written | None:
    """Reads a stamp at the start, which dates the whole paragraph. One at the end dates only its sentence."""
    found = _OPENING.match(text)
    return _on(found[1] or found[2]) if found else None


def _date_of_sentence(text: str) -> Written | None:
    if written := _date_of_opening(text):
        return written
    # In "due tomorrow (2026-03-03)" it is the date of the event.
    if (found := _CLOSING.search(text)) and (found[1] or not is_relative(text)):
        return _on(found[2])
    return None


def _on(text: str) -> Written | None:
    day = _day_in(text)
    return Written(day, day) if day else None


def _day_in(text: str) -> date | None:
    with suppress(ValueError):  # There is no 30 February.
        if found := re.search(_DAY, text):
            return date.fromisoformat(found[0])
    return None
