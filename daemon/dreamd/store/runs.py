"""Stores the record of each dream and act, with its refusals and reflections."""

import socket
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    Text,
    case,
    cast,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.errors import NotFoundError
from dreamd.scopes import person_of
from dreamd.store.evidence import is_hidden, said_within
from dreamd.store.memories import SOURCES_JSON
from dreamd.store.records import Reach, Refusal, Source
from dreamd.store.tables import (
    calls,
    cases,
    hidden,
    in_scope,
    inbox,
    ledger,
    messages,
    reflections,
    refusals,
    replays,
    runs,
    seen_from,
    trials,
    within,
    within_reach,
)

Outcome = Literal["running", "dreamed", "quiet", "skipped", "partial", "failed", "done"]


@dataclass(frozen=True)
class Run:
    person: str
    id: int
    scope: str
    kind: str
    """It is dream, lift, or what a person did, such as correct. A person's runs have the outcome `done`."""
    outcome: Outcome
    reason: str
    mode: str
    started_at: datetime
    seconds: float | None
    """It is None until the run has ended."""
    host: str
    version: str
    read: dict[str, Any]
    themes: list[dict[str, Any]]
    spend: dict[str, float]
    audit: list[str]
    replay: dict[str, int]
    phases: dict[str, dict[str, float]]
    scheduled_at: datetime | None
    """It is when the schedule had the run due, if the service ran it."""


def of_run(table: Table, run: Run) -> ColumnElement[bool]:
    return (table.c.person == run.person) & (table.c.run_id == run.id)


def start_run(
    connection: Connection,
    scope: str,
    mode: str,
    now: datetime,
    kind: str = "dream",
    scheduled_at: datetime | None = None,
) -> Run:
    values = {"person": person_of(scope), "scope": scope, "outcome": "running", "reason": "", "mode": mode}
    writer = {"host": socket.gethostname(), "version": __version__}
    statement = insert(runs).values(
        **values, **writer, kind=kind, started_at=now, scheduled_at=scheduled_at, read={}, themes=[], spend={}, audit=[]
    )
    return Run(**connection.execute(statement.returning(runs)).one()._asdict())


def update_run(connection: Connection, run: Run, **values: Any) -> Run:
    statement = update(runs).where(runs.c.person == run.person, runs.c.id == run.id).values(values)
    return Run(**connection.execute(statement.returning(runs)).one()._asdict())


def load_runs(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None, offset: int | None = None
) -> list[Run]:
    """Returns the runs, newest first."""
    query = select(runs).where(*conditions).order_by(runs.c.id.desc()).offset(offset).limit(limit)
    return [Run(*row) for row in connection.execute(query)]


def find_run(connection: Connection, run_id: int, scope: str | None) -> Run:
    """Looks a run up within the scope's reach, or in the whole store if no scope is given."""
    found = load_runs(connection, runs.c.id == run_id, *([within_reach(runs, scope)] if scope else []))
    if not found:
        raise NotFoundError(f"there is no run {run_id}; `dreamd runs` lists them")
    return found[0]


def list_runs(
    connection: Connection,
    scope: str | None,
    reach: Reach = "below",
    *,
    without: Collection[Outcome] = (),
    limit: int | None = None,
    offset: int = 0,
) -> list[Run]:
    """Returns the runs of a scope, or of the whole store, newest first and without those of the outcomes named."""
    theirs = [within(runs, scope, reach)] if scope else []
    return load_runs(connection, *theirs, runs.c.outcome.not_in(without), limit=limit, offset=offset)


def count_runs(connection: Connection, scope: str, *, without: Collection[Outcome] = ()) -> int:
    query = select(func.count()).where(within(runs, scope, "below"), runs.c.outcome.not_in(without))
    return connection.execute(query).scalar_one()


def runs_by_id(connection: Connection, scope: str, ids: Iterable[int]) -> list[Run]:
    """Returns the runs with these ids among all of the scope's person's, oldest first."""
    return load_runs(connection, within(runs, scope, "person"), runs.c.id.in_(list(ids)))[::-1]


def undone_by(connection: Connection, run: Run) -> int | None:
    """Returns the id of the run that undid this one, unless that was undone in turn."""
    undoes_it = (in_scope(runs, run.scope), runs.c.id > run.id, runs.c.read.contains({"undid": run.id}))
    return next((undo.id for undo in load_runs(connection, *undoes_it) if not undone_by(connection, undo)), None)


def latest_dreams(connection: Connection, scope: str) -> list[Run]:
    """Returns the last dream that was not skipped, of the scope and of each one below it."""
    dreams = (within(runs, scope, "below"), runs.c.kind == "dream", runs.c.outcome != "skipped")
    return load_runs(connection, runs.c.id.in_(select(func.max(runs.c.id)).where(*dreams).group_by(runs.c.scope)))


def last_by_hand(connection: Connection, person: str) -> int | None:
    """Returns the id of the person's own latest change."""
    found: int | None = connection.scalar(
        select(func.max(runs.c.id)).where(runs.c.person == person, runs.c.outcome == "done")
    )
    return found


def last_success(connection: Connection, scope: str) -> Run | None:
    ended_well = runs.c.outcome.in_(("dreamed", "quiet")) & runs.c.seconds.is_not(None)
    return next(iter(load_runs(connection, in_scope(runs, scope), runs.c.kind == "dream", ended_well, limit=1)), None)


def last_was_partial(connection: Connection, scope: str) -> bool:
    committed = runs.c.outcome.in_(("dreamed", "quiet", "partial")) & (runs.c.kind == "dream")
    return any(run.outcome == "partial" for run in load_runs(connection, in_scope(runs, scope), committed, limit=1))


def prune_runs(connection: Connection, scope: str, before: datetime) -> None:
    """Deletes old runs, but none that changed memory, is a person's, or is the scope's last success."""
    changed_memory = exists().where(ledger.c.person == runs.c.person, ledger.c.run_id == runs.c.id)
    old = in_scope(runs, scope) & (runs.c.started_at < before) & ~changed_memory & (runs.c.outcome != "done")
    if last := last_success(connection, scope):
        old &= runs.c.id != last.id
    of_old = (refusals.c.person == person_of(scope)) & refusals.c.run_id.in_(select(runs.c.id).where(old))
    connection.execute(delete(refusals).where(of_old))
    connection.execute(
        delete(replays).where(replays.c.person == person_of(scope), replays.c.run_id.in_(select(runs.c.id).where(old)))
    )
    connection.execute(delete(runs).where(old))
    connection.execute(delete(calls).where(in_scope(calls, scope), calls.c.time < before - timedelta(days=1)))


def record_refusals(connection: Connection, run: Run, refused: Sequence[Refusal]) -> None:
    for refusal in refused:
        evidence = SOURCES_JSON.dump_python(refusal.evidence, mode="json")
        values = {"operation": refusal.operation, "text": refusal.text, "reason": refusal.reason, "evidence": evidence}
        connection.execute(insert(refusals), {"person": run.person, "run_id": run.id} | values)


def load_refusals(connection: Connection, run: Run, limit: int | None = None) -> list[Refusal]:
    query = select(refusals).where(of_run(refusals, run)).order_by(refusals.c.id).limit(limit)
    return [
        Refusal(row.operation, row.text, row.reason, SOURCES_JSON.validate_python(row.evidence))
        for row in connection.execute(query)
    ]


def count_refusals(connection: Connection, run: Run) -> int:
    return connection.execute(select(func.count()).where(of_run(refusals, run))).scalar_one()


@dataclass(frozen=True)
class Reflection:
    day: date
    text: str
    evidence: tuple[Source, ...]
    handover: str = ""
    """It tells what was being done at the end of the day, and what was still open."""


def save_reflections(connection: Connection, run: Run, found: Iterable[Reflection]) -> None:
    for reflection in found:
        values = {
            "text": reflection.text,
            "evidence": SOURCES_JSON.dump_python(reflection.evidence, mode="json"),
            "handover": reflection.handover,
            "run_id": run.id,
        }
        row = insert(reflections).values(person=run.person, scope=run.scope, day=reflection.day, **values)
        connection.execute(row.on_conflict_do_update(constraint=reflections.primary_key, set_=values))


def load_reflections(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Reflection]:
    """Returns the latest day and the nearest scope first, but none of a day at or next to a forgotten session."""
    near_its_day = said_within(reflections.c.day - 1, reflections.c.day + 2)
    # Most scopes have forgotten no session, and CASE spares them a look at their messages for each diary entry.
    forgotten = case(
        (
            exists().where(*_beside_the_reflection(hidden)),
            exists().where(*_beside_the_reflection(messages), near_its_day, is_hidden),
        ),
        else_=False,
    )
    query = (
        select(reflections)
        .where(*conditions, ~forgotten)
        .order_by(reflections.c.day.desc(), reflections.c.scope.desc())
        .limit(limit)
    )
    return [
        Reflection(row.day, row.text, SOURCES_JSON.validate_python(row.evidence), row.handover)
        for row in connection.execute(query)
    ]


def _beside_the_reflection(table: Table) -> list[ColumnElement[bool]]:
    return [table.c[key] == reflections.c[key] for key in ("person", "scope")]


def reflections_of_day(connection: Connection, scope: str, day: date) -> list[Reflection]:
    return load_reflections(connection, in_scope(reflections, scope), reflections.c.day == day)


def failed_since(connection: Connection, scope: str, since: datetime) -> list[Run]:
    return load_runs(connection, in_scope(runs, scope), runs.c.outcome == "failed", runs.c.started_at > since)


def close_killed(connection: Connection, scope: str, *, sparing: int | None = None) -> bool:
    """Marks the runs that were left open as failed, and tells whether there was one. The caller holds the lease."""
    killed = [
        run for run in load_runs(connection, in_scope(runs, scope), runs.c.seconds.is_(None)) if run.id != sparing
    ]
    for run in killed:
        update_run(connection, run, outcome="failed", reason="it was killed or lost the database", seconds=0)
    return bool(killed)


def diary_runs(
    connection: Connection, scope: str, *, between: tuple[datetime, datetime] | None = None, limit: int | None = None
) -> list[Run]:
    """Returns the runs that left a mark, newest first. One that failed after it had committed is among them."""
    left_a_mark = [
        exists().where(table.c.person == runs.c.person, table.c.run_id == runs.c.id)
        for table in (ledger, refusals, inbox, cases, trials)
    ]
    started = [runs.c.started_at >= between[0], runs.c.started_at < between[1]] if between else []
    return load_runs(connection, in_scope(runs, scope), or_(*left_a_mark), *started, limit=limit)


def reflection_of(connection: Connection, run: Run) -> Reflection | None:
    return next(iter(load_reflections(connection, of_run(reflections, run), limit=1)), None)


def reflections_of_days(connection: Connection, scope: str, days: Iterable[str]) -> list[Reflection]:
    """Returns those that the scope sees. The days are spelt YYYY-MM-DD, and need not exist."""
    return load_reflections(connection, seen_from(reflections, scope), cast(reflections.c.day, Text).in_(days))


def handover_since(connection: Connection, scope: str, day: date) -> Reflection | None:
    """Returns the scope's latest reflection of that day or a later one, if a chat model gave it a hand-over."""
    recent = in_scope(reflections, scope) & (reflections.c.day >= day) & (reflections.c.handover != "")
    return next(iter(load_reflections(connection, recent, limit=1)), None)
