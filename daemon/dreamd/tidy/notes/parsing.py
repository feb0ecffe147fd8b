"""Finds the statements of a Markdown memory file, each with its exact place and what it stands under."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token

from dreamd.intake.readers.markdown import split_front_matter
from dreamd.text.markdown import BLOCK_BEGIN, BLOCK_END, OPENCLAW_DREAM
from dreamd.text.words import sentences
from dreamd.tidy.notes import dates
from dreamd.tidy.notes.dates import Written
from dreamd.tidy.notes.lines import ATTACHED, CODE, LEANS, LINK, POINTER, plain

_PARSER = MarkdownIt().enable("table").disable(["inline"])
# What dreamd and OpenClaw's dreaming wrote. A block that is never closed runs to the end of the file.
_FOREIGN = re.compile(
    rf"{BLOCK_BEGIN}.*?(?:{BLOCK_END}|\Z)|<dreamd-memory.*?(?:</dreamd-memory>|\Z)|{OPENCLAW_DREAM.pattern}",
    re.S | re.M,
)
_MARKER = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)*")
_WRAP_WIDTH = 60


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
    """The item, lead-in or rule that it belongs to."""
    attached: list["Block"] = field(default_factory=list)
    """Its "Why:" and "How to apply:"."""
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
        return POINTER.fullmatch(self.text) if self.marker.strip() or self.note.name == "MEMORY.md" else None

    @cached_property
    def statements(self) -> list["Statement"]:
        # Of the same length, so that places hold. No sentence ends inside code or a link.
        masked = re.sub(r"\s", " ", LINK.sub(_filler, CODE.sub(_filler, self.text)))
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
    block: Block
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @cached_property
    def claim(self) -> str:
        return dates.unstamped(plain(self.text))

    @cached_property
    def written(self) -> Written:
        return dates.of_sentence(plain(self.text)) or self.block.written

    @cached_property
    def followers(self) -> list["Statement"]:
        """The sentences after it that make no sense without it."""
        rest = self.block.statements[self.block.statements.index(self) + 1 :]
        return list(itertools.takewhile(lambda each: LEANS.match(each.claim), rest))

    @property
    def is_relied_on(self) -> bool:
        """By reasons or sub-items, or by the sentences that take their date from it."""
        dates_others = len(self.block.statements) > 1 and dates.of_opening(self.text)
        return bool(self.block.attached or self.block.leads or dates_others)


@dataclass(eq=False)
class Note:
    name: str
    """Its path in the folder."""
    text: str
    modified: date = date.max

    @cached_property
    def head(self) -> str:
        return split_front_matter(self.text.replace("\r\n", "\n"))[0]

    def field(self, name: str) -> str:
        found = re.search(rf"^[ \t]*{name}:[ \t]*([^\s>|].*)", self.head, re.M)
        value = found[1].strip() if found else ""
        return value[1:-1] if value[:1] in ("'", '"') and value[0] == value[-1] else value

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @cached_property
    def lines(self) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", self.text)

    @cached_property
    def offsets(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))]

    @cached_property
    def closed(self) -> set[int]:
        """The lines of its front matter, and those that another program owns."""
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
        """Code, tables, quotations and HTML are left out."""
        blocks: list[Block] = []
        of_file = dates.of_file(self.stem, self.head, self.modified)
        headings: dict[str, str] = {}
        items: list[Block | None] = []  # for each open list its lead-in, and for each open item its text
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
                dated = next(filter(None, map(dates.of_heading, reversed(headings.values()))), of_file)
                for first, end in self._runs(*token.map):
                    block = self._block(first, end, tuple(headings.values()), dated)
                    _hang(block, next(filter(None, reversed(items)), None), last)
                    if items and not items[-1]:
                        items[-1] = block
                    blocks.append(last := block)
        return blocks

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for block in self.blocks for statement in block.statements]

    def _runs(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Agents put one thought on each line of a paragraph, unless they wrap it."""
        starts = [first]
        for number in range(first + 1, end):
            above, line = self.lines[number - 1].rstrip(), self.lines[number].lstrip()
            ended = len(above) < _WRAP_WIDTH and not line[:1].islower() and not LEANS.match(line)
            if ATTACHED.match(line) or line.startswith(("**", "[")) or ended:
                starts.append(number)
        return itertools.pairwise([*starts, end])

    def _block(self, first: int, end: int, headings: tuple[str, ...], written: Written) -> Block:
        line_start, line_end = self.offsets[first], self.offsets[end]
        text = self.text[line_start:line_end].rstrip()
        marker = _MARKER.match(text)
        start = marker.end() if marker else 0
        written = dates.of_opening(text[start:]) or written
        return Block(self, line_start, line_start + start, line_start + len(text), line_end, headings, written)


def _hang(block: Block, outer: Block | None, last: Block | None) -> None:
    if outer:
        block.parent, outer.leads = outer, True
    elif last and ATTACHED.match(block.text):
        block.parent = last
        while block.parent.parent:
            block.parent = block.parent.parent
        block.parent.attached.append(block)
    if block.parent and not dates.of_opening(block.text):
        block.written = block.parent.written


def _filler(match: re.Match[str]) -> str:
    return "X" * len(match[0])
