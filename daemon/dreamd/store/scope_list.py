from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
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


def project_scopes(connection: Connection) -> dict[str, str]:
    """The scope of each working directory seen so far."""
    return {row.directory: row.scope for row in connection.execute(select(projects))}


def add_scope(connection: Connection, scope: str) -> None:
    connection.execute(insert(scopes).values(person=person_of(scope), scope=scope).on_conflict_do_nothing())
