"""Lists the columns that can hold a person's words, and takes purged or secret text out of them for good."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.store import tables
from dreamd.store.backlog import drop_batches
from dreamd.store.cases import Case
from dreamd.store.evidence import BY_HAND, MessageRow, index_messages
from dreamd.store.records import PURGED
from dreamd.store.runs import load_runs, update_run
from dreamd.store.tables import among, at_or_below, erasures, in_scope, messages, passages
from dreamd.text.analysis import content_terms, is_first_person
from dreamd.text.changes import text_key
from dreamd.text.statements import statements
from dreamd.text.words import index_terms, search_terms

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
    """Makes the search terms again where an older version's differ, and keeps the vectors."""
    rows = (
        select(passages.c.person, passages.c.id, passages.c.text, passages.c.terms, messages.c.speaker)
        .select_from(passages.outerjoin(messages))
        .where(func.concat(messages.c.speaker, passages.c.text).regexp_match("[^[:ascii:]]|[A-Za-z][A-Z]"))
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


def fingerprint(statement: str, speaker: str | None) -> str:
    """Returns a digest that the statement's copies share."""
    return _digest(statement, speaker, ["=", text_key(statement)])


def loose_fingerprint(statement: str, speaker: str | None) -> str | None:
    """Returns a digest of its content words in any order. No single word can be looked up in it."""
    terms = sorted(content_terms(statement))
    return _digest(statement, speaker, terms) if terms else None


def load_erasures(connection: Connection, person: str) -> dict[str, datetime]:
    return {row.digest: row.time for row in connection.execute(select(erasures).where(erasures.c.person == person))}


def without_erased(text: str, speaker: str | None, time: datetime | None, erased: dict[str, datetime]) -> str:
    """Blanks what was purged, unless a person has since asked for it.

    What was said before the purge goes in any word order.
    """
    for statement in statements(text) if erased else ():
        wordings = (statement.text, statement.quote)
        copied = next(filter(None, (erased.get(fingerprint(each, speaker)) for each in wordings)), None)
        when = copied or next(
            filter(None, (erased.get(loose_fingerprint(each, speaker) or "") for each in wordings)), None
        )
        if when and (not (time and time > when) or (copied and statement.form != "request")):
            text = text.replace(statement.quote, PURGED)
    return text


def _digest(statement: str, speaker: str | None, parts: list[str]) -> str:
    whose = [speaker.casefold()] if speaker and is_first_person(statement) else []
    return hashlib.sha256(" ".join([*whose, *parts]).encode()).hexdigest()


def note_erasures(connection: Connection, person: str, digests: Iterable[str | None], now: datetime) -> None:
    if rows := [{"person": person, "digest": digest, "time": now} for digest in set(digests) if digest]:
        connection.execute(insert(erasures).on_conflict_do_nothing(), rows)


def erase_messages(connection: Connection, person: str, texts: Mapping[int, str], now: datetime) -> None:
    """Gives each message what is left of its text, and keeps its file from bringing the rest back."""
    theirs = update(messages).where(messages.c.person == person).returning(messages)
    rows = [
        connection.execute(theirs.where(messages.c.id == key).values(text=text)).one() for key, text in texts.items()
    ]
    reindex_messages(connection, person, texts.keys())
    note_erasures(connection, person, (row.digest for row in rows if BY_HAND not in row.tags), now)


def erase_copies(
    connection: Connection, person: str, scrub: Callable[[Any], Any], stays: Callable[[Case], bool]
) -> None:
    """Deletes what was made from messages and memories, wherever `scrub` finds something to take out of it."""
    for row in connection.execute(select(tables.cases).where(tables.cases.c.person == person)).all():
        if not stays(Case(*row)):
            connection.execute(delete(tables.cases).where(*row_with(tables.cases, row._asdict())))
    for table in (tables.inbox, tables.focus, tables.reflections, tables.refusals, tables.cases):
        for row in connection.execute(select(table).where(table.c.person == person)).all():
            if scrub(row._asdict()) != row._asdict():
                connection.execute(delete(table).where(*row_with(table, row._asdict())))
    for run in load_runs(connection, tables.runs.c.person == person):
        themes = [theme for theme in run.themes if scrub(theme) == theme]
        # An experiment's run holds the wording that it tried.
        read = {key: value for key, value in scrub(run.read).items() if key != "text"}
        if (themes, read) != (run.themes, run.read):
            update_run(connection, run, themes=themes, read=read)
    # Nothing tells which memory or message these were made from, so they all go.
    drop_batches(connection, person)
    for table in (tables.replies, tables.binary_indexes, tables.last_recalls):
        connection.execute(delete(table).where(table.c.person == person))
    for table in (tables.replays, tables.trials):
        connection.execute(
            update(table).where(table.c.person == person).values(dict.fromkeys(TEXT_COLUMNS[table], PURGED))
        )
    connection.execute(update(tables.scopes).where(tables.scopes.c.person == person).values(outlook=None))


def erase_accounts_of(connection: Connection, person: str, said: Collection[MessageRow]) -> None:
    """Deletes the themes and reflections that may tell of these messages."""
    terms = {term for row in said for term in search_terms(row.text)}
    for run in load_runs(connection, tables.runs.c.person == person):
        if (themes := [each for each in run.themes if not terms.issuperset(search_terms(each["name"]))]) != run.themes:
            update_run(connection, run, themes=themes)
    for scope, day in {(row.scope, (row.time or row.seen_at).date()) for row in said}:
        near = tables.reflections.c.day.between(day - timedelta(days=1), day + timedelta(days=1))  # in any time zone
        connection.execute(delete(tables.reflections).where(in_scope(tables.reflections, scope), near))


def erase_rest_of(connection: Connection, scope: str) -> None:
    """Deletes what the scope and those below it hold apart from sessions and memories."""
    for table in (tables.focus, tables.affects, tables.moods, tables.cases, tables.inbox):
        connection.execute(delete(table).where(at_or_below(table, scope)))
    its_runs = select(tables.runs.c.id).where(at_or_below(tables.runs, scope))
    connection.execute(delete(tables.refusals).where(tables.refusals.c.run_id.in_(its_runs)))
