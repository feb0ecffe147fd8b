"""Streams the JSON records of a file: JSON Lines or one document, plain or compressed.

Every step is bounded, so that no file can fill the memory.
"""

import codecs
import io
import json
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar

import ijson

from dreamd.intake.message import Problem
from dreamd.store.records import EVERY_TURN

Record = dict[str, Any]
LONGEST_LINE = 64 * 2**20
# A bare "[" or "{" opens a document; a first line of JSON Lines is a whole object.
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_OBJECT = re.compile(rb'\s*\{\s*(?:[\r\n]\s*"|"messages"\s*:\s*\[\s*[\r\n]|"conversations"\s*:\s*\[)')
_UNIX_TIME = re.compile(r"\d{10,13}(\.\d+)?")
_WEB_TOOL = re.compile(r"web.?(?:fetch|search)|browser|^web(?:\.|$)|^x_search$|(?:^|__)fetch(?:.?url)?$", re.I)
_WRONG_SHAPE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)

LARGEST_ITEM = 64 * 2**20
DEEPEST = 200
# Once parsed, each value takes some 70 bytes, however short it was.
MOST_VALUES = 2_000_000
_CHUNK = 2**16
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
# A key at one of these places reveals the ijson prefix of the items. The empty prefix is the whole object.
_ITEM_PREFIXES = {
    ("messages.item", "role"): "messages.item",
    ("conversations.item", "mapping"): "conversations.item",
    ("conversations.item", "chat_messages"): "conversations.item",
    ("", "mapping"): "",
    ("", "chat_messages"): "",
    ("", "projecthash"): "",
}

Opener = Callable[[], IO[bytes]]
_Opened = TypeVar("_Opened")

MOST_EXPANSION = 200
ALWAYS_EXPANDED = 16 * 2**20
LARGEST_EXPANDED = 32 * 2**30
_EXPORT_MEMBER = re.compile(r"conversations(?:-\d+)?\.json", re.I)
_ENCRYPTED = 1


class _BadFrameError(Exception):
    """A Zstandard stream is damaged."""


UNPACKING_ERRORS = (zipfile.BadZipFile, zlib.error, _BadFrameError, EOFError)


class BadFileError(Exception):
    """Says why the rest of a file cannot be read, without quoting it."""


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
        """Yields each JSON object with its number, and reports whatever else the file holds."""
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
        """Notes a tool call, so that `exclude_external` can tell which sessions fetched from the web."""
        if self.external is not None and _WEB_TOOL.search(str(name)):
            self.external.add(session)

    def saw(self, session: object, turn_id: object) -> None:
        """Notes a turn. One that is seen but not given, such as a rewound one, is withdrawn if it was stored."""
        self.seen.add((str(session), str(turn_id)))

    def saw_whole(self, session: str) -> None:
        """Notes that every stored turn of the session that the file no longer gives is to be withdrawn."""
        self.saw(session, EVERY_TURN)

    def skip(self, number: int, reason: str) -> None:
        self.report(Problem(f"{self.path}:{number}", reason))

    @contextmanager
    def parsing(self, number: int) -> Iterator[None]:
        """Reports and skips the record if the block finds it to be of the wrong shape."""
        try:
            yield
        except BadRecordError as error:
            self.skip(number, str(error))
        except _WRONG_SHAPE:
            self.skip(number, "a field is missing or of the wrong type")

    def time(self, value: object) -> datetime | None:
        """Parses ISO 8601, in the user's zone if it names none, or Unix time in seconds or milliseconds."""
        if value is None or value == "":
            return None
        try:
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
                elif line.strip("\ufeff").strip():
                    with self.parsing(number):
                        yield number, _parse_line(line)

    def _document(self, start: int, is_array: bool) -> Iterator[tuple[int, Any]]:
        number = 0
        try:
            with self.open() as file:
                file.read(start)
                prefix = "item" if is_array else _prefix_of_items(file)
            with self.open() as file:
                file.read(start)
                for number, value in enumerate(_items(file, prefix), 1):
                    yield number, value
        except (ijson.JSONError, UnicodeDecodeError):
            self.report(Problem(str(self.path), f"not valid UTF-8 JSON after item {number}"))


def _parse_line(line: str) -> Any:
    if len(line) > MOST_VALUES and sum(map(line.count, ",[{")) > MOST_VALUES:
        raise BadRecordError(f"more than {MOST_VALUES:,} commas and brackets")
    try:
        # Given bytes, the parser passes over a byte order mark, which files joined with `cat` have within them.
        return json.loads(line.encode(), strict=False)
    except UnicodeEncodeError:
        raise BadRecordError("not UTF-8") from None
    except (ValueError, RecursionError):
        unfinished = "not JSON; if it is still being written, it will be read when complete"
        raise BadRecordError("not JSON" if line.endswith("\n") else unfinished) from None


def _prefix_of_items(file: IO[bytes]) -> str:
    """Finds the items of an object, which may be one conversation, or hold a list of them or of messages."""
    # Without use_float, an integer of thousands of digits crashes the interpreter.
    for prefix, event, value in ijson.parse(_BoundedDocument(file), use_float=True, multiple_values=True):
        if event == "map_key" and (found := _ITEM_PREFIXES.get((prefix, value.strip().lower()))) is not None:
            return found
    return ""


def _items(file: IO[bytes], prefix: str) -> Iterator[Any]:
    """Yields the items of a document, with only one of them in memory at a time."""
    bounded = _BoundedDocument(file)
    for item in ijson.items(bounded, prefix, use_float=True, multiple_values=True):
        bounded.pending = bounded.values = 0
        yield item


class _BoundedDocument:
    """Feeds ijson, and stops at an item that is too large or too deep."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._nesting = _Nesting()
        self.pending = self.values = 0

    def read(self, size: int) -> bytes:
        if self.pending > LARGEST_ITEM:
            raise BadFileError(f"an item is larger than {LARGEST_ITEM // 2**20} MiB, so the rest is not read")
        if self.values > MOST_VALUES:
            raise BadFileError(f"an item has more than {MOST_VALUES:,} commas and brackets, so the rest is not read")
        # The parser starts a string again with each chunk, which is quadratic unless the chunks grow.
        chunk = self._file.read(size and max(_CHUNK, self.pending // 8))
        self.pending += len(chunk)
        self.values += sum(map(chunk.count, b",[{"))
        # The parser keeps the whole path at every level, so 30 kB of brackets would take half a gigabyte.
        if self._nesting.deepest_in(chunk) > DEEPEST:
            raise BadFileError(f"an item is nested more than {DEEPEST} deep, so the rest is not read")
        return chunk


class _Nesting:
    """Follows the brackets outside strings, from one chunk to the next."""

    def __init__(self) -> None:
        self._depth, self._in_string, self._escape = 0, 0, b""

    def deepest_in(self, chunk: bytes) -> int:
        chunk = (self._escape + chunk).replace(b"\\\\", b"")
        self._escape = b"\\" if chunk.endswith(b"\\") else b""
        # Two quotes in a row change nothing, and most strings hold no bracket.
        pieces = chunk.replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        depths = list(accumulate(map(_STEPS.__getitem__, b"".join(pieces[self._in_string :: 2])), initial=self._depth))
        self._depth, self._in_string = depths[-1], (self._in_string + len(pieces) - 1) % 2
        return max(depths)


def parts_of(path: Path) -> Iterator[tuple[Path, Opener]]:
    """Yields the file itself, or the conversations in an export. Nothing is unpacked to disk."""
    if path.suffix.lower() == ".zst":
        yield path, lambda: expanded(path.open("rb"), path.stat().st_size)
    elif path.suffix.lower() == ".zip":
        with _unpacking(zipfile.ZipFile, path) as archive:
            for member in _export_members(archive, path.stat().st_size):
                yield path / PurePosixPath(member.filename).name, partial(_unpacking, archive.open, member)
    else:
        yield path, lambda: path.open("rb")


def expanded(compressed: IO[bytes], size: int) -> IO[bytes]:
    """Opens a Zstandard stream that was `size` bytes long when compressed."""
    return io.BufferedReader(_BoundedStream(compressed, size))


def _unpacking(open_it: Callable[[Any], _Opened], what: object) -> _Opened:
    """Turns the other errors that zipfile has for a damaged name, version or offset into its own."""
    try:
        return open_it(what)
    except (ValueError, NotImplementedError, OverflowError) as error:
        raise zipfile.BadZipFile from error


def _export_members(archive: zipfile.ZipFile, size: int) -> list[zipfile.ZipInfo]:
    members = [each for each in archive.infolist() if _EXPORT_MEMBER.fullmatch(PurePosixPath(each.filename).name)]
    if not members:
        raise BadFileError("not an export: it holds no conversations.json")
    for member in members:
        # Only with these two methods does zipfile stop at the size that a member declares.
        if member.flag_bits & _ENCRYPTED or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFileError("encrypted, or not compressed with deflate; unpack it first")
    _check_expansion(sum(each.file_size for each in members), min(size, sum(each.compress_size for each in members)))
    return sorted(members, key=lambda member: member.filename)


def _check_expansion(size: int, compressed: int) -> None:
    if size > min(max(ALWAYS_EXPANDED, MOST_EXPANSION * compressed), LARGEST_EXPANDED):
        limits = f"{MOST_EXPANSION} times its size or {LARGEST_EXPANDED // 2**30} GiB"
        raise BadFileError(f"it expands to more than {limits}; if you trust it, unpack it first")


class _BoundedStream(io.RawIOBase):
    """Counts what a Zstandard frame expands to, since a frame need not declare its size."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        # Python 3.14 can be built without the module, which should cost only the files that need it.
        try:
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd
        except ImportError:
            raise BadFileError("this Python has no Zstandard module; unpack it first") from None
        self._stream, self._zstd_error = zstd.ZstdFile(file), zstd.ZstdError

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto1(buffer)
        except self._zstd_error as error:
            raise _BadFrameError from error
        _check_expansion(self._stream.tell(), self._size)
        return count

    def close(self) -> None:
        self._file.close()
        super().close()
