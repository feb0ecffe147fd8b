"""Claude Code sessions. Tool output, injected text, scripted prompts and sub-agents are left out."""

import re
from dataclasses import replace

from dreamd.intake.message import Message
from dreamd.intake.readers.content import texts_of, wrapped_in
from dreamd.intake.readers.fixes import Fixes, command_of, has_failed
from dreamd.intake.records import Record, Transcript

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation", "last-prompt", "ai-title", "custom-title")
_MACHINE_FLAGS = ("isMeta", "isCompactSummary", "planContent", "isVisibleInTranscriptOnly")
_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_WRAPPERS = wrapped_in(
    "system-reminder",
    r"ide_\w+",
    "task-notification",
    "teammate-message",
    r"local-command-\w+",
    "command-name",
    "command-message",
    r"bash-\w+",
    r"[\w-]+-hook",
)
_NOTICES = (
    "[Request interrupted",
    "Stop hook feedback:",
    "This session is being continued",
    "Implement the following plan:",
    "Caveat: The messages below were generated",
    "Base directory for this skill:",
)
_TYPED_IN_TAG = re.compile(r"</?(?:command-args|user-memory-input)>")
_REFUSAL = re.compile(
    r"The user doesn't want to .{0,400}?the user said:\s*(.*?)(?:\n\nNote: The user's next .*)?\Z", re.S
)
_ANSWERED = ("User has answered your questions:", "Your questions have been answered:")


def recognises(record: Record) -> bool:
    return "type" in record and ("sessionId" in record or record["type"] in _BOOKKEEPING)


def read(transcript: Transcript) -> list[Message]:
    messages: list[Message] = []
    branch_points: dict[str, int] = {}
    directory = reply_id = None
    scripted = False
    fixes = Fixes()
    noted: list[Message] = []
    for number, record in transcript.records():
        with transcript.parsing(number):
            _note_tools(transcript, record)
            if record.get("isSidechain") or record.get("type") not in ("user", "assistant", "attachment"):
                continue
            # The first one: later records follow the agent into subfolders.
            directory = directory or record.get("cwd")
            from_agent = record["type"] == "assistant"
            if not scripted and messages and record["type"] != "attachment":
                noted += _follow_commands(fixes, record, messages[-1])
            text = _reply(record) if from_agent else _typed(record)
            if text and not from_agent:
                scripted = _is_scripted(record)
            if not text or scripted:
                continue
            if from_agent and reply_id and record["message"].get("id") == reply_id:
                messages[-1] = replace(messages[-1], text=f"{messages[-1].text}\n\n{text}")
                continue
            uuid = str(record.get("uuid") or f"{transcript.path.stem}:{number}")
            message = Message(
                session=str(record.get("sessionId") or transcript.path.stem),
                id=uuid,
                role="assistant" if from_agent else "user",
                origin="agent" if from_agent else "person",
                text=text,
                time=transcript.time(record.get("timestamp")),
                directory=directory and str(directory),
                moved_to=str(record.get("cwd") or ""),
                identity=uuid,
                agent="claude-code",
            )
            reply_id = record["message"].get("id") if from_agent else None
            if record["type"] == "user" and not _blocks(record, "tool_result") and (parent := record.get("parentUuid")):
                # A second prompt under one parent is a rewind, which takes back the first and all after it.
                if parent in branch_points:
                    del messages[branch_points[parent] :]
                    branch_points = {key: at for key, at in branch_points.items() if at < len(messages)}
                branch_points[parent] = len(messages)
            messages.append(message)
    if transcript.external is not None:
        _note_subagents_tools(transcript)
    return messages + noted


def _note_tools(transcript: Transcript, record: Record) -> None:
    if record.get("type") == "assistant":
        for call in (*_blocks(record, "tool_use"), *_blocks(record, "server_tool_use")):
            transcript.used_tool(str(record.get("sessionId") or transcript.path.stem), call.get("name"))


def _note_subagents_tools(transcript: Transcript) -> None:
    """What a sub-agent fetched reaches the session in its report. Its records name that session."""
    for path in (transcript.path.with_suffix("") / "subagents").rglob("*.jsonl"):
        subagent = replace(transcript, path=path, opener=None)
        for number, record in subagent.records():
            with subagent.parsing(number):
                _note_tools(subagent, record)


def _follow_commands(fixes: Fixes, record: Record, around: Message) -> list[Message]:
    for call in _blocks(record, "tool_use"):
        command = command_of(call.get("input")) if call.get("name") == "Bash" else None
        fixes.called(call.get("id"), command, edits=call.get("name") in _EDITING_TOOLS)
    noted = []
    for result in _blocks(record, "tool_result"):
        # An error without a status is a refusal or a time-out.
        failed = has_failed(str(result.get("content"))) if result.get("is_error") else False
        noted += fixes.ended(result.get("tool_use_id"), failed, around)
    return noted


def _is_scripted(record: Record) -> bool:
    if (record.get("origin") or {}).get("kind") == "human":
        return False
    return record.get("promptSource") == "sdk" or record.get("sessionKind") == "bg"


def _reply(record: Record) -> str:
    if record.get("isApiErrorMessage") or record["message"].get("model") == "<synthetic>":
        return ""
    return "\n\n".join(texts_of(record["message"].get("content"))).strip()


def _typed(record: Record) -> str:
    if any(record.get(flag) for flag in _MACHINE_FLAGS) or record.get("promptSource") == "system":
        return ""
    if (record.get("origin") or {}).get("kind", "human") != "human":
        return ""
    if record["type"] == "attachment":
        attachment = record["attachment"]
        queued = attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"
        texts = texts_of(attachment["prompt"]) if queued else []
    else:
        texts = texts_of(record["message"].get("content"))
        texts += [_typed_in_result(result, record.get("toolUseResult")) for result in _blocks(record, "tool_result")]
    # A backslash before a line end is how a terminal types a new line.
    unwrapped = [_TYPED_IN_TAG.sub("", _WRAPPERS.sub("", text)).replace("\\\n", "\n").strip() for text in texts]
    return "\n\n".join(text for text in unwrapped if text and not text.startswith(_NOTICES))


def _blocks(record: Record, kind: str) -> list[Record]:
    content = record["message"].get("content")
    blocks = content if isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _typed_in_result(result: Record, details: object) -> str:
    """A reason for refusing a tool, or answers to questions. A flag must agree, as a file can hold the same words."""
    text = "\n".join(texts_of(result.get("content")))
    if result.get("is_error") and (refusal := _REFUSAL.match(text)):
        return refusal[1]
    if text.startswith(_ANSWERED) and isinstance(details, dict):
        return "\n".join(str(answer) for answer in details.get("answers", {}).values())
    return ""
