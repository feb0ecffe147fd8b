"""Keeps this host's files up to date with what dreams and people have done on other hosts."""

import json
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from sqlalchemy import BigInteger, cast, func, select

from dreamd.actions.inbox import refresh
from dreamd.app import App
from dreamd.config.home import Home
from dreamd.dream.gates import Stamp
from dreamd.errors import describe
from dreamd.publish.files import drop_kept_copies, unpublish
from dreamd.store.scopes import scopes_from
from dreamd.store.tables import renames, runs

_RETRY_SECONDS = 300
_TURN_SECONDS = 10
# Looking for changes may take this share of the time, however large the store grows.
_SHARE_OF_TIME = 0.02
# Ids are not committed in order, so the highest would miss a long dream. Their sum changes whenever any run ends.
_VERSIONS = (
    select(
        runs.c.person,
        cast(func.sum(runs.c.id), BigInteger),
        func.coalesce(func.max(runs.c.id).filter(runs.c.kind == "purge"), 0),
    )
    .where(runs.c.seconds.is_not(None))
    .group_by(runs.c.person)
)


class Mirror:
    def __init__(self, home: Home) -> None:
        self._path = home.private_folder("locks") / "mirrored.json"
        self._shown: dict[str, list[int]] = {}
        """For each person, the version of the store that the files show, and the last purge in it."""
        with suppress(OSError, ValueError, TypeError):
            self._shown = dict(json.loads(self._path.read_bytes()))
        self._next_look = 0.0
        self._retry_at: dict[str, float] = {}

    def catch_up(self, app: App, go_on: Callable[[], bool]) -> list[str]:
        """Returns what has newly gone wrong."""
        if (started := time.monotonic()) < self._next_look:
            return []
        with app.store.transaction() as connection:
            versions = {person: [version, purge] for person, version, purge in connection.execute(_VERSIONS)}
        self._next_look = started + (time.monotonic() - started) / _SHARE_OF_TIME
        behind = [person for person in versions if versions[person] != self._shown.get(person)]
        due = [person for person in behind if self._retry_at.get(person, 0) <= started]
        news = []
        for person in due:
            if not go_on() or time.monotonic() - started > _TURN_SECONDS:
                self._next_look = 0
                break
            try:
                problems = _show(app, person, purged=versions[person][1] != self._shown.get(person, [0, 0])[1])
            except Exception as error:
                problems = [describe(error)]
            if problems:
                structlog.get_logger().error("files are out of date", scope=person, reason="; ".join(problems))
                news += [] if person in self._retry_at else problems
                self._retry_at[person] = started + _RETRY_SECONDS
            else:
                self._shown[person] = versions[person]
                self._retry_at.pop(person, None)
        if due:
            self._path.write_text(json.dumps(self._shown))
        return news


def _show(app: App, person: str, *, purged: bool) -> list[str]:
    with app.store.transaction() as connection:
        scopes = scopes_from(connection, person)
        renamed = set(connection.scalars(select(renames.c.old).where(renames.c.person == person))) - {*scopes}
        for stamp in (Stamp(app.settings, app.home, scope) for scope in scopes):
            stamp.write(stamp.read(connection))
    for scope in sorted(renamed, reverse=True):
        if app.home.scope_folder(scope).exists():
            unpublish(app.home, scope)
    # An act on a person who has only projects leaves files too.
    if person not in scopes and (app.home.scope_folder(person) / "MEMORY.md").exists():
        scopes.insert(0, person)
    problems = [problem for scope in scopes for problem in refresh(app, scope)]
    for scope in scopes if purged else ():
        drop_kept_copies(app.home, scope)
    return list(dict.fromkeys(problems))
