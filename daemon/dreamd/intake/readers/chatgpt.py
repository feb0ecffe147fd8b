"""Reads the branch that a ChatGPT export showed last, without custom instructions, tool calls or reasoning."""

import re
from collections.abc import Iterator

from dreamd.intake.message import Message
from dreamd.intake.readers.content import branch_to
from dreamd.intake.transcript import Record, Transcript

_HIDDEN = ("is_visually_hidden_from_conversation", "is_user_system_message")
# Only with the dagger: without it, these brackets are ordinary Chinese and Japanese punctuation.
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[^【】†]*†[^【】]*】")


def recognises(record: Record) -> bool:
    nodes = record.get("mapping")
    return isinstance(nodes, dict) and any(isinstance(node, dict) and "message" in node for node in nodes.values())


def read(transcript: Transcript) -> Iterator[Message]:
    for number, conversation in transcript.records():
        with transcript.parsing(number):
            yield from _messages(transcript, number, conversation)


def _messages(transcript: Transcript, number: int, conversation: Record) -> Iterator[Message]:
    nodes = conversation["mapping"] or {}
    parents = {key: node.get("parent") for key, node in nodes.items()}
    leaf = conversation.get("current_node")
    if leaf not in nodes:
        leaves = sorted(nodes.keys() - set(parents.values()))
        leaf = max(leaves, key=lambda key: (nodes[key].get("message") or {}).get("create_time") or 0, default=None)
    branch = branch_to(leaf, parents)
    session = str(conversation.get("conversation_id") or conversation.get("id") or next(iter(branch), ""))
    time = transcript.time(conversation.get("create_time"))
    for key, node in nodes.items():
        transcript.saw(session, (node.get("message") or {}).get("id") or key)
    for key in () if conversation.get("is_do_not_remember") else branch:
        with transcript.parsing(number):
            if not (message := nodes[key].get("message")):
                continue
            role = message["author"]["role"]
            searched = (message.get("metadata") or {}).get("search_result_groups") and "web"
            for tool in (message.get("recipient"), message["author"].get("name"), searched):
                transcript.used_tool(session, tool)
            time = transcript.time(message.get("create_time") or None) or time
            if role in ("user", "assistant") and (text := _text(message)):
                given_id = str(message.get("id") or key)
                yield Message(
                    session=session,
                    id=given_id,
                    role=role,
                    origin="person" if role == "user" else "agent",
                    text=text if role == "user" else _CITATION.sub("", text),
                    time=time,
                    # Each export repeats the one before.
                    identity=f"{given_id}@{time}",
                )


def _text(message: Record) -> str:
    content, metadata = message.get("content") or {}, message.get("metadata") or {}
    if any(metadata.get(flag) for flag in _HIDDEN) or (message.get("recipient") or "all") != "all":
        return ""
    if content.get("content_type") not in ("text", "multimodal_text"):
        return ""
    texts = [
        part if isinstance(part, str) else part["text"]
        for part in content.get("parts") or ()
        if isinstance(part, str) or (part and part.get("content_type") == "audio_transcription")
    ]
    return "\n\n".join(texts).strip()
