"""Holds one module for each format, and chooses the reader for a file.

To add a JSON format, write a module with `recognises` and `read`, as in `Reader`, and list it in `_READERS`.
Another package can name one in the entry-point group `dreamd.readers`.
"""

import functools
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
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
    opencode,
)
from dreamd.intake.transcript import BadFileError, Record, Transcript, parts_of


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
        yield from _messages_in_database(transcript)
    else:
        for path, opener in parts_of(transcript.path):
            part = replace(transcript, path=path, opener=opener)
            if reader := _reader_for(part):
                yield from reader.read(part)


def is_database(path: Path) -> bool:
    return path.suffix.lower() in (".sqlite", ".db")


def _messages_in_database(transcript: Transcript) -> Iterator[Message]:
    """Opens an agent's SQLite store read-only. It also holds credentials, so it is never copied."""
    try:
        with closing(sqlite3.connect(f"{transcript.path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda value: value.decode(errors="replace")
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if tables >= openclaw.TABLES:
                yield from openclaw.read_database(transcript, database, tables)
            elif tables >= opencode.TABLES:
                yield from opencode.read_database(transcript, database, tables)
            else:
                raise BadFileError("a database without OpenClaw's or OpenCode's transcript tables")
    except sqlite3.Error as error:
        transcript.report(Problem(str(transcript.path), str(error), unreadable=True))
    except UnicodeDecodeError:
        # This comes from a column's name, or from an error that quotes one.
        transcript.report(Problem(str(transcript.path), "the database's schema is damaged", unreadable=True))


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
