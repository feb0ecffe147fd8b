"""OpenClaw sessions. Tool output, heartbeats, cron jobs, sub-agents, its dreams and replies to those are left out."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dreamd.intake.message import Message
from dreamd.intake.readers.content import branch_to, texts_of
from dreamd.intake.readers.openclaw_envelope import is_from_a_group, typed_in
from dreamd.intake.records import Record, Transcript

_MACHINE_KEY = re.compile(r"(?:^|:)(?:cron|hook|subagent):|:heartbeat$|dreaming-narrative-")
_GROUP_KEY = re.compile(":(?:group|channel):")
_ROUTED = ("inter_session", "internal_system")
_NOT_MODELS = ("delivery-mirror", "gateway-injected")
_REPLY_NOISE = re.compile(r"\[\[\s*reply_to[^\[\]]*\]\]|\A\s*(?:HEARTBEAT_OK|NO_REPLY|ANNOUNCE_SKIP)\W*\Z")


def recognises(record: Record) -> bool:
    if record.get("type") == "session":
        return "id" in record and ("version" in record or "cwd" in record)
    return record.get("type") == "message" and isinstance(record.get("message"), dict) and "role" in record["message"]


def read(transcript: Transcript) -> list[Message]:
    session = transcript.path.name.partition(".jsonl")[0]
    return read_session(transcript, transcript.records(), session, _key_of(transcript.path, session))


def read_session(
    transcript: Transcript, records: Iterable[tuple[int, Record]], session: str, key: str
) -> list[Message]:
    """The key says who talks there, as in `agent:main:telegram:group:1`. It is empty if unknown."""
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
    """A prompt without text was OpenClaw's own, and takes its replies with it."""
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
        in_a_room = bool(_GROUP_KEY.search(key)) or is_from_a_group(text)
        stranger = not sender.get("senderIsOwner", not in_a_room)
        text = "" if (fields.get("provenance") or {}).get("kind") in _ROUTED else typed_in(text)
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
    """For files whose key has gone from the index."""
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
