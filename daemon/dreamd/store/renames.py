"""Renames a scope, and remembers the names that scopes had before."""

from sqlalchemy import Connection, Exists, Table, delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.tables import binary_indexes, in_scope, leases, memories, messages, metadata, renames


def present_name(connection: Connection, scope: str) -> str:
    its_row = (renames.c.person == person_of(scope)) & (renames.c.old == scope)
    return connection.scalar(select(renames.c.new).where(its_row)) or scope


def renamed_scopes(connection: Connection) -> dict[str, str]:
    """Returns the present name for each old one."""
    return {row.old: row.new for row in connection.execute(select(renames))}


def rename_scope(connection: Connection, old: str, new: str) -> None:
    """Moves all that the old scope holds. If the new one exists, the two become one."""
    ledger.rename_scope(connection, old, new)
    connection.execute(delete(binary_indexes).where(in_scope(binary_indexes, old) | in_scope(binary_indexes, new)))
    # A message that both scopes hold may be cited in each, so both copies stay.
    twice = update(messages).where(in_scope(messages, old), _also_in(messages, new, ["digest"]))
    connection.execute(twice.values(digest=func.concat(messages.c.digest, "+", messages.c.id)))
    for table in metadata.sorted_tables:
        if "scope" in table.c and table not in (memories, leases):
            if table.c.scope.primary_key:
                keys = [column.name for column in table.primary_key if column.name not in ("person", "scope")]
                connection.execute(delete(table).where(in_scope(table, old), _also_in(table, new, keys)))
            # The map of directories is kept under one person, whoever the scopes belong to.
            connection.execute(update(table).where(table.c.scope == old).values(scope=new))
    connection.execute(delete(renames).where(renames.c.person == person_of(old), renames.c.old == new))
    connection.execute(update(renames).where(renames.c.new == old).values(new=new))
    row = insert(renames).values(person=person_of(old), old=old, new=new)
    connection.execute(row.on_conflict_do_update(constraint=renames.primary_key, set_={"new": new}))


def _also_in(table: Table, scope: str, keys: list[str]) -> Exists:
    other = table.alias()
    return exists().where(in_scope(other, scope), *(other.c[key] == table.c[key] for key in keys))
