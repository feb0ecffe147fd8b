"""The service's main loop: signals, reloads, and one job at a time."""

import signal
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from dreamd.config.home import Home
from dreamd.config.load import load_settings
from dreamd.config.schema import Settings
from dreamd.dream.notify import notify
from dreamd.errors import DreamdError, UsageError, describe
from dreamd.logs import configure_logs
from dreamd.service.agenda import PHASES, Job, trigger_of
from dreamd.service.child import perform_in_child
from dreamd.service.jobs import Failure, perform, work_next
from dreamd.service.orders import fulfil, work_order
from dreamd.service.systemd import tell_systemd
from dreamd.store.database import Store, open_store
from dreamd.store.orders import Order
from dreamd.store.pause import paused_since
from dreamd.store.writers import register_writer, require_newest

_PULSE_SECONDS = 0.25
# Timers stand still while a laptop sleeps, and retries have no cron. This is how soon both are noticed.
_LOOK_SECONDS = 15
_WATCHDOG_SECONDS = 5
_STALLED_SECONDS = 180


class Service:
    def __init__(self, settings: Settings, home: Home, config_path: Path, *, only_orders: bool = False) -> None:
        self.settings, self.home, self._only_orders = settings, home, only_orders
        self.store: Store | None = None
        self.problem: str | None = "starting"
        """Why it cannot work just now."""
        self.config_problem: str | None = None
        self.last_pulse = time.monotonic()
        self._config_path, self._config_seen = config_path, _state_of(config_path)
        self._had_config = self._config_seen is not None
        self._stopping = self._reload_asked = False
        self._woken = True
        self._last_look = self._last_watchdog = 0.0
        self._connection = ExitStack()
        self._connected_with = settings.database
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._log = structlog.get_logger()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self.last_pulse < _STALLED_SECONDS

    def wake(self) -> None:
        """Has it look for work now. Any thread may call this."""
        self._woken = True

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop)
        if not self._only_orders:  # `dreamd web` ends with its terminal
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
                if self._woken or time.monotonic() - self._last_look > self._look_seconds:
                    self._woken, self._last_look = False, time.monotonic()
                    self._look()
                else:
                    time.sleep(min(_PULSE_SECONDS, self._look_seconds))
        finally:
            tell_systemd("STOPPING=1")
            self._scheduler.shutdown(wait=False)
            self._disconnect()
        self._log.info("stopped")

    @property
    def _look_seconds(self) -> float:
        return self.settings.cluster.poll_seconds if self.settings.cluster.enabled else _LOOK_SECONDS

    def _look(self) -> None:
        """Nothing that goes wrong here ends the service."""
        try:
            if self._connected_with != self.settings.database:
                self._disconnect()
            if self.store is None:
                self._connected_with = self.settings.database
                self.store = self._connection.enter_context(open_store(self.settings.database, self.home))
                self._connected(self.store)
            if self._work(self.store):
                self.wake()
            self._set_problem(None)
        except Exception as error:
            self._set_problem(describe(error))
            self._disconnect()

    def _connected(self, store: Store) -> None:
        with store.transaction() as connection:
            register_writer(connection, datetime.now(UTC))

    def _work(self, store: Store) -> bool:
        """Returns whether there was any, and so may be more."""
        scheduled = self._follows_the_schedule(store)
        ordered = work_order(store, datetime.now(UTC), self._fulfil)
        due = scheduled and self._pulse() and work_next(store, self.settings, lambda: datetime.now(UTC), self._perform)
        return ordered or due

    def _follows_the_schedule(self, store: Store) -> bool:
        with store.transaction() as connection:
            require_newest(connection)
            return self.settings.enabled and not (self._only_orders or paused_since(connection))

    def _perform(self, job: Job, now: datetime) -> Failure | None:
        self._set_problem(None)
        go_on = partial(self._may_go_on, None)
        return perform_in_child(partial(perform, job), self.settings, self.home, now, go_on)

    def _fulfil(self, order: Order, scopes: int) -> Failure | None:
        self._set_problem(None)
        go_on, now = partial(self._may_go_on, order), datetime.now(UTC)
        # Reading the sources takes time too, and may bring new scopes.
        return perform_in_child(partial(fulfil, order), self.settings, self.home, now, go_on, dreams=scopes + 2)

    def _may_go_on(self, order: Order | None) -> bool:
        """A pause stops any job, but a dream may be ordered during one."""
        since = None
        with suppress(DreamdError):
            if self.store:
                with self.store.transaction() as connection:
                    since = paused_since(connection)
        if order:
            return self._pulse() and not (since and since > order.placed_at)
        return self._pulse() and self.settings.enabled and not since

    def _pulse(self) -> bool:
        """Shows that the loop lives and takes up a changed config. Returns whether to go on."""
        self.last_pulse = time.monotonic()
        if self.last_pulse - self._last_watchdog > _WATCHDOG_SECONDS:
            self._last_watchdog = self.last_pulse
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
            self._apply(self._accepted(load_settings(self._config_path, required=self._had_config)))
        except UsageError as error:
            self.config_problem = str(error)
            self._log.error("the new settings are wrong, so the old ones stay", reason=str(error))
            notify(self.settings.notify, outcome="failed", reason=f"the old settings stay: {error}")
        else:
            self._log.info("settings reloaded", enabled=self.settings.enabled)

    def _accepted(self, settings: Settings) -> Settings:
        if settings.cluster.enabled != self.settings.cluster.enabled:
            raise UsageError("a change of cluster.enabled needs a restart")
        return settings

    def _apply(self, settings: Settings) -> None:
        self.settings, self.config_problem, self._woken = settings, None, True
        configure_logs(settings.log.level or ("warning" if self._only_orders else "info"), settings.log.format)
        self._scheduler.remove_all_jobs()
        for phase in PHASES:
            self._scheduler.add_job(self.wake, trigger_of(settings, phase), id=phase)

    def _set_problem(self, problem: str | None) -> None:
        before, self.problem = self.problem, problem
        if problem and problem != before:
            self._log.error("cannot work, and will keep trying", reason=problem)
            if before in (None, "starting"):
                notify(self.settings.notify, outcome="failed", reason=problem)
        elif not problem and before not in (None, "starting"):
            self._log.info("working again")

    def _disconnect(self) -> None:
        self.store = None
        try:
            self._connection.close()
        except Exception as error:
            self._log.error("could not close the store", reason=describe(error))

    def _on_hangup(self, *_: object) -> None:
        self._reload_asked = True

    def _on_stop(self, number: int, _: object) -> None:
        self._stopping = True
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once


def _state_of(path: Path) -> tuple[float, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime, status.st_size, status.st_ino
