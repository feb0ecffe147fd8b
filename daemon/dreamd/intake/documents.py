"""Streams the items of one JSON document, so that only one of them is in memory at a time."""

from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

import ijson

from dreamd.intake.streams import BadFileError

LARGEST_ITEM = 64 * 2**20
DEEPEST = 200
# Once parsed, each value takes some 70 bytes, however short it was.
MOST_VALUES = 2_000_000
_CHUNK = 2**16
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
# Where a key is met, and the prefix of the items that it reveals. The empty one is the whole object.
_SIGNS = {
    ("messages.item", "role"): "messages.item",
    ("conversations.item", "mapping"): "conversations.item",
    ("conversations.item", "chat_messages"): "conversations.item",
    ("", "mapping"): "",
    ("", "chat_messages"): "",
    ("", "projecthash"): "",
}


def prefix_of_items(file: IO[bytes]) -> str:
    """For a document that is an object: it may be one conversation, or hold a list of them or of messages."""
    # Without use_float, an integer of thousands of digits crashes the interpreter.
    for prefix, event, value in ijson.parse(_Metered(file), use_float=True, multiple_values=True):
        if event == "map_key" and (found := _SIGNS.get((prefix, value.strip().lower()))) is not None:
            return found
    return ""


def items(file: IO[bytes], prefix: str) -> Iterator[Any]:
    metered = _Metered(file)
    for item in ijson.items(metered, prefix, use_float=True, multiple_values=True):
        metered.pending = metered.values = 0
        yield item


class _Metered:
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
