"""Takes back a run, as a new run. What has changed since stays, and is named."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from dreamd.actions.act import Act, acting
from dreamd.actions.remember import current_in, plainly_ends
from dreamd.app import App
from dreamd.checks import in_groups, insights_on
from dreamd.errors import UsageError
from dreamd.store import ledger
from dreamd.store.cases import revive_cases_of_memories, revive_cases_of_run, reword_cases
from dreamd.store.inbox import items_in, items_of_run, update_item
from dreamd.store.ledger import Entry
from dreamd.store.memories import memories_by_id, one_for_each_message
from dreamd.store.records import REMOVED, Change, Memory
from dreamd.store.renames import present_name
from dreamd.store.runs import Run, find_run
from dreamd.store.withdrawals import hidden_sessions, hide_sessions, show_session

_RANK_FIELDS = ("tier", "worth", "explicit", "corrective")
_RESTORED_FIELDS = (
    "text",
    "kind",
    "status",
    "superseded_by",
    "true_until",
    "related",
    "entities",
    "by_model",
    "shared",
    *_RANK_FIELDS,
)
_CANNOT_BE_UNDONE = {"purge": "a purge cannot be undone", "rename": "to undo a renaming, rename the scope back"}


def undo_by_id(app: App, run_id: int, scope: str | None) -> Act:
    with app.store.transaction() as connection:
        run = find_run(connection, run_id, scope)
    with acting(app, run.scope, "undo") as act:
        undo(act, run)
    return act


def undo(act: Act, run: Run) -> None:
    if run.kind in _CANNOT_BE_UNDONE:
        raise UsageError(_CANNOT_BE_UNDONE[run.kind])
    if run.outcome == "running":
        raise UsageError(f"run {run.id} has not ended")
    act.describe(f"undid run {run.id}", undid=run.id)
    entries = ledger.entries_of_run(act.connection, run)
    reversed_more = [
        _move_items(act, run),
        _toggle_decision(act, run),
        _toggle_sessions(act, run),
        revive_cases_of_run(act.connection, run),
    ]
    conflicts = _restore_memories(act, run, entries)
    if not (act.changes or conflicts or any(reversed_more)):
        changed = entries or run.read.get("hid") or run.read.get("showed")
        raise UsageError(f"run {run.id} {'is already undone' if changed else 'changed nothing'}")
    _follow_up(act)
    act.record(conflicts=conflicts)
    act.notes += [f"Left as it is: {conflict}." for conflict in conflicts]


def _restore_memories(act: Act, run: Run, entries: Sequence[Entry]) -> list[str]:
    """Returns the conflicts. Memories that replace one another are restored together or not at all."""
    by_memory: dict[str, list[Entry]] = {}
    for entry in entries:
        by_memory.setdefault(entry.change.new.id, []).append(entry)
    known = {memory.id: memory for memory in memories_by_id(act.connection, run.scope, by_memory)}
    hidden = hidden_sessions(act.connection, run.person)
    conflicts = []
    for group in in_groups([entry.change for entry in entries]):
        members = [known[key] for key in dict.fromkeys(change.new.id for change in group)]
        causes = {
            each.id: _conflict(by_memory[each.id], each) or _overtaken(act, by_memory[each.id], each, by_memory)
            for each in members
        }
        conflicts += [f"{key} {cause}" for key, cause in causes.items() if cause]
        for memory in () if any(causes.values()) else members:
            if (restored := _restored(by_memory[memory.id], memory, hidden)) != memory:
                decided = _state(restored) != _state(memory) or restored.tier != memory.tier
                restored = replace(restored, touched_at=act.now, ruled_at=act.now if decided else restored.ruled_at)
                act.commit(
                    Change("undo", memory, replace(restored, version=memory.version + 1), f"run {run.id} was undone")
                )
    return conflicts


def _follow_up(act: Act) -> None:
    """Brings replay cases and insights into line with the restored memories."""
    back = [change.new.id for change in act.changes if change.new.status == "current"]
    revive_cases_of_memories(act.connection, act.run.scope, back)
    for change in act.changes:
        if change.old and change.old.text != change.new.text:
            reword_cases(act.connection, change.new, act.now)
    gone = [change.new for change in act.changes if change.new.status in REMOVED]
    for insight in list(insights_on(gone, act.memories(act.run.scope, "person"))):
        act.change("undo", insight, "what it rested on is gone", status="undone", ruled_at=act.now)


def _move_items(act: Act, run: Run) -> bool:
    """Takes the run's items out of the inbox or, if the run was an undo, puts back those that it took out."""
    movable = ("waiting", "withdrawn") if run.kind == "undo" else ("waiting",)
    moved_some = run.read.get("items")
    items = [
        item
        for item in (items_in(act.connection, run.scope, "person") if moved_some else items_of_run(act.connection, run))
        if item.status in movable and (item.run_id == run.id or item.id in run.read.get("items", ()))
    ]
    for item in items:
        update_item(act.connection, item, status="withdrawn" if item.status == "waiting" else "waiting")
    act.record(items=[item.id for item in items])
    return bool(items)


def _toggle_decision(act: Act, run: Run) -> bool:
    """Has an applied or rejected item wait again, or the other way round for an undo."""
    decision = run.read.get("decision", "applied")
    for item in items_in(act.connection, run.scope, "person") if "item" in run.read else ():
        if item.id == run.read["item"] and (item.status == decision or run.kind == "undo"):
            update_item(act.connection, item, status=decision if item.status == "waiting" else "waiting")
            act.record(item=item.id, decision=decision)
            return True
    return False


def _toggle_sessions(act: Act, run: Run) -> bool:
    hid, showed = (
        [(present_name(act.connection, scope), name) for scope, name in run.read.get(key, ())]
        for key in ("hid", "showed")
    )
    shown = [session for session in hid if show_session(act.connection, *session)]
    hidden = hide_sessions(act.connection, run.person, showed) if showed else []
    if shown or hidden:
        act.record(showed=shown, hid=hidden)
    return bool(shown or hidden)


def _conflict(entries: Sequence[Entry], current: Memory) -> str | None:
    before, after = entries[0].change.old, entries[-1].change.new
    if current.status == "purged":
        return "was purged"
    if _state(current) == (_state(before) if before else (after.text, "undone", None)):
        return None
    if before and _state(before) == _state(after):
        return None  # the run only added to its sources, links or standing
    if _state(current) != _state(after) and current.status != "faded":
        fate = {after.status: "reworded"}.get(current.status, "restored" if current.lasting else current.status)
        return f"was {fate} later"
    cited = {key for entry in entries for key in entry.gained}
    if before is None and any(source.message_id not in cited for source in current.sources):
        return "was said again later"
    return None


def _overtaken(act: Act, entries: Sequence[Entry], current: Memory, of_the_run: Collection[str]) -> str | None:
    """Returns the conflict if something else has taken the memory's place while it was retired."""
    before = entries[0].change.old
    if not before or before.status != "current" or current.status == "current":
        return None
    for other in current_in(act, current.scope):
        is_later = (
            other.id not in of_the_run and other.touched_at >= entries[-1].time and other.said_at > before.said_at
        )
        if is_later and other.id != current.superseded_by and plainly_ends(before, other):
            return f"is contradicted by the later {other.id}"
    return None


def _restored(entries: Sequence[Entry], current: Memory, unseen: set[tuple[str, str]]) -> Memory:
    before, after = entries[0].change.old, entries[-1].change.new
    if before is None:
        return replace(current, status="undone", superseded_by=None)
    fields = [name for name in _RESTORED_FIELDS if getattr(current, name) == getattr(after, name)]
    if current.said_at > after.said_at:  # said again since, which may have earned it the same standing
        fields = [name for name in fields if name not in _RANK_FIELDS or before.lasting]
    gained = {key for entry in entries for key in entry.gained}
    kept = [source for source in current.sources if source.message_id not in gained]
    back = [each for entry in entries for each in entry.lost if (current.scope, each.session) not in unseen]
    sources = one_for_each_message((*back, *kept)) or current.sources
    restored = {name: getattr(before, name) for name in fields}
    ignored_in = [key for key in current.ignored_in if key in before.ignored_in or key not in after.ignored_in]
    ignored_in += [key for key in before.ignored_in if key not in (*after.ignored_in, *ignored_in)]
    return replace(current, **restored, sources=sources, said_at=sources[0].said_at, ignored_in=tuple(ignored_in))


def _state(memory: Memory) -> tuple[str, str, str | None]:
    return memory.text, memory.status, memory.superseded_by
