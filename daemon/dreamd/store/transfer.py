"""Exports and imports the whole store as JSON Lines: a header, a line for each row, and a count."""

import gzip
import itertools
import json
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Table, delete, exists, select, text
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.home import Home
from dreamd.errors import DreamdError
from dreamd.files import atomic_write
from dreamd.store.database import Store
from dreamd.store.migrate import HEAD, migrate, require_known
from dreamd.store.queue import clear_queue, is_queue_table
from dreamd.store.tables import binary_indexes, memories, messages, metadata, tokens
from dreamd.store.tokens import Token, load_tokens

_BATCH = 500
_PATTERN = "dreamd-*.jsonl.gz"


def export_lines(connection: Connection) -> Iterator[str]:
    """Yields the whole store. It must be the first use of its transaction, which it makes a snapshot."""
    connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
    connection.execute(text("SET LOCAL timezone = 'UTC'"))
    yield json.dumps({"dreamd_export": HEAD})
    count = 0
    for table in (each for each in metadata.sorted_tables if each is not binary_indexes):
        order = ", ".join(column.name for column in table.primary_key)
        query = text(f"SELECT CAST(to_jsonb(t) AS text) FROM {table.name} t ORDER BY {order}")
        for row in connection.scalars(query.execution_options(yield_per=_BATCH)):
            count += 1
            yield f'{{"table": "{table.name}", "row": {row}}}'
    yield json.dumps({"rows": count})


def import_lines(connection: Connection, lines: Iterable[str], *, replace: bool = False) -> int:
    """Loads the rows into the schema that they came from, and then migrates it."""
    records = _parse(lines)
    revision = next(records, {}).get("dreamd_export")
    if not isinstance(revision, str) or not re.fullmatch(r"(?!0000)\d{4}", revision):
        raise DreamdError("this is not the output of `dreamd export`; for transcripts use `dreamd ingest`")
    require_known(revision, "the export")
    connection.execute(text("LOCK TABLE messages, memories"))
    if not replace and holds_data(connection):
        raise DreamdError("import needs an empty store, and this one holds data; use a new --home or database")
    clear_queue(connection)
    metadata.drop_all(connection)
    connection.execute(text("DROP TABLE alembic_version"))
    migrate(connection, revision)
    schema = MetaData()
    schema.reflect(connection, only=lambda name, _: not is_queue_table(name))

    count, stated = 0, None
    for name, group in itertools.groupby(records, lambda record: record.get("table")):
        if name is None:
            stated = next(group).get("rows")
        elif isinstance(name, str) and name in schema.tables:
            count += _insert(connection, schema.tables[name], (record.get("row") for record in group))
        else:
            raise DreamdError(f"the export names a table that format {revision} does not have; nothing was imported")
    if count != stated:
        raise DreamdError("the export is incomplete: its last line does not count its rows; nothing was imported")
    migrate(connection)
    return count


def holds_data(connection: Connection) -> bool:
    return any(connection.scalar(select(exists(table.select()))) for table in (messages, memories))


def _parse(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    number = 0
    try:
        for number, line in enumerate(lines, 1):  # noqa: B007 (the error names it)
            if line.strip():
                yield {**json.loads(line)}
    except UnicodeDecodeError:
        raise DreamdError("the export is not UTF-8; nothing was imported") from None
    except (ValueError, TypeError, RecursionError):
        raise DreamdError(f"line {number} of the export is not a JSON object; nothing was imported") from None


def _insert(connection: Connection, table: Table, rows: Iterator[Any]) -> int:
    name = connection.dialect.identifier_preparer.format_table(table)
    statement = text(f"INSERT INTO {name} SELECT * FROM jsonb_populate_recordset(NULL::{name}, CAST(:rows AS jsonb))")
    count = 0
    while batch := list(itertools.islice(rows, _BATCH)):
        connection.execute(statement, {"rows": json.dumps(batch)})
        count += len(batch)
    if "id" in table.c and table.c.id.identity:
        connection.execute(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"))
    return count


def new_backup_path(home: Home, now: datetime) -> Path:
    return home.private_folder("backups") / _PATTERN.replace("*", f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}")


def write_backup(store: Store, path: Path) -> None:
    """Writes a gzipped export, which appears whole or not at all and is readable by its owner only."""
    try:
        with (
            atomic_write(path) as file,
            store.transaction() as connection,
            gzip.GzipFile(path, "wb", compresslevel=4, fileobj=file) as packed,
        ):
            packed.writelines(f"{line}\n".encode() for line in export_lines(connection))
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error


def prune_backups(home: Home, keep: int) -> None:
    for path in sorted(home.private_folder("backups").glob(_PATTERN))[:-keep]:
        path.unlink()


def restore_backup(store: Store, path: Path, *, with_tokens: bool) -> tuple[int, list[Token]]:
    """Restores all but the store's own tokens. Returns the number of rows, and the tokens that only the backup has."""
    try:
        with gzip.open(path, "rt", encoding="utf-8") as lines, store.transaction() as connection:
            own = connection.execute(select(tokens)).all()
            rows = import_lines(connection, lines, replace=True)
            others = load_tokens(connection, tokens.c.digest.not_in([token.digest for token in own]))
            if not with_tokens:
                connection.execute(delete(tokens))
            for token in own:
                row = token._asdict()
                connection.execute(insert(tokens).values(row).on_conflict_do_update(tokens.primary_key, set_=row))
            return rows, others
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DreamdError(f"{path} is damaged, or not the output of `dreamd backup`; nothing was restored") from None
