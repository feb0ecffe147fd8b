"""Stores the scopes that exist, and the directories that belong to each."""

from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.checkouts import Checkout
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store.tables import (
    at_or_below,
    busy,
    in_scope,
    projects,
    scopes,
    seen_from,
)


def known_scopes(connection: Connection) -> list[str]:
    """Returns every scope that holds anything, each after its ancestors."""
    return sorted(connection.scalars(select(scopes.c.scope)))


def scopes_from(connection: Connection, scope: str) -> list[str]:
    """Returns the scope, if it is known, and the known scopes below it."""
    return sorted(connection.scalars(select(scopes.c.scope).where(at_or_below(scopes, scope))))


def nearest_scopes(connection: Connection, scope: str, limit: int) -> list[str]:
    """Returns some scopes of the whole store, those of this scope's person first."""
    own_first = (scopes.c.person != person_of(scope), scopes.c.scope)
    return list(connection.scalars(select(scopes.c.scope).order_by(*own_first).limit(limit)))


def known_checkouts(connection: Connection) -> dict[Checkout, str]:
    """Returns the scope of each checkout, oldest first."""
    rows = connection.execute(select(projects).order_by(projects.c.id))
    return {Checkout(row.directory, row.root, row.remote, row.stamp): row.scope for row in rows}


def lock_checkouts(connection: Connection) -> None:
    """Locks the map of checkouts until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("dreamd projects"))))


def add_checkout(connection: Connection, checkout: Checkout, scope: str) -> None:
    if checkout.root:
        # A former remote is dropped, or the next project cloned from the same template would join this one.
        connection.execute(delete(projects).filter_by(directory=checkout.directory, scope=scope))
    connection.execute(insert(projects).values(person=DEFAULT_SCOPE, scope=scope, **asdict(checkout)))


def add_scope(connection: Connection, scope: str) -> None:
    connection.execute(insert(scopes).values(person=person_of(scope), scope=scope).on_conflict_do_nothing())


def busy_until(connection: Connection, scope: str, now: datetime) -> datetime | None:
    """Returns until when an agent is busy in the scope or above it."""
    until: datetime | None = connection.scalar(
        select(func.max(busy.c.until)).where(seen_from(busy, scope), busy.c.until > now)
    )
    return until


def declare_busy(connection: Connection, scope: str, until: datetime) -> None:
    row = insert(busy).values(person=person_of(scope), scope=scope, until=until)
    connection.execute(row.on_conflict_do_update(constraint=busy.primary_key, set_={"until": until}))


def set_outlook(connection: Connection, scope: str, outlook: str | None) -> None:
    connection.execute(update(scopes).where(in_scope(scopes, scope)).values(outlook=outlook))


def directories_of(connection: Connection, scope: str) -> list[str]:
    return list(connection.scalars(select(projects.c.directory).where(projects.c.scope == scope)))
