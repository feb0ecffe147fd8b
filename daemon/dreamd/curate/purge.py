"""Works out what goes when a memory, a session or a scope is purged."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import Date, cast, delete, select, update

from dreamd.caches import clear_caches
from dreamd.checks.removals import insights_on
from dreamd.curate.desk import Act, Desk
from dreamd.curate.erase import erase, note_erasures, update_row
from dreamd.curate.forget import Session, forget_sessions, in_sessions
from dreamd.curate.traces import Traces, messages_with, telling_terms
from dreamd.publish.files import drop_kept_copies
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.backups import kept_backups
from dreamd.store.erasures import fingerprint
from dreamd.store.memories import find_memory
from dreamd.store.records import PURGED, Memory
from dreamd.store.tables import (
    among,
    at_or_below,
    hidden,
    in_scope,
    inbox,
    memories,
    messages,
)
from dreamd.text.compare import is_first_person
from dreamd.text.words import search_terms


@contextmanager
def purging(desk: Desk, scope: str) -> Iterator[Act]:
    with desk.undisturbed(person_of(scope)) as scopes:
        with desk.act(scope, "purge") as act:
            act.scopes |= {*scopes}
            yield act
        for each in scopes:
            drop_kept_copies(desk.home, each)
    clear_caches()
    backups = kept_backups(desk.home)
    act.notes += [f"This backup may still hold it: {path}" for path in backups] or ["dreamd's home holds no backup."]
    act.notes.append(
        "Not touched: the transcripts and agents' notes themselves, `tidy`'s backups of those, exports and backups "
        "kept elsewhere, what was sent to a model's endpoint, and Postgres's freed pages and log until it reuses them."
    )


def purge_by_id(desk: Desk, id_or_start: str, scope: str | None) -> Act:
    with desk.store.transaction() as connection:
        found = find_memory(connection, id_or_start, scope)
    with purging(desk, found.scope) as act:
        purge(act, find_memory(act.connection, found.id, found.scope))
    return act


def purge(act: Act, memory: Memory) -> None:
    """With the memories that it replaced, which are earlier states of the same fact."""
    others = act.memories(memories.c.status != "purged")
    line = [memory]
    for each in line:
        line += [other for other in others if other.superseded_by == each.id and other not in line]
    of_line = among(tables.ledger.c.memory_id, (each.id for each in line))
    history = ledger.entries(act.connection, tables.ledger.c.person == act.run.person, of_line)
    wordings = {entry.change.new.statement for entry in history}
    traces = Traces((wordings | {source.quote for each in line for source in each.sources}) - {PURGED})
    said = list(messages_with(act.connection, act.run.person, traces.statements))
    if memory.speaker and is_first_person(memory.statement):
        traces.spared = {each.id for each in others if each.speaker not in (None, memory.speaker)}
        traces.spared |= {
            row.id for row in said if row.origin == "person" and row.speaker not in (None, memory.speaker)
        }
    said = [row for row in said if row.id not in traces.spared]
    others = [other for other in others if other not in line and other.id not in traces.spared]
    purged = [*line, *(other for other in others if traces.shows(other.statement))]
    purged += list(insights_on(purged, others))
    traces.telling = telling_terms(said, line, (other for other in others if other not in purged), traces)
    texts = {row.id: traces.without(row.text) for row in said}
    for source in (source for each in purged if each.kind != "insight" for source in each.sources):
        # A quote may span sentences, or have no word that a search could find.
        row = act.connection.execute(
            select(messages).where(messages.c.person == act.run.person, messages.c.id == source.message_id)
        ).one()
        said.append(row)
        texts[row.id] = traces.without(re.sub(r"\s+".join(map(re.escape, source.quote.split())), PURGED, row.text))
    changed = {row.id: texts[row.id] for row in said if texts[row.id] != row.text}
    erase(act, purged, changed, traces)
    if prints := {fingerprint(statement, memory.speaker) for statement in traces.statements} - {None}:
        note_erasures(act, prints)


def purge_sessions(act: Act, sessions: Collection[Session]) -> None:
    traces = Traces(message_ids=forget_sessions(act, sessions))
    traces.wordings = {each.old.text for each in act.changes if each.old and each.old.text != each.new.text}
    forgotten = act.memories(memories.c.status == "forgotten")
    purged = [each for each in forgotten if all(source.message_id in traces.message_ids for source in each.sources)]
    ids = {each.id for each in purged}
    purged += [
        each
        for each in forgotten
        if each.kind == "insight" and each.id not in ids
        if ids & {*each.related} or traces.message_ids & {source.message_id for source in each.sources}
    ]
    for scope, name in sessions:
        act.connection.execute(
            update(hidden).where(in_scope(hidden, scope), hidden.c.session == name).values(purged=True)
        )
    texts = act.connection.scalars(select(messages.c.text).where(in_sessions(sessions)))
    terms = {term for text in texts for term in search_terms(text)}
    for run in act.connection.execute(select(tables.runs).where(tables.runs.c.person == act.run.person)).all():
        themes = [theme for theme in run.themes if not terms.issuperset(search_terms(theme["name"]))]
        update_row(act, tables.runs, run._asdict(), {"themes": themes})
    days = select(messages.c.scope, cast(tables.said_at, Date).label("day")).where(in_sessions(sessions)).distinct()
    for scope, day in act.connection.execute(days).all():
        near = tables.reflections.c.day.between(day - timedelta(days=1), day + timedelta(days=1))  # in any time zone
        act.connection.execute(delete(tables.reflections).where(in_scope(tables.reflections, scope), near))
    erase(act, purged, dict.fromkeys(traces.message_ids, PURGED), traces)


def purge_scope(act: Act, sessions: Collection[Session]) -> None:
    """All of the act's scope and those below it, even what no session holds."""
    purge_sessions(act, sessions)
    for table in (tables.focus, tables.affects, tables.moods, tables.refusals, tables.cases, inbox):
        its_runs = select(tables.runs.c.id).where(at_or_below(tables.runs, act.run.scope))
        theirs = at_or_below(table, act.run.scope) if "scope" in table.c else table.c.run_id.in_(its_runs)
        act.connection.execute(delete(table).where(theirs))
