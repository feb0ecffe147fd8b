from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from fastapi import APIRouter, Response
from sqlalchemy import Date, cast, func, select

from dreamd.service.doctor import Finding, examine, examine_status
from dreamd.service.status import read_status
from dreamd.store.tables import at_or_below, calls, local_time, moods
from dreamd.web.site.visit import Reader, Visit, Writer

router = APIRouter()
_DAYS, _MONTHS, _MOODS = 30, 12, 3


@router.get("/health")
def health(visit: Reader) -> Response:
    return _page(visit, None)


@router.post("/health")
def full_check(visit: Writer) -> Response:
    """Only on request: it reads the sources, and pays for a call to the chat model."""
    memory = visit.memory
    return _page(visit, list(examine(memory.settings, memory.home, memory.clock())))


def _page(visit: Visit, findings: Sequence[Finding] | None) -> Response:
    memory, now = visit.memory, visit.memory.clock()
    settings, today = memory.settings, now.astimezone(memory.settings.zone).date()
    day = cast(local_time(calls.c.time, settings.zone, now), Date).label("day")
    with memory.store.transaction() as connection:
        status = read_status(connection, settings, memory.home, now, memory.scope, below=True)
        lately = (at_or_below(calls, memory.scope), calls.c.time > now - timedelta(days=_DAYS + 1))
        tokens = {
            row[0]: row[1]
            for row in connection.execute(select(day, func.sum(calls.c.tokens)).where(*lately).group_by(day))
        }
        theirs = at_or_below(moods, memory.scope)
        mood_days = _days_up_to(connection.scalar(select(func.max(moods.c.day)).where(theirs)) or today)
        peaks: defaultdict[str, dict[date, float]] = defaultdict(dict)
        for row in connection.execute(select(moods).where(theirs, moods.c.day >= mood_days[0]).order_by(moods.c.peak)):
            peaks[row.name][row.day] = round(row.peak, 2)
    months = {month: volume.messages for month, volume in status.intake_by_month.items()}
    return visit.page(
        "health",
        status=status,
        now=now,
        full=findings is not None,
        findings=findings or list(examine_status(status, settings, now)),
        intake=[(month, months.get(month, 0)) for month in _months_up_to(max(months))] if months else [],
        spend=[(str(each), tokens.get(each, 0)) for each in _days_up_to(today)] if tokens else [],
        moods={
            name: [(str(each), peaks[name].get(each, 0)) for each in mood_days]
            for name in sorted(peaks, key=lambda name: -sum(peaks[name].values()))[:_MOODS]
        },
    )


def _days_up_to(last: date) -> list[date]:
    return [last - timedelta(days=back) for back in reversed(range(_DAYS))]


def _months_up_to(last: str) -> list[str]:
    year, month = map(int, last.split("-"))
    count = 12 * year + month
    return [f"{each // 12}-{each % 12 + 1:02}" for each in range(count - _MONTHS, count)]
