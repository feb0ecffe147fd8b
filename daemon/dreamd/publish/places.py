"""What a target may show, and how much: both follow from where its file lies and who reads it."""

import os
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from dreamd.config.schema import Settings
from dreamd.config.targets import Target
from dreamd.directories import ProjectMap, project_root
from dreamd.publish.rewrite import real_path
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store.scope_list import known_checkouts, present_name


@dataclass(frozen=True)
class Cap:
    most_bytes: int | None = None
    most_characters: int | None = None
    most_lines: int | None = None

    def admits(self, content: bytes) -> bool:
        # The agents that count characters are JavaScript, which counts UTF-16 units.
        characters = len(content.decode(errors="replace").encode("utf-16-le")) // 2
        sizes = (len(content), characters, len(content.splitlines()))
        caps = (self.most_bytes, self.most_characters, self.most_lines)
        return all(cap is None or size <= cap for size, cap in zip(sizes, caps, strict=True))


_CLAUDE_INDEX = Cap(most_bytes=25_000, most_lines=200)
_OPENCLAW = Cap(most_characters=20_000)
_BY_NAME = {
    "agents.md": Cap(most_bytes=32_768),
    "agents.override.md": Cap(most_bytes=32_768),
    "claude.md": Cap(most_characters=40_000),
    "claude.local.md": Cap(most_characters=40_000),
    "memory.md": _OPENCLAW,
}


@dataclass(frozen=True)
class Place:
    path: Path
    scope: str
    project_only: bool
    caps: tuple[Cap, ...]
    """One for each name of the file, since CLAUDE.md is often a link to AGENTS.md."""
    contested: bool
    """Another target names the same file, and wants other memories in it."""

    @property
    def withheld(self) -> bool:
        return self.project_only and self.scope == person_of(self.scope)

    def admits(self, content: bytes) -> bool:
        return all(cap.admits(content) for cap in self.caps)


def places_of(connection: Connection, settings: Settings) -> list[Place]:
    """One for each file, however many targets name it."""
    if not settings.target:
        return []
    projects = ProjectMap(known_checkouts(connection), {str(each.path): each.scope for each in settings.project})
    by_file: dict[Path, list[Target]] = {}
    for target in settings.target:
        by_file.setdefault(real_path(target.path), []).append(target)
    places = []
    for real, targets in by_file.items():
        wishes = [
            (
                present_name(connection, target.scope or _default_scope(target.path, projects)),
                is_in_repository(target.path) and not target.personal,
            )
            for target in targets
        ]
        caps = tuple(_cap(target, name) for target in targets for name in (target.path, real))
        places.append(Place(targets[0].path, *wishes[0], caps, contested=len(set(wishes)) > 1))
    return places


def is_in_repository(path: Path) -> bool:
    """By its name or by its real place. A repository of dotfiles counts, since it is pushed like any other."""
    folders = {*path.parents, *real_path(path.parent).parents, real_path(path.parent), *real_path(path).parents}
    return any(os.path.lexists(folder / ".git") for folder in folders)


def _default_scope(path: Path, projects: ProjectMap) -> str:
    if _is_claude_index(path):
        return projects.scope_of(projects.resolve(path.parent.parent.name)) or DEFAULT_SCOPE
    real = real_path(path)
    folders = [path.parent, real.parent]
    named_root, real_root = (real_path(Path(project_root(str(folder)))) for folder in folders)
    if named_root != real_root and is_in_repository(real):
        folders = [real.parent]  # a link must not carry one project's memories into another's repository
    scopes = (projects.scope_of(str(folder)) or DEFAULT_SCOPE for folder in folders)
    return next((scope for scope in scopes if scope != DEFAULT_SCOPE), DEFAULT_SCOPE)


def _cap(target: Target, name: Path) -> Cap:
    usual = _BY_NAME.get(name.name.lower(), Cap())
    if _is_claude_index(name):
        usual = _CLAUDE_INDEX
    elif os.path.lexists(name.parent / "SOUL.md"):
        usual = _OPENCLAW
    # A size in either unit stands for the reader's, or it could never be raised.
    sized = Cap(target.max_bytes, target.max_characters) if target.max_bytes or target.max_characters else usual
    return Cap(sized.most_bytes, sized.most_characters, target.max_lines or usual.most_lines)


def _is_claude_index(path: Path) -> bool:
    return path.match("projects/*/memory/MEMORY.md")
