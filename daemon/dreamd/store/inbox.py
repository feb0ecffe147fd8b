"""Stores what waits for a person's decision: a dream's changes, a skill, or an edit found in MEMORY.md."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from dreamd.errors import NotFoundError
from dreamd.scopes import person_of
from dreamd.store.records import Change, Hold, Reach, Source
from dreamd.store.runs import Run, of_run
from dreamd.store.tables import inbox, within, within_reach

ItemStatus = Literal["waiting", "rejected", "withdrawn", "applied"]
is_waiting = inbox.c.status == "waiting"


@dataclass(frozen=True)
class Edit:
    """A line of MEMORY.md that was added (no memory), deleted (no new text) or reworded."""

    memory_id: str | None
    old: str | None
    new: str | None
    section: str | None = None
    """It is the kind or tier that the heading above an added line stands for."""
    agent: str | None = None
    """It suggested the edit. Without one, the edit was found in MEMORY.md."""
    is_suspect: bool = False
    """It may come from an old copy of the file, or from an accident."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    steps: tuple[str, ...]
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class Item:
    person: str
    id: int
    scope: str
    run_id: int | None
    status: ItemStatus
    reason: str
    changes: tuple[Change, ...]
    edit: Edit | None
    skill: Skill | None
    time: datetime


_ITEM, _CHANGES = TypeAdapter(Item), TypeAdapter(tuple[Change, ...])


def load_items(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None, offset: int | None = None
) -> list[Item]:
    """Returns the items, oldest first."""
    rows = connection.execute(select(inbox).where(*conditions).order_by(inbox.c.id).offset(offset).limit(limit))
    return [_ITEM.validate_python(row._asdict()) for row in rows]


def add_holds(connection: Connection, run: Run, holds: Iterable[Hold]) -> None:
    for hold in holds:
        changes = _CHANGES.dump_python(hold.changes, mode="json")
        _add(connection, run.scope, hold.reason, run.started_at, run_id=run.id, changes=changes)


def add_edit(connection: Connection, scope: str, edit: Edit, reason: str, now: datetime) -> None:
    _add(connection, scope, reason, now, changes=[], edit=vars(edit))


def add_skill(connection: Connection, run: Run, skill: Skill) -> None:
    stored = TypeAdapter(Skill).dump_python(skill, mode="json")
    _add(
        connection,
        run.scope,
        "these steps worked in two sessions",
        run.started_at,
        run_id=run.id,
        changes=[],
        skill=stored,
    )


def update_item(connection: Connection, item: Item, **values: object) -> None:
    connection.execute(update(inbox).where(_row_of(item)).values(values))


def drop_item(connection: Connection, item: Item) -> None:
    connection.execute(delete(inbox).where(_row_of(item)))


def _row_of(item: Item) -> ColumnElement[bool]:
    return (inbox.c.person == item.person) & (inbox.c.id == item.id)


def _add(connection: Connection, scope: str, reason: str, now: datetime, **values: object) -> None:
    row = {"person": person_of(scope), "scope": scope, "status": "waiting", "reason": reason, "time": now}
    connection.execute(insert(inbox), row | values)


def items_in(
    connection: Connection, scope: str, reach: Reach = "own", *, status: ItemStatus | None = None
) -> list[Item]:
    return load_items(connection, within(inbox, scope, reach), *([inbox.c.status == status] if status else []))


def waiting_items(
    connection: Connection, scope: str | None, *, limit: int | None = None, offset: int = 0
) -> list[Item]:
    """Returns the inbox of a scope, its ancestors and the scopes below it, or else that of the whole store."""
    theirs = [within_reach(inbox, scope)] if scope else []
    return load_items(connection, is_waiting, *theirs, limit=limit, offset=offset)


def count_waiting_items(connection: Connection, scope: str, run: Run | None = None) -> int:
    """Counts the scope's inbox, or the part of it that one run put there."""
    query = select(func.count()).where(is_waiting, within_reach(inbox, scope))
    return connection.execute(query.where(of_run(inbox, run)) if run else query).scalar_one()


def items_of_run(connection: Connection, run: Run) -> list[Item]:
    return load_items(connection, of_run(inbox, run))


def drop_edits_of(connection: Connection, scope: str, reach: Reach, memory_ids: Iterable[str]) -> None:
    """Drops the waiting edits of these memories."""
    theirs = inbox.c.edit["memory_id"].astext.in_(list(memory_ids))
    connection.execute(delete(inbox).where(within(inbox, scope, reach), is_waiting, theirs))


def find_item(connection: Connection, item_id: int, scope: str | None) -> Item:
    """Looks within the scope's reach, or else in the whole store."""
    found = load_items(connection, is_waiting, inbox.c.id == item_id, *([within_reach(inbox, scope)] if scope else []))
    if not found:
        raise NotFoundError(f"nothing waits under the number {item_id}; `dreamd inbox` lists what does")
    return found[0]
