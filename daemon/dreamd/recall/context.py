"""The few lines that go into every prompt. MEMORY.md and `dreamd context` both show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from sqlalchemy import Connection, func, select

from dreamd.config.schema import Settings
from dreamd.store.memories import load_memories
from dreamd.store.records import Kind, Memory
from dreamd.store.tables import among, in_scope, is_lasting, memories, seen_from, sources
from dreamd.text.clean import counted
from dreamd.text.markdown import plain

# Claude Code loads 200 lines or 25 KB. The rest of both is for the headings and the last line.
_MOST_BYTES, _MOST_LINES = 24_000, 180
# What core may grow to, so that it always fits beside the rules.
CORE_BYTES, CORE_LINES = 10_000, 100
HEADINGS = {
    "core": "Core",
    "rule": "Rules",
    "preference": "Preferences",
    "decision": "Decisions",
    "fact": "Facts",
    "insight": "Insights",
    "event": "Events",
}
KIND_OF_SECTION: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind != "insight"}


@dataclass(frozen=True)
class Context:
    memories: list[Memory]
    more: int
    text: str


def lasting_memories(connection: Connection, scope: str) -> list[Memory]:
    return load_memories(connection, seen_from(memories, scope), is_lasting)


def context_for(
    connection: Connection,
    settings: Settings,
    scope: str,
    *,
    inherited: bool = True,
    fits: Callable[[str], bool] | None = None,
) -> Context:
    """Depends on memory alone, never on the time or on recalls, so that a prompt cache stays warm.

    Without `inherited`, nothing that an ancestor holds is shown or counted. `fits` is a further limit on the text.
    """
    candidates = _candidates(connection, scope, inherited)
    seen = seen_from(memories, scope) if inherited else in_scope(memories, scope)
    episodic = select(func.count()).where(seen, memories.c.status == "current", memories.c.tier == "episodic")
    total = len(candidates) + connection.execute(episodic).scalar_one()
    shown: list[tuple[Memory, str]] = []
    room = _MOST_BYTES
    for memory, reserved in _with_a_slot(candidates, settings):
        if len(shown) == _MOST_LINES or (len(shown) >= settings.memory.slots and not reserved):
            break
        dated = next((source.time for source in memory.sources if source.time), None)
        line = f"- {plain(memory.text)}" + (f" (said {dated.astimezone(settings.zone).date()})" if dated else "")
        size = len(line.encode()) + 1
        if size <= room and (fits is None or fits(_laid_out(scope, [*shown, (memory, line)], total).text)):
            shown.append((memory, line))
            room -= size
    return _laid_out(scope, shown, total)


def _candidates(connection: Connection, scope: str, inherited: bool) -> list[Memory]:
    lasting = lasting_memories(connection, scope)
    if not inherited:
        above = {memory.text for memory in lasting if memory.scope != scope}
        return list({memory.text: memory for memory in lasting if memory.text not in above}.values())
    # What was lifted out of a project gives way there to the project's own version, current or not.
    cited = among(sources.c.message_id, (source.message_id for memory in lasting for source in memory.sources))
    own = select(sources.c.message_id, sources.c.quote).join(memories).where(in_scope(memories, scope), cited)
    own_quotes = {tuple(row) for row in connection.execute(own)}
    lasting = [
        memory
        for memory in lasting
        if memory.scope == scope
        or own_quotes.isdisjoint((source.message_id, source.quote) for source in memory.sources)
    ]
    # The same words in a project and in its person's scope take one slot.
    return list({memory.text: memory for memory in sorted(lasting, key=lambda memory: len(memory.scope))}.values())


def _laid_out(scope: str, shown: Sequence[tuple[Memory, str]], total: int) -> Context:
    ordered = sorted(shown, key=lambda each: (list(HEADINGS).index(_section(each[0])), each[0].said_at, each[0].id))
    lines = [f"# Memory of {plain(scope)}"]
    for section, heading in HEADINGS.items():
        if members := [line for memory, line in ordered if _section(memory) == section]:
            lines += ["", f"## {heading}", *members]
    more = total - len(shown)
    beyond = f"{counted(more, 'more memory', 'more memories')}, and " if more else ""
    lines += ["", f"`dreamd recall` can find {beyond}what was said in past conversations."]
    return Context([memory for memory, _ in ordered], more, "\n".join(lines) + "\n")


def _section(memory: Memory) -> str:
    return "core" if memory.tier == "core" else memory.kind


def _with_a_slot(candidates: Sequence[Memory], settings: Settings) -> list[tuple[Memory, bool]]:
    """By their right to one, each with whether it has one even when the slots are used up."""

    def strength(memory: Memory) -> tuple[bool, int, float, float]:
        sessions = len({source.session for source in memory.sources})
        return memory.explicit, sessions, round(memory.worth, 1), memory.said_at.timestamp()

    ranked = sorted(candidates, key=strength, reverse=True)
    core = [memory for memory in ranked if memory.tier == "core"]
    rules = [memory for memory in ranked if _section(memory) == "rule"]
    reserved = {each.id: each for each in (*core, *rules[: min(settings.memory.rule_slots, settings.memory.slots)])}
    return [(each, True) for each in reserved.values()] + [(each, False) for each in ranked if each.id not in reserved]
