"""Builds what a chat model is shown: a batch of turns, and the memory beside it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Literal

from dreamd.dream.edits import Draft
from dreamd.dream.scores import is_sure
from dreamd.models.chat import estimate_tokens
from dreamd.models.vectors import Vectors
from dreamd.scopes import lineage
from dreamd.store.evidence import MessageRow
from dreamd.store.records import FIX, REMOVED, Memory, is_evidence
from dreamd.text.pasted import without_quotations

# In characters.
REPLY_SHOWN = 800
_LONGEST_WITH_PASTES, _LONGEST_SPOKEN, _LONGEST_WRITTEN = 1500, 8000, 60_000
# In tokens, for a turn's number, speaker and headings.
_OVERHEAD = 15
State = Literal["sure", "ignored", "noted", "request", "inherited", "waiting", "ended", "removed"]
# However large the window is, more than these would cost much and be overlooked.
MOST_LINE_TOKENS, MOST_FILE_TOKENS = 16_000, 8000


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


@dataclass(frozen=True)
class ShownLine:
    memory: Memory
    state: State


@dataclass(frozen=True)
class Notebook:
    entries: dict[str, ShownLine]
    """It has the lines by the ids that the model sees."""
    files: dict[str, str]

    def lines(self, draft: Draft) -> Iterator[str]:
        yield from (_line(key, entry, draft) for key, entry in self.entries.items())
        yield from (as_json_line("file", name, text) for name, text in self.files.items())


def tokens_wanted(draft: Draft, files: Mapping[str, str]) -> int:
    """Returns the room that the whole of the memory and the files would take."""
    lines = sum(_tokens(entry, draft) for entry in _entries(draft, set()))
    return min(lines, MOST_LINE_TOKENS) + min(sum(map(estimate_tokens, files.values())), MOST_FILE_TOKENS)


def notebook_for(draft: Draft, files: Mapping[str, str], turns: Sequence[Turn], room: int) -> Notebook:
    """Fits the memory into `room` tokens.

    If it is too large, the lines nearest to the turns and the start of each file stay.
    """
    entries = list(_entries(draft, {turn.message.id for turn in turns}))
    # Not by id, which differs between a dry run and the dream that should reuse its replies.
    entries.sort(key=lambda entry: (min(source.said_at for source in entry.memory.sources), entry.memory.text))
    wanted = sum(_tokens(entry, draft) for entry in entries)
    files = _cut(files, min(MOST_FILE_TOKENS, max(room // 4, room - wanted)))
    room = min(MOST_LINE_TOKENS, room - sum(map(estimate_tokens, files.values())))
    if wanted > room:
        entries = _nearest(entries, draft, turns, room)
    return Notebook({f"L{number}": entry for number, entry in enumerate(entries, 1)}, files)


def _entries(draft: Draft, message_ids: set[int]) -> Iterator[ShownLine]:
    for memory in (*draft.inherited.values(), *draft.memories.values()):
        cited = any(source.message_id in message_ids for source in memory.sources)
        if memory.scope in lineage(draft.scope) and (state := _state(memory, draft, cited=cited)):
            yield ShownLine(memory, state)
    yield from (ShownLine(memory, "waiting") for memory in draft.waiting)


def _state(memory: Memory, draft: Draft, *, cited: bool) -> State | None:
    if memory.status == "purged" or memory.id in draft.reopened or memory.kind == "insight":
        return None
    if memory.status in REMOVED:
        return "removed"
    if memory.status not in ("current", "faded"):
        return "ended" if cited or draft.was_corrected(memory) else None
    if memory.scope != draft.scope:
        return "inherited" if is_sure(memory) else None
    if cited and not (memory.by_model or memory.ruled_at):
        return "request"
    if is_sure(memory):
        return "ignored" if memory.ignored else "sure"
    return None if memory.sources[0].kind == FIX else "noted"


def _line(key: str, entry: ShownLine, draft: Draft) -> str:
    memory = entry.memory
    sessions = len({source.session for source in memory.sources})
    day = memory.said_at.astimezone(draft.settings.zone).date()
    return as_json_line(key, entry.state, sessions, str(day), memory.text)


def _tokens(entry: ShownLine, draft: Draft) -> int:
    return estimate_tokens(_line("L100", entry, draft))


def _cut(files: Mapping[str, str], room: int) -> dict[str, str]:
    share = min(1, room / max(1, sum(map(estimate_tokens, files.values()))))
    return {name: start for name, text in files.items() if (start := text[: int(len(text) * share)])}


def _nearest(entries: Sequence[ShownLine], draft: Draft, turns: Sequence[Turn], room: int) -> list[ShownLine]:
    said = draft.embedder.embed([turn.text for turn in turns])

    def claim(entry: ShownLine, vector: Vectors) -> tuple[bool, float]:
        # What the agents are told must not be added twice or left wrong, so it has a head start.
        head_start = 0.0 if entry.state == "noted" else 0.15
        return entry.state == "request", float((said @ vector).max()) + head_start

    chosen, vectors = set(), draft.vectors_of([entry.memory for entry in entries])
    for entry, _ in sorted(zip(entries, vectors, strict=True), key=lambda pair: claim(*pair), reverse=True):
        if (tokens := _tokens(entry, draft)) <= room:
            chosen.add(entry.memory.id)
            room -= tokens
    return [entry for entry in entries if entry.memory.id in chosen]
