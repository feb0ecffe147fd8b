"""Reads dreamd's own format and plain OpenAI chat messages. The first is the second with more, optional, fields."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator

from dreamd.intake.message import Message
from dreamd.intake.readers.content import named_scope, texts_of, wrapped_in
from dreamd.intake.readers.fixes import FixTracker, command_of, has_failed
from dreamd.intake.transcript import BadRecordError, Record, Transcript
from dreamd.store.records import DOCUMENT_KINDS, ROLES, Origin

_ROLE_ALIASES = {"developer": "system", "function": "tool", "human": "user"}
_WRAPPERS = wrapped_in("system-reminder", "environment_context", "dreamd-memory")
# Some agents and schedulers send these under the user role, with no flag.
_MACHINE_TEXT = re.compile(
    r"<(?:returncode|output|stdout|stderr|observation|tool[_-]\w+|function_results?)\b"
    r"|(?:observation|execution result|tool (?:output|result)|exit ?code)\s*:"
    r"|\[(?:scheduled|cron|heartbeat)\b",
    re.I,
)
_EDITING_TOOL = re.compile("edit|write|patch|replace", re.I)
_COMMAND = re.compile(r"^```\w*(?:bash|sh|command)\b", re.M)


def recognises(record: Record) -> bool:
    first = record["messages"][0] if isinstance(record.get("messages"), list) and record["messages"] else record
    return isinstance(first, dict) and "role" in _lower_keys(first)


def read(transcript: Transcript) -> Iterator[Message]:
    # Two folders may each hold a chat.json.
    name = f"{transcript.path.stem}-{hashlib.sha256(bytes(transcript.path.resolve())).hexdigest()[:6]}"
    loose = _Conversation(transcript, name)
    for number, record in transcript.records():
        if isinstance(record.get("messages"), list):
            conversation = _Conversation(transcript, f"{name}:{number}")
            for place, fields in enumerate(record["messages"], 1):
                yield from conversation.take(fields, number, f"{name}:{number}.{place}")
        else:
            yield from loose.take(record, number, f"{name}:{number}")


def without_wrappers(text: str) -> str:
    return _WRAPPERS.sub("", text).strip()


def origin_of(role: str, text: str) -> Origin:
    """Returns who wrote a message, as far as that message alone can tell."""
    if role == "user":
        return "machine" if _MACHINE_TEXT.match(text) else "person"
    return "agent" if role == "assistant" else "machine"


class _Conversation:
    def __init__(self, transcript: Transcript, session: str) -> None:
        self._transcript, self._session = transcript, session
        self._output_comes_as_user = self._awaits_output = False
        self._fixes: defaultdict[str, FixTracker] = defaultdict(FixTracker)

    def take(self, record: Record, number: int, place: str) -> Iterator[Message]:
        with self._transcript.parsing(number):
            fields = _lower_keys(record)
            yield (message := self._message(fields, place))
            fixes = self._fixes[message.session]
            for call in fields.get("tool_calls") or ():
                function = call.get("function") or {}
                self._transcript.used_tool(message.session, function.get("name"))
                edits = bool(_EDITING_TOOL.search(str(function.get("name"))))
                fixes.called(call.get("id"), command_of(function.get("arguments")), edits=edits)
            if message.role == "tool":
                yield from fixes.ended(fields.get("tool_call_id"), has_failed(message.text), message)

    def _message(self, fields: Record, place: str) -> Message:
        role = str(fields.get("role", "")).strip().lower()
        role = _ROLE_ALIASES.get(role, role)
        if role not in ROLES:
            raise BadRecordError(f"the role is not one of {', '.join(ROLES)}")
        kind = str(fields.get("kind") or "conversation").strip().lower()
        if kind not in DOCUMENT_KINDS:
            raise BadRecordError(f"the kind is not one of {', '.join(DOCUMENT_KINDS)}")
        if not fields.keys() & {"text", "content", "tool_calls", "function_call"}:
            raise BadRecordError("it has neither text nor content")
        scope = named_scope(str(fields["scope"])) if fields.get("scope") else None
        text = without_wrappers("\n\n".join(texts_of(fields.get("text") or fields.get("content"))))
        time = self._transcript.time(fields.get("time") or fields.get("timestamp"))
        session, given_id = _label(fields.get("session")), _label(fields.get("id"))
        tags = fields.get("tags") or []
        return Message(
            session=session or self._session,
            id=given_id or place,
            role=role,
            origin=self._origin(role, text),
            text=text,
            time=time,
            speaker=_label(fields.get("speaker") or fields.get("name")) or None,
            scope=scope,
            kind=kind,
            tags=tuple(filter(None, map(_label, tags.split(",") if isinstance(tags, str) else tags))),
            identity=f"{given_id}@{time}" if time else f"{session}:{given_id}" if session and given_id else None,
        )

    def _origin(self, role: str, text: str) -> Origin:
        origin = origin_of(role, text)
        if role == "assistant":
            # Once an agent has shown this habit, whatever answers its next command is output too.
            self._awaits_output = self._output_comes_as_user and bool(_COMMAND.search(text))
        elif role == "user":
            self._output_comes_as_user |= origin == "machine" and not text.startswith("[")
            origin, self._awaits_output = "machine" if self._awaits_output else origin, False
        return origin


def _lower_keys(record: Record) -> Record:
    return {key.strip().lower(): value for key, value in record.items()}


def _label(value: object) -> str:
    return "" if value is None else str(value).strip()
