"""Takes purged text out of the store, and keeps it from being stored again. Only digests remain of it."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.store import tables
from dreamd.store.backlog import drop_batches
from dreamd.store.cases import Case
from dreamd.store.evidence import BY_HAND, MessageRow
from dreamd.store.records import PURGED
from dreamd.store.runs import load_runs, update_run
from dreamd.store.tables import at_or_below, erasures, in_scope, messages
from dreamd.store.texts import TEXT_COLUMNS, reindex_messages, row_with
from dreamd.text.changes import text_key
from dreamd.text.compare import content_terms, is_first_person
from dreamd.text.statements import statements
from dreamd.text.words import search_terms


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
