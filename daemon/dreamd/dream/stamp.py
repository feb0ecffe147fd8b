"""The mtime of .last-dream is the time gate. In a cluster the runs table is, and the file only shows it."""

import os
import socket
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.store.runs import Run, last_success

_NAME = ".last-dream"


@dataclass(frozen=True)
class Stamp:
    settings: Settings
    home: Home
    scope: str

    def read(self, connection: Connection) -> datetime | None:
        if not self.settings.cluster.enabled:
            return self.on_disk()
        last = last_success(connection, self.scope)
        return _stamp_of(last) if last else None

    def on_disk(self) -> datetime | None:
        return read_stamp(self.home, self.scope)

    def write(self, time: datetime | None) -> None:
        if self.settings.keeps_files:
            write_stamp(self.home, self.scope, time)

    def recover(self, connection: Connection, *, after_a_kill: bool) -> None:
        """Sets it from the runs table where the file cannot be right."""
        if not self.settings.keeps_files:
            return
        stamp, last = self.on_disk(), last_success(connection, self.scope)
        if after_a_kill or not stamp or (last and last.host != socket.gethostname() and _stamp_of(last) > stamp):
            self.write(_stamp_of(last) if last else None)


def _stamp_of(run: Run) -> datetime:
    return run.scheduled_at or run.started_at


def read_stamp(home: Home, scope: str) -> datetime | None:
    try:
        return datetime.fromtimestamp((home.scope_folder(scope) / _NAME).stat().st_mtime, UTC)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_stamp(home: Home, scope: str, time: datetime | None) -> None:
    path = home.scope_folder(scope) / _NAME
    if read_stamp(home, scope) == time:
        return
    try:
        if time is None:
            path.unlink()
        else:
            home.private_folder("memory", *scope.split("/"))
            path.touch()
            os.utime(path, (time.timestamp(), time.timestamp()))
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error
