"""Maps working directories to scopes, and keeps what it learns of them in the store."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from dreamd.checkouts import Checkout, ProjectMap, checkout_at, family_of, is_home, real_path
from dreamd.config.home import Home
from dreamd.config.schema import Project
from dreamd.intake.message import Message
from dreamd.publish.prepared import noted_checkouts
from dreamd.scopes import DEFAULT_SCOPE, LONGEST_SCOPE
from dreamd.store.database import Store
from dreamd.store.renames import renamed_scopes
from dreamd.store.scopes import add_checkout, known_checkouts, lock_checkouts
from dreamd.text.clean import clean

_LONGEST_PATH = 500


class Projects:
    """Gives each project a scope. Without a store, it knows only the projects that it has been asked about."""

    def __init__(self, overrides: Sequence[Project], store: Store | None = None) -> None:
        self.map = ProjectMap({}, {str(project.path): project.scope for project in overrides})
        self._store = store
        self._refreshed = False
        self._scopes: dict[tuple[str, str | None, str], str] = {}
        if store:
            with store.transaction() as connection:
                self.map.known = known_checkouts(connection)

    def working_scope(self, directory: str) -> str:
        """Returns a command's scope. A repository is a project from its first use, and a plain folder is not."""
        if (checkout := self.map.locate(directory)).is_repository:
            self.learn(checkout)
        return self.map.scope_of(directory) or DEFAULT_SCOPE

    def scope_of(self, message: Message) -> str:
        """Returns the scope of the session's directory, unless the session has gone on to another project."""
        if not message.directory:
            return DEFAULT_SCOPE
        if (key := (message.directory, message.moved_to, message.remote)) not in self._scopes:
            start, later = normalized_path(message.directory), normalized_path(message.moved_to or message.directory)
            scope = self.assign(start, message.remote)
            self._scopes[key] = self.assign(later) if later != start and self._has_moved(start, later) else scope
        return self._scopes[key]

    def assign(self, directory: str, remote: str = "") -> str:
        """Returns the scope of a session's directory, which gets a new one if it is a new project."""
        checkout = self.map.locate(directory, remote)
        if not is_home(checkout.directory):
            self.learn(checkout)
        return self.map.scope_of(directory, remote) or DEFAULT_SCOPE

    def catch_up(self, home: Home) -> None:
        """Takes in what the hooks have seen, and what has become of the known checkouts."""
        for note, checkout in noted_checkouts(home):
            self.learn(checkout)
            if self._store and not self._store.is_dry_run:
                note.unlink(missing_ok=True)
        self._refresh()

    def learn(self, checkout: Checkout) -> None:
        """Gives the checkout the scope of its project, which may be a new one."""
        if checkout in self.map.known:
            return
        if not self._refreshed and not self.map.find(checkout):
            self._refresh()
        new = [each for each in family_of(checkout) if each not in self.map.known]
        if not self._store:
            self.map.known |= dict.fromkeys(new, self.map.find(checkout) or self._unused_scope(checkout, ()))
            return
        with self._store.transaction() as connection:
            # Two processes must not give one name to two projects. A dry run would hold the lock to its end.
            if not self._store.is_dry_run:
                lock_checkouts(connection)
            self.map.known = known_checkouts(connection)
            scope = self.map.find(checkout) or self._unused_scope(checkout, renamed_scopes(connection))
            for each in new:
                add_checkout(connection, each, scope)
            self.map.known = known_checkouts(connection)

    def _has_moved(self, start: str, later: str) -> bool:
        """Tells whether the session changed project. Subfolders, submodules and scratch folders are no change."""
        first, second = self.map.locate(start), self.map.locate(later)
        is_below = PurePosixPath(real_path(later)).is_relative_to(first.directory)
        if second.is_repository:
            return not (is_below and first.is_repository)
        is_above = PurePosixPath(first.directory).is_relative_to(second.directory)
        return (is_home(first.directory) or not (is_below or is_above)) and bool(self.map.find(second))

    def _refresh(self) -> None:
        """Learns the remotes and worktrees that known folders have got since, which identify other folders."""
        self._refreshed = True
        for directory in dict.fromkeys([*(each.main for each in self.map.known), *self.map.overrides]):
            if (seen := checkout_at(directory)) and seen.directory == real_path(directory):
                for each in family_of(seen):
                    self.learn(each)

    def _unused_scope(self, checkout: Checkout, retired: Iterable[str]) -> str:
        name = _name_of(checkout)
        # A plain folder may be a part of the project above it or a project of its own. A scope below serves both.
        parent = DEFAULT_SCOPE if checkout.is_repository else self.map.above(checkout)
        if len(f"{parent}/{name}-9999") > LONGEST_SCOPE:
            parent = DEFAULT_SCOPE
        taken = {*self.map.known.values(), *self.map.overrides.values(), *retired}
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(scope for name in names if (scope := f"{parent}/{name}") not in taken)


def normalized_path(directory: str) -> str:
    """Makes a directory, as a transcript gives it, fit for the disk and the store."""
    return str(PurePosixPath(clean(directory)[:_LONGEST_PATH].replace("\\", "/")))


def _name_of(checkout: Checkout) -> str:
    # A folder that is gone may have been a worktree, which is called after its task.
    named = checkout.root or checkout.remote.partition("@")[0] or checkout.directory
    folder = PurePosixPath(re.sub(r"/?\.(?:git|bare)$", "", named)).name
    if re.fullmatch("[0-9a-f]{64}", folder):
        folder = ""
    letters = unicodedata.normalize("NFKD", folder).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9._-]+|\.(?=md)", "-", letters).strip(".-")[:80]
    return name or f"project-{hashlib.sha256(checkout.main.encode()).hexdigest()[:6]}"
