"""Holds one module for each format, and chooses the reader for a file.

To add a JSON format, write a module with `recognises` and `read`, as in `Reader`, and list it in `_READERS`.
Another package can name one in the entry-point group `dreamd.readers`.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol

from dreamd.errors import DreamdError, describe
from dreamd.intake.message import Message, Problem
from dreamd.intake.readers import (
    chat,
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    gemini,
    markdown,
    openclaw,
)
from dreamd.intake.transcript import Record, Transcript, parts_of


class Reader(Protocol):
    """A reader is usually a module. A plug-in may also have `SUFFIXES`, the endings of files that are its alone."""

    def recognises(self, record: Record) -> bool: ...

    def read(self, transcript: Transcript) -> Iterable[Message]: ...


_READERS: tuple[Reader, ...] = (claude_code, codex, chat, gemini, openclaw, chatgpt, claude_ai)
_RECORDS_TO_RECOGNISE = 50


def messages_in(transcript: Transcript, markdown_kind: str | None) -> Iterator[Message]:
    """Reads the file with the reader that its name calls for, or else the one that recognises its records."""
    if plugin := plugin_for(transcript.path):
        yield from plugin.read(transcript)
    elif transcript.path.suffix.lower() in markdown.SUFFIXES:
        yield from markdown.read(transcript, markdown_kind)
    elif is_database(transcript.path):
        yield from openclaw.read_database(transcript)
    else:
        for path, opener in parts_of(transcript.path):
            part = replace(transcript, path=path, opener=opener)
            if reader := _reader_for(part):
                yield from reader.read(part)


def is_database(path: Path) -> bool:
    return path.suffix.lower() in (".sqlite", ".db")


def plugin_for(path: Path) -> Reader | None:
    name = path.name.lower()
    return next((plugin for plugin in plugins() if name.endswith(tuple(getattr(plugin, "SUFFIXES", ())))), None)


@functools.cache
def plugins() -> tuple[Reader, ...]:
    loaded = []
    for entry in sorted(entry_points(group="dreamd.readers"), key=lambda entry: entry.name):
        try:
            loaded.append(entry.load())
        except Exception as error:
            raise DreamdError(f"could not load the reader {entry.name} ({entry.value}): {describe(error)}") from error
    return tuple(loaded)


def _reader_for(transcript: Transcript) -> Reader | None:
    problems: list[Problem] = []
    count = 0
    for _, record in itertools.islice(replace(transcript, report=problems.append).records(), _RECORDS_TO_RECOGNISE):
        count += 1
        # Plug-ins are asked first, since `chat` takes anything that has a role.
        for reader in (*plugins(), *_READERS):
            if reader.recognises(record):
                return reader
    if len(problems) == 1 and not count:
        transcript.report(problems[0])
    elif problems or count:
        cause = f" ({problems[0]})" if problems else ""
        transcript.report(Problem(str(transcript.path), f"not a transcript in a format that dreamd reads{cause}"))
    return None
