"""Keeps the scheduler and the worker running, and handles signals, reloads and the watchdog."""

import signal
import socket
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.load import load_settings
from dreamd.config.schema import Settings
from dreamd.dream.recording import notify
from dreamd.errors import UsageError, describe
from dreamd.logs import configure_logs
from dreamd.service.mirror import Mirror
from dreamd.service.process import JobProcess
from dreamd.service.schedule import catch_up, phases_of, queue_if_due, queue_orders, trigger_of
from dreamd.service.systemd import tell_systemd
from dreamd.service.worker import Worker, take_over_stalled
from dreamd.store import queue
from dreamd.store.database import Store, open_store
from dreamd.store.migrate import register_writer, require_newest
from dreamd.store.schedule import paused_since

_PULSE_SECONDS = 0.25
# This is how soon a pause reaches a running job.
_CHECK_SECONDS_WHEN_BUSY = 1
# Timers stand still while a laptop sleeps. This is how soon that is noticed, and how often an outage is retried.
_CATCH_UP_SECONDS = 15
_WATCHDOG_SECONDS = 5
_STALLED_SECONDS = 180


class Service:
    """Runs a scheduler with a worker.

    With `only_worker` it is `dreamd worker`. With `only_orders` it is `dreamd web`, which dreams only when asked.
    """

    def __init__(
        self, settings: Settings, home: Home, config_path: Path, *, only_orders: bool = False, only_worker: bool = False
    ) -> None:
        self._only_orders, self._only_worker = only_orders, only_worker
        self._schedules = not (only_orders or only_worker)
        self.settings, self.home = _for_worker(settings) if only_worker else settings, home
        self.store: Store | None = None
        self.problem: str | None = "starting"
        """This says why the service cannot work just now."""
        self.config_problem: str | None = None
        self.last_pulse = time.monotonic()
        self._config_path, self._config_seen = config_path, _state_of(config_path)
        self._had_config = self._config_seen is not None
        self._stopping = self._reload_asked = False
        self._next_check = self._next_catch_up = self._next_watchdog = 0.0
        self._connection = ExitStack()
        self._connected_with = settings.database
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._worker: Worker | None = None
        self._worker_id = 0
        self._process, self._mirror = JobProcess(home), Mirror()
        self._log = structlog.get_logger()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self.last_pulse < _STALLED_SECONDS

    def wake(self) -> None:
        """Has the service look at the store now. Any thread may call this."""
        self._next_check = self._next_catch_up = 0.0

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop)
        if not self._only_orders:  # `dreamd web` ends with its terminal.
            signal.signal(signal.SIGHUP, self._on_hangup)
        # Going on after the home has gone would start an empty store in its place, and publish that.
        pid_file = self.home.path / "locks" / "service.pid"
        had_pid_file = pid_file.exists()
        self._apply(self.settings)
        self._scheduler.start()
        self._log.info("started", home=str(self.home.path), enabled=self.settings.enabled)
        tell_systemd("READY=1")
        try:
            while self._pulse():
                if had_pid_file and not pid_file.exists():
                    raise UsageError(f"{self.home.path} was moved or deleted; start the service with its new home")
                if self._worker and self._worker.is_busy:
                    self._next_check = min(self._next_check, time.monotonic() + _CHECK_SECONDS_WHEN_BUSY)
                if time.monotonic() >= self._next_check:
                    self._check()
                self._process.end_if_idle()
                time.sleep(min(_PULSE_SECONDS, self.settings.cluster.poll_seconds))
        finally:
            tell_systemd("STOPPING=1")
            self._scheduler.shutdown(wait=False)
            self._disconnect()
        self._log.info("stopped")

    def _check(self) -> None:
        """Connects if need be, and brings the worker and the queue up to date. No error here ends the service."""
        cluster = self.settings.cluster
        slow_seconds = cluster.poll_seconds if cluster.enabled else _CATCH_UP_SECONDS
        self._next_check = time.monotonic() + min(cluster.poll_seconds, _CATCH_UP_SECONDS)
        try:
            store = self._connect()
            self._keep_worker(store)
            take_over_stalled(store, self.settings, datetime.now(UTC))
            if not self._only_worker:
                with store.transaction() as connection:
                    queue_orders(connection)
            if self._schedules and time.monotonic() >= self._next_catch_up:
                self._next_catch_up = time.monotonic() + slow_seconds
                with store.transaction() as connection:
                    catch_up(connection, self.settings, datetime.now(UTC))
                self._mirror.update(App(store, self.settings, self.home, datetime.now(UTC)), self._pulse)
            self._set_problem(None)
        except Exception as error:
            self._set_problem(describe(error))
            # A running job finds out for itself whether the database is gone.
            if self._worker and self._worker.is_busy:
                self._worker.take_no_more()
            else:
                self._next_check = time.monotonic() + slow_seconds
                self._disconnect()

    def _connect(self) -> Store:
        if self._connected_with != self.settings.database:
            self._disconnect()
        if self.store is None:
            self._connected_with = self.settings.database
            self.store = self._connection.enter_context(open_store(self.settings.database, self.home))
        return self.store

    def _keep_worker(self, store: Store) -> None:
        """Tells the worker what to serve, and starts another if it has stopped or was taken for dead."""
        with store.transaction() as connection:
            require_newest(connection)
            paused = paused_since(connection)
            stalled_seconds = self.settings.cluster.stalled_seconds
            is_registered = self._worker and queue.check_in(connection, self._worker_id, stalled_seconds)
        queues = self._queues(scheduled=self.settings.enabled and not paused)
        if self._worker and self._worker.is_running() and is_registered:
            self._worker.follow(self.settings, queues, paused)
            return
        self._stop_worker()
        with store.transaction() as connection:
            register_writer(connection, datetime.now(UTC))
        queue.install_queue(store)
        self._worker = Worker(store, self.settings, self._process.perform)
        self._worker.follow(self.settings, queues, paused)
        self._worker_id = self._worker.start()
        if self._only_worker:
            with store.transaction() as connection:
                queue.mark_standalone(connection, self._worker_id)

    def _queues(self, *, scheduled: bool) -> list[str]:
        """Returns the queues that this process serves. Without `scheduled` it serves only orders."""
        if self._only_orders:
            return [queue.ORDERED_READING, queue.ORDERED]
        dreaming = [queue.ORDERED, *([queue.SCHEDULED] if scheduled else [])]
        if self._only_worker:
            return dreaming
        own = queue.queue_of_host(socket.gethostname())
        reading = [queue.ORDERED_READING, *([queue.SCHEDULED_READING, own] if scheduled else [])]
        return reading if self.settings.cluster.enabled else reading + dreaming

    def _on_time(self, phase: queue.Phase) -> None:
        """Queues the phase. APScheduler calls this in its own thread, at each time of the phase's cron line."""
        try:
            if (store := self.store) and not self.problem:
                with store.transaction() as connection:
                    queue_if_due(connection, self.settings, phase, datetime.now(UTC))
        except Exception as error:
            self._log.warning(f"{phase} is left to catch up", reason=describe(error))

    def _pulse(self) -> bool:
        """Shows that the loop lives, and takes up a changed config. Returns whether to go on."""
        self.last_pulse = time.monotonic()
        if self.last_pulse >= self._next_watchdog:
            self._next_watchdog = self.last_pulse + _WATCHDOG_SECONDS
            tell_systemd("WATCHDOG=1")
        # An edit counts once it has settled: an editor may empty or remove the file before it writes.
        state = _state_of(self._config_path)
        if self._reload_asked or (state != self._config_seen and state and abs(time.time() - state[0]) > 1):
            self._reload_asked, self._config_seen = False, state
            self._had_config |= state is not None
            self._reload()
        return not self._stopping

    def _reload(self) -> None:
        try:
            settings = load_settings(self._config_path, required=self._had_config)
            settings = _for_worker(settings) if self._only_worker else settings
            if settings.cluster.enabled != self.settings.cluster.enabled:
                raise UsageError("a change of cluster.enabled needs a restart")
            self._apply(settings)
        except UsageError as error:
            self.config_problem = str(error)
            self._log.error("the new settings are wrong, so the old ones stay", reason=str(error))
            notify(self.settings.notify, outcome="failed", reason=f"the old settings stay: {error}")
        else:
            self._log.info("settings reloaded", enabled=self.settings.enabled)

    def _apply(self, settings: Settings) -> None:
        self.settings, self.config_problem = settings, None
        configure_logs(settings.log.level or ("warning" if self._only_orders else "info"), settings.log.format)
        self._scheduler.remove_all_jobs()
        for phase in phases_of(settings) if self._schedules else ():
            self._scheduler.add_job(self._on_time, trigger_of(settings, phase), [phase], id=phase)
        self.wake()

    def _set_problem(self, problem: str | None) -> None:
        before, self.problem = self.problem, problem
        if problem and problem != before:
            self._log.error("cannot work, and will keep trying", reason=problem)
            if before in (None, "starting"):
                notify(self.settings.notify, outcome="failed", reason=problem)
        elif not problem and before not in (None, "starting"):
            self._log.info("working again")

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None
        self._process.end_if_idle(0)

    def _disconnect(self) -> None:
        self._stop_worker()
        self.store = None
        try:
            self._connection.close()
        except Exception as error:
            self._log.error("could not close the store", reason=describe(error))

    def _on_hangup(self, *_: object) -> None:
        self._reload_asked = True

    def _on_stop(self, number: int, _: object) -> None:
        self._stopping = True
        if self._worker:
            # The job's process may have had the signal too, and its end must not count as a failure.
            self._worker.follow(self.settings, [], None)
        signal.signal(number, signal.SIG_DFL)  # A second one ends the service at once.


def _for_worker(settings: Settings) -> Settings:
    """Returns the settings as `dreamd worker` uses them: it is part of a cluster, and keeps no files."""
    if not settings.database.url:
        raise UsageError("a worker needs an external Postgres, which it shares with `dreamd run`; set database.url")
    cluster = settings.cluster.model_copy(update={"enabled": True, "files": False})
    return settings.model_copy(update={"cluster": cluster})


def _state_of(path: Path) -> tuple[float, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime, status.st_size, status.st_ino
