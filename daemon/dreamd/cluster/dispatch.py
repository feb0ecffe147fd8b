"""Turns what is due into jobs, with a few statements however many scopes there are."""

from datetime import datetime

from sqlalchemy import ARRAY, Connection, Text, column, exists, func, literal, select, union, update

from dreamd.cluster.outcomes import clear_problem
from dreamd.cluster.queue import Queue
from dreamd.service.agenda import Phase
from dreamd.store.backlog import is_unseen
from dreamd.store.orders import advance_order, take_queued
from dreamd.store.tables import affects, at_or_below, backlog, busy, focus, scopes

# Workers update the same rows, and must not wait for a million of them.
_DREAMS_AT_ONCE = 20_000
_LIFTED = select(scopes.c.person, scopes.c.person.label("scope")).where(scopes.c.scope != scopes.c.person)
_SCOPES_OF = {
    "light": select(backlog.c.person, backlog.c.scope).where(is_unseen).distinct(),
    "rem": union(*(select(each.c.person, each.c.scope) for each in (backlog, affects, focus))).subquery().select(),
    "lift": _LIFTED.group_by(scopes.c.person).having(func.count() > 1),
}


def defer_phase(connection: Connection, phase: Phase) -> int:
    clear_problem(connection, phase)
    return Queue(connection).defer(phase, _SCOPES_OF[phase])


def defer_early_rem(connection: Connection) -> int:
    return Queue(connection).defer("rem", select(affects.c.person, affects.c.scope).where(affects.c.crossed).distinct())


def defer_dreams(connection: Connection, now: datetime) -> int:
    """A scope is either due or queued, never both or neither. Returns how many have moved."""
    its_lineage = (busy.c.person == scopes.c.person) & func.starts_with(scopes.c.scope + "/", busy.c.scope + "/")
    is_busy = exists().where(its_lineage, busy.c.until > now)
    due = select(scopes.c.person, scopes.c.scope).where(scopes.c.due_at <= now, ~is_busy)
    rows = connection.execute(due.limit(_DREAMS_AT_ONCE).with_for_update(of=scopes, skip_locked=True)).all()
    if not rows:
        return 0
    arrays = (literal(list(values), ARRAY(Text)) for values in zip(*rows, strict=True))
    batch = func.unnest(*arrays).table_valued(column("person", Text), column("scope", Text)).render_derived()
    Queue(connection).defer("deep", select(batch.c.person, batch.c.scope))
    its_rows = (scopes.c.person == batch.c.person) & (scopes.c.scope == batch.c.scope)
    connection.execute(update(scopes).where(its_rows).values(due_at=None))
    return len(rows)


def defer_orders(connection: Connection, now: datetime, last_id: int, problem: str | None) -> None:
    for order in take_queued(connection, now, last_id):
        covered = select(scopes.c.person, scopes.c.scope).where(at_or_below(scopes, order.scope))
        deferred = Queue(connection).defer("deep", covered, order.id)
        advance_order(connection, order.scope, order.id, problem, ended=not deferred)
