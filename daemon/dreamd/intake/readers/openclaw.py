"""Reads OpenClaw sessions, from JSON Lines or from its SQLite store.

Tool output, heartbeats, cron jobs, sub-agents, its dreams and the replies to those are left out.
"""

import io
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from dreamd.intake.message import Message, Problem
from dreamd.intake.readers.content import branch_to, texts_of, without_foreign_blocks, wrapped_in
from dreamd.intake.transcript import UNPACKING_ERRORS, BadFileError, BadRecordError, Record, Transcript, expanded

TABLES = {"transcript_events", "session_windows"}

_MACHINE_KEY = re.compile(r"(?:^|:)(?:cron|hook|subagent):|:heartbeat$|dreaming-narrative-")
_GROUP_KEY = re.compile(":(?:group|channel):")
_ROUTED = ("inter_session", "internal_system")
_NOT_MODELS = ("delivery-mirror", "gateway-injected")
_REPLY_NOISE = re.compile(r"\[\[\s*reply_to[^\[\]]*\]\]|\A\s*(?:HEARTBEAT_OK|NO_REPLY|ANNOUNCE_SKIP)\W*\Z")

# OpenClaw wraps all of these around an inbound message.
_BLOCKS = re.compile(r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)", re.S)
_RECALLED = wrapped_in("active_memory_plugin", "relevant-memories")
_RECALL_HEADER = re.compile(r"^(?:Context:|Untrusted context \([^\n]*\):)\s*(?=<active_memory_plugin>)", re.M)
_TRAILER = re.compile(r"^(?:Context: ⟦openclaw:ctx⟧|Untrusted context \(metadata[^\n]*\):)[ \t]*$.*", re.M | re.S)
# A header, then fenced JSON or prose up to a blank line.
_ENVELOPE = re.compile(
    r"^[^\n]{0,200}(?:⟦openclaw:ctx⟧|\(untrusted(?: metadata|, [^()\n]{1,80})\):)[ \t]*(?:\n|\Z)"
    r"(?:```json\n.*?(?:^```[ \t]*$|\Z)|(?:[^\n]+\n?)*)",
    re.M | re.S,
)
_INJECTED_LINE = re.compile(
    r"^(?:System(?: \(untrusted\))?: \[.*(?:\nSystem(?: \(untrusted\))?:.*)*|Delivery: .*`?message[`(].*"
    r"|requester_profile is the verified .*"
    r"|\[(?:message_id:|media attached|Queued (?:user )?messages? (?:while|that)).*\]"
    r"|To send an image back, prefer .*)$",
    re.M,
)
# A weekday, or a channel and a sender, and then the time.
_STAMP = re.compile(r"\A(?:\[[A-Z][^\[\]\n]{1,200} \d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\[\]\n]{0,40}\]\s*)+")
_WEEKDAY_STAMP = r"\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d"
# A bootstrap notice has one paragraph, a shown file its two marks, and a system notice all up to the next stamp.
_NOTICE = re.compile(
    r"^\[Bootstrap [a-z ]+\](?:[^\n]+|\n(?!\n))*+|^\[BEGIN ([^\]\n]{1,200})\]$.*?(?:^\[END \1\]|\Z)"
    rf"|(?:\A|(?<=\n\n))\[System\].*?(?:^(?={_WEEKDAY_STAMP})|\Z)",
    re.M | re.S,
)
# Plugins put their blocks before the stamp with which the person's words begin.
_BEFORE_THE_STAMP = re.compile(rf"\A[<>\[#].*?\n\n(?={_WEEKDAY_STAMP})", re.S)
_CURRENT = "[Current message - respond to this]"
_OWN_PROMPT = re.compile(
    r"\[(?:OpenClaw heartbeat poll|cron:|Subagent Context|Inter-session message|System Message|Startup context)"
    r"|Read HEARTBEAT\.md if it exists|A new session was started via|Pre-compaction memory flush"
    r"|A scheduled (?:reminder|cron event) (?:has been|was) triggered|An async command you ran earlier"
    r"|Write a dream diary entry from these memory fragments|You are running a boot check|GatewayRestart:"
    r"|/[a-z]+\Z"
)
_GROUP = re.compile(r'"(?:is_group_chat"\s*:\s*true|group_(?:subject|channel)"\s*:)')


def recognises(record: Record) -> bool:
    if record.get("type") == "session":
        return "id" in record and ("version" in record or "cwd" in record)
    return record.get("type") == "message" and isinstance(record.get("message"), dict) and "role" in record["message"]


def read(transcript: Transcript) -> list[Message]:
    session = transcript.path.name.partition(".jsonl")[0]
    return _read_session(transcript, transcript.records(), session, _key_of(transcript.path, session))


def _read_session(
    transcript: Transcript, records: Iterable[tuple[int, Record]], session: str, key: str
) -> list[Message]:
    """Reads one session. Its key, such as `agent:main:telegram:group:1`, says who talks there, or is empty."""
    if _MACHINE_KEY.search(f"{key} {session}"):
        return []
    parents: dict[str, str | None] = {}
    spoken: dict[str, Message] = {}
    previous = None
    for number, record in records:
        with transcript.parsing(number):
            if record.get("type") == "session":
                session = str(record.get("id") or session)
                continue
            entry_id = str(record.get("id") or f"{session}:{number}")
            # A bad line must not cut off all that came before it.
            parents.setdefault(entry_id, record["parentId"] if record.get("parentId") in parents else previous)
            previous = entry_id
            if _is_machine_session(record, first=not spoken):
                return []
            if record.get("type") == "message" and (message := _message(transcript, record, session, entry_id, key)):
                spoken[entry_id] = message
    for entry_id, message in spoken.items():
        transcript.saw(message.session, entry_id)
    branch = branch_to(next(reversed(spoken), None), parents)
    return list(_conversation(spoken[entry_id] for entry_id in branch if entry_id in spoken))


def _conversation(messages: Iterable[Message]) -> Iterator[Message]:
    """Drops each prompt without text, which was OpenClaw's own, and the replies to it."""
    asked = True
    for message in messages:
        if message.role == "user":
            asked = bool(message.text)
        if asked and message.text:
            yield message


def _message(transcript: Transcript, record: Record, session: str, entry_id: str, key: str) -> Message | None:
    fields = record["message"]
    role = fields["role"]
    transcript.used_tool(session, fields.get("toolName"))
    if role not in ("user", "assistant") or fields.get("model") in _NOT_MODELS:
        return None
    content = fields.get("content")
    text = "\n\n".join(texts_of(content))
    sender = fields.get("__openclaw") or {}
    stranger = False
    if role == "assistant":
        text = _REPLY_NOISE.sub("", text).strip()
        for block in content if isinstance(content, list) else ():
            if isinstance(block, dict) and block.get("type") == "toolCall":
                transcript.used_tool(session, block.get("name"))
    else:
        # In a room, the user is whoever is in it.
        in_a_room = bool(_GROUP_KEY.search(key)) or _is_from_a_group(text)
        stranger = not sender.get("senderIsOwner", not in_a_room)
        text = "" if (fields.get("provenance") or {}).get("kind") in _ROUTED else _typed_in(text)
    time = transcript.time(record.get("timestamp") or fields.get("timestamp"))
    return Message(
        session=session,
        id=entry_id,
        role=role,
        origin="agent" if role == "assistant" else "untrusted" if stranger else "person",
        text=text,
        time=time,
        speaker=str(sender.get("senderName") or "") if stranger else None,
        # Forks and the move to SQLite keep both. The id alone is too short to be unique.
        identity=f"{entry_id}@{time or session}",
        agent="openclaw",
    )


def _is_machine_session(record: Record, first: bool) -> bool:
    """Recognises a dream or a sub-agent by its records, for files whose key has gone from the index."""
    if record.get("type") == "custom" and isinstance(record.get("data"), dict):
        return str(record["data"].get("runId")).startswith("dreaming-narrative-")
    if first and record.get("type") == "message" and record["message"]["role"] == "user":
        return "[Subagent Context]" in "".join(texts_of(record["message"].get("content")))[:100]
    return False


def _key_of(path: Path, name: str) -> str:
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        for key, entry in json.loads(path.with_name("sessions.json").read_bytes()).items():
            if entry.get("sessionId") == name.partition("-topic-")[0]:
                return str(key)
    return ""


def _typed_in(text: str) -> str:
    """Returns what a person wrote of an inbound message, without OpenClaw's envelope and its own prompts."""
    text = _RECALLED.sub("", _RECALL_HEADER.sub("", _BLOCKS.sub("", text.replace("\r\n", "\n"))))
    text = _ENVELOPE.sub("", _TRAILER.sub("", text)).rpartition(_CURRENT)[2]
    text, stamps = _STAMP.subn("", text.strip())
    text = _INJECTED_LINE.sub("", text).strip()
    if _OWN_PROMPT.match(text):
        return ""
    text = without_foreign_blocks(_NOTICE.sub("", text))
    text = _STAMP.sub("", text if stamps or _STAMP.match(text) else _BEFORE_THE_STAMP.sub("", text))
    return "" if _OWN_PROMPT.match(text) else _NOTICE.sub("", text).strip()


def _is_from_a_group(text: str) -> bool:
    return _CURRENT in text or any(_GROUP.search(envelope[0]) for envelope in _ENVELOPE.finditer(text))


def read_database(transcript: Transcript, database: sqlite3.Connection, tables: set[str]) -> Iterator[Message]:
    if "session_transcript_archives" in tables:
        yield from _archived_sessions(transcript, database)
    # They are fetched whole, since a read left open would keep OpenClaw from emptying its log.
    for session, key in database.execute("SELECT session_id, session_key FROM session_windows").fetchall():
        part = _session_transcript(transcript, session)
        yield from _read_session(part, _events(part, database, session), str(session), str(key or ""))


def _events(transcript: Transcript, database: sqlite3.Connection, session: str) -> Iterator[tuple[int, Record]]:
    # Every column, because only newer schemas have event_zstd.
    for row in database.execute("SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq", [session]):
        with transcript.parsing(row["seq"]):
            if event := _event(dict(row)):
                yield row["seq"], event


def _event(row: Record) -> Record | None:
    try:
        text = row["event_json"] or (row.get("event_zstd") and _open_blob(row["event_zstd"], "zstd").read())
        return dict(json.loads(text)) if text else None
    except (*UNPACKING_ERRORS, BadFileError, ValueError, RecursionError):
        raise BadRecordError("the event is not JSON, or cannot be unpacked") from None


def _archived_sessions(transcript: Transcript, database: sqlite3.Connection) -> Iterator[Message]:
    """Reads the sessions that were reset or deleted, each of which is kept as its JSON Lines file."""
    for (place,) in database.execute("SELECT rowid FROM session_transcript_archives").fetchall():
        query = (
            "SELECT session_id, session_key, encoding, archive_blob FROM session_transcript_archives WHERE rowid = ?"
        )
        for session, key, encoding, blob in database.execute(query, [place]).fetchall():
            part = replace(_session_transcript(transcript, session), opener=partial(_open_blob, blob, encoding))
            try:
                yield from _read_session(part, part.records(), str(session), str(key or ""))
            except (*UNPACKING_ERRORS, BadFileError):
                transcript.report(Problem(str(part.path), "the archive cannot be unpacked"))


def _open_blob(blob: object, encoding: str) -> IO[bytes]:
    if not isinstance(blob, bytes):
        raise BadFileError("not binary data")
    return expanded(io.BytesIO(blob), len(blob)) if encoding == "zstd" else io.BytesIO(blob)


def _session_transcript(transcript: Transcript, session: str) -> Transcript:
    """Returns a transcript whose problems name the session."""
    return replace(transcript, path=Path(f"{transcript.path}#{session}"))
