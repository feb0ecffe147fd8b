"""Keeps the prepared answers to `dreamd context` up to date."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path

from filelock import FileLock

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.publish.context import prompt_for
from dreamd.publish.prepared import file_of, prepared_folder
from dreamd.scopes import DEFAULT_SCOPE, lineage
from dreamd.store.database import Store
from dreamd.store.renames import renamed_scopes
from dreamd.store.scopes import known_checkouts, known_scopes


def prepare_contexts(store: Store, settings: Settings, home: Home, changed: str | None = None) -> None:
    """Those that are missing, and those of the scope that has changed and the scopes below it."""
    if settings.database.url or store.is_dry_run:
        return
    folder = prepared_folder(home, settings.fingerprint)
    with FileLock(home.private_folder("locks") / "prepare.lock"), store.transaction() as connection:
        for other in folder.parent.glob("*"):
            if other != folder:
                shutil.rmtree(other)
        overrides = {str(project.path): project.scope for project in settings.project}
        stored = known_checkouts(connection)
        scopes = (DEFAULT_SCOPE, *known_scopes(connection), *overrides.values(), *stored.values())
        wanted = {file_of(scope): scope for scope in scopes}
        # Dropped first, so that a failure further on leaves a slow answer and not a stale one.
        for path in folder.glob("*"):
            if path.name not in wanted or changed in lineage(wanted[path.name]):
                path.unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        for name, scope in wanted.items():
            if not (folder / name).exists():
                _write(folder / name, prompt_for(connection, settings, scope).text)
        names = {
            "checkouts": [(astuple(checkout), scope) for checkout, scope in stored.items()],
            "overrides": overrides,
            "renamed": renamed_scopes(connection),
        }
        _write(folder / "scopes.json", json.dumps(names))


def drop_prepared(home: Home, scopes: Iterable[str]) -> None:
    """Before a commit, so that a kill after it cannot leave a stale answer."""
    for name in map(file_of, scopes):
        for pattern in (name, name.removesuffix(".txt") + "+*"):
            for path in prepared_folder(home, "").glob(f"*/{pattern}"):
                path.unlink(missing_ok=True)


def _write(path: Path, text: str) -> None:
    unfinished = path.with_name(".new")
    unfinished.write_bytes(text.encode())
    unfinished.replace(path)
