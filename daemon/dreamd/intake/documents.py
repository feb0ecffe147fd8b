"""Streams the items of one JSON document, so that only one of them is in memory at a time."""

from collections.abc import Iterator
from typing import IO, Any

import ijson

from dreamd.intake.streams import BadFileError

LARGEST_ITEM = 64 * 2**20
_CHUNK = 2**16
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
    for prefix, event, value in ijson.parse(_Metered(file), multiple_values=True):
        if event == "map_key" and (found := _SIGNS.get((prefix, value.strip().lower()))) is not None:
            return found
    return ""


def items(file: IO[bytes], prefix: str) -> Iterator[Any]:
    metered = _Metered(file)
    for item in ijson.items(metered, prefix, use_float=True, multiple_values=True):
        metered.pending = 0
        yield item


class _Metered:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.pending = 0

    def read(self, size: int) -> bytes:
        if self.pending > LARGEST_ITEM:
            raise BadFileError(f"an item is larger than {LARGEST_ITEM // 2**20} MiB, so the rest is not read")
        # The parser starts a string again with each chunk, which is quadratic unless the chunks grow.
        chunk = self._file.read(size and max(_CHUNK, self.pending // 8))
        self.pending += len(chunk)
        return chunk
