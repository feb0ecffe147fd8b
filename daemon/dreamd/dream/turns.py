"""A session as a chat model is shown it: what may be quoted, each after the end of the agent's turn before it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

from dreamd.models.chat import estimate_tokens
from dreamd.store.evidence import MessageRow
from dreamd.store.records import is_evidence
from dreamd.text.pasted import without_quotations

# In characters.
REPLY_SHOWN = 800
_LONGEST_WITH_PASTES, _LONGEST_SPOKEN, _LONGEST_WRITTEN = 1500, 8000, 60_000
# In tokens, for a turn's number, speaker and headings.
_OVERHEAD = 15


@dataclass(frozen=True)
class Turn:
    message: MessageRow
    text: str
    reply_before: str = ""
    reply_after: str = ""
    """These are the session's last words, which tell how the work was left."""
    covers: tuple[int, ...] = ()
    """These messages have been read once this turn has."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(as_json_line(self.reply_before, self.text, self.reply_after)) + _OVERHEAD


def turns_of(rows: Sequence[MessageRow], before: Mapping[int, MessageRow], room: int) -> list[Turn]:
    """Returns the turns of one session. A message that would fill `room` tokens comes in parts."""
    turns: list[Turn] = []
    passed: list[int] = []
    last_reply = ""
    for row in rows:
        passed.append(row.id)
        if is_evidence(row.origin, row.kind):
            first, *rest = (Turn(row, part) for part in _parts(shown_text(row.text, row.kind), room))
            turns += [replace(first, reply_before=end_of_reply(before.get(row.id), min(REPLY_SHOWN, room))), *rest]
            turns[-1] = replace(turns[-1], covers=tuple(passed))
            passed, last_reply = [], ""
        else:
            last_reply = end_of_reply(row, min(REPLY_SHOWN, room) // 2) or last_reply
    if turns:
        turns[-1] = replace(turns[-1], reply_after=last_reply, covers=(*turns[-1].covers, *passed))
    return turns


def shown_text(text: str, kind: str) -> str:
    """Cuts the middle out of a long message, since people write at its two ends and paste into its middle."""
    longest = _LONGEST_SPOKEN if kind == "conversation" else _LONGEST_WRITTEN
    if kind == "conversation" and len(text) > _LONGEST_WITH_PASTES:
        text = without_quotations(text).strip()
    return text if len(text) <= longest else f"{text[: longest // 2]} … {text[-longest // 2 :]}"


def end_of_reply(row: MessageRow | None, longest: int = REPLY_SHOWN) -> str:
    if not row or row.origin != "agent" or row.kind != "conversation":
        return ""
    return str(row.text if len(row.text) <= longest else f"…{row.text[-longest:]}")


def conversation_lines(turns: Sequence[Turn], zone: tzinfo) -> Iterator[str]:
    sessions, heading = sessions_of(turns), None
    for number, turn in enumerate(turns, 1):
        row = turn.message
        if not heading or heading[0] != row.session:
            yield as_json_line("conversation", sessions.index(row.session) + 1)
        if heading != (heading := (row.session, row.time and row.time.astimezone(zone).date())):
            yield as_json_line("day", str(heading[1] or "unknown"))
        if turn.reply_before:
            yield as_json_line("agent", turn.reply_before)
        yield as_json_line(f"T{number}", speaker_of(row), turn.text)
        if turn.reply_after:
            yield as_json_line("agent", turn.reply_after)


def sessions_of(turns: Sequence[Turn]) -> list[str]:
    return list(dict.fromkeys(turn.message.session for turn in turns))


def speaker_of(row: MessageRow) -> str:
    return f"a {row.kind} by {row.speaker or 'the agent'}" if row.origin == "agent" else row.speaker or "person"


def as_json_line(*values: object) -> str:
    return json.dumps(values, ensure_ascii=False, separators=(",", ":"))


def _parts(text: str, room: int) -> Iterator[str]:
    """Cuts the text to fit, after a sentence where there is one."""
    while (tokens := estimate_tokens(text)) > room // 2:
        most = max(1, len(text) * (room // 2) // tokens)
        end = max(text.rfind(mark, most // 2, most) for mark in (". ", "\n", "。")) + 1 or most
        yield text[:end].strip()
        text = text[end:]
    yield text.strip()
