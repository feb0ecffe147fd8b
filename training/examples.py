"""Reads the model-written examples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dreamd.models.calibrate import PAIRS

FOLDER = Path(__file__).parent
_SPAN = re.compile(r"\[\[(\w+)\|(.*?)\]\]")


@dataclass(frozen=True)
class Turn:
    file: str
    session: int
    before: str
    text: str
    lasting: list[tuple[str, str]]
    """The kind and the words of each span that lasts."""

    def kind_of(self, words: str) -> str | None:
        """Of the span that these words mostly are, or mostly hold."""
        own = set(re.findall(r"\w+", words.lower()))
        for kind, span in self.lasting:
            marked = set(re.findall(r"\w+", span.lower()))
            if len(own & marked) >= 0.7 * min(len(own), len(marked)) > 0:
                return kind
        return None


def rows(folder: str) -> Iterator[tuple[str, ...]]:
    """The file's name, then the columns."""
    for path in [*sorted((FOLDER / folder).glob("*.tsv")), *([PAIRS] if folder == "pairs" else [])]:
        for line in path.read_text(encoding="utf-8").splitlines():
            yield path.stem, *line.split("\t")


def turns() -> Iterator[Turn]:
    session, before = 0, ""
    for path in sorted((FOLDER / "sessions").glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            session += line.startswith("== ")
            text = line[3:].replace("\\n", "\n")
            if line.startswith("U: "):
                yield Turn(f"sessions/{path.stem}", session, before, _SPAN.sub(r"\2", text), _SPAN.findall(text))
            before = text if line.startswith("A: ") else ""
