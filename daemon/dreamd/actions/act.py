"""Runs one act of a person: a transaction, a run with its ledger rows, and the files written again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from dreamd.app import App
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError, UsageError
from dreamd.publish.files import drop_prepared, publish
from dreamd.recall.vectors import fill_memory_vectors, warning_if_unembedded
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.locks import lock_scope
from dreamd.store.memories import find_memory, memories_by_id, memories_in
from dreamd.store.records import Change, Memory, Operation, Reach, Source, Status
from dreamd.store.runs import Run, start_run, update_run
from dreamd.store.scopes import scopes_from

_MOST_LOOKALIKES = 10


@dataclass
class Act:
    connection: Connection
    settings: Settings
    run: Run
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """These tell the person what else they should know."""
    unwritten: set[str] = field(default_factory=set)
    """These say why some files do not show the act."""
    scopes: set[str] = field(default_factory=set)
    """These scopes have files that are out of date, though none of their memories has changed."""
    lookalikes: dict[str, Memory] = field(default_factory=dict)
    command_for_lookalikes: str = "forget"

    @property
    def now(self) -> datetime:
        return self.run.started_at

    def memories(self, scope: str, reach: Reach = "own", status: Status | None = None) -> list[Memory]:
        return memories_in(self.connection, scope, reach, status=status)

    def memory(self, memory_id: str) -> Memory | None:
        return next(iter(memories_by_id(self.connection, self.run.scope, [memory_id])), None)

    def commit(self, change: Change) -> Memory:
        ledger.commit(
            self.connection,
            [change],
            run_id=self.run.id,
            actor="tune" if self.run.kind == "tune" else "person",
            now=self.now,
        )
        self.changes.append(change)
        return change.new

    def change(
        self, operation: Operation, old: Memory, reason: str, evidence: Iterable[Source] = (), **new: Any
    ) -> Memory:
        return self.commit(Change.of(operation, old, reason, evidence, **new))

    def list_lookalikes(self, found: Iterable[Memory], command: str) -> None:
        """Notes memories that the act left alone, with the command that would take them too."""
        self.lookalikes |= {each.id: each for each in found}
        self.command_for_lookalikes = command

    def notes_on_lookalikes(self) -> list[str]:
        changed = {change.new.id for change in self.changes}
        shown = [each for each in self.lookalikes.values() if each.id not in changed][-_MOST_LOOKALIKES:]
        if not shown:
            return []
        command = f"dreamd {self.command_for_lookalikes} {' '.join(each.id for each in shown)}"
        listed = [f"Alike, and left as it is: {each.id} “{each.text}”" for each in shown]
        return [*listed, f"`{command}` removes {'those' if shown[1:] else 'that'}."]

    def describe(self, reason: str, **read: Any) -> None:
        self.run = update_run(self.connection, self.run, reason=reason, read=self.run.read | read)

    def record(self, **read: Any) -> None:
        """Stores what the ledger does not show and an undo will need."""
        self.describe(self.run.reason, **read)


@contextmanager
def acting(app: App, scope: str, kind: str) -> Iterator[Act]:
    """Runs an act in one transaction, and then publishes. A dream that is under way sees it before it commits."""
    with app.store.transaction() as connection:
        ledger.lock(connection, person_of(scope))
        run = start_run(connection, scope, "by hand", app.now, kind)
        act = Act(connection, app.settings, update_run(connection, run, outcome="done", reason=kind, seconds=0))
        yield act
        act.notes += act.notes_on_lookalikes()
        scopes = sorted({scope, *act.scopes, *(change.new.scope for change in act.changes)})
        drop_prepared(app.home, scopes)
    for changed in scopes:
        try:
            act.unwritten |= {*publish(app, changed)}
        except DreamdError as error:
            act.unwritten.add(str(error))
    with warning_if_unembedded():
        fill_memory_vectors(app.store, app.embedder, person_of(scope))


@contextmanager
def acting_on(app: App, id_or_start: str, scope: str | None, kind: str) -> Iterator[tuple[Act, Memory]]:
    with app.store.transaction() as connection:
        found = find_memory(connection, id_or_start, scope)
    with acting(app, found.scope, kind) as act:
        yield act, find_memory(act.connection, found.id, found.scope)  # again, now that nobody else can change it


def find_all(app: App, ids: Iterable[str], scope: str | None) -> list[Memory]:
    """Looks up several memories for one act, which can be about only one person."""
    with app.store.transaction() as connection:
        found = {each.id: each for each in (find_memory(connection, key, scope) for key in ids)}
    if len({person_of(each.scope) for each in found.values()}) > 1:
        raise UsageError("these memories belong to different people; name those of one at a time")
    return list(found.values())


def act_on_each(app: App, ids: Iterable[str], scope: str | None, kind: str, do: Callable[[Act, Memory], None]) -> Act:
    """Does one act to several memories. One that went as a copy of an earlier one is passed over."""
    found = find_all(app, ids, scope)
    with acting(app, found[0].scope, kind) as act:
        for each in found:
            if not any(change.new.id == each.id for change in act.changes):
                do(act, find_memory(act.connection, each.id, each.scope))
    return act


@contextmanager
def lock_all_scopes(app: App, person: str) -> Iterator[list[str]]:
    """Yields the person's scopes with no dream or light under way, since those hold text that they would write back."""
    with app.store.transaction() as connection:
        scopes = scopes_from(connection, person)
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(lock_scope(app.store, app.settings, app.home, scope))
            publish(app, scope)  # takes edits out of the files and into the store
        yield scopes
