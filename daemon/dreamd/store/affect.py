"""Stores an agent's passing state: named values from 0 to 1, and notes on its work. Neither is memory."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.schema import Settings
from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store.tables import affects, focus, in_scope, moods, within
from dreamd.text.redact import safe_line

BY_A_CORRECTION, BY_A_THUMB = 0.15, 0.25
MOST_AFFECTS, MOST_NOTES, LONGEST_NOTE = 50, 50, 1000
_FRUSTRATION = "frustration"
_NEGLIGIBLE = 0.005


@dataclass(frozen=True)
class Note:
    text: str
    time: datetime


def load_affects(connection: Connection, scope: str) -> dict[str, float]:
    rows = connection.execute(select(affects).where(in_scope(affects, scope)).order_by(affects.c.name))
    return {row.name: round(row.value, 4) for row in rows}


def report(connection: Connection, settings: Settings, scope: str, name: str, value: float, now: datetime) -> None:
    name = name.strip().lower()
    if not re.fullmatch(r"\w[\w -]{0,39}", name):
        raise UsageError("an affect's name is a word or two of at most 40 characters")
    if not 0 <= value <= 1:
        raise UsageError("an affect's value is between 0 and 1")
    if len({*load_affects(connection, scope), name}) > MOST_AFFECTS:
        raise UsageError(f"a scope has at most {MOST_AFFECTS} affects")
    _set(connection, settings, scope, name, value, now)
    day = insert(moods).values(
        person=person_of(scope), scope=scope, name=name, day=now.astimezone(settings.zone).date(), peak=value
    )
    connection.execute(
        day.on_conflict_do_update(constraint=moods.primary_key, set_={"peak": func.greatest(moods.c.peak, value)})
    )


def frustrate(
    connection: Connection, settings: Settings, scope: str, amount: float, at: datetime, now: datetime
) -> None:
    """Raises frustration. What happened long ago counts for the mood of its day, and has mostly decayed."""
    row = connection.execute(select(affects).where(in_scope(affects, scope), affects.c.name == _FRUSTRATION)).first()
    before = row.value * _left_after(now - row.time, settings) if row else 0.0
    if (added := amount * _left_after(now - at, settings)) > _NEGLIGIBLE:
        _set(connection, settings, scope, _FRUSTRATION, min(1.0, before + added), now)
    day = insert(moods).values(
        person=person_of(scope), scope=scope, name=_FRUSTRATION, day=at.astimezone(settings.zone).date(), peak=amount
    )
    connection.execute(
        day.on_conflict_do_update(constraint=moods.primary_key, set_={"peak": func.least(moods.c.peak + amount, 1)})
    )


def settle(connection: Connection, settings: Settings, scope: str, now: datetime) -> None:
    """Lets the values decay, and clears stale focus notes."""
    rows = connection.execute(select(affects).where(in_scope(affects, scope)).with_for_update()).all()
    for row in rows:
        its_row = in_scope(affects, scope) & (affects.c.name == row.name)
        if (value := row.value * _left_after(now - row.time, settings)) > _NEGLIGIBLE:
            connection.execute(
                update(affects).where(its_row).values(value=value, time=max(now, row.time), crossed=False)
            )
        else:
            connection.execute(delete(affects).where(its_row))
    age = timedelta(hours=0 if any(row.crossed for row in rows) else settings.affect.focus_hours)
    connection.execute(delete(focus).where(in_scope(focus, scope), focus.c.time <= now - age))


def load_focus(connection: Connection, scope: str) -> list[Note]:
    rows = connection.execute(select(focus.c.text, focus.c.time).where(in_scope(focus, scope)).order_by(focus.c.id))
    return [Note(*row) for row in rows]


def add_focus(connection: Connection, scope: str, text: str, now: datetime) -> None:
    if not 0 < len(text.strip()) <= LONGEST_NOTE:
        raise UsageError(f"a focus note has 1 to {LONGEST_NOTE:,} characters")
    if len(load_focus(connection, scope)) >= MOST_NOTES:
        raise UsageError(f"{scope} already has {MOST_NOTES} focus notes; clear them first")
    connection.execute(insert(focus).values(person=person_of(scope), scope=scope, text=safe_line(text), time=now))


def clear_focus(connection: Connection, scope: str) -> None:
    connection.execute(delete(focus).where(in_scope(focus, scope)))


def _set(connection: Connection, settings: Settings, scope: str, name: str, value: float, now: datetime) -> None:
    threshold = {key.lower(): each for key, each in settings.affect.thresholds.items()}.get(
        name, settings.affect.threshold
    )
    over = value >= threshold
    row = insert(affects).values(person=person_of(scope), scope=scope, name=name, value=value, time=now, crossed=over)
    crossed = affects.c.crossed | (affects.c.value < threshold) if over else affects.c.crossed
    connection.execute(
        row.on_conflict_do_update(
            constraint=affects.primary_key, set_={"value": value, "time": now, "crossed": crossed}
        )
    )


def _left_after(elapsed: timedelta, settings: Settings) -> float:
    return float(0.5 ** (max(0.0, elapsed / timedelta(hours=1)) / settings.affect.half_life_hours))


def has_crossed(connection: Connection, scope: str) -> bool:
    """Tells whether a value has reached its threshold since the last REM."""
    return bool(connection.scalar(select(affects.c.name).where(in_scope(affects, scope), affects.c.crossed).limit(1)))


def latest_moods(connection: Connection, scope: str, days: int) -> dict[str, dict[date, float]]:
    """Returns each mood's daily peak in the scope and those below it, for so many days up to the last with a mood."""
    theirs = within(moods, scope, "below")
    last = select(func.max(moods.c.day)).where(theirs).correlate(None).scalar_subquery()
    peaks: dict[str, dict[date, float]] = {}
    for row in connection.execute(select(moods).where(theirs, moods.c.day > last - days).order_by(moods.c.peak)):
        peaks.setdefault(row.name, {})[row.day] = row.peak
    return peaks


def mood_peaks(connection: Connection, scope: str, first: date, last: date) -> dict[str, dict[date, float]]:
    peaks: dict[str, dict[date, float]] = {}
    for row in connection.execute(select(moods).where(in_scope(moods, scope), moods.c.day.between(first, last))):
        peaks.setdefault(row.name, {})[row.day] = row.peak
    return peaks
