"""`dreamd worker`: the service's loop, with jobs from the queue in place of a schedule."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from dreamd.cluster.needs import require_cluster
from dreamd.cluster.outcomes import finish_task, postpone
from dreamd.cluster.queue import Queue, Task
from dreamd.cluster.resident import Resident
from dreamd.cluster.schema import install_queue, queue_transaction
from dreamd.cluster.takeover import ReplacedError, fenced, release, take_over_stalled
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.notify import notify
from dreamd.errors import DreamdError
from dreamd.scopes import person_of
from dreamd.service.jobs import Failure
from dreamd.service.loop import Service
from dreamd.store.database import Store
from dreamd.store.orders import Order, load_orders
from dreamd.store.scopes import busy_until
from dreamd.store.tables import orders

_BEATS_BEFORE_STALLED = 6


class Worker(Service):
    def __init__(self, settings: Settings, home: Home, config_path: Path) -> None:
        super().__init__(self._accepted(settings), home, config_path)
        self._id: int | None = None
        self._resident: Resident | None = None
        self._last_beat = self._last_sweep = 0.0

    @property
    def _beat_seconds(self) -> float:
        return self.settings.cluster.stalled_seconds / _BEATS_BEFORE_STALLED

    @property
    def _look_seconds(self) -> float:
        return min(self.settings.cluster.poll_seconds, self._beat_seconds)

    def _accepted(self, settings: Settings) -> Settings:
        require_cluster(settings)
        cluster = settings.cluster.model_copy(update={"enabled": True, "files": False})
        return settings.model_copy(update={"cluster": cluster})

    def _connected(self, store: Store) -> None:
        super()._connected(store)
        install_queue(store)

    def _work(self, store: Store) -> bool:
        if self._id is None:
            with queue_transaction(store) as connection:
                self._id = Queue(connection).register_worker()
        try:
            return self._work_as(self._id, store)
        except ReplacedError as error:
            self._log.warning("starting afresh", reason=str(error))
            self._id = None
            return True

    def _work_as(self, worker: int, store: Store) -> bool:
        own, now = fenced(store, worker), datetime.now(UTC)
        self._beat(own, worker)
        if time.monotonic() - self._last_sweep > self._beat_seconds:
            self._last_sweep = time.monotonic()
            take_over_stalled(store, self.settings, now)
        scheduled = self._follows_the_schedule(own)
        with queue_transaction(own) as connection:
            if not (task := Queue(connection).fetch(worker, only_orders=not scheduled)):
                return False
            if task.phase == "deep" and not task.order and busy_until(connection, task.scope, now):
                postpone(connection, task, now)
                return True
            its_order = (orders.c.person == person_of(task.scope)) & (orders.c.id == task.order)
            order = next(iter(load_orders(connection, its_order)), None) if task.order else None
        self._set_problem(None)
        failure = self._perform_task(task, order, own, worker)
        # A pause ends an order, as on one host. Whatever else was stopped from outside waits for another turn.
        stopped = failure and not (self._pulse() if order else self._may_go_on(None))
        with queue_transaction(own) as connection:
            if failure:
                release(connection, task, worker)
            if stopped:
                Queue(connection).put_back(task, deaths=task.deaths)
                return True
            is_new = finish_task(connection, task, failure.reason if failure else None, datetime.now(UTC))
        if failure:
            self._log.error(f"{task.phase} failed", scope=task.scope, reason=failure.reason)
        if failure and is_new and not failure.already_notified:
            notify(self.settings.notify, outcome="failed", reason=f"{task.phase}: {failure.reason}", scope=task.scope)
        return True

    def _perform_task(self, task: Task, order: Order | None, own: Store, worker: int) -> Failure | None:
        if not (self._resident and self._resident.is_fit_for(self.settings)):
            self._dismiss_resident()
            self._resident = Resident(self.settings, self.home)
        return self._resident.perform(task, worker, partial(self._still_wanted, order, own, worker))

    def _still_wanted(self, order: Order | None, own: Store, worker: int) -> bool:
        try:
            self._beat(own, worker)
        except ReplacedError:
            return False
        except DreamdError:
            pass  # the job finds out for itself whether the database is gone
        return self._may_go_on(order)

    def _beat(self, own: Store, worker: int) -> None:
        if time.monotonic() - self._last_beat > self._beat_seconds:
            with queue_transaction(own) as connection:
                Queue(connection).beat(worker)
            self._last_beat = time.monotonic()

    def _dismiss_resident(self) -> None:
        if self._resident:
            self._resident.close()
        self._resident = None

    def _disconnect(self) -> None:
        """The id is given up. If it still has a job, whose end could not be recorded, that is taken over."""
        self._dismiss_resident()
        worker, self._id = self._id, None
        if worker and self.store:
            with suppress(DreamdError), queue_transaction(fenced(self.store, worker)) as connection:
                if not (queue := Queue(connection)).held_by(worker):
                    queue.unregister_worker(worker)
        super()._disconnect()
