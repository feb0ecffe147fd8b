"""A purge erases text from all that dreamd keeps of a person. Rows stay, so that ids and history hold together."""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from sqlalchemy import ColumnElement, Date, Table, cast, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.caches import clear_caches
from dreamd.curate.desk import Act, Desk
from dreamd.curate.forget import Session, forget_sessions, in_sessions
from dreamd.curate.traces import Traces, messages_with, telling_terms
from dreamd.publish.files import drop_kept_copies
from dreamd.scopes import person_of
from dreamd.skeptic.removals import insights_on
from dreamd.store import ledger, tables
from dreamd.store.backups import kept_backups
from dreamd.store.cases import Case
from dreamd.store.erasures import fingerprint
from dreamd.store.evidence import BY_HAND, index_messages
from dreamd.store.inbox import drop_item, load_items
from dreamd.store.lease import alone_in
from dreamd.store.locks import light_lock
from dreamd.store.memories import find_memory
from dreamd.store.records import PURGED, Memory
from dreamd.store.scope_list import scopes_from
from dreamd.store.tables import (
    among,
    at_or_below,
    claims,
    erasures,
    hidden,
    in_scope,
    inbox,
    memories,
    messages,
    passages,
)
from dreamd.text.clean import counted
from dreamd.text.compare import is_first_person
from dreamd.text.words import search_terms


@contextmanager
def undisturbed(desk: Desk, person: str) -> Iterator[list[str]]:
    """Gives the person's scopes with no dream or light under way, since these hold text that they would write back."""
    with desk.store.transaction() as connection:
        scopes = scopes_from(connection, person)
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(alone_in(desk.store, desk.home, scope))
            stack.enter_context(light_lock(desk.home, scope))
            desk.publish(scope)  # takes edits out of the files and into the store
        yield scopes


@contextmanager
def purging(desk: Desk, scope: str) -> Iterator[Act]:
    with undisturbed(desk, person_of(scope)) as scopes:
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
    _erase(act, purged, changed, traces)
    if prints := {fingerprint(statement, memory.speaker) for statement in traces.statements} - {None}:
        _note_erasures(act, prints)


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
        _update(act, tables.runs, run._asdict(), {"themes": themes})
    days = select(messages.c.scope, cast(tables.said_at, Date).label("day")).where(in_sessions(sessions)).distinct()
    for scope, day in act.connection.execute(days).all():
        near = tables.reflections.c.day.between(day - timedelta(days=1), day + timedelta(days=1))  # in any time zone
        act.connection.execute(delete(tables.reflections).where(in_scope(tables.reflections, scope), near))
    _erase(act, purged, dict.fromkeys(traces.message_ids, PURGED), traces)


def purge_scope(act: Act, sessions: Collection[Session]) -> None:
    """All of the act's scope and those below it, even what no session holds."""
    purge_sessions(act, sessions)
    for table in (tables.focus, tables.affects, tables.moods, tables.refusals, tables.cases, inbox):
        its_runs = select(tables.runs.c.id).where(at_or_below(tables.runs, act.run.scope))
        theirs = at_or_below(table, act.run.scope) if "scope" in table.c else table.c.run_id.in_(its_runs)
        act.connection.execute(delete(table).where(theirs))


def _erase(act: Act, purged: Collection[Memory], texts: dict[int, str], traces: Traces) -> None:
    connection, person = act.connection, act.run.person
    traces.memory_ids = {memory.id for memory in purged}
    whole = select(messages.c.text).where(messages.c.person == person, among(messages.c.id, traces.message_ids))
    gone = {*traces.wordings, *(memory.text for memory in purged), *connection.scalars(whole)}
    for memory in purged:
        act.change(
            "purge",
            memory,
            "a person purged it",
            text=PURGED,
            status="purged",
            tier="episodic",
            entities=(),
            ruled_at=act.now,
        )
    ledger.erase(connection, person, traces.scrub)
    _erase_messages(act, texts)
    for item in load_items(connection, inbox.c.person == person):
        if traces.memory_ids & {change.new.id for change in item.changes}:
            drop_item(connection, item)
    _erase_replays(act, traces, gone)
    for table in (inbox, claims, tables.focus, tables.reflections, tables.refusals, tables.runs, tables.cases):
        for row in connection.execute(
            select(*(each for each in table.c if each.name != "embedding")).where(table.c.person == person)
        ).all():
            stored = row._asdict()
            if (scrubbed := traces.scrub(stored)) == stored:
                continue
            if table is tables.runs:
                _update(
                    act,
                    table,
                    stored,
                    {
                        "themes": [each for each in scrubbed["themes"] if each["name"] != PURGED],
                        "read": scrubbed["read"],
                    },
                )
            else:
                connection.execute(delete(table).where(*_keys(table, stored)))
    for table in (tables.replies, tables.surveys):
        connection.execute(delete(table).where(table.c.person == person))
    connection.execute(update(tables.scopes).where(tables.scopes.c.person == person).values(outlook=None))
    act.describe(f"erased {counted(len(purged), 'memory', 'memories')}, and text in {counted(len(texts), 'message')}")


def _erase_replays(act: Act, traces: Traces, gone: Collection[str]) -> None:
    """Their texts are copies of memories and messages, with nothing to tell which, so all go."""
    connection, person, cases = act.connection, act.run.person, tables.cases
    connection.execute(update(tables.replays).where(tables.replays.c.person == person).values(old=PURGED, new=PURGED))
    connection.execute(
        update(tables.trials).where(tables.trials.c.person == person).values(prompt=PURGED, reply=PURGED)
    )
    connection.execute(delete(tables.last_recalls).where(tables.last_recalls.c.person == person))
    tuned = (tables.runs.c.person == person) & (tables.runs.c.kind == "tune")
    connection.execute(update(tables.runs).where(tuned).values(read=tables.runs.c.read.delete_path(["text"])))
    for row in connection.execute(select(cases).where(cases.c.person == person)).all():
        case = Case(**row._asdict())
        # What a user wrote only happens to share a phrase with a message. What dreamd drew is made of it.
        drawn = case.origin != "user" and any(
            (case.must and case.is_answered_by([text])) or case.is_spoilt_by([text]) for text in gone
        )
        if drawn or traces.memory_ids & {*case.memory_ids} or traces.shows(" ".join([*case.must, *case.must_not])):
            connection.execute(delete(cases).where(cases.c.person == person, cases.c.id == case.id))


def _erase_messages(act: Act, texts: dict[int, str]) -> None:
    connection, person = act.connection, act.run.person
    theirs = (passages.c.person == person) & among(passages.c.message_id, texts)
    indexed = set(connection.scalars(delete(passages).where(theirs).returning(passages.c.message_id)))
    rows = [
        connection.execute(
            update(messages)
            .where(messages.c.person == person, messages.c.id == key)
            .values(text=text)
            .returning(messages)
        ).one()
        for key, text in texts.items()
    ]
    index_messages(connection, (row for row in rows if row.id in indexed and row.text != PURGED))
    _note_erasures(act, {row.digest for row in rows if BY_HAND not in row.tags})


def _note_erasures(act: Act, digests: Collection[str | None]) -> None:
    if rows := [{"person": act.run.person, "digest": digest, "time": act.now} for digest in digests]:
        act.connection.execute(insert(erasures).on_conflict_do_nothing(), rows)


def _update(act: Act, table: Table, row: dict[str, object], values: dict[str, object]) -> None:
    if any(row[name] != value for name, value in values.items()):
        act.connection.execute(update(table).where(*_keys(table, row)).values(values))


def _keys(table: Table, row: dict[str, object]) -> list[ColumnElement[bool]]:
    return [column == row[column.name] for column in table.primary_key]
