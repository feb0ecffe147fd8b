"""`dreamd run` in a cluster. It reads this host's sources and keeps its files, and queues the rest for the workers."""

from datetime import UTC, datetime
from pathlib import Path

from dreamd.app import App
from dreamd.cluster.dispatch import defer_dreams, defer_early_rem, defer_orders, defer_phase
from dreamd.cluster.mirror import Mirror
from dreamd.cluster.outcomes import clear_old_deep_problem
from dreamd.cluster.schema import install_queue, queue_transaction
from dreamd.cluster.takeover import take_over_stalled
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.notify import notify
from dreamd.service.agenda import Job, take_early_rem, take_job
from dreamd.service.child import perform_in_child
from dreamd.service.jobs import Failure, perform, record_end
from dreamd.service.loop import Service
from dreamd.service.orders import read_for_orders
from dreamd.store.database import Store
from dreamd.store.orders import last_queued


class Scheduler(Service):
    def __init__(self, settings: Settings, home: Home, config_path: Path) -> None:
        super().__init__(settings, home, config_path)
        self._mirror = Mirror(home)

    def _connected(self, store: Store) -> None:
        super()._connected(store)
        install_queue(store)

    def _work(self, store: Store) -> bool:
        scheduled = self._follows_the_schedule(store)
        take_over_stalled(store, self.settings, datetime.now(UTC))
        self._queue_orders(store)
        more = scheduled and self._pulse() and self._queue_what_is_due(store)
        # Even during a pause, since a purge elsewhere must reach these files.
        if self.settings.keeps_files:
            app = App(store, self.settings, self.home, datetime.now(UTC))
            if problems := self._mirror.catch_up(app, self._pulse):
                notify(self.settings.notify, outcome="failed", reason=f"files: {'; '.join(problems[:10])}")
        return more

    def _queue_orders(self, store: Store) -> None:
        """They are taken only once the sources are read, so a scheduler that dies meanwhile loses none."""
        with store.transaction() as connection:
            if not (last := last_queued(connection)):
                return
        now, failure = datetime.now(UTC), None
        if self.settings.source:
            failure = perform_in_child(read_for_orders, self.settings, self.home, now, self._pulse)
        if self._pulse():
            with queue_transaction(store) as connection:
                defer_orders(connection, now, last, failure.reason if failure else None)

    def _queue_what_is_due(self, store: Store) -> bool:
        now = datetime.now(UTC)
        # One transaction, so that a tick is never booked without its jobs.
        with queue_transaction(store) as connection:
            job = take_job(connection, self.settings, now)
            if job and job.phase in ("rem", "lift"):
                self._log.info(f"{job.phase} queued", jobs=defer_phase(connection, job.phase))
            if take_early_rem(connection, now):
                defer_early_rem(connection)
            clear_old_deep_problem(connection)
        if job and job.phase in ("light", "tidy"):
            record_end(store, self.settings, job, self._perform_here(store, job, now), datetime.now(UTC))
        with queue_transaction(store) as connection:
            if job and job.phase == "light":
                self._log.info("light queued", jobs=defer_phase(connection, "light"))
            if dreams := defer_dreams(connection, datetime.now(UTC)):
                self._log.info("deep queued", jobs=dreams)
        return bool(job or dreams)

    def _perform_here(self, store: Store, job: Job, now: datetime) -> Failure | None:
        if job.phase == "tidy" or self.settings.source:
            return self._perform(job, now)
        # All that is left of light is a look for edited files, which needs no process of its own.
        return perform(job, App(store, self.settings, self.home, now))
