"""Takes working directories to scopes."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.schema import Project
from dreamd.directories import nearest, project_root, scope_of
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.store.scope_list import project_scopes
from dreamd.store.tables import projects

_A_HOME = re.compile(r"(?:[A-Za-z]:)?(?:/(?:home|Users)/[^/]+|/root|/tmp|/)?")


class Projects:
    def __init__(self, overrides: Sequence[Project], stored: dict[str, str] | None = None) -> None:
        self._overrides = {str(project.path): project.scope for project in overrides}
        self._scopes = stored or {}
        self._unsaved: dict[str, str] = {}
        self._assigned: dict[str, str] = {}

    @classmethod
    def load(cls, connection: Connection, overrides: Sequence[Project]) -> "Projects":
        return cls(overrides, project_scopes(connection))

    def save(self, connection: Connection) -> None:
        for directory, scope in self._unsaved.items():
            row = insert(projects).values(person=DEFAULT_SCOPE, directory=directory, scope=scope)
            connection.execute(row.on_conflict_do_nothing())
        self._unsaved.clear()

    def assign(self, directory: str) -> str:
        """The scope of a session's directory, which gets a new one if it is a new project."""
        if directory not in self._assigned:
            self._assigned[directory] = self._assign(directory)
        return self._assigned[directory]

    def _assign(self, directory: str) -> str:
        directory = str(PurePosixPath(directory.replace("\\", "/")))
        if directory not in self._scopes:
            root = project_root(directory)
            if _A_HOME.fullmatch(root) or root == str(Path.home()):
                return nearest(self._overrides, directory) or DEFAULT_SCOPE
            scope = nearest(self._overrides, root) or self._scopes.get(root) or self._unused_scope(root)
            # The directory is kept as well as its root, because a worktree may be gone by the next reading.
            self._unsaved |= {root: scope, directory: scope}
            self._scopes |= self._unsaved
        return nearest(self._overrides, directory) or self._scopes[directory]

    def known(self, directory: Path) -> str:
        """The scope for a command run in this directory."""
        return scope_of(directory, self._scopes, self._overrides)

    def _unused_scope(self, root: str) -> str:
        letters = unicodedata.normalize("NFKD", PurePosixPath(root).name).encode("ascii", "ignore").decode().lower()
        name = re.sub(r"[^a-z0-9._-]+|\.(?=md)", "-", letters).strip(".-")[:80]
        name = name or f"project-{hashlib.sha256(root.encode()).hexdigest()[:6]}"
        taken = {*self._scopes.values(), *self._overrides.values()}
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(scope for name in names if (scope := f"{DEFAULT_SCOPE}/{name}") not in taken)
