"""Text is cut at the ends of sentences and lines, never at a fixed width."""

import itertools
import re
from collections.abc import Iterator

import sentencex

# About as much as the local embedder reads.
PASSAGE_LENGTH = 900
_WRAPPED_LINE = re.compile(r"(?<=[\w,])\n(?=[a-z])")
_WRAP_WIDTH = 60
_WINDOW = 4000
_INSIDE_A_WORD = re.compile(r"[.?!][/\\a-z0-9_=]")


def sentences(text: str) -> list[str]:
    """Each one is a verbatim part of the text."""
    return [text[start:end] for start, end in sentence_spans(text)]


def passages(text: str) -> list[str]:
    """Runs of whole sentences, each short enough for one vector unless a single sentence is longer."""
    if len(text) <= PASSAGE_LENGTH:
        return [text]
    runs: list[tuple[int, int]] = []
    for start, end in sentence_spans(text):
        if runs and end - runs[-1][0] <= PASSAGE_LENGTH:
            runs[-1] = (runs[-1][0], end)
        else:
            runs.append((start, end))
    return [text[start:end] for start, end in runs]


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields where each sentence starts and ends. The end of a line ends one, unless the line was wrapped."""
    for line in re.finditer(r"[^\n]+", _WRAPPED_LINE.sub(_unwrap, text)):
        # The dots of "../api" end nothing.
        ends = {end for end in _ends(line[0]) if not _INSIDE_A_WORD.match(line[0], max(end - 1, 0))}
        for begin, end in itertools.pairwise(sorted({0, *ends, len(line[0])})):
            sentence = line[0][begin:end]
            if sentence.strip():
                start = line.start() + begin + len(sentence) - len(sentence.lstrip())
                yield start, start + len(sentence.strip())


def _ends(line: str) -> Iterator[int]:
    """A window at a time: sentencex takes quadratic time on a line full of quotation marks, such as minified code."""
    start = 0
    while start < len(line):
        ends = [found["end_index"] for found in sentencex.get_sentence_boundaries("en", line[start : start + _WINDOW])]
        whole = ends if start + _WINDOW >= len(line) else ends[:-1]
        yield from (start + end for end in whole)
        start += whole[-1] if whole else _WINDOW


def _unwrap(line_end: re.Match[str]) -> str:
    """A long line that stops in mid-sentence was wrapped. A short one is a line of its own."""
    before = line_end.string[max(0, line_end.start() - _WRAP_WIDTH) : line_end.start()]
    return " " if len(before) == _WRAP_WIDTH and "\n" not in before else "\n"
