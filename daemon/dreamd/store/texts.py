"""The columns that can hold a person's words. A purge and the redaction of stored text both go by this list."""

from collections.abc import Callable, Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, update

from dreamd.store import tables
from dreamd.store.evidence import index_messages
from dreamd.store.records import PURGED
from dreamd.store.tables import among, messages, passages
from dreamd.text.words import index_terms

TEXT_COLUMNS: dict[Table, tuple[str, ...]] = {
    tables.messages: ("text", "session", "given_id", "tags"),
    tables.message_files: ("session",),
    tables.hidden: ("session",),
    tables.session_failures: ("session", "reason"),
    tables.memories: ("text", "entities"),
    tables.sources: ("quote",),
    tables.ledger: ("old", "new", "reason", "evidence", "lost"),
    tables.inbox: ("reason", "changes", "edit", "skill"),
    tables.refusals: ("text", "reason", "evidence"),
    tables.reflections: ("text", "handover", "evidence"),
    tables.runs: ("reason", "read", "themes"),
    tables.focus: ("text",),
    tables.cases: ("question", "must", "must_not"),
    tables.replays: ("old", "new"),
    tables.trials: ("prompt", "reply"),
    tables.last_recalls: ("question", "text"),
    tables.batches: ("content",),
    tables.replies: ("reply",),
}
# These are made from the others, so they are made again instead of being rewritten.
DERIVED = (tables.passages, tables.binary_indexes)
# Inside a JSON column, these keys hold words. The others hold ids, times and states.
TEXT_KEYS = frozenset(
    """text quote old new name entities description steps question must must_not prompt reply handover reflection
    reason objection seen session given_id hid showed""".split()
)


def rewrite_texts(connection: Connection, person: str | None, rewrite: Callable[[str], str]) -> None:
    """Applies `rewrite` to all of a person's stored text, or everybody's. The ledger changes alike, so it replays."""
    for table, names in TEXT_COLUMNS.items():
        query = select(*dict.fromkeys([*table.primary_key, *(table.c[name] for name in names)]))
        query = query.where(table.c.person == person) if person else query
        changed = []
        for row in connection.execute(query.execution_options(yield_per=1000)).mappings():
            values = {name: _rewritten(row[name], rewrite) for name in names}
            if any(values[name] != row[name] for name in names):
                changed.append(({column.name: row[column.name] for column in table.primary_key}, values))
        for key, values in changed:
            connection.execute(update(table).where(*row_with(table, key)).values(values))
            if table is messages:
                reindex_messages(connection, key["person"], [key["id"]])
            elif table is tables.memories:
                its_row = (passages.c.person == key["person"]) & (passages.c.memory_id == key["id"])
                worded = {"text": values["text"], "terms": index_terms(values["text"]), "embedding": None}
                connection.execute(update(passages).where(its_row).values(worded))
            if table in (messages, tables.memories):
                connection.execute(delete(tables.binary_indexes).where(tables.binary_indexes.c.person == key["person"]))


def reindex_messages(connection: Connection, person: str, ids: Collection[int]) -> None:
    """Builds the passages of these messages anew. Those that were not searchable stay so."""
    theirs = (passages.c.person == person) & among(passages.c.message_id, ids)
    indexed = set(connection.scalars(delete(passages).where(theirs).returning(passages.c.message_id)))
    wanted = (messages.c.person == person) & among(messages.c.id, indexed) & (messages.c.text != PURGED)
    index_messages(connection, connection.execute(select(messages).where(wanted)).all())


def refresh_terms(connection: Connection) -> None:
    """Makes the search terms of passages beyond ASCII again, and keeps their vectors."""
    rows = (
        select(passages.c.person, passages.c.id, passages.c.text, passages.c.terms, messages.c.speaker)
        .select_from(passages.outerjoin(messages))
        .where(func.concat(messages.c.speaker, passages.c.text).regexp_match("[^[:ascii:]]"))
    )
    for row in connection.execute(rows.execution_options(yield_per=1000)):
        if (terms := index_terms(f"{row.speaker or ''} {row.text}")) != row.terms:
            connection.execute(update(passages).where(*row_with(passages, row._asdict())).values(terms=terms))


def row_with(table: Table, key: dict[str, Any]) -> list[ColumnElement[bool]]:
    return [column == key[column.name] for column in table.primary_key]


def _rewritten(value: Any, rewrite: Callable[[str], str], *, is_text: bool = True) -> Any:
    if isinstance(value, str):
        return rewrite(value) if is_text else value
    if isinstance(value, list):
        return [_rewritten(each, rewrite, is_text=is_text) for each in value]
    if isinstance(value, dict):
        return {key: _rewritten(each, rewrite, is_text=key in TEXT_KEYS) for key, each in value.items()}
    return value
