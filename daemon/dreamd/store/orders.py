"""Dreams that somebody has asked the service for."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from dreamd.errors import NotFoundError
from dreamd.scopes import person_of
from dreamd.store.tables import in_scope, orders, within_reach

_KEPT = timedelta(days=7)


@dataclass(frozen=True)
class Order:
    person: str
    id: int
    scope: str
    placed_at: datetime
    taken_at: datetime | None
    ended: bool
    problem: str | None
    run_ids: list[int]

    @property
    def state(self) -> Literal["queued", "running", "done", "failed"]:
        if self.ended:
            return "failed" if self.problem else "done"
        return "running" if self.taken_at else "queued"

    def is_stopped_by(self, paused_since: datetime | None) -> bool:
        """Tells whether a pause ends the order. One that was placed during the pause goes on."""
        return paused_since is not None and paused_since > self.placed_at


def place_order(connection: Connection, scope: str, now: datetime) -> Order:
    """Orders a dream over the scope and those below it, or returns the order that is queued already."""
    connection.execute(select(func.pg_advisory_xact_lock(2, func.hashtext(scope))))
    connection.execute(delete(orders).where(in_scope(orders, scope), orders.c.ended, orders.c.placed_at < now - _KEPT))
    if queued := _load_orders(connection, in_scope(orders, scope), orders.c.taken_at.is_(None)):
        return queued[0]
    row = insert(orders).values(person=person_of(scope), scope=scope, placed_at=now, ended=False, run_ids=[])
    return Order(**connection.execute(row.returning(orders)).one()._asdict())


def _load_orders(connection: Connection, *conditions: ColumnElement[bool]) -> list[Order]:
    """Returns the orders that match, oldest first."""
    rows = connection.execute(select(orders).where(*conditions).order_by(orders.c.id))
    return [Order(**row._asdict()) for row in rows]


def find_order(connection: Connection, order_id: int, scope: str) -> Order:
    if found := _load_orders(connection, within_reach(orders, scope), orders.c.id == order_id):
        return found[0]
    raise NotFoundError(f"there is no job {order_id}")


def open_order(connection: Connection, order_id: int) -> Order | None:
    """Returns the order, unless it has ended."""
    return next(iter(_load_orders(connection, ~orders.c.ended, orders.c.id == order_id)), None)


def start_order(connection: Connection, order_id: int, now: datetime) -> Order | None:
    """Marks the order as running and returns it, unless it has ended."""
    if (order := open_order(connection, order_id)) and not order.taken_at:
        _update(connection, order.scope, order.id, taken_at=now)
    return order


def advance_order(connection: Connection, order: Order, problem: str | None, *, ended: bool) -> None:
    """Records that one of the order's jobs is done, and adds its problem to the earlier ones."""
    problems = func.left(func.concat_ws("; ", orders.c.problem, problem), 2000) if problem else orders.c.problem
    _update(connection, order.scope, order.id, ended=ended, problem=problems)


def add_run(connection: Connection, scope: str, order_id: int, run_id: int) -> None:
    _update(connection, scope, order_id, run_ids=orders.c.run_ids.concat([run_id]))


def _update(connection: Connection, scope: str, order_id: int, **values: object) -> None:
    its_row = (orders.c.person == person_of(scope)) & (orders.c.id == order_id)
    connection.execute(update(orders).where(its_row).values(values))
