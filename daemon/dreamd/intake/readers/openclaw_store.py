"""OpenClaw's SQLite store. It also holds credentials, so it is never copied and only transcript tables are read."""

import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from dreamd.intake.message import Message, Problem
from dreamd.intake.readers.openclaw import read_session
from dreamd.intake.records import BadRecordError, Record, Transcript
from dreamd.intake.streams import DAMAGE, BadFileError, expanded


def read(transcript: Transcript) -> Iterator[Message]:
    try:
        with closing(sqlite3.connect(f"{transcript.path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda value: value.decode(errors="replace")
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not {"transcript_events", "session_windows"} <= tables:
                raise BadFileError("a database without OpenClaw's transcript tables")
            if "session_transcript_archives" in tables:
                yield from _archived(transcript, database)
            # Fetched whole: a read left open would keep OpenClaw from emptying its log.
            for session, key in database.execute("SELECT session_id, session_key FROM session_windows").fetchall():
                part = _part(transcript, session)
                yield from read_session(part, _events(part, database, session), str(session), str(key or ""))
    except sqlite3.Error as error:
        transcript.report(Problem(str(transcript.path), str(error), unreadable=True))
    except UnicodeDecodeError:
        # From a column's name, or from an error that quotes one.
        transcript.report(Problem(str(transcript.path), "the database's schema is damaged", unreadable=True))


def _events(transcript: Transcript, database: sqlite3.Connection, session: str) -> Iterator[tuple[int, Record]]:
    # Every column, because only newer schemas have event_zstd.
    for row in database.execute("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", [session]):
        with transcript.parsing(row["seq"]):
            if event := _event(dict(row)):
                yield row["seq"], event


def _event(row: Record) -> Record | None:
    try:
        text = row["event_json"] or (row.get("event_zstd") and _opened(row["event_zstd"], "zstd").read())
        return dict(json.loads(text)) if text else None
    except (*DAMAGE, BadFileError, ValueError, RecursionError):
        raise BadRecordError("the event is not JSON, or cannot be unpacked") from None


def _archived(transcript: Transcript, database: sqlite3.Connection) -> Iterator[Message]:
    """Sessions that were reset or deleted, each kept as its JSON Lines file."""
    for (place,) in database.execute("SELECT rowid FROM session_transcript_archives").fetchall():
        query = (
            "SELECT session_id, session_key, encoding, archive_blob FROM session_transcript_archives WHERE rowid = ?"
        )
        for session, key, encoding, blob in database.execute(query, [place]).fetchall():
            part = replace(_part(transcript, session), opener=partial(_opened, blob, encoding))
            try:
                yield from read_session(part, part.records(), str(session), str(key or ""))
            except (*DAMAGE, BadFileError):
                transcript.report(Problem(str(part.path), "the archive cannot be unpacked"))


def _opened(blob: object, encoding: str) -> IO[bytes]:
    if not isinstance(blob, bytes):
        raise BadFileError("not binary data")
    return expanded(io.BytesIO(blob), len(blob)) if encoding == "zstd" else io.BytesIO(blob)


def _part(transcript: Transcript, session: str) -> Transcript:
    """So that a problem names its session."""
    return replace(transcript, path=Path(f"{transcript.path}#{session}"))
