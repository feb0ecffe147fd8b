from dataclasses import asdict

from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.checkouts import Checkout
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store.tables import at_or_below, projects, renames, scopes


def known_scopes(connection: Connection) -> list[str]:
    """Every scope that holds anything, each after its ancestors."""
    return sorted(connection.scalars(select(scopes.c.scope)))


def scopes_from(connection: Connection, scope: str) -> list[str]:
    """Those of them that are the scope, or lie below it."""
    return sorted(connection.scalars(select(scopes.c.scope).where(at_or_below(scopes, scope))))


def present_name(connection: Connection, scope: str) -> str:
    its_row = (renames.c.person == person_of(scope)) & (renames.c.old == scope)
    return connection.scalar(select(renames.c.new).where(its_row)) or scope


def renamed_scopes(connection: Connection) -> dict[str, str]:
    """The present name for each old one."""
    return {row.old: row.new for row in connection.execute(select(renames))}


def known_checkouts(connection: Connection) -> dict[Checkout, str]:
    """The scope of each, oldest first."""
    rows = connection.execute(select(projects).order_by(projects.c.id))
    return {Checkout(row.directory, row.root, row.remote, row.stamp): row.scope for row in rows}


def lock_checkouts(connection: Connection) -> None:
    """Until the transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("dreamd projects"))))


def add_checkout(connection: Connection, checkout: Checkout, scope: str) -> None:
    if checkout.root:
        # A former remote is dropped, or the next project cloned from the same template would join this one.
        connection.execute(delete(projects).filter_by(directory=checkout.directory, scope=scope))
    connection.execute(insert(projects).values(person=DEFAULT_SCOPE, scope=scope, **asdict(checkout)))


def add_scope(connection: Connection, scope: str) -> None:
    connection.execute(insert(scopes).values(person=person_of(scope), scope=scope).on_conflict_do_nothing())
