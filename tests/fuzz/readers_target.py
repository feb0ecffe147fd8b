"""Whatever a file holds, reading ends soon, raises nothing, gives only what can be stored, and shows no secret."""

import io
import json
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from choices import Choices, in_bounded_time, long_run, rarely, text_of
from samples import MARKS, NOTE, RECORDS, TOKEN

from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.intake.files import LONGEST_LABEL
from dreamd.intake.ingest import Intake, read_sources
from dreamd.intake.message import Message
from dreamd.logs import configure_logs
from dreamd.scopes import parse_scope
from dreamd.store.records import ROLES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

configure_logs("error", "text")
SETTINGS = Settings(timezone="Pacific/Kiritimati")
# These go into the file as they are, because json.dumps cannot write them.
RAW = {"DEEP": "[" * 900 + "]" * 900, "DEEPER": "[" * 5000 + "]" * 5000, "HUGE": "9" * 5000, "VAST": "1e999"}
VALUES: list[Any] = [
    *(None, True, False, 0, -1, 2**64, 1.5, 1e300, float("nan"), "", [], {}, [[]], [None], [{}], {"a": {}}, TOKEN),
    *("user", "assistant", "attachment", "message", "session", "1", "a", "b", "0001-01-01", "2999-12-31T23:59-23:59"),
    *RAW,
    "[" * 5000,
]
NOTE_PATHS = ("note.md", "2026-03-02.md", "-shop/memory/a.md", "workspace/memory/2026-03-02.md")


def check(data: bytes, scratch: Path) -> None:
    choose = Choices(data)
    name, content = _note(choose) if rarely(choose, 6) else _transcript(choose)
    if rarely(choose, 4):
        content = _damaged(choose, content)
    path = scratch / "in" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    source, intake = Source(path=path, exclude=[Path("/nowhere/else")], exclude_external=rarely(choose, 8)), Intake()
    with in_bounded_time((name, content)):
        messages = list(read_sources([source], SETTINGS, Home(scratch / "home"), intake))
    for message in messages:
        _check_storable(message)
    assert TOKEN not in str([intake.problems, intake.failures]), f"a problem quotes the file: {intake}"


def _check_storable(message: Message) -> None:
    labels = [message.session, message.id, message.speaker or "", *message.tags]
    assert message.text and message.role in ROLES and message.scope == parse_scope(message.scope or ""), ascii(message)
    assert message.time is None or message.time.utcoffset() is not None, ascii(message)
    assert all(len(label) <= LONGEST_LABEL for label in labels), ascii(message)
    for text in (message.text, message.directory or "", *labels):
        assert b"\0" not in text.encode(), ascii(message)
    # Damage may glue a letter to the token, which makes it part of another word.
    assert not any(TOKEN in text.split() for text in (message.text, *labels)), f"a secret survives: {message!a}"


def _text(choose: Choices) -> str:
    return long_run(choose, MARKS) if rarely(choose, 16) else text_of(choose, MARKS, 6)


def _note(choose: Choices) -> tuple[str, bytes]:
    lines = list(NOTE)
    for _ in range(choose.ConsumeIntInRange(0, 3)):
        at = choose.ConsumeIntInRange(0, len(lines) - 1)
        lines[at] = lines[at][: choose.ConsumeIntInRange(0, 12)] + _text(choose)
    return choose.PickValueInList(list(NOTE_PATHS)), "\n".join(lines).encode(errors="replace")


def _transcript(choose: Choices) -> tuple[str, bytes]:
    kind = choose.PickValueInList(list(RECORDS))
    layout = choose.PickValueInList(["lines", "lines", "lines", "array", "object", "zip", "zst", "sqlite"])
    records = json.loads(json.dumps(RECORDS["openclaw" if layout == "sqlite" else kind]))
    for _ in range(choose.ConsumeIntInRange(0, 4)):
        _mutate(choose, records)
    lines = b"".join(_dumped(record) + b"\n" for record in records)
    if layout == "lines":
        return "a.jsonl", lines
    if layout == "zst":
        return "a.jsonl.zst", zstd.compress(lines)
    if layout == "sqlite":
        return "openclaw-agent.sqlite", _database(choose, lines)
    if layout == "object":
        return "a.json", _dumped(records[0] if len(records) == 1 else {"messages": records}, indent=1)
    if layout == "array":
        return "a.json", _dumped(records)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("é/conversations.json"), _dumped(records), zipfile.ZIP_DEFLATED)
    return "a.zip", packed.getvalue()


def _mutate(choose: Choices, records: list[Any]) -> None:
    """Removes, swaps or replaces one value at any depth."""
    if not (slots := _slots(records)):
        return
    holder, key = choose.PickValueInList(slots)
    action = choose.ConsumeIntInRange(0, 5)
    if action == 0:
        del holder[key]
    elif action == 1:
        other, other_key = choose.PickValueInList(slots)
        holder[key] = json.loads(json.dumps(other[other_key]))
    elif action <= 3:
        holder[key] = json.loads(json.dumps(choose.PickValueInList(VALUES)))
    else:
        holder[key] = _text(choose)


def _slots(value: Any) -> list[tuple[Any, Any]]:
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [slot for key in keys for slot in ((value, key), *_slots(value[key]))]


def _dumped(value: object, indent: int | None = None) -> bytes:
    text = json.dumps(value, indent=indent)
    for name, raw in RAW.items():
        text = text.replace(f'"{name}"', raw)
    return text.encode()


def _database(choose: Choices, lines: bytes) -> bytes:
    def cell(value: object) -> object:
        """SQLite lets any column hold any type."""
        return choose.PickValueInList([None, 7, 1.5, "", "text", b"\xff"]) if rarely(choose, 16) else value

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE session_windows (session_id, session_key);"
            "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);"
            "CREATE TABLE session_transcript_archives (session_id, session_key, encoding, archive_blob);"
        )
        database.execute("INSERT INTO session_windows VALUES (?, ?)", [cell("s"), cell("agent:main:main")])
        for number, line in enumerate(lines.splitlines()):
            event = (line.decode(), None) if number % 2 else (None, zstd.compress(line))
            database.execute("INSERT INTO transcript_events VALUES ('s', ?, ?, ?)", [*map(cell, (number, *event))])
        archive = ("old", "agent:main:main", "zstd", zstd.compress(lines))
        database.execute("INSERT INTO session_transcript_archives VALUES (?, ?, ?, ?)", [*map(cell, archive)])
        database.commit()
        return database.serialize()


def _damaged(choose: Choices, content: bytes) -> bytes:
    # The headers of an archive are at its two ends.
    at = choose.ConsumeIntInRange(-120, 120) if choose.ConsumeBool() else choose.ConsumeIntInRange(0, len(content))
    at %= len(content) + 1
    patch = choose.ConsumeBytes(choose.ConsumeIntInRange(1, 4))
    return content[:at] if rarely(choose, 4) else content[:at] + patch + content[at + len(patch) :]
