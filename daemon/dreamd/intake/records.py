"""Streams the JSON objects of a file, whether it is JSON Lines or one document."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import IO, Any

import ijson
from pydantic_core import from_json

from dreamd.intake import documents
from dreamd.intake.message import Problem
from dreamd.intake.streams import Opener

Record = dict[str, Any]
LONGEST_LINE = 64 * 2**20
# In place of a turn's id, this says that the file no longer stands by anything that it does not give.
EVERY_TURN = "*"
# A bare "[" or "{" opens a document; a first line of JSON Lines is a whole object.
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_OBJECT = re.compile(rb'\s*\{\s*(?:[\r\n]\s*"|"messages"\s*:\s*\[\s*[\r\n]|"conversations"\s*:\s*\[)')
_UNDECODED = re.compile("[\udc80-\udcff]")
_USUAL_TIME = re.compile(r"2\d{3}-\d\d-\d\dT[\d:.]+(?:Z|\+00:00)")
_UNIX_TIME = re.compile(r"\d{10,13}(\.\d+)?")
_WEB_TOOL = re.compile(r"web.?(?:fetch|search)|browser|^web(?:\.|$)|^x_search$|(?:^|__)fetch(?:.?url)?$", re.I)
_WRONG_SHAPE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class BadRecordError(Exception):
    """Says what is wrong with a record, without quoting it."""


@dataclass(frozen=True)
class Transcript:
    """A file being read. Records are numbered by line, or by their place in a document's list."""

    path: Path
    zone: tzinfo
    report: Callable[[Problem], None]
    opener: Opener | None = None
    """Gives the bytes, where they are not simply those at the path."""
    external: set[str] | None = None
    """Collects the sessions that fetched from the web, if their source leaves those out."""
    seen: set[tuple[str, str]] = field(default_factory=set)
    """Collects the session and id of each turn that the file holds, whether or not it is given as a message."""

    def open(self) -> IO[bytes]:
        return self.opener() if self.opener else self.path.open("rb")

    def records(self) -> Iterator[tuple[int, Record]]:
        with self.open() as file:
            head = file.read(4096)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self.report(Problem(str(self.path), "not UTF-8; save it in that encoding"))
            return
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        is_array = bool(_ARRAY.match(head, start))
        for number, value in (
            self._document(start, is_array) if is_array or _OBJECT.match(head, start) else self._lines()
        ):
            if isinstance(value, dict):
                yield number, value
            elif isinstance(value, list):
                yield number, {"messages": value}
            else:
                self.skip(number, "not a JSON object")

    def used_tool(self, session: str, name: object) -> None:
        if self.external is not None and _WEB_TOOL.search(str(name)):
            self.external.add(session)

    def saw(self, session: object, turn_id: object) -> None:
        """A turn that is seen but not given, such as a rewound one, ceases to be evidence if it was stored before."""
        self.seen.add((str(session), str(turn_id)))

    def skip(self, number: int, reason: str) -> None:
        self.report(Problem(f"{self.path}:{number}", reason))

    def parsing(self, number: int) -> "_Parsing":
        """A record of the wrong shape costs that record and no more."""
        return _Parsing(self, number)

    def time(self, value: object) -> datetime | None:
        """ISO 8601, in the user's zone if it names none, or Unix time in seconds or milliseconds."""
        if value is None or value == "":
            return None
        try:
            if isinstance(value, str) and _USUAL_TIME.fullmatch(value):
                return datetime.fromisoformat(value)
            if isinstance(value, int | float) or _UNIX_TIME.fullmatch(str(value)):
                seconds = float(str(value))
                time = datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
            else:
                time = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", str(value).strip().upper()))
        except (ValueError, OverflowError, OSError):
            raise BadRecordError("the time is not ISO 8601, such as 2026-03-02T12:00:00Z") from None
        if not 1900 <= time.year <= 2999:
            raise BadRecordError("the time is not between the years 1900 and 2999")
        return (time if time.tzinfo else time.replace(tzinfo=self.zone)).astimezone(UTC)

    def _lines(self) -> Iterator[tuple[int, Any]]:
        with io.TextIOWrapper(self.open(), encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE and not line.endswith("\n"):
                    self.skip(number, f"longer than {LONGEST_LINE // 2**20} MiB")
                    while (rest := file.readline(2**20)) and not rest.endswith("\n"):
                        pass
                    continue
                if len(line) > documents.MOST_VALUES and sum(map(line.count, ",[{")) > documents.MOST_VALUES:
                    self.skip(number, f"more than {documents.MOST_VALUES:,} commas and brackets")
                    continue
                try:
                    value = from_json(line, cache_strings="keys")
                except (ValueError, TypeError):
                    yield from self._odd_line(number, line)
                else:
                    yield number, value

    def _odd_line(self, number: int, line: str) -> Iterator[tuple[int, Any]]:
        """The slower parser also takes raw control characters, halves of surrogate pairs and deep nesting."""
        if _UNDECODED.search(line):
            self.skip(number, "not UTF-8")
        elif not line.isspace():
            try:
                # Files joined with `cat` keep each one's byte order mark.
                yield number, json.loads(line.removeprefix("\ufeff"), strict=False)
            except (ValueError, RecursionError):
                unfinished = "not JSON; if it is still being written, it will be read when complete"
                self.skip(number, "not JSON" if line.endswith("\n") else unfinished)

    def _document(self, start: int, is_array: bool) -> Iterator[tuple[int, Any]]:
        number = 0
        try:
            with self.open() as file:
                file.read(start)
                prefix = "item" if is_array else documents.prefix_of_items(file)
            with self.open() as file:
                file.read(start)
                for number, value in enumerate(documents.items(file, prefix), 1):
                    yield number, value
        except (ijson.JSONError, UnicodeDecodeError):
            self.report(Problem(str(self.path), f"not valid UTF-8 JSON after item {number}"))


class _Parsing:
    """A class, because `contextmanager` costs as much as parsing a short record."""

    __slots__ = ("_number", "_transcript")

    def __init__(self, transcript: Transcript, number: int) -> None:
        self._transcript, self._number = transcript, number

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            return False
        if isinstance(error, BadRecordError):
            self._transcript.skip(self._number, str(error))
        elif isinstance(error, _WRONG_SHAPE):
            self._transcript.skip(self._number, "a field is missing or of the wrong type")
        else:
            return False
        return True
