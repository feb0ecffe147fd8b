"""Measures whether memory works: how often a person has had to repeat a wish, and what dreaming has cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from sqlalchemy import Connection

from dreamd.store.calls import calls_since
from dreamd.store.evidence import dreamed_turn_times
from dreamd.store.memories import memories_in
from dreamd.store.records import REMOVED, WISHES, Memory, Source


@dataclass(frozen=True)
class WeekFigures:
    week: date
    """It is the week's Monday."""
    messages: int
    repeats: int
    repeats_per_100: float | None
    ignored: int
    """So many of the repeats were of a line that was in the prompt."""
    calls: int
    tokens: int


@dataclass(frozen=True)
class IgnoredLine:
    id: str
    scope: str
    text: str
    times: int
    last: datetime
    quote: str


@dataclass(frozen=True)
class Report:
    scope: str
    weeks: list[WeekFigures]
    ignored: list[IgnoredLine]


def read_report(connection: Connection, scope: str, weeks: int, now: datetime, zone: tzinfo) -> Report:
    """Covers the scope and those below it. Weeks before the first wish or call are left out, as no dream read them."""

    def week_of(moment: datetime) -> date:
        day = moment.astimezone(zone).date()
        return day - timedelta(days=day.weekday())

    mondays = [week_of(now) - timedelta(weeks=back) for back in reversed(range(weeks))]
    since = datetime.combine(mondays[0], time(), zone)
    wishes = [
        each for each in memories_in(connection, scope, "below") if each.kind in WISHES and each.status not in REMOVED
    ]
    calls = calls_since(connection, scope, since)
    messages = Counter(map(week_of, dreamed_turn_times(connection, scope, since)))
    repeats = Counter(week_of(source.said_at) for source in _distinct(map(_repeats_of, wishes)))
    ignored = Counter(week_of(source.said_at) for source in _distinct(wish.ignored for wish in wishes))
    times = [*(source.said_at for wish in wishes for source in wish.sources), *(moment for moment, _ in calls)]
    first = week_of(min(times, default=now))
    figures = [
        WeekFigures(
            week=week,
            messages=messages[week],
            repeats=repeats[week],
            repeats_per_100=round(100 * repeats[week] / messages[week], 1) if messages[week] else None,
            ignored=ignored[week],
            calls=sum(week_of(moment) == week for moment, _ in calls),
            tokens=sum(tokens for moment, tokens in calls if week_of(moment) == week),
        )
        for week in mondays
        if week >= first
    ]
    return Report(scope, figures, _ignored_lines(wishes, since))


def _repeats_of(wish: Memory) -> list[Source]:
    """Returns one source for each session after the first in which a person said it."""
    spoken = [each for each in wish.sources if each.origin == "person" and each.kind == "conversation" and each.time]
    first_of_each = {source.session: source for source in spoken}
    return sorted(first_of_each.values(), key=lambda source: source.said_at)[1:]


def _distinct(groups: Iterable[Iterable[Source]]) -> list[Source]:
    """Counts each quote once, though a moved, lifted or replaced line shares it with its successor."""
    return list({(source.message_id, source.quote): source for group in groups for source in group}.values())


def _ignored_lines(wishes: Sequence[Memory], since: datetime) -> list[IgnoredLine]:
    lines = [
        IgnoredLine(wish.id, wish.scope, wish.text, len(lately), lately[0].said_at, lately[0].quote)
        for wish in wishes
        if wish.lasting and (lately := [source for source in wish.ignored if source.said_at >= since])
    ]
    return sorted(lines, key=lambda line: (line.times, line.last), reverse=True)
