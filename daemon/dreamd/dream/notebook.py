"""The memory as a chat model is shown it beside a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dreamd.dream.edits import Draft
from dreamd.dream.scores import is_sure
from dreamd.dream.turns import Turn, as_json_line
from dreamd.models.chat import estimate_tokens
from dreamd.scopes import lineage
from dreamd.store.records import FIX, REMOVED, Memory

State = Literal["sure", "noted", "request", "inherited", "waiting", "ended", "removed"]
# However large the window is, more than these would cost much and be overlooked.
MOST_LINE_TOKENS, MOST_FILE_TOKENS = 16_000, 8000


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
    return "sure" if is_sure(memory) else None if memory.sources[0].kind == FIX else "noted"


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

    def claim(entry: ShownLine) -> tuple[bool, float]:
        # What the agents are told must not be added twice or left wrong, so it has a head start.
        head_start = 0.0 if entry.state == "noted" else 0.15
        return entry.state == "request", float((said @ draft.vector_of(entry.memory)).max()) + head_start

    chosen = set()
    for entry in sorted(entries, key=claim, reverse=True):
        if (tokens := _tokens(entry, draft)) <= room:
            chosen.add(entry.memory.id)
            room -= tokens
    return [entry for entry in entries if entry.memory.id in chosen]
