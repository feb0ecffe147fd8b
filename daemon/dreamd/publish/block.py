"""The marked block in an agent's file.

Its first line holds a short digest of each memory line. So a line that somebody typed can be told from dreamd's with
no record kept elsewhere, even in an old version that git has checked out.
"""

import base64
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dreamd.errors import DreamdError
from dreamd.publish.context import HEADINGS
from dreamd.text.clean import one_line
from dreamd.text.markdown import ANY_PREAMBLE, BLOCK_BEGIN, BLOCK_END, unescaped

_BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_NEWLINE = re.compile(r"\r\n?|\n")
_DIGESTS = re.compile(r" lines=(\S*)")
_FRAME = re.compile(
    rf"</?dreamd-memory>|# Memory of \S+|{ANY_PREAMBLE}|## (?:{'|'.join(HEADINGS.values())})"
    r"|`dreamd recall` can find (?:[\d,]+ more memor(?:y|ies), and )?what was said in past conversations\."
)
# Inside inline code too, which `plain` leaves alone: Gemini CLI follows an import there if the code is in a list.
_ACTIVE = re.compile(r"(?<=\s)@|(?<=<)(?:!(?=--)|/(?=dreamd-memory))")
_MOST_WRAPPED_LINES = 30


@dataclass(frozen=True)
class TargetFile:
    """A file, taken apart around its block."""

    before: str
    inside: tuple[str, ...]
    """The block's lines, markers included. Empty if it has none."""
    after: str
    newline: str

    @classmethod
    def parse(cls, content: bytes) -> "TargetFile":
        if b"\0" in content:
            raise DreamdError("it is not UTF-8; save it in that encoding")
        text = content.decode(errors="surrogateescape")
        bom = _BOM if text.startswith(_BOM) else ""
        lines = _LINE.findall(text.removeprefix(bom))
        newline = found[0] if (found := _NEWLINE.search(text)) else "\n"
        begins = [place for place, line in enumerate(lines) if line.lstrip().startswith(BLOCK_BEGIN)]
        ends = [place for place, line in enumerate(lines) if line.strip() == BLOCK_END]
        if not begins and not ends:
            return cls(text, (), "", newline)
        if len(begins) != 1 or len(ends) != 1 or ends < begins:
            raise DreamdError(
                f"it needs one `{BLOCK_BEGIN} -->` line and then one `{BLOCK_END}` line, but has "
                f"{_located('begin', begins)} and {_located('end', ends)}; mend them, or delete the whole block"
            )
        first, beyond = begins[0], ends[0] + 1
        return cls(bom + "".join(lines[:first]), tuple(lines[first:beyond]), "".join(lines[beyond:]), newline)

    def with_typed_lines_outside(self, memory: str) -> "TargetFile":
        """They go right below the block, where they stay. `memory` is all that the block might show now."""
        if not self.inside:
            return self
        marker, _, beside = self.inside[0].partition("-->")
        written = {*re.findall("....", "".join(_DIGESTS.findall(marker))), *map(_digest, _inert(memory))}
        typed = "".join(_typed([beside, *self.inside[1:-1]], written))
        return TargetFile(self.before, self.inside, typed + self.after, self.newline)

    def holding(self, memory: str | None) -> bytes:
        """The file with this text in its block, or with no block."""
        if memory is None:
            return (self.before + self.after).encode(errors="surrogateescape")
        lines = _inert(memory)
        digests = "".join(_digest(line) for line in lines if line.startswith("- "))
        # The tags still mark the text where an agent drops the comments as it loads the file.
        lines = ["<dreamd-memory>", *lines, "</dreamd-memory>"] if lines else []
        block = self.newline.join([f"{BLOCK_BEGIN} (generated; write outside) lines={digests} -->", *lines, BLOCK_END])
        text = self.before + self._gap() + block + self.newline + self.after
        return text.encode(errors="surrogateescape")

    def _gap(self) -> str:
        if self.inside or self.before in ("", _BOM) or self.before.endswith(self.newline * 2):
            return ""
        return self.newline * (1 if self.before.endswith(("\r", "\n")) else 2)


def _inert(memory: str) -> list[str]:
    return _ACTIVE.sub(r"\\\g<0>", memory).splitlines()


def _typed(lines: list[str], written: set[str]) -> Iterator[str]:
    place = 0
    while place < len(lines):
        # A formatter may have wrapped one of dreamd's lines.
        for length in range(1, _MOST_WRAPPED_LINES):
            joined = one_line(" ".join(lines[place : place + length]))
            if not joined or _FRAME.fullmatch(joined) or _digest(joined) in written:
                place += length
                break
        else:
            yield lines[place]
            place += 1


def _digest(line: str) -> str:
    words = one_line(unescaped(line)).lstrip("-*+ ")
    return base64.b64encode(hashlib.sha256(words.encode(errors="surrogateescape")).digest()[:3]).decode()


def _located(marker: str, places: list[int]) -> str:
    return f"{marker} on line {', '.join(str(place + 1) for place in places[:5])}" if places else f"no {marker}"
