"""Dreams that somebody has asked the service for."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from dreamd.errors import NotFoundError
from dreamd.scopes import person_of
from dreamd.store.locks import is_gone, this_process
from dreamd.store.tables import in_scope, orders, within_reach

_KEPT = timedelta(days=7)


@dataclass(frozen=True)
class Order:
    person: str
    id: int
    scope: str
    placed_at: datetime
    taken_at: datetime | None
    holder: dict[str, Any] | None
    ended: bool
    problem: str | None
    run_ids: list[int]

    @property
    def state(self) -> Literal["queued", "running", "done", "failed"]:
        if self.ended:
            return "failed" if self.problem else "done"
        return "running" if self.taken_at else "queued"


def place_order(connection: Connection, scope: str, now: datetime) -> Order:
    connection.execute(select(func.pg_advisory_xact_lock(2, func.hashtext(scope))))
    connection.execute(delete(orders).where(in_scope(orders, scope), orders.c.ended, orders.c.placed_at < now - _KEPT))
    if queued := load_orders(connection, in_scope(orders, scope), orders.c.taken_at.is_(None)):
        return queued[0]
    row = insert(orders).values(person=person_of(scope), scope=scope, placed_at=now, ended=False, run_ids=[])
    return Order(**connection.execute(row.returning(orders)).one()._asdict())


def load_orders(connection: Connection, *conditions: ColumnElement[bool]) -> list[Order]:
    """Oldest first."""
    rows = connection.execute(select(orders).where(*conditions).order_by(orders.c.id))
    return [Order(**row._asdict()) for row in rows]


def find_order(connection: Connection, order_id: int, scope: str) -> Order:
    if found := load_orders(connection, within_reach(orders, scope), orders.c.id == order_id):
        return found[0]
    raise NotFoundError(f"there is no job {order_id}")


def take_order(connection: Connection, now: datetime, longest: timedelta) -> Order | None:
    """The oldest that is queued. One whose taker has died fails, since it may have been the cause."""
    waiting = select(orders).where(~orders.c.ended).order_by(orders.c.id).with_for_update(skip_locked=True)
    for order in [Order(**row._asdict()) for row in connection.execute(waiting)]:
        if order.taken_at is None:
            _update(connection, order.scope, order.id, taken_at=now, holder=this_process())
            return order
        # A process takes one at a time, so one of its own was cut short by an outage.
        abandoned = order.holder and (order.holder == this_process() or is_gone(order.holder))
        if abandoned or order.taken_at < now - longest:
            end_order(connection, order.scope, order.id, "its process died, or lost the database")
    return None


def take_queued(connection: Connection, now: datetime, last_id: int) -> list[Order]:
    """For a cluster's workers. They get no holder, since they outlive any one process."""
    queued = ~orders.c.ended & orders.c.taken_at.is_(None) & (orders.c.id <= last_id)
    rows = connection.execute(update(orders).where(queued).values(taken_at=now).returning(orders))
    return sorted((Order(**row._asdict()) for row in rows), key=lambda order: order.id)


def last_queued(connection: Connection) -> int | None:
    found: int | None = connection.scalar(
        select(func.max(orders.c.id)).where(~orders.c.ended, orders.c.taken_at.is_(None))
    )
    return found


def advance_order(connection: Connection, scope: str, order_id: int, problem: str | None, *, ended: bool) -> None:
    """A part of it is done. Problems add up."""
    problems = func.left(func.concat_ws("; ", orders.c.problem, problem), 2000) if problem else orders.c.problem
    _update(connection, scope, order_id, ended=orders.c.ended | ended, problem=problems)


def add_run(connection: Connection, scope: str, order_id: int, run_id: int) -> None:
    _update(connection, scope, order_id, run_ids=orders.c.run_ids.concat([run_id]))


def end_order(connection: Connection, scope: str, order_id: int, problem: str | None) -> None:
    _update(connection, scope, order_id, ended=True, problem=problem)


def _update(connection: Connection, scope: str, order_id: int, **values: object) -> None:
    its_row = (orders.c.person == person_of(scope)) & (orders.c.id == order_id)
    connection.execute(update(orders).where(its_row).values(values))
