"""Takes off what OpenClaw wraps around an inbound message, and tells its own prompts from a person's."""

import re

from dreamd.intake.blocks import without_foreign_blocks
from dreamd.intake.readers.content import wrapped_in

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


def typed_in(text: str) -> str:
    """Empty if no person wrote any of it."""
    text = _RECALLED.sub("", _RECALL_HEADER.sub("", _BLOCKS.sub("", text.replace("\r\n", "\n"))))
    text = _ENVELOPE.sub("", _TRAILER.sub("", text)).rpartition(_CURRENT)[2]
    text, stamps = _STAMP.subn("", text.strip())
    text = _INJECTED_LINE.sub("", text).strip()
    if _OWN_PROMPT.match(text):
        return ""
    text = without_foreign_blocks(_NOTICE.sub("", text))
    text = _STAMP.sub("", text if stamps or _STAMP.match(text) else _BEFORE_THE_STAMP.sub("", text))
    return "" if _OWN_PROMPT.match(text) else _NOTICE.sub("", text).strip()


def is_from_a_group(text: str) -> bool:
    return _CURRENT in text or any(_GROUP.search(envelope[0]) for envelope in _ENVELOPE.finditer(text))
