"""Reads Codex CLI rollouts. Tool output, injected text, scripted runs and sub-agents are left out."""

import json
import re

from dreamd.checkouts import remote_key
from dreamd.intake.message import Message
from dreamd.intake.readers.content import texts_of, wrapped_in
from dreamd.intake.readers.fixes import FixTracker, command_of, has_failed
from dreamd.intake.transcript import Record, Transcript

_LINE_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_MACHINE_THREADS = ("subagent", "guardian_review", "memory_consolidation")
_WRAPPERS = wrapped_in(
    "user_instructions",
    "environment_context",
    "skill",
    "turn_aborted",
    "subagent_notification",
    "recommended_plugins",
    "goal_context",
    "codex_internal_context",
    "user_shell_command",
    "user_action",
    "hook_prompt",
    "heartbeat",
)
_IMAGE_TAG = re.compile(r"</?image(?: name=[^<>]*)?>")
_NOTICES = ("# AGENTS.md instructions", "Implement the following plan", "PLEASE IMPLEMENT THIS PLAN")
_AUTOMATION = re.compile(r"Automation: .*\nAutomation ID: ")
# The editor and the app put what they know first, under a heading or in a tag.
_CONTEXT = re.compile(r"\A.*## My request for Codex:|\A\s*(?:# [^\n]*:\n|<).*^## My request:", re.S | re.M)
_COMMENT = re.compile(r"^Comment:\n(.*?)(?=^#+ |^<[\w-]+[ >]|\Z)", re.S | re.M)
_TYPED_IN_JSON = re.compile(r'"(?:answer|annotation)":\s*("(?:[^"\\]|\\.)*")')
_DIRECTORY = re.compile(r"<cwd>([^<]+)</cwd>")
# Early versions counted turns from 0 in every thread.
_SHORTEST_UNIQUE_TURN_ID = 16


def recognises(record: Record) -> bool:
    return ("payload" in record and record.get("type") in _LINE_TYPES) or "record_type" in record or _is_bare(record)


def read(transcript: Transcript) -> list[Message]:
    messages: list[Message] = []
    header: Record = {}
    first_thread = turn = moved_to = remote = ""
    prompts = 0
    fixes = FixTracker()
    fix_notes: list[Message] = []
    for number, record in transcript.records():
        with transcript.parsing(number):
            kind, payload = record.get("type"), record.get("payload") or record
            if kind == "session_meta" or (kind is None and "id" in record):
                # A fork replays its ancestors' headers after its own, the oldest last.
                header, first_thread = header or dict(payload), str(payload["id"])
                remote = remote_key(git.get("repository_url")) if isinstance(git := header.get("git"), dict) else ""
                if _is_machine_thread(header):
                    return []
            elif kind == "turn_context" or payload.get("type") == "task_started":
                turn = str(payload.get("turn_id") or "")
                moved_to = str(payload.get("cwd") or moved_to)
            elif payload.get("type") == "thread_rolled_back" and payload["num_turns"] > 0:
                starts = [index for index, message in enumerate(messages) if message.role == "user"]
                del messages[min(starts[-payload["num_turns"] :], default=len(messages)) :]
            if _is_bare(record) and (found := _DIRECTORY.search("".join(texts_of(record["content"])))):
                header.setdefault("cwd", found[1])

            session = str(header.get("id") or transcript.path.stem)
            # The built-in search is a type of record, and has no name.
            transcript.used_tool(session, payload.get("name") or payload.get("type"))
            if payload.get("type") in ("function_call", "custom_tool_call"):
                fixes.called(
                    payload.get("call_id"),
                    command_of(payload.get("arguments")),
                    edits=payload.get("name") == "apply_patch",
                )
            elif payload.get("type") == "function_call_output" and messages:
                fix_notes += fixes.ended(payload.get("call_id"), has_failed(str(payload.get("output"))), messages[-1])

            transcript.saw(session, f"{session}:{number}")
            role, text = _role_and_text(record, payload)
            # An import repeats another agent's session, with its machine text unmarked.
            if not text or turn.startswith("external-import"):
                continue
            prompts += role == "user"
            unique_turn = len(turn) >= _SHORTEST_UNIQUE_TURN_ID
            messages.append(
                Message(
                    session=session,
                    id=f"{session}:{number}",
                    role=role,
                    origin="person" if role == "user" else "agent",
                    text=text,
                    time=transcript.time(record.get("timestamp") or header.get("timestamp")),
                    directory=header.get("cwd") and str(header["cwd"]),
                    moved_to=moved_to,
                    remote=remote,
                    # A fork's copies get new times, but keep their turn ids and their order.
                    identity=turn if unique_turn else f"{first_thread or session}:{prompts}",
                    agent="codex",
                )
            )
    return [] if _is_openclaws(transcript, header) else messages + fix_notes


def _is_bare(record: Record) -> bool:
    """Tells whether this is a message of the first format, which had no envelope."""
    return record.get("type") == "message" and "role" in record and isinstance(record.get("content"), list)


def _is_machine_thread(header: Record) -> bool:
    source = header.get("source")
    return isinstance(source, dict) or source == "exec" or header.get("thread_source") in _MACHINE_THREADS


def _is_openclaws(transcript: Transcript, header: Record) -> bool:
    """Tells whether OpenClaw ran Codex. It does so for anyone, and only its own transcript tells for whom."""
    in_openclaw = "/agent/codex-home/" in transcript.path.absolute().as_posix()
    return in_openclaw or "openclaw" in str(header.get("originator")).lower()


def _role_and_text(record: Record, payload: Record) -> tuple[str, str]:
    """Takes prompts from events and replies from response items, since each message is written as both."""
    if payload.get("type") == "message" and payload.get("role") == "assistant":
        return "assistant", "\n\n".join(texts_of(payload["content"])).strip()
    if _is_bare(record) and record["role"] == "user":
        content = record["content"]
    elif payload.get("type") == "user_message":
        content = payload["message"]
    elif payload.get("type") == "item_completed" and payload["item"].get("type") == "UserMessage":
        content = payload["item"]["content"]
    else:
        return "", ""
    return "user", "\n\n".join(filter(None, map(_typed_in, texts_of(content))))


def _typed_in(text: str) -> str:
    """Returns the request after any comments on a diff, a page or a reply, or else the answers to questions."""
    if text.lstrip().startswith("<send_user_message_question_reply>"):
        return "\n".join(_strings_in(text))
    comments = []
    if context := _CONTEXT.match(text):
        comments = _COMMENT.findall(context[0].partition("## User Comment")[2])
        comments += _strings_in(context[0].partition("<response-annotations>")[2])
        text = text[context.end() :]
    text = _IMAGE_TAG.sub("", _WRAPPERS.sub("", text)).strip()
    if text.startswith(_NOTICES) or _AUTOMATION.match(text):
        return ""
    return "\n\n".join(filter(None, map(str.strip, [*comments, text])))


def _strings_in(text: str) -> list[str]:
    return [json.loads(string, strict=False) for string in _TYPED_IN_JSON.findall(text)]
