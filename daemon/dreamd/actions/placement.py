"""Decides where a memory is seen: in which scope, tier and section, and whether in a repository's files."""

from dataclasses import replace

from dreamd.actions.act import Act, acting, lock_all_scopes
from dreamd.actions.remember import current_in, require_room_in_core
from dreamd.app import App
from dreamd.checks import is_copy, lookalikes
from dreamd.errors import UsageError
from dreamd.publish.context import KIND_OF_SECTION
from dreamd.publish.files import unpublish
from dreamd.scopes import checked_scope, lineage, person_of
from dreamd.store.cases import add_case_for, retire_cases_for
from dreamd.store.memories import new_memory_id
from dreamd.store.records import Change, Kind, Memory
from dreamd.store.renames import present_name, rename_scope
from dreamd.store.scopes import add_scope


def move(act: Act, memory: Memory, scope: str) -> None:
    """Supersedes the memory with a copy in the other scope, so that the move can be undone like any change."""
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
    """Lets the memory into repositories' files, or takes it out. No model rewords it afterwards without asking."""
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


def leave_core(act: Act, memory: Memory) -> None:
    if memory.tier != "core":
        raise UsageError(f"memory {memory.id} is not in core")
    act.change("revise", memory, "a person took it out of core", tier="long-term", ruled_at=act.now)


def set_kind(act: Act, memory: Memory, kind: Kind) -> None:
    _require_current(memory)
    if kind == memory.kind:
        raise UsageError(f"memory {memory.id} is of that kind already")
    if kind not in KIND_OF_SECTION:
        raise UsageError(f"the kind is one of {', '.join(KIND_OF_SECTION)}")
    act.change("revise", memory, f"a person changed its kind from {memory.kind} to {kind}", kind=kind, ruled_at=act.now)


def restore(act: Act, memory: Memory) -> None:
    """Makes a memory current again. Whatever has taken its place gives way to it."""
    if memory.status == "current":
        raise UsageError(f"memory {memory.id} is current already")
    successor: Memory | None = memory
    while successor and successor.status == "superseded":
        successor = act.memory(successor.superseded_by or "")
    current = {"status": "current", "tier": "long-term", "superseded_by": None, "true_until": None}
    restored = act.change(
        "promote", memory, "a person restored it", (), **current, ruled_at=act.now, touched_at=act.now
    )
    if successor and successor.status == "current":
        ended = successor.ended_by(restored) | {"true_until": act.now}
        act.change("supersede", successor, "a person restored what it had replaced", (), **ended)
        retire_cases_for(act.connection, successor, "what its memory had replaced was restored")
    add_case_for(act.connection, restored, act.now)
    act.list_lookalikes(lookalikes(restored, current_in(act, restored.scope)), "forget")


def _require_current(memory: Memory) -> None:
    if memory.status != "current":
        raise UsageError(f"memory {memory.id} is {memory.status}, so no agent is told it")


def rename(app: App, old: str, new: str) -> Act:
    if person_of(old) != person_of(new) or old == person_of(old):
        raise UsageError("only a project can be renamed, and it stays its person's, as in me/heron to me/egret")
    if old in lineage(new):
        raise UsageError(f"{new} is {old}, or lies in it")
    with lock_all_scopes(app, person_of(old)) as scopes:
        moves = {scope: checked_scope(new + scope.removeprefix(old)) for scope in scopes if old in lineage(scope)}
        if not moves:
            raise UsageError(f"there is no scope {old}; `dreamd status` lists them")
        with acting(app, new, "rename") as act:
            for scope, target in moves.items():
                rename_scope(act.connection, scope, target)
            act.scopes |= {*moves.values()}
            act.describe(f"{old} became {new}")
        for scope in sorted(moves.keys() - moves.values(), reverse=True):
            unpublish(app.home, scope)
    return act
