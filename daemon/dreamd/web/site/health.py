"""Shows the schedule, the gates, any findings and charts of the last weeks."""

from collections.abc import Sequence
from datetime import date, timedelta

from fastapi import APIRouter, Response

from dreamd.api import browse
from dreamd.service.doctor import Finding, examine, examine_status
from dreamd.web.access import admin_for
from dreamd.web.site.visit import Reader, Visit, Writer

router = APIRouter()
_DAYS, _MONTHS, _MOODS = 30, 12, 3


@router.get("/health")
def health(visit: Reader) -> Response:
    return _page(visit, None)


@router.post("/health")
def full_check(visit: Writer) -> Response:
    """Runs the doctor only on request, since it reads the sources and pays for a call to the chat model."""
    memory = visit.memory
    return _page(visit, list(examine(memory.settings, memory.home, memory.clock())))


def _page(visit: Visit, findings: Sequence[Finding] | None) -> Response:
    memory, now = visit.memory, visit.memory.clock()
    settings, today = memory.settings, now.astimezone(memory.settings.zone).date()
    status = admin_for(visit.service).status(memory.scope, below=True)
    tokens, peaks = browse.daily_tokens(memory, _DAYS), browse.daily_moods(memory, _DAYS)
    mood_days = _days_up_to(max((day for days in peaks.values() for day in days), default=today))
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
            name: [(str(each), round(peaks[name].get(each, 0), 2)) for each in mood_days]
            for name in sorted(peaks, key=lambda name: -sum(peaks[name].values()))[:_MOODS]
        },
    )


def _days_up_to(last: date) -> list[date]:
    return [last - timedelta(days=back) for back in reversed(range(_DAYS))]


def _months_up_to(last: str) -> list[str]:
    year, month = map(int, last.split("-"))
    count = 12 * year + month
    return [f"{each // 12}-{each % 12 + 1:02}" for each in range(count - _MONTHS, count)]
