"""The record of each dream."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, insert, select, update

from dreamd import __version__
from dreamd.scopes import person_of
from dreamd.store.memories import SOURCES_JSON
from dreamd.store.records import Refusal
from dreamd.store.tables import refusals, runs

Outcome = Literal["running", "dreamed", "quiet", "skipped", "partial", "failed"]


@dataclass(frozen=True)
class Run:
    person: str
    id: int
    scope: str
    outcome: Outcome
    reason: str
    mode: str
    started_at: datetime
    seconds: float | None
    host: str
    version: str
    read: dict[str, Any]
    themes: list[dict[str, Any]]


def start_run(connection: Connection, scope: str, mode: str, now: datetime) -> Run:
    values = {"person": person_of(scope), "scope": scope, "outcome": "running", "reason": "", "mode": mode}
    writer = {"host": socket.gethostname(), "version": __version__}
    statement = insert(runs).values(**values, **writer, started_at=now, read={}, themes=[])
    return Run(**connection.execute(statement.returning(runs)).one()._asdict())


def update_run(connection: Connection, run: Run, **values: Any) -> Run:
    statement = update(runs).where(runs.c.person == run.person, runs.c.id == run.id).values(values)
    return Run(**connection.execute(statement.returning(runs)).one()._asdict())


def load_runs(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    """Newest first."""
    query = select(runs).where(*conditions).order_by(runs.c.id.desc()).limit(limit)
    return [Run(*row) for row in connection.execute(query)]


def record_refusals(connection: Connection, run: Run, refused: Sequence[Refusal]) -> None:
    for refusal in refused:
        evidence = SOURCES_JSON.dump_python(refusal.evidence, mode="json")
        values = {"operation": refusal.operation, "text": refusal.text, "reason": refusal.reason, "evidence": evidence}
        connection.execute(insert(refusals), {"person": run.person, "run_id": run.id} | values)


def load_refusals(connection: Connection, run: Run) -> list[Refusal]:
    query = select(refusals).where(refusals.c.person == run.person, refusals.c.run_id == run.id).order_by(refusals.c.id)
    return [
        Refusal(row.operation, row.text, row.reason, SOURCES_JSON.validate_python(row.evidence))
        for row in connection.execute(query)
    ]
