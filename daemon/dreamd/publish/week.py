"""The last seven days against the weeks before them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo

from sqlalchemy import Connection, select

from dreamd.store.evidence import said_between
from dreamd.store.records import can_testify
from dreamd.store.tables import in_scope, messages, moods, said_at
from dreamd.text.themes import find_themes
from dreamd.text.words import search_terms

USUAL_WEEKS = 8


@dataclass(frozen=True)
class Measure:
    name: str
    week: float
    usual: float | None
    """None if the weeks before hold nothing."""


@dataclass(frozen=True)
class Week:
    first: date
    last: date
    sessions: Measure
    themes: list[Measure]
    """The share of sessions in which each came up."""
    moods: list[Measure]
    """The mean of each active day's highest value."""


def read_week(connection: Connection, scope: str, last: date, zone: tzinfo) -> Week:
    first = last - timedelta(days=6)
    earliest = first - timedelta(weeks=USUAL_WEEKS)
    query = select(messages, said_at.label("said_at")).where(said_between(scope, earliest, last, zone))
    said: list[tuple[str, str]] = []
    before: dict[str, set[str]] = defaultdict(set)
    now: dict[str, set[str]] = defaultdict(set)
    days = set()
    for row in connection.execute(query.order_by(messages.c.id).execution_options(yield_per=500)):
        if can_testify(row.origin, row.kind):
            days.add(day := row.said_at.astimezone(zone).date())
            (now if day >= first else before)[row.session].update(search_terms(row.text))
            said += [(row.session, row.text)] if day >= first else []
    peaks: dict[str, dict[date, float]] = defaultdict(dict)
    for row in connection.execute(select(moods).where(in_scope(moods, scope), moods.c.day.between(earliest, last))):
        peaks[row.name][row.day] = row.peak
        days.add(row.day)

    def share(name: str, sessions: dict[str, set[str]]) -> float | None:
        return _mean([held.issuperset(search_terms(name)) for held in sessions.values()])

    def mood(name: str, *, this_week: bool) -> float | None:
        return _mean([peaks[name].get(day, 0.0) for day in days if (day >= first) == this_week])

    weeks_before = max(1, -((min(days, default=first) - first).days // 7))
    return Week(
        first,
        last,
        Measure("sessions", len(now), len(before) / weeks_before if before else None),
        [
            Measure(name, share(name, now) or 0, share(name, before))
            for name in (each["name"] for each in find_themes(said, fewest=2))
        ],
        [Measure(name, mood(name, this_week=True) or 0, mood(name, this_week=False)) for name in sorted(peaks)],
    )


def _mean(values: list[float] | list[bool]) -> float | None:
    return sum(values) / len(values) if values else None
