"""Reads OpenCode's sessions from its SQLite database.

Tool output, injected text, commands' templates, summaries, reverted turns, sub-agents and scripted runs are left out.
"""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dreamd.intake.message import Message
from dreamd.intake.readers.fixes import FixTracker, command_of
from dreamd.intake.transcript import Record, Transcript

TABLES = {"session", "message", "part"}

_EDITING_TOOLS = ("edit", "write", "apply_patch")
# `opencode run` gives its sessions this rule, since nobody is there to answer.
_RULE_OF_A_SCRIPT = {"permission": "question", "pattern": "*", "action": "deny"}
# These are the built-in commands and a skill, in sessions from before dreamd's plugin marked every template.
_TEMPLATE = re.compile(
    r"\A(?:Create or update `AGENTS\.md` for this repo|Please analyze this codebase and create an AGENTS\.md"
    r"|You are a code reviewer\. Your job is to review code changes)|^Base directory for this skill: ",
    re.M,
)


@dataclass(frozen=True)
class _Turn:
    number: int
    id: str
    info: Record
    parts: list[Record]


def read_database(transcript: Transcript, database: sqlite3.Connection, tables: set[str]) -> Iterator[Message]:
    # Rows are fetched whole, since a read left open would keep OpenCode from emptying its log.
    for session in database.execute("SELECT * FROM session WHERE parent_id IS NULL ORDER BY time_created").fetchall():
        named = replace(transcript, path=Path(f"{transcript.path}#{session['id']}"))
        messages: list[Message] = []
        with named.parsing(0):
            if _RULE_OF_A_SCRIPT in json.loads(session["permission"] or "[]"):
                continue
            if "event" in tables:
                _note_removed_turns(named, database, session["id"])
            messages = _messages(named, session, _standing_turns(named, database, session))
        yield from messages


def _note_removed_turns(transcript: Transcript, database: sqlite3.Connection, session: str) -> None:
    """Notes the reverted turns that the next prompt has deleted, of which only an event is left."""
    query = "SELECT seq, data FROM event WHERE aggregate_id = ? AND type LIKE 'message.removed%'"
    for number, data in database.execute(query, [session]).fetchall():
        with transcript.parsing(number):
            transcript.saw(session, json.loads(data)["messageID"])


def _standing_turns(transcript: Transcript, database: sqlite3.Connection, session: sqlite3.Row) -> list[_Turn]:
    """Returns the turns up to the one that the session has been reverted to, if any."""
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    rows = database.execute(query, [session["id"]]).fetchall()
    parts = defaultdict(list)
    query = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for message_id, data in database.execute(query, [session["id"]]):
        parts[message_id].append(data)
    first_reverted = json.loads(session["revert"] or "{}").get("messageID")
    turns, is_reverted = [], False
    for number, (turn_id, data) in enumerate(rows, 1):
        if is_reverted := is_reverted or turn_id == first_reverted:
            transcript.saw(session["id"], turn_id)
            continue
        with transcript.parsing(number):
            turns.append(_Turn(number, str(turn_id), json.loads(data), list(map(json.loads, parts[turn_id]))))
    return turns


def _messages(transcript: Transcript, session: sqlite3.Row, turns: list[_Turn]) -> list[Message]:
    messages: list[Message] = []
    fixes, last_prompt, after_summary = FixTracker(), "", False
    for turn in turns:
        with transcript.parsing(turn.number):
            role, created = turn.info["role"], turn.info["time"]["created"]
            message = Message(
                session=str(session["id"]),
                id=turn.id,
                role=role,
                origin="person" if role == "user" else "agent",
                text="\n\n".join(filter(None, map(_words_in, turn.parts))),
                time=transcript.time(created),
                directory=str(session["directory"]),
                # A fork's copies get new ids, but keep their times.
                identity=f"opencode:{created}",
                agent="opencode",
            )
            if role == "user":
                # When a prompt overflows the window, OpenCode sends it again after the summary.
                if message.text and not (after_summary and message.text == last_prompt):
                    messages.append(message)
                last_prompt = message.text or last_prompt
            elif role == "assistant" and not (after_summary := bool(turn.info.get("summary"))):
                # A reply that is still being written would be stored a second time when it is whole.
                if message.text and turn.info["time"].get("completed"):
                    messages.append(message)
                messages += _fix_notes(transcript, turn, fixes, message)
    return messages


def _words_in(part: Record) -> str:
    if part["type"] != "text" or part.get("ignored"):
        return ""
    metadata = part.get("metadata") or {}
    if part.get("synthetic"):
        # The app wraps a person's comment on a line of code in words of its own.
        return str(metadata.get("opencodeComment", {}).get("comment", "")).strip()
    return "" if "dreamd" in metadata or _TEMPLATE.search(part["text"]) else str(part["text"]).strip()


def _fix_notes(transcript: Transcript, turn: _Turn, fixes: FixTracker, around: Message) -> Iterator[Message]:
    for part in turn.parts:
        if part["type"] == "tool":
            transcript.used_tool(around.session, part["tool"])
            state = part["state"]
            fixes.called(part["callID"], command_of(state.get("input")), edits=part["tool"] in _EDITING_TOOLS)
            status = (state.get("metadata") or {}).get("exit")
            failed = None if status is None else status != 0
            yield from fixes.ended(part["callID"], failed, replace(around, id=f"{turn.id}:{part['callID']}"))
