"""Opens compressed files as streams, and refuses those that expand beyond any real transcript."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar

import zstandard

Opener = Callable[[], IO[bytes]]
_Opened = TypeVar("_Opened")

MOST_EXPANSION = 200
ALWAYS_EXPANDED = 16 * 2**20
LARGEST_EXPANDED = 32 * 2**30
_EXPORTED = re.compile(r"conversations(?:-\d+)?\.json", re.I)
_ENCRYPTED = 1


class BadFileError(Exception):
    """Says why the rest of a file cannot be read, without quoting it."""


DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError)


def parts_of(path: Path) -> Iterator[tuple[Path, Opener]]:
    """The file itself, or the conversations in an export. Nothing is unpacked to disk."""
    if path.suffix.lower() == ".zst":
        yield path, lambda: expanded(path.open("rb"), path.stat().st_size)
    elif path.suffix.lower() == ".zip":
        with _unpacking(zipfile.ZipFile, path) as archive:
            for member in _exported(archive, path.stat().st_size):
                yield path / PurePosixPath(member.filename).name, partial(_unpacking, archive.open, member)
    else:
        yield path, lambda: path.open("rb")


def expanded(compressed: IO[bytes], size: int) -> IO[bytes]:
    stream = zstandard.ZstdDecompressor().stream_reader(compressed, read_across_frames=True)
    return io.BufferedReader(_Limited(stream, size))


def _unpacking(open_it: Callable[[Any], _Opened], what: object) -> _Opened:
    """zipfile has other errors than its own for a damaged name, version or offset."""
    try:
        return open_it(what)
    except (ValueError, NotImplementedError, OverflowError) as error:
        raise zipfile.BadZipFile from error


def _exported(archive: zipfile.ZipFile, size: int) -> list[zipfile.ZipInfo]:
    members = [each for each in archive.infolist() if _EXPORTED.fullmatch(PurePosixPath(each.filename).name)]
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


class _Limited(io.RawIOBase):
    """A Zstandard frame need not declare its size, so it is counted."""

    def __init__(self, stream: Any, compressed: int) -> None:
        self._stream, self._compressed = stream, compressed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        _check_expansion(self._stream.tell(), self._compressed)
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()
