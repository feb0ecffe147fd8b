"""Stores the schedule's ticks, their problems and the pause, and finds the scopes that each phase covers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, union, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.store.backlog import is_unseen
from dreamd.store.tables import affects, among, backlog, focus, properties, scopes, ticks

_PAUSE = "paused_since"


@dataclass(frozen=True)
class Tick:
    """A tick records when a phase was last queued, and what went wrong then."""

    time: datetime
    problem: str | None


def paused_since(connection: Connection) -> datetime | None:
    value = connection.scalar(select(properties.c.value).where(properties.c.name == _PAUSE))
    return datetime.fromisoformat(value) if value else None


def set_paused(connection: Connection, since: datetime | None) -> None:
    """Pauses scheduled work on every host, or with None resumes it."""
    connection.execute(delete(properties).where(properties.c.name == _PAUSE))
    if since:
        connection.execute(insert(properties).values(name=_PAUSE, value=since.isoformat()).on_conflict_do_nothing())


def load_ticks(connection: Connection, names: Iterable[str]) -> dict[str, Tick]:
    rows = connection.execute(select(ticks).where(among(ticks.c.name, names)))
    return {row.name: Tick(row.time, row.problem) for row in rows}


def book_tick(connection: Connection, name: str, now: datetime) -> None:
    row = insert(ticks).values(name=name, time=now)
    connection.execute(row.on_conflict_do_update(constraint=ticks.primary_key, set_={"time": now}))


def set_tick_problem(connection: Connection, name: str, problem: str | None) -> bool:
    """Records or clears the tick's problem, and tells whether there is a new one."""
    changed = update(ticks).where(ticks.c.name == name, ticks.c.problem.is_distinct_from(problem))
    return bool(connection.execute(changed.values(problem=problem)).rowcount and problem)


def set_scope_problem(connection: Connection, phase: str, scope: str, problem: str | None, now: datetime) -> bool:
    """Records or clears the phase's problem with one scope, and tells whether there is a new one."""
    name = _prefix(phase) + scope
    if problem is None:
        connection.execute(delete(ticks).where(ticks.c.name == name))
        return False
    book_tick(connection, name, now)
    return set_tick_problem(connection, name, f"{scope}: {problem}")


def scope_problems(connection: Connection, phase: str, most: int) -> list[str]:
    query = select(ticks.c.problem).where(ticks.c.name.startswith(_prefix(phase)))
    return list(connection.scalars(query.order_by(ticks.c.name).limit(most)))


def clear_scope_problems(connection: Connection, phase: str, *, keeping: Iterable[str]) -> None:
    kept = among(ticks.c.name, (_prefix(phase) + scope for scope in keeping))
    connection.execute(delete(ticks).where(ticks.c.name.startswith(_prefix(phase)), ~kept))


def _prefix(phase: str) -> str:
    return f"{phase} over "


def scopes_for_light(connection: Connection) -> list[str]:
    """Returns the scopes with messages that light has not finished."""
    return sorted(connection.scalars(select(backlog.c.scope).where(is_unseen).distinct()))


def scopes_for_rem(connection: Connection) -> list[str]:
    """Returns the scopes that have a backlog, an affect or a focus."""
    return sorted(connection.scalars(union(*(select(each.c.scope) for each in (backlog, affects, focus)))))


def scopes_for_early_rem(connection: Connection) -> list[str]:
    """Returns the scopes in which an affect has crossed its threshold."""
    return sorted(connection.scalars(select(affects.c.scope).where(affects.c.crossed).distinct()))


def people_for_lift(connection: Connection) -> list[str]:
    """Returns the people who have several projects."""
    query = select(scopes.c.person).where(scopes.c.scope != scopes.c.person).group_by(scopes.c.person)
    return sorted(connection.scalars(query.having(func.count() > 1)))
