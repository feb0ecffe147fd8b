"""One dream over one scope, from light to the published files."""

import os
import time
from dataclasses import dataclass, replace
from datetime import datetime

import structlog
from sqlalchemy import delete

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.deep import deep
from dreamd.dream.light import light
from dreamd.dream.locks import pid_lock
from dreamd.dream.snapshot import take_snapshot
from dreamd.errors import DreamdError
from dreamd.models.embedder import Embedder
from dreamd.publish.diary import diary_entry
from dreamd.publish.files import publish
from dreamd.recall.vectors import fill_vectors
from dreamd.store.database import Store
from dreamd.store.runs import Run, start_run, update_run
from dreamd.store.tables import among, backlog, in_scope

MODE = "no chat model"


@dataclass(frozen=True)
class Night:
    store: Store
    embedder: Embedder
    settings: Settings
    home: Home
    now: datetime

    def dream(self, scope: str) -> Run:
        """A failure is a run with the outcome `failed`, and leaves the backlog for the next dream."""
        with pid_lock(self.home.private_folder("locks"), scope.replace("/", "+"), f"a dream over {scope}"):
            started = time.monotonic()
            with self.store.transaction() as connection:
                run = start_run(connection, scope, MODE, self.now)
            try:
                run, message_ids = self._consolidate(run)
                fill_vectors(self.store, self.embedder)
                publish(self.store, self.settings, self.home, scope)
                with self.store.transaction() as connection:
                    covered = among(backlog.c.message_id, message_ids)
                    connection.execute(delete(backlog).where(in_scope(backlog, scope), covered))
                stamp = self.home.scope_folder(scope) / ".last-dream"
                stamp.touch()
                os.utime(stamp, (self.now.timestamp(),) * 2)
            except DreamdError as error:
                run = replace(run, outcome="failed", reason=str(error))
            with self.store.transaction() as connection:
                run = update_run(
                    connection, run, outcome=run.outcome, reason=run.reason, seconds=time.monotonic() - started
                )
        structlog.get_logger().info("dream ended", run=run.id, scope=scope, outcome=run.outcome)
        return run

    def preview(self, scope: str) -> tuple[Run, str]:
        """The run and its diary entry, with no file written. For a store that keeps nothing."""
        with self.store.transaction() as connection:
            run = start_run(connection, scope, MODE, self.now)
        run, _ = self._consolidate(run)
        with self.store.transaction() as connection:
            return run, diary_entry(connection, run, self.settings.zone)

    def _consolidate(self, run: Run) -> tuple[Run, list[int]]:
        light(self.store, self.embedder, self.settings, run.scope, idle_since=None)
        with self.store.transaction() as connection:
            snapshot = take_snapshot(connection, run.scope)
        return deep(self.store, self.settings, run, snapshot), snapshot.message_ids
