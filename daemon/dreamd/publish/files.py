"""Writes MEMORY.md and DREAMS.md, whole or not at all, and only when they are out of date."""

import os
from pathlib import Path

from filelock import FileLock

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.publish.diary import diary_runs, diary_text
from dreamd.recall.context import context_for
from dreamd.scopes import lineage
from dreamd.store.database import Store
from dreamd.store.scope_list import known_scopes


def publish(store: Store, settings: Settings, home: Home, scope: str) -> None:
    """The scope's files, and the MEMORY.md of each scope below it, which shows its memories too."""
    # Reading under the lock keeps a slow writer from putting older memory over newer.
    with FileLock(home.private_folder("locks") / "publish.lock"), store.transaction() as connection:
        most = settings.retention.diary_entries
        runs = diary_runs(connection, scope, limit=most + 1)
        diary = diary_text(connection, scope, runs[:most], settings.zone)
        diary += "\n`dreamd diary` has the older entries.\n" if runs[most:] else ""
        _write(home, scope, "MEMORY.md", context_for(connection, settings, scope).text, keep_previous=True)
        _write(home, scope, "DREAMS.md", diary)
        for other in known_scopes(connection):
            if other != scope and scope in lineage(other):
                _write(home, other, "MEMORY.md", context_for(connection, settings, other).text, keep_previous=True)


def _write(home: Home, scope: str, name: str, text: str, *, keep_previous: bool = False) -> None:
    path = home.scope_folder(scope) / name
    try:
        home.private_folder("memory", *scope.split("/"))
        previous = path.read_bytes() if path.exists() else None
        if previous == text.encode():
            return
        if keep_previous and previous:
            _replace(path.with_name(f"{name}.previous"), previous)
        _replace(path, text.encode())
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.new")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
