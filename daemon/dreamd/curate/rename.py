"""Gives a scope, and those below it, another name. If that name is in use, the two become one."""

from sqlalchemy import Exists, Table, delete, exists, func, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.curate.desk import Act, Desk
from dreamd.errors import UsageError
from dreamd.publish.files import unpublish
from dreamd.scopes import checked_scope, lineage, person_of
from dreamd.store import ledger
from dreamd.store.tables import in_scope, leases, memories, messages, metadata, renames, surveys


def rename(desk: Desk, old: str, new: str) -> Act:
    if person_of(old) != person_of(new) or old == person_of(old):
        raise UsageError("only a project can be renamed, and it stays its person's, as in me/heron to me/egret")
    if old in lineage(new):
        raise UsageError(f"{new} is {old}, or lies in it")
    with desk.undisturbed(person_of(old)) as scopes:
        moves = {scope: checked_scope(new + scope.removeprefix(old)) for scope in scopes if old in lineage(scope)}
        if not moves:
            raise UsageError(f"there is no scope {old}; `dreamd status` lists them")
        with desk.act(new, "rename") as act:
            for scope, target in moves.items():
                _move(act, scope, target)
            act.scopes |= {*moves.values()}
            act.describe(f"{old} became {new}")
        for scope in sorted(moves.keys() - moves.values(), reverse=True):
            unpublish(desk.home, scope)
    return act


def _move(act: Act, old: str, new: str) -> None:
    connection = act.connection
    ledger.rename_scope(connection, old, new)
    connection.execute(delete(surveys).where(in_scope(surveys, old) | in_scope(surveys, new)))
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
    connection.execute(delete(renames).where(renames.c.person == act.run.person, renames.c.old == new))
    connection.execute(update(renames).where(renames.c.new == old).values(new=new))
    row = insert(renames).values(person=act.run.person, old=old, new=new)
    connection.execute(row.on_conflict_do_update(constraint=renames.primary_key, set_={"new": new}))


def _also_in(table: Table, scope: str, keys: list[str]) -> Exists:
    other = table.alias()
    return exists().where(in_scope(other, scope), *(other.c[key] == table.c[key] for key in keys))
