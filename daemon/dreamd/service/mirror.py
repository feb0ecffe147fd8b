"""Keeps this host's files up to date with what dreams and people have done on other hosts."""

import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from pydantic import TypeAdapter

from dreamd.actions.inbox import refresh
from dreamd.app import App
from dreamd.dream.gates import stamp_from_runs, write_stamp
from dreamd.dream.recording import notify
from dreamd.errors import describe
from dreamd.files import write_file
from dreamd.publish.files import drop_kept_copies, unpublish
from dreamd.scopes import person_of
from dreamd.service.jobs import MOST_PROBLEMS
from dreamd.store.queue import count_standalone_workers
from dreamd.store.renames import renamed_scopes
from dreamd.store.scopes import scopes_from
from dreamd.store.statistics import versions_by_person

_RETRY_SECONDS = 300
_TURN_SECONDS = 10
# Looking for changes may take this share of the time, however large the store grows.
_SHARE_OF_TIME = 0.02
_VERSIONS = TypeAdapter(dict[str, tuple[int, int]])


class Mirror:
    def __init__(self) -> None:
        self._shown: dict[str, tuple[int, int]] = {}
        """This holds for each person the version of the store that the files show, and the last purge in it."""
        self._next_look = 0.0
        self._retry_at: dict[str, float] = {}

    def update(self, app: App, go_on: Callable[[], bool]) -> None:
        """Rewrites the files that are behind, even during a pause, since a purge elsewhere must reach them."""
        if not app.settings.keeps_files or (started := time.monotonic()) < self._next_look:
            return
        with app.store.transaction() as connection:
            cluster = app.settings.cluster
            if not (cluster.enabled or count_standalone_workers(connection, cluster.stalled_seconds)):
                return
            versions = versions_by_person(connection)
        self._next_look = started + (time.monotonic() - started) / _SHARE_OF_TIME
        path = app.home.private_folder("locks") / "mirrored.json"
        with suppress(OSError, ValueError):
            self._shown = self._shown or _VERSIONS.validate_json(path.read_bytes())
        behind = [person for person in versions if versions[person] != self._shown.get(person)]
        due = [person for person in behind if self._retry_at.get(person, 0) <= started]
        news = []
        for person in due:
            if not go_on() or time.monotonic() - started > _TURN_SECONDS:
                self._next_look = 0
                break
            try:
                problems = _show(app, person, purged=versions[person][1] != self._shown.get(person, (0, 0))[1])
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
            write_file(path, _VERSIONS.dump_json(self._shown))
        if news:
            notify(app.settings.notify, outcome="failed", reason=f"files: {'; '.join(news[:MOST_PROBLEMS])}")


def _show(app: App, person: str, *, purged: bool) -> list[str]:
    """Rewrites the person's files, and returns what went wrong."""
    with app.store.transaction() as connection:
        scopes = scopes_from(connection, person)
        renamed = {old for old in renamed_scopes(connection) if person_of(old) == person} - {*scopes}
        for scope in scopes:
            write_stamp(app.home, scope, stamp_from_runs(connection, scope))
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
