"""A few sentences on each day. They describe talk and are never evidence."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from sqlalchemy import ColumnElement, Connection, Date, cast, exists, select
from sqlalchemy.dialects.postgresql import insert

from dreamd.store.evidence import is_hidden
from dreamd.store.memories import SOURCES_JSON
from dreamd.store.records import Source
from dreamd.store.runs import Run
from dreamd.store.tables import messages, reflections, said_at


@dataclass(frozen=True)
class Reflection:
    day: date
    text: str
    evidence: tuple[Source, ...]
    handover: str = ""
    """What was being done at the end of the day, and what was still open."""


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
    """Latest day first, and of one day the nearest scope first. None is of a day at or next to a forgotten session."""
    near_its_day = cast(said_at, Date).between(reflections.c.day - 1, reflections.c.day + 1)
    forgotten = exists().where(
        *(messages.c[key] == reflections.c[key] for key in ("person", "scope")), near_its_day, is_hidden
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
