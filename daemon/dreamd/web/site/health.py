"""Shows whether memory works, and the service's schedule, gates, findings and charts."""

from collections.abc import Sequence
from datetime import date, timedelta

from fastapi import APIRouter, Response

from dreamd.api.browse.overview import daily_moods, daily_tokens
from dreamd.api.browse.runs import failed_dreams
from dreamd.service.doctor import Finding, examine, examine_status
from dreamd.web.access import admin_for
from dreamd.web.site.visit import OnceRoute, Reader, Visit, Writer

router = APIRouter(route_class=OnceRoute)
_DAYS, _MONTHS, _MOODS = 30, 12, 3


@router.get("/report")
def report(visit: Reader, weeks: int = 12) -> Response:
    return visit.page("report", report=visit.memory.report(weeks=weeks), weeks=weeks)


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
    tokens, peaks = daily_tokens(memory, _DAYS), daily_moods(memory, _DAYS)
    mood_days = _days_up_to(max((day for days in peaks.values() for day in days), default=today))
    months = {month: volume.messages for month, volume in status.intake_by_month.items()}
    return visit.page(
        "health",
        status=status,
        now=now,
        full=findings is not None,
        failed=failed_dreams(memory),
        findings=[*_config_findings(visit), *(findings or examine_status(status, settings, now))],
        intake=[(month, months.get(month, 0)) for month in _months_up_to(max(months))] if months else [],
        spend=[(str(each), tokens.get(each, 0)) for each in _days_up_to(today)] if tokens else [],
        moods={
            name: [(str(each), round(peaks[name].get(each, 0), 2)) for each in mood_days]
            for name in sorted(peaks, key=lambda name: -sum(peaks[name].values()))[:_MOODS]
        },
    )


def _config_findings(visit: Visit) -> list[Finding]:
    problem, remedy = (
        visit.service.config_problem,
        "The old settings stay. Correct the file, and dreamd reads it again.",
    )
    return [Finding("config", "error", f"the changed config was refused: {problem}", remedy)] if problem else []


def _days_up_to(last: date) -> list[date]:
    return [last - timedelta(days=back) for back in reversed(range(_DAYS))]


def _months_up_to(last: str) -> list[str]:
    year, month = map(int, last.split("-"))
    count = 12 * year + month
    return [f"{each // 12}-{each % 12 + 1:02}" for each in range(count - _MONTHS, count)]
