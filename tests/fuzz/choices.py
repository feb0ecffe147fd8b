"""Builds text from a fuzzer's bytes. Coverage cannot see into a pattern, so text is made of the patterns' own words."""

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from atheris import FuzzedDataProvider as Choices

# Spaces and marks, what Postgres refuses, and letters and digits that change with case or normal form.
ODD = [
    *" \n\t\r\"'`.,:;=-_/\\()[]{}<>#*@$%?!&|~019aZ",
    *"\0\x1b\x0b\x85\xa0\u200b\u2028\u202e\ufeff\ud800\udc80\U000e0041İıſ\u212aß\u0301\u0323\u1100\u1161٣²é😀。’“”",
    *("\x1b[31m", "\r\n", "\n\n", "    "),
]
LONG_RUN = 60_000
# Far above linear time on a long run, and below quadratic.
MOST_SECONDS = 3


def text_of(choose: Choices, words: Sequence[str], most: int = 12) -> str:
    parts = []
    for _ in range(choose.ConsumeIntInRange(0, most)):
        kind = choose.ConsumeIntInRange(0, 15)
        if kind == 15:
            parts.append(choose.ConsumeUnicode(4))
        elif kind >= 12:
            parts.append(choose.PickValueInList(ODD))
        else:
            word = choose.PickValueInList(list(words))
            parts.append((word.upper() if kind == 11 else word.title() if kind == 10 else word) + " " * (kind < 6))
    return "".join(parts)


def long_run(choose: Choices, words: Sequence[str]) -> str:
    """A short piece many times over, which is what makes a pattern backtrack."""
    piece = text_of(choose, words, 3) or " "
    return text_of(choose, words, 2) + piece * (LONG_RUN // len(piece)) + text_of(choose, words, 2)


def rarely(choose: Choices, one_in: int) -> bool:
    return bool(choose.ConsumeIntInRange(1, one_in) == one_in)


def by_chance(data: bytes, one_in: int) -> bool:
    """Unlike `rarely`, the fuzzer cannot learn this. It would spend all its time on long runs."""
    return zlib.crc32(data) % one_in == 1


@contextmanager
def in_bounded_time(about: object, most_seconds: float = MOST_SECONDS) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds = time.process_time() - start
    assert seconds < most_seconds, f"{seconds:.1f} s for {ascii(about)[:600]}"
