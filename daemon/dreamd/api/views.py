"""What the doors read from the store."""

from datetime import date, datetime, time, timedelta, tzinfo

from sqlalchemy import ColumnElement, Connection, select

from dreamd.actions.act import Act
from dreamd.actions.purge import PurgePlan, copies_in
from dreamd.api import records
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.scores import score_memory
from dreamd.publish.context import prompt_for
from dreamd.publish.diary import diary_entry
from dreamd.scopes import person_of
from dreamd.store import ledger, tables
from dreamd.store.memories import load_memories, memories_as_of, uses_in
from dreamd.store.orders import Order
from dreamd.store.records import Memory
from dreamd.store.runs import Run, diary_runs, load_reflections, load_refusals, load_runs, of_run
from dreamd.store.tables import among, in_scope, is_lasting, memories, runs, seen_from
from dreamd.text.words import sentences


def context(connection: Connection, settings: Settings, scope: str) -> records.Context:
    return records.Context.of(prompt_for(connection, settings, scope), scope=scope)


def listed(connection: Connection, scope: str, *, everything: bool, as_of: datetime | None) -> list[records.Memory]:
    kept = memories.c.status != "purged"
    if as_of:
        ids = connection.scalars(select(memories.c.id).where(seen_from(memories, scope), kept)).all()
        found = memories_as_of(connection, person_of(scope), ids, as_of)
        found = [memory for memory in found if everything or memory.lasting]
    else:
        found = load_memories(connection, seen_from(memories, scope), kept if everything else is_lasting)
    return list(map(records.Memory.of, found))


def related_to(connection: Connection, memory: Memory) -> list[Memory]:
    linked = memories.c.id.in_(memory.related) | memories.c.related.contains([memory.id])
    return load_memories(connection, in_scope(memories, memory.scope), linked)


def explanation(connection: Connection, memory: Memory, now: datetime, zone: tzinfo) -> records.Explanation:
    person = person_of(memory.scope)
    history = ledger.entries(connection, tables.ledger.c.person == person, tables.ledger.c.memory_id == memory.id)
    uses = uses_in(connection, memory.scope, memory.id)[memory.id]
    scores = score_memory(memory, uses, now, zone)
    waiting = memory.status == "current" and memory.tier == "episodic"
    return records.Explanation.of(
        records.Memory.of(memory),
        history=list(map(records.Entry.of_ledger, history)),
        scores=scores,
        held_back=("the next dream will promote it" if scores.promotion else scores.shortfall) if waiting else None,
        related=[other.id for other in related_to(connection, memory)],
    )


def diff(connection: Connection, run: Run) -> records.Diff:
    changes = list(map(records.Entry.of_ledger, ledger.entries(connection, of_run(tables.ledger, run))))
    return records.Diff.of(run, changes=changes, refusals=load_refusals(connection, run))


def act(done: Act) -> records.Act:
    # A purge's changes still hold the text that it erased.
    changes = [] if done.run.kind == "purge" else list(map(records.Change.of, done.changes))
    return records.Act.of(done.run, changes=changes, notes=done.notes, unwritten=sorted(done.unwritten))


def erasure(plan: PurgePlan, home: Home) -> records.Erasure:
    passages = [
        records.Passage(session=row.session, message=row.given_id, text=sentence)
        for row, left in plan.messages
        for sentence in sentences(row.text)
        if sentence not in left
    ]
    return records.Erasure.of(plan, words=sorted(plan.traces.rare_words), passages=passages, copies=copies_in(home))


def diary(
    connection: Connection, scope: str, zone: tzinfo, day: date | None, limit: int | None = None
) -> list[records.Reflection | records.DiaryEntry]:
    """Newest first. A day's entries follow the reflection on it."""
    on_that_day: list[ColumnElement[bool]] = []
    reflections = []
    if day:
        day = max(date(1971, 1, 1), min(day, date.max - timedelta(days=2)))
        midnight = datetime.combine(day, time(), zone)
        on_that_day = [runs.c.started_at >= midnight, runs.c.started_at < midnight + timedelta(days=1)]
        reflections = load_reflections(connection, in_scope(tables.reflections, scope), tables.reflections.c.day == day)
    entries = [
        records.DiaryEntry.of(run, text=diary_entry(connection, run, zone))
        for run in diary_runs(connection, scope, *on_that_day, limit=limit)
    ]
    return [*map(records.Reflection.of, reflections), *entries]


def job(connection: Connection, order: Order) -> records.Job:
    theirs = load_runs(connection, runs.c.person == order.person, among(runs.c.id, order.run_ids))
    return records.Job.of(order, state=order.state, runs=theirs[::-1])
