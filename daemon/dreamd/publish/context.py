"""Chooses the few lines that go into every prompt. MEMORY.md and `dreamd context` both show them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from typing import get_args

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.publish.handover import handover_for
from dreamd.publish.prepared import tagged
from dreamd.store.memories import count_episodic, memories_in, shadowed
from dreamd.store.records import FIRM_WORTH, Kind, Memory
from dreamd.text.clean import PREAMBLE, counted, plain

# Claude Code loads 200 lines or 25 KB. The rest of both is for the headings, the preamble and the last line.
_MOST_BYTES, _MOST_LINES = 24_000, 180
# Claude Code cuts what a start hook prints at 10,000 characters, and Codex at about 10,000 bytes.
MOST_HOOK_BYTES = 9_500
# Core may grow to this size, so that with its dates it fits what a hook prints.
CORE_BYTES, CORE_LINES = 6_000, 100
HEADINGS = {
    "core": "Core",
    "repeated": "Asked most often",
    "rule": "Rules",
    "preference": "Preferences",
    "decision": "Decisions",
    "fact": "Facts",
    "insight": "Insights",
    "event": "Events",
}
_HALF_LIFE_DAYS = 30
KIND_OF_SECTION: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind != "insight"}
_Strength = tuple[float, float, float, str]


@dataclass(frozen=True)
class Context:
    memories: list[Memory]
    """They are in the order shown."""
    more: int
    text: str
    until: datetime | None = None
    """The hand-over in the text is too old after this."""


@dataclass(frozen=True)
class _Line:
    memory: Memory
    text: str
    section: str
    strength: _Strength


def context_for(
    connection: Connection,
    settings: Settings,
    scope: str,
    *,
    shared_only: bool = False,
    fits: Callable[[str], bool] | None = None,
) -> Context:
    """Returns the scope's MEMORY.md.

    It depends on memory alone, never on the time or on recalls, so that a prompt cache stays warm.
    With `shared_only`, nothing else is shown or counted. `fits` is a further limit on the text.
    """
    candidates = _candidates(connection, scope, shared_only)
    total = len(candidates) + (0 if shared_only else count_episodic(connection, scope))
    shown = _chosen(candidates, settings, lambda lines: fits is None or fits(_laid_out(scope, lines, total).text))
    return _laid_out(scope, shown, total)


def prompt_for(connection: Connection, settings: Settings, scope: str, now: datetime | None = None) -> Context:
    """Returns what an agent is given: the lines of MEMORY.md that a start hook has room for, in dreamd's tags.

    With `now`, it ends with where the project's work was left.
    """
    handover = handover_for(connection, scope, now, settings.zone) if now else None
    ending = handover.text if handover else ""
    context = context_for(connection, settings, scope)
    if not _fits_a_hook(context.text + ending):
        total = len(context.memories) + context.more
        shown = _chosen(
            context.memories, settings, lambda lines: _fits_a_hook(_laid_out(scope, lines, total).text + ending)
        )
        context = _laid_out(scope, shown, total)
    return replace(context, text=tagged(context.text + ending), until=handover.until if handover else None)


def hook_bytes(block: str) -> int:
    """Returns the size of a block as Gemini CLI counts it, which turns angle brackets into entities."""
    return len(block.replace("<", "&lt;").replace(">", "&gt;").encode())


def _fits_a_hook(text: str) -> bool:
    return hook_bytes(tagged(text)) <= MOST_HOOK_BYTES


def _candidates(connection: Connection, scope: str, shared_only: bool) -> list[Memory]:
    lasting = [each for each in memories_in(connection, scope, "seen", lasting=True) if each.shared or not shared_only]
    hidden = shadowed(connection, scope, [each for each in lasting if each.scope != scope])
    lasting = [each for each in lasting if each.id not in hidden]
    # The same words in a project and in its person's scope take one slot.
    return list({memory.text: memory for memory in sorted(lasting, key=lambda memory: len(memory.scope))}.values())


def _chosen(candidates: Sequence[Memory], settings: Settings, fits: Callable[[list[_Line]], bool]) -> list[_Line]:
    shown: list[_Line] = []
    room = _MOST_BYTES
    strengths = {memory.id: _strength(memory, settings) for memory in candidates}
    ranked = sorted(candidates, key=lambda memory: _priority(memory, strengths[memory.id]), reverse=True)
    for memory, reserved in _reserved_first(ranked, settings):
        if len(shown) == _MOST_LINES or (len(shown) >= settings.memory.slots and not reserved):
            break
        dated = next((source.time for source in memory.sources if source.time), None)
        text = f"- {plain(memory.text)}" + (f" (said {dated.astimezone(settings.zone).date()})" if dated else "")
        line, size = _Line(memory, text, _section(memory), strengths[memory.id]), len(text.encode()) + 1
        if size <= room and fits([*shown, line]):
            shown.append(line)
            room -= size
    return shown


def _priority(memory: Memory, strength: _Strength) -> tuple[bool, float, _Strength]:
    """Ranks a memory for a slot. A wish that the agent follows is not said again, so a firm one counts three times."""
    is_firm = memory.by_model and memory.worth >= FIRM_WORTH
    return memory.explicit, strength[0] + (math.log2(3) if is_firm else 0), strength


def _strength(memory: Memory, settings: Settings) -> _Strength:
    return salience(memory, settings.zone), memory.worth, memory.said_at.timestamp(), memory.id


def _reserved_first(ranked: Sequence[Memory], settings: Settings) -> list[tuple[Memory, bool]]:
    """Returns the memories in the order in which they get slots, each with whether a slot is reserved for it."""
    core = [memory for memory in ranked if memory.tier == "core"]
    rules = [memory for memory in ranked if memory.kind == "rule" and memory.tier != "core"]
    reserved = {each.id: each for each in (*core, *rules[: min(settings.memory.rule_slots, settings.memory.slots)])}
    return [(each, True) for each in reserved.values()] + [(each, False) for each in ranked if each.id not in reserved]


def _section(memory: Memory) -> str:
    if memory.tier == "core":
        return "core"
    # An insight draws on several sessions, but nobody said it in any of them.
    is_repeated = memory.kind != "insight" and len({source.session for source in memory.sources}) > 1
    return "repeated" if is_repeated else memory.kind


def _strongest_first(shown: Sequence[_Line]) -> list[_Line]:
    """Puts first what had to be said again in spite of the prompt, within 30 days of the newest thing said."""
    if not shown:
        return []
    lately = max(line.memory.said_at for line in shown) - timedelta(days=_HALF_LIFE_DAYS)

    def rank(line: _Line) -> tuple[bool, _Strength]:
        return any(source.said_at >= lately for source in line.memory.ignored), line.strength

    return sorted(shown, key=rank, reverse=True)


def _laid_out(scope: str, shown: Sequence[_Line], total: int) -> Context:
    strongest_first = _strongest_first(shown)
    ordered: list[Memory] = []
    lines = [f"# Memory of {plain(scope)}", PREAMBLE]
    for section, heading in HEADINGS.items():
        if members := [line for line in strongest_first if line.section == section]:
            ordered += [line.memory for line in members]
            lines += ["", f"## {heading}", *(line.text for line in members)]
    more = total - len(shown)
    beyond = f"{counted(more, 'more memory', 'more memories')}, and " if more else ""
    lines += ["", f"`dreamd recall` can find {beyond}what was said in past conversations."]
    return Context(ordered, more, "\n".join(lines) + "\n")


def salience(memory: Memory, zone: tzinfo) -> float:
    """Returns the logarithm of a sum over its sessions, each counting half as much for every 30 days of age.

    The day from which ages are measured scales every memory's sum alike, so the order needs no clock. As a logarithm,
    no sum underflows however far apart the dates are.
    """
    last_day: dict[str, int] = {}
    for source in memory.sources:
        # Nothing was said after it was read, and a date in the future would lead until it came.
        day = min(source.said_at, source.seen_at).astimezone(zone).toordinal()
        last_day[source.session] = max(day, last_day.get(source.session, day))
    newest = max(last_day.values())
    weight = math.fsum(0.5 ** ((newest - day) / _HALF_LIFE_DAYS) for day in last_day.values())
    # It is rounded, so that equal sums tie.
    return round(newest / _HALF_LIFE_DAYS + math.log2(weight), 6)
