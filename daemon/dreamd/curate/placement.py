"""Decides where a memory is seen: in which scope, and whether in a repository's files."""

from dataclasses import replace

from dreamd.checks.removals import is_copy
from dreamd.curate.desk import Act
from dreamd.curate.remember import current_in, require_room_in_core
from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store.cases import add_case_for, retire_cases_for
from dreamd.store.memories import new_memory_id
from dreamd.store.records import Change, Memory
from dreamd.store.scope_list import add_scope, present_name


def move(act: Act, memory: Memory, scope: str) -> None:
    """The memory is superseded by a copy in the other scope, so that the move can be undone like any change."""
    _require_current(memory)
    scope = present_name(act.connection, scope)
    if person_of(scope) != person_of(memory.scope):
        raise UsageError(f"a memory of {person_of(memory.scope)} can move only to that scope or one below it")
    if scope == memory.scope:
        raise UsageError(f"memory {memory.id} is in {scope} already")
    add_scope(act.connection, scope)
    moved = next((each for each in current_in(act, scope) if each.lasting and is_copy(each, memory)), None)
    if not moved:
        # It was shared with one repository, and not with those that will see it now.
        copy = replace(memory, id=new_memory_id(scope, act.run.id, memory.id), scope=scope, shared=False, related=())
        copy = replace(copy, tier="core" if memory.tier == "core" else "long-term", version=1, ruled_at=act.now)
        moved = act.commit(Change("add", None, copy, f"a person moved it from {memory.scope}", memory.sources[:1]))
        add_case_for(act.connection, moved, act.now)
    act.change("supersede", memory, f"a person moved it to {scope}", status="superseded", superseded_by=moved.id)
    retire_cases_for(act.connection, memory, "its memory was moved")
    if moved.tier == "core":
        require_room_in_core(act, scope)
    act.describe(f"moved a memory to {scope}")


def share(act: Act, memory: Memory, *, shared: bool) -> None:
    """It counts as a person's ruling, so no model rewords a shared line without asking."""
    _require_current(memory)
    if memory.shared == shared:
        raise UsageError(f"memory {memory.id} is {'' if shared else 'not '}shared already")
    tier = "long-term" if memory.tier == "episodic" else memory.tier
    reason = "a person shared it" if shared else "a person stopped sharing it"
    act.change("share", memory, reason, shared=shared, tier=tier, ruled_at=act.now)
    if shared and memory.scope == person_of(memory.scope):
        act.notes.append(f"{memory.id} holds in all projects, so every target in a repository gets it.")
    if not act.settings.target:
        act.notes.append("No [[target]] is set, so no file in a repository is written.")


def _require_current(memory: Memory) -> None:
    if memory.status != "current":
        raise UsageError(f"memory {memory.id} is {memory.status}, so no agent is told it")
