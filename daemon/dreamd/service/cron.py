from datetime import UTC, datetime, tzinfo

from apscheduler.triggers.base import BaseTrigger
from cronsim import CronSim


class CronTrigger(BaseTrigger):  # type: ignore[misc]
    """Standard cron. APScheduler's own counts weekdays from Monday and misfires when the clocks change."""

    def __init__(self, expression: str, zone: tzinfo) -> None:
        self._expression, self._zone = expression, zone

    def after(self, time: datetime) -> datetime:
        # From within a repeated hour, cronsim can offer that hour's first pass, which is over.
        times = (found.astimezone(UTC) for found in CronSim(self._expression, time.astimezone(self._zone)))
        return next(found for found in times if found > time)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return self.after(now)
