"""Reads Claude Code sessions. Tool output, injected text, scripted prompts and sub-agents are left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dreamd.intake.message import Message
from dreamd.intake.readers.content import texts_of, wrapped_in
from dreamd.intake.readers.fixes import FixTracker, command_of, has_failed
from dreamd.intake.transcript import Record, Transcript

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation", "last-prompt", "ai-title", "custom-title")
_MACHINE_FLAGS = ("isMeta", "isCompactSummary", "planContent", "isVisibleInTranscriptOnly")
_EDITING_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_WRAPPERS = wrapped_in(
    "system-reminder",
    r"ide_\w+",
    "task-notification",
    "scheduled-task",
    "(?:teammate|agent|cross-session)-message",
    "channel(?= source=)",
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
# The editor panels and the desktop app also send their prompts through the SDK, under names of their own.
_SCRIPTS_ENTRYPOINT = re.compile(r"|cli|mcp|sdk.*|.*(?:action|trigger)")
_TYPED_IN_TAG = re.compile(r"</?(?:command-args|user-memory-input)>")
_REFUSAL = re.compile(
    r"The user doesn't want to .{0,400}?the user said:\s*(.*?)(?:\n\nNote: The user's next .*)?\Z", re.S
)
_ANSWERED = ("User has answered your questions:", "Your questions have been answered:")

# Earlier versions give no reason when the running turn takes a prompt.
_REASONS_WHEN_TAKEN = (None, "absorbed_mid_turn")
_LONGEST_QUEUE = 100


def recognises(record: Record) -> bool:
    return "type" in record and ("sessionId" in record or record["type"] in _BOOKKEEPING)


def read(transcript: Transcript) -> list[Message]:
    messages: list[Message] = []
    branch_points: dict[str, int] = {}
    directory = reply_id = None
    reply_at = 0
    scripted = False
    fixes, queue = FixTracker(), _PromptQueue()
    answered: set[object] = set()
    fix_notes: list[Message] = []
    for number, record in _turns(transcript, queue):
        with transcript.parsing(number):
            session = str(record.get("sessionId") or transcript.path.stem)
            uuid = str(record.get("uuid") or f"{transcript.path.stem}:{number}")
            transcript.saw(session, uuid)
            answered.add(record.get("parentUuid"))
            # The first one: later records follow the agent into subfolders.
            directory = directory or record.get("cwd")
            from_agent = record["type"] == "assistant"
            if not scripted and messages and record["type"] != "attachment":
                fix_notes += _follow_commands(fixes, record, messages[-1])
            text = _reply(record) if from_agent else _typed(record)
            if text and not from_agent:
                scripted = _is_scripted(record, scripted)
            if not text or scripted:
                continue
            if from_agent and reply_id and record["message"].get("id") == reply_id:
                messages[reply_at] = replace(messages[reply_at], text=f"{messages[reply_at].text}\n\n{text}")
                continue
            message = Message(
                session=session,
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
            # The queue's records can fall between the parts of one reply.
            if "operation" not in record:
                reply_id, reply_at = record["message"].get("id") if from_agent else None, len(messages)
            is_prompt = record["type"] == "user" and not _blocks(record, "tool_result")
            if is_prompt and (parent := _parent(record, messages, answered)):
                # A second prompt under one parent is a rewind, which takes back the first and all after it.
                if parent in branch_points:
                    del messages[branch_points[parent] :]
                    branch_points = {key: at for key, at in branch_points.items() if at < len(messages)}
                branch_points[parent] = len(messages)
            messages.append(message)
    if transcript.external is not None:
        _note_subagents_tools(transcript)
    return [message for message in messages if message.id not in queue.repeated] + fix_notes


class _PromptQueue:
    """Follows the prompts that a person sends while Claude Code works. Some are recorded only in its queue."""

    def __init__(self) -> None:
        self.repeated: set[str] = set()
        """These prompts also have a record of their own, which says more about them."""
        self._waiting: list[tuple[str, str]] = []
        self._taken: list[tuple[str, str]] = []

    def follow(self, record: Record, place: str) -> Record | None:
        """Returns the record that a prompt would have had, if the operation hands one to the running turn."""
        operation, text = record.get("operation"), "\n\n".join(texts_of(record.get("content")))
        if operation == "enqueue":
            self._waiting = [*self._waiting[-_LONGEST_QUEUE:], (f"queued-{record.get('timestamp') or place}", text)]
            return None
        entry = next((each for each in self._waiting if text in ("", each[1])), None)
        if entry is None:
            return None
        self._waiting = [] if operation == "popAll" else [each for each in self._waiting if each is not entry]
        uuid, prompt = entry
        if operation != "remove" or record.get("reason") not in _REASONS_WHEN_TAKEN or prompt.startswith(("/", "!")):
            return None
        self._taken = [*self._taken[-_LONGEST_QUEUE:], entry]
        return record | {"type": "attachment", "uuid": uuid, "attachment": {"type": "queued_command", "prompt": prompt}}

    def note_repeats(self, record: Record) -> None:
        """Notes which queued prompts this record repeats. It may come some records before or after them."""
        entries = (*self._waiting, *self._taken)
        if entries and record["type"] == "attachment":
            text = "\n\n".join(texts_of(record["attachment"].get("prompt")))
            self.repeated.update(uuid for uuid, prompt in entries if prompt in text)
        elif entries and record["type"] == "user":
            texts = texts_of(record["message"].get("content"))
            self.repeated.update(uuid for uuid, prompt in entries if prompt in texts)


def _turns(transcript: Transcript, queue: _PromptQueue) -> Iterator[tuple[int, Record]]:
    """Yields the records of the main conversation, with the prompts that it took from the queue."""
    for number, record in transcript.records():
        with transcript.parsing(number):
            _note_tools(transcript, record)
            if record.get("type") == "queue-operation":
                if prompt := queue.follow(record, f"{transcript.path.stem}:{number}"):
                    yield number, prompt
            elif record.get("type") in ("user", "assistant", "attachment") and not record.get("isSidechain"):
                queue.note_repeats(record)
                yield number, record


def _parent(prompt: Record, earlier: list[Message], answered: set[object]) -> str | None:
    """Returns the key under which a second prompt is a rewind of the first.

    A prompt without a parent replaces the opening one, if that is the only one. Later, the chain may just be broken.
    """
    if prompt.get("parentUuid") or "parentUuid" not in prompt:
        return prompt.get("parentUuid")
    if earlier and (earlier[0].id not in answered or any(each.role == "user" for each in earlier[1:])):
        return None
    return f"start of {prompt.get('sessionId')}"


def _note_tools(transcript: Transcript, record: Record) -> None:
    if record.get("type") == "assistant":
        for call in (*_blocks(record, "tool_use"), *_blocks(record, "server_tool_use")):
            transcript.used_tool(str(record.get("sessionId") or transcript.path.stem), call.get("name"))


def _note_subagents_tools(transcript: Transcript) -> None:
    """Notes the sub-agents' tools under their session, which gets what they fetched in their reports."""
    for path in filter(Path.is_file, (transcript.path.with_suffix("") / "subagents").rglob("*.jsonl")):
        subagent = replace(transcript, path=path, opener=None)
        for number, record in subagent.records():
            with subagent.parsing(number):
                _note_tools(subagent, record)


def _follow_commands(fixes: FixTracker, record: Record, around: Message) -> list[Message]:
    for call in _blocks(record, "tool_use"):
        command = command_of(call.get("input")) if call.get("name") == "Bash" else None
        fixes.called(call.get("id"), command, edits=call.get("name") in _EDITING_TOOLS)
    fix_notes = []
    for result in _blocks(record, "tool_result"):
        # An error without a status is a refusal or a time-out.
        failed = has_failed(str(result.get("content"))) if result.get("is_error") else False
        fix_notes += fixes.ended(result.get("tool_use_id"), failed, around)
    return fix_notes


def _is_scripted(record: Record, so_far: bool) -> bool:
    """Tells whether a script sent the prompt. A queued one has the sender of the one before, unless it says."""
    if (record.get("attachment", record).get("origin") or {}).get("kind") == "human":
        return False
    if record["type"] == "attachment":
        return so_far
    by_script = record.get("promptSource") == "sdk" and _SCRIPTS_ENTRYPOINT.fullmatch(record.get("entrypoint") or "")
    return bool(by_script) or record.get("sessionKind") == "bg"


def _is_flagged(fields: Record) -> bool:
    if any(fields.get(flag) for flag in _MACHINE_FLAGS) or fields.get("promptSource") == "system":
        return True
    return bool((fields.get("origin") or {}).get("kind", "human") != "human")


def _reply(record: Record) -> str:
    if record.get("isApiErrorMessage") or record["message"].get("model") == "<synthetic>":
        return ""
    return "\n\n".join(texts_of(record["message"].get("content"))).strip()


def _typed(record: Record) -> str:
    """Returns what the person typed in the record."""
    if _is_flagged(record):
        return ""
    if record["type"] == "attachment":
        attachment = record["attachment"]
        queued = attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"
        texts = texts_of(attachment["prompt"]) if queued and not _is_flagged(attachment) else []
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
    """Returns a reason for refusing a tool, or answers to questions.

    A flag must agree, since a file that the agent has read can hold the same words.
    """
    text = "\n".join(texts_of(result.get("content")))
    if result.get("is_error") and (refusal := _REFUSAL.match(text)):
        return refusal[1]
    if text.startswith(_ANSWERED) and isinstance(details, dict):
        return "\n".join(str(answer) for answer in details.get("answers", {}).values())
    return ""
