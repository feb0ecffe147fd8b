"""Reads Gemini CLI sessions, as one document or as a log. Tool output, injected text and sub-agents are left out."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from dreamd.intake.message import Message
from dreamd.intake.readers.content import wrapped_in
from dreamd.intake.transcript import Record, Transcript
from dreamd.models.backends import OWN_PROMPT_MARK

# It maps the id of each turn to its number in the file and its record.
_History = dict[str, tuple[int, Record]]

_WRAPPERS = wrapped_in("session_context", "hook_context")
_NOT_TYPED = re.compile(
    r"/[\w:.-]+(?:\s|$)|\?|I ran the following shell command:|System: |This is the Gemini CLI\. We are setting up"
    r"|Here is (?:a summary of changes in )?the user's editor context"
)
_CANNED_REPLIES = ("Got it. Thanks for the additional context!", "Got it. Thanks for the context!")
_STEERING = re.compile(r"User steering update:(?>.*?<user_input>)(.*?)</user_input>", re.S)
_DIRECTORY = re.compile(r"(?:Workspace Directories:\*\*\s+- |currently working in the directory: )([^\r\n]+)")


def recognises(record: Record) -> bool:
    return {"sessionId", "projectHash"} <= record.keys() or "$set" in record or record.get("type") == "gemini"


def read(transcript: Transcript) -> list[Message]:
    header: Record = {}
    logged: _History = {}
    snapshot: _History = {}
    directory = None
    for number, record in transcript.records():
        with transcript.parsing(number):
            if "$rewindTo" in record:
                _rewind(logged, snapshot, record["$rewindTo"])
                continue
            if "id" in record:
                entries = [record]
                logged[str(record["id"])] = number, record
                transcript.saw(_session(header, transcript), record["id"])
            else:
                header |= record.get("$set", record)
                if entries := header.pop("messages", []):
                    snapshot = {str(each.get("id", at)): (number, each) for at, each in enumerate(entries)}
            for entry in entries:
                for call in entry.get("toolCalls") or ():
                    transcript.used_tool(_session(header, transcript), call.get("name"))
                if not directory and entry.get("type") == "user":
                    directory = _directory_in(_text(entry.get("content")))
    if header.get("kind") == "subagent":
        return []
    session = _session(header, transcript)
    directory = _project(transcript.path, header.get("projectHash")) or directory or str(header.get("projectHash", ""))
    messages = []
    # Compression drops old turns from a snapshot and gives the others new ids, so the log is preferred.
    for given_id, (number, entry) in (logged or snapshot).items():
        with transcript.parsing(number):
            transcript.saw(session, given_id)
            from_agent = entry["type"] == "gemini"
            if text := _reply(entry) if from_agent else _typed(entry):
                messages.append(
                    Message(
                        session=session,
                        id=given_id,
                        role="assistant" if from_agent else "user",
                        origin="agent" if from_agent else "person",
                        text=text,
                        time=transcript.time(entry.get("timestamp")),
                        directory=directory,
                        identity=f"{session}:{given_id}",
                        agent="gemini",
                    )
                )
    return messages


def _session(header: Record, transcript: Transcript) -> str:
    return str(header.get("sessionId") or transcript.path.stem)


def _rewind(logged: _History, snapshot: _History, target: str) -> None:
    ids = list(logged)
    start = ids.index(target) if target in logged else 0
    if target not in logged and target in snapshot:
        # Compression gave this turn a new id. Unless its words are found, all since the snapshot goes.
        taken_at, entry = snapshot[target]
        earlier = [_text(each.get("content")) for number, each in logged.values() if number < taken_at]
        words = _text(entry.get("content"))
        start = max((at for at, text in enumerate(earlier) if text == words), default=len(earlier))
    for key in ids[start:]:
        del logged[key]
    for key in list(snapshot)[list(snapshot).index(target) if target in snapshot else 0 :]:
        del snapshot[key]


def _parts(content: Any) -> list[Record]:
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts if part]


def _text(content: object) -> str:
    return "".join(part.get("text") or "" for part in _parts(content) if not part.get("thought")).strip()


def _reply(entry: Record) -> str:
    text = _text(entry.get("content"))
    return "" if text in _CANNED_REPLIES else text


def _typed(entry: Record) -> str:
    if entry["type"] != "user":
        return ""
    if _WRAPPERS.sub("", _text(entry.get("content"))).lstrip().startswith(OWN_PROMPT_MARK):
        # Whatever else it holds, the mark must get through, or the reply to it would pass for evidence.
        return OWN_PROMPT_MARK
    text = _text(entry.get("displayContent") or entry.get("content"))
    # Text beside a tool's result is the tool's too, unless a person steered.
    with_result = any("functionResponse" in part for part in _parts(entry.get("content")))
    text = _WRAPPERS.sub("", text.partition("--- Content from referenced files ---")[0]).strip()
    if steering := _STEERING.match(text):
        return steering[1].strip()
    return "" if with_result or "<state_snapshot>" in text or _NOT_TYPED.match(text) else text


def _directory_in(text: str) -> str | None:
    found = _DIRECTORY.search(text) if text.startswith(("<session_context>", "This is the Gemini CLI")) else None
    return found[1].strip() if found else None


def _project(path: Path, project_hash: object) -> str | None:
    """Returns the working directory from the folder above `chats` or from the CLI's list, as no field names it."""
    folder = path.absolute().parent.parent
    with suppress(OSError, ValueError):
        return (folder / ".project_root").read_text(encoding="utf-8").strip()
    with suppress(OSError, ValueError, LookupError, RecursionError, TypeError, AttributeError):
        for root, name in json.loads((folder.parent.parent / "projects.json").read_bytes())["projects"].items():
            if name == folder.name or hashlib.sha256(root.encode()).hexdigest() == project_hash:
                return str(root)
    return None
