"""The mtime of .last-dream is the time gate."""

import os
from datetime import UTC, datetime

from dreamd.config.home import Home
from dreamd.errors import DreamdError

_NAME = ".last-dream"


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
