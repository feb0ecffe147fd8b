"""A person's own statement goes straight to long-term memory, or to core."""

import re
from dataclasses import replace

from dreamd.actions.act import Act
from dreamd.checks import LONGEST_REQUESTED, about_the_same_person, fault_of_statement, is_copy, lookalikes
from dreamd.errors import UsageError
from dreamd.publish.context import CORE_BYTES, CORE_LINES
from dreamd.scopes import lineage
from dreamd.store.affect import BY_A_THUMB, frustrate
from dreamd.store.cases import add_case_for, add_thumbed
from dreamd.store.evidence import store_words
from dreamd.store.memories import new_memory_id, one_for_each_message
from dreamd.store.records import Change, Kind, Memory, Source, Tier
from dreamd.text.changes import plain_change
from dreamd.text.redact import safe_line
from dreamd.text.standing import kind_of
from dreamd.text.words import words


def remember(act: Act, scope: str, text: str, *, core: bool = False, kind: Kind | None = None) -> Memory:
    """Adds a memory, or affirms one with the same text. One that it plainly contradicts is superseded."""
    new = stated(act, scope, text, kind=kind)
    same = next((each for each in current_in(act, scope) if not each.speaker and is_copy(each, new)), None)
    tier: Tier = "core" if core or (same and same.tier == "core") else "long-term"
    if same:
        sources = one_for_each_message((*new.sources, *same.sources))
        affirmed = replace(new, id=same.id, kind=kind or same.kind, tier=tier, version=same.version + 1)
        affirmed = replace(affirmed, related=same.related, entities=same.entities, shared=same.shared, sources=sources)
        memory = act.commit(Change("reinforce", same, affirmed, "a person said it again", new.sources))
    else:
        memory = act.commit(Change("add", None, replace(new, tier=tier), "a person asked for it", new.sources))
    retire_contradicted(act, memory)
    act.list_lookalikes(lookalikes(memory, current_in(act, scope)), "forget")
    add_case_for(act.connection, memory, act.now)
    if core:
        require_room_in_core(act, scope)
    return memory


def make_core(act: Act, memory: Memory) -> None:
    if memory.status != "current" or memory.tier == "core":
        raise UsageError(f"memory {memory.id} is {memory.status if memory.status != 'current' else 'core already'}")
    core = act.change("promote", memory, "a person made it core", tier="core", explicit=True, ruled_at=act.now)
    add_case_for(act.connection, core, act.now)
    require_room_in_core(act, memory.scope)


def stated(act: Act, scope: str, text: str, *, kind: Kind | None = None) -> Memory:
    """Stores the words as evidence, and gives the memory that they make, not yet committed."""
    if len(text) > 2 * LONGEST_REQUESTED:
        raise UsageError(f"one memory may have at most {LONGEST_REQUESTED:,} characters")
    said = safe_line(text)
    statement = re.sub(r"(?i)^remember(?: that|:) ", "", said)
    if not words(statement):
        raise UsageError("the text has no words")
    if fault := fault_of_statement(statement, explicit=True):
        raise UsageError(f"this cannot be remembered: {fault}")
    source = store_words(act.connection, scope, said, act.run.kind, act.now)
    return Memory(
        id=new_memory_id(scope, source.message_id, statement),
        scope=scope,
        text=statement,
        speaker=None,
        kind=kind or kind_of(statement),
        tier="long-term",
        status="current",
        worth=1.0,
        explicit=True,
        said_at=act.now,
        touched_at=act.now,
        ruled_at=act.now,
        sources=(source,),
    )


def retire_contradicted(act: Act, memory: Memory) -> None:
    """Settles the plain case. If the memory would end two others, it does not tell which, so both stay."""
    others = [each for each in current_in(act, memory.scope) if each.id != memory.id]
    if later := next((each for each in others if each.said_at > memory.said_at and plainly_ends(memory, each)), None):
        supersede(act, memory, later, "a later statement says otherwise", later.sources[:1])
    elif ended := [each for each in others if each.said_at <= memory.said_at and plainly_ends(each, memory)]:
        for each in ended if all(is_copy(each, ended[0]) for each in ended) else ():
            supersede(act, each, memory, "a later statement says otherwise", memory.sources[:1])


def plainly_ends(older: Memory, newer: Memory) -> bool:
    verdict = plain_change(older.statement, newer.statement, newer.sources[0].quote)
    return verdict == "surely" and about_the_same_person(older, newer)


def current_in(act: Act, scope: str) -> list[Memory]:
    return act.memories(scope, status="current")


def supersede(act: Act, old: Memory, successor: Memory, reason: str, evidence: tuple[Source, ...]) -> None:
    act.change("supersede", old, reason, evidence, **old.ended_by(successor))


def require_room_in_core(act: Act, scope: str) -> None:
    """Refuses a core that would not fit into the prompt."""
    core = [each for each in act.memories(scope, "line", "current") if each.tier == "core"]
    for below in {memory.scope for memory in core}:
        seen = [memory for memory in core if memory.scope in lineage(below)]
        if len(seen) > CORE_LINES or sum(len(memory.text.encode()) for memory in seen) > CORE_BYTES:
            raise UsageError(
                f"the core of {below} is full at {CORE_LINES} memories or {CORE_BYTES:,} bytes; forget one first"
            )


def feedback(act: Act, scope: str, *, up: bool, text: str = "") -> None:
    if len(text) > 2 * LONGEST_REQUESTED:
        raise UsageError(f"feedback may have at most {LONGEST_REQUESTED:,} characters")
    said, thumb = safe_line(text), "up" if up else "down"
    if said and not up:
        remember(act, scope, said, kind="rule")
    else:
        store_words(
            act.connection, scope, said or f"Thumbs {thumb}.", f"thumbs {thumb}", act.now, to_dream_on=bool(said)
        )
        act.notes.append(
            "Kept as evidence." + ("" if up else " Say what should have happened, and that becomes a rule.")
        )
    if case := add_thumbed(act.connection, scope, act.now, up=up):
        act.notes.append(f"The last recall is now replay case {case.id}.")
    if not up:
        frustrate(act.connection, act.settings, scope, BY_A_THUMB, act.now, act.now)
    act.describe(f"thumbs {thumb}")
