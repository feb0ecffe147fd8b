"""Reads the branch that a claude.ai export showed last, without attachments, artifacts, tool calls or thinking."""

from collections.abc import Iterator

from dreamd.intake.message import Message
from dreamd.intake.readers.content import branch_to, texts_of, wrapped_in
from dreamd.intake.transcript import BadRecordError, Record, Transcript

_ROOT = "00000000-0000-4000-8000-000000000000"
_NOT_SAID = wrapped_in("antArtifact", "antThinking")
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"


def recognises(record: Record) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read(transcript: Transcript) -> Iterator[Message]:
    for number, conversation in transcript.records():
        with transcript.parsing(number):
            session = str(conversation.get("uuid") or f"{transcript.path.stem}:{number}")
            for given_id, fields in _thread(transcript, conversation, session):
                with transcript.parsing(number):
                    yield from _message(transcript, fields, session, given_id)


def _thread(transcript: Transcript, conversation: Record, session: str) -> list[tuple[str, Record]]:
    listed = conversation["chat_messages"] or []
    # Old exports have no links, and can be out of order.
    if all(each.get("created_at") for each in listed):
        listed = sorted(listed, key=lambda each: (transcript.time(each["created_at"]), each.get("sender") != "human"))
    messages = {str(each.get("uuid") or f"{session}:{place}"): each for place, each in enumerate(listed)}
    parents: dict[str, str | None] = {}
    for previous, (key, fields) in zip([None, *messages], messages.items(), strict=False):
        transcript.saw(session, key)
        parent = fields.get("parent_message_uuid")
        is_edit_of_first = parent == _ROOT and fields.get("sender") == "human"
        parents[key] = parent if parent in messages or is_edit_of_first else previous
    leaf = conversation.get("current_leaf_message_uuid")
    if leaf not in messages:
        inner = set(parents.values())
        leaf = next((key for key in reversed(messages) if key not in inner), None)
    return [(key, messages[key]) for key in branch_to(leaf, parents)]


def _message(transcript: Transcript, fields: Record, session: str, given_id: str) -> Iterator[Message]:
    blocks = fields.get("content")
    for block in blocks if isinstance(blocks, list) else ():
        if block.get("type") == "tool_use":
            transcript.used_tool(session, block.get("name"))
    # The flat text can have thinking mixed in.
    text = "\n\n".join(texts_of(blocks or fields.get("text")))
    if fields["sender"] not in ("human", "assistant"):
        raise BadRecordError("the sender is neither human nor assistant")
    from_agent = fields["sender"] == "assistant"
    yield Message(
        session=session,
        id=given_id,
        role="assistant" if from_agent else "user",
        origin="agent" if from_agent else "person",
        text=_NOT_SAID.sub("", text).replace(_PLACEHOLDER, "") if from_agent else text,
        time=transcript.time(fields.get("created_at")),
        identity=f"{session}:{given_id}",
    )
