"""Works out what goes when memories, a session or a scope are purged."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, Date, cast, delete, select, update

from dreamd.actions.act import Act, acting, lock_all_scopes
from dreamd.actions.erase import erase, note_erasures, update_row
from dreamd.actions.forget import Session, forget_sessions, in_sessions
from dreamd.actions.traces import (
    Traces,
    daily_words,
    holds,
    identifying_words,
    may_give_away,
    messages_with,
)
from dreamd.app import App
from dreamd.caches import clear_caches
from dreamd.checks import insights_on, is_copy, lookalikes
from dreamd.config.home import Home
from dreamd.publish.files import drop_kept_copies
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.erasures import fingerprint, loose_fingerprint
from dreamd.store.evidence import MessageRow, replies_to
from dreamd.store.memories import load_memories
from dreamd.store.records import PURGED, Memory
from dreamd.store.tables import among, at_or_below, hidden, in_scope, inbox, memories, messages
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms, is_first_person
from dreamd.text.words import search_terms, sentences

OUT_OF_REACH = (
    "Not touched: the transcripts and agents' notes themselves, exports and backups kept elsewhere, what was sent to a "
    "model, and Postgres's freed pages and log until it reuses them."
)


@dataclass(frozen=True)
class PurgePlan:
    memories: list[Memory]
    messages: list[tuple[MessageRow, str]]
    """Each message that loses words comes with what is left of it."""
    traces: Traces
    lookalikes: list[Memory]
    daily_words: list[str]
    """These would identify it, but the person uses them all the time."""


@contextmanager
def purging(app: App, scope: str) -> Iterator[Act]:
    with lock_all_scopes(app, person_of(scope)) as scopes:
        with acting(app, scope, "purge") as act:
            act.scopes |= {*scopes}
            yield act
        for each in scopes:
            drop_kept_copies(app.home, each)
    clear_caches()
    act.notes += [f"This copy may still hold it: {path}" for path in copies_in(app.home)]
    act.notes.append(OUT_OF_REACH)


def copies_in(home: Home) -> list[str]:
    """Returns the backups in dreamd's home, those of `tidy` included, which a purge does not rewrite."""
    return sorted(str(path) for name in ("backups", "tidy") for path in home.path.joinpath(name).glob("*"))


def plan_purge(connection: Connection, named: Sequence[Memory], more_words: Collection[str] = ()) -> PurgePlan:
    """Takes the memories with their copies, and those that they replaced, which are their history."""
    person = person_of(named[0].scope)
    known = load_memories(connection, memories.c.person == person, memories.c.status != "purged")
    purged = list(named)
    for each in purged:
        purged += [it for it in known if (it.superseded_by == each.id or is_copy(it, each)) and it not in purged]
    history = ledger.entries(
        connection, tables.ledger.c.person == person, among(tables.ledger.c.memory_id, (each.id for each in purged))
    )
    cited = [source for each in purged if each.kind != "insight" for source in each.sources]
    # A quote such as "yes" says nothing outside its own message.
    quotes = {source.quote for source in cited if len(content_terms(source.quote)) > 1}
    traces = Traces(({entry.change.new.statement for entry in history} | quotes) - {PURGED})
    rare, names = identifying_words(purged)
    purged += list(insights_on(purged, known))
    others = [each for each in known if each not in purged]
    texts = [text for each in others for text in (each.statement, *(source.quote for source in each.sources))]
    traces.kept = {one_line(sentence) for text in texts for sentence in sentences(text)}

    said = messages_with(connection, person, {*traces.statements, *more_words})
    speakers = {each.speaker for each in named if is_first_person(each.statement)}
    if speakers and None not in speakers:
        traces.spared = {row.id for row in said if row.origin == "person" and row.speaker not in (None, *speakers)}
    shared = {word for word in rare | names if any(holds(word, each.text) for each in others)}
    daily = set(daily_words((rare | names) - shared, said))
    traces.rare_words, traces.names = (rare - shared - daily) | {*more_words}, names - shared - daily

    own = select(messages).where(messages.c.person == person, among(messages.c.id, (each.message_id for each in cited)))
    quoted = connection.execute(own).all()
    near, replies = {row.session for row in quoted}, {key for row in quoted for key in replies_to(connection, row)}
    changed = []
    for row in {row.id: row for row in (*quoted, *said) if row.id not in traces.spared}.values():
        text = row.text
        for source in (each for each in cited if each.message_id == row.id):
            text = re.sub(r"\s+".join(map(re.escape, source.quote.split())), PURGED, text)
        if (text := traces.without(text, is_near=row.session in near, is_reply=row.id in replies)) != row.text:
            changed.append((row, text))
    alike = {each.id for memory in named for each in lookalikes(memory, others)}
    left = [each for each in others if each.id in alike or may_give_away(each, traces, [*rare, *names, *more_words])]
    return PurgePlan(purged, changed, traces, left, sorted(daily & rare - {*more_words}))


def purge(act: Act, named: Sequence[Memory], more_words: Collection[str] = ()) -> None:
    plan = plan_purge(act.connection, named, more_words)
    erase(act, plan.memories, {row.id: text for row, text in plan.messages}, plan.traces)
    wordings = [(text, each.speaker) for each in named for text in plan.traces.statements]
    note_erasures(act, {digest(*each) for each in wordings for digest in (fingerprint, loose_fingerprint)} - {None})
    act.list_lookalikes([each for key in plan.lookalikes if (each := act.memory(key.id))], "forget --purge")


def plan_session_purge(connection: Connection, sessions: Collection[Session]) -> PurgePlan:
    """Shows what `purge_sessions` would take."""
    rows = connection.execute(select(messages).where(in_sessions(sessions)).order_by(messages.c.id)).all()
    ids = {row.id for row in rows}
    known = load_memories(connection, memories.c.person == rows[0].person, memories.c.status != "purged")
    purged = [each for each in known if all(source.message_id in ids for source in each.sources)]
    return PurgePlan(purged, [(row, PURGED) for row in rows], Traces(), [], [])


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
