from sqlalchemy import Connection, select

from dreamd.store.tables import scopes


def known_scopes(connection: Connection) -> list[str]:
    """Every scope that holds evidence, each after its ancestors."""
    return sorted(connection.scalars(select(scopes.c.scope)))
