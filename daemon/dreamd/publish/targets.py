"""Keeps one block of memory in each agent's file that the config names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import structlog
from sqlalchemy import Connection

from dreamd.checkouts import ProjectMap, project_root
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Target
from dreamd.errors import DreamdError
from dreamd.publish.block import TargetFile
from dreamd.publish.context import context_for
from dreamd.publish.rewrite import real_path, rewrite
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.store.database import Store
from dreamd.store.renames import present_name
from dreamd.store.scopes import known_checkouts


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
    shared_only: bool
    caps: tuple[Cap, ...]
    """One for each name of the file, since CLAUDE.md is often a link to AGENTS.md."""
    contested: bool
    """Another target names the same file, and wants other memories in it."""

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


@dataclass(frozen=True)
class Draft:
    content: bytes
    shown: int
    crowded_out: int
    """How many more it would show without the cap."""


def write_targets(store: Store, settings: Settings, home: Home, places: Iterable[Place]) -> list[str]:
    """Tries them all, and gives what went wrong."""
    problems = []
    for place in places:
        try:
            _write(store, settings, home, place)
        except (DreamdError, OSError) as error:
            problems.append(f"could not write the target {place.path}: {cause_of(error)}")
            structlog.get_logger().warning("could not write a target", path=str(place.path))
    return problems


def cause_of(error: DreamdError | OSError) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def require_usable(home: Home, place: Place) -> None:
    real = real_path(place.path)
    if place.contested:
        raise DreamdError("two [[target]] tables name this file, with different scopes or `personal`")
    if any(real.is_relative_to(real_path(folder)) for folder in home.own_folders):
        raise DreamdError("it is one of dreamd's own files")
    # An agent's own folder may not be there yet. A project that has gone is not brought back.
    is_agents = real.parent.name == "memory" or real.parent.name.startswith(".")
    if not (real.parent.is_dir() or (is_agents and real.parent.parent.is_dir())):
        raise DreamdError("its folder does not exist")


def draft(store: Store, settings: Settings, place: Place, found: bytes) -> Draft:
    """What the file should hold, given what it holds."""
    file = TargetFile.parse(found)
    with store.transaction() as connection:
        whole = context_for(connection, settings, place.scope, shared_only=place.shared_only)
        file = file.with_typed_lines_outside(whole.text)

        def fits(memory: str) -> bool:
            return place.admits(file.holding(memory))

        wanted = len(whole.memories)
        if wanted and fits(whole.text):
            return Draft(file.holding(whole.text), wanted, 0)
        if wanted and fits(""):
            fewer = context_for(connection, settings, place.scope, shared_only=place.shared_only, fits=fits)
            if shown := len(fewer.memories):
                return Draft(file.holding(fewer.text), shown, max(0, wanted - shown))
    # Bare markers keep the place that somebody chose for the block.
    return Draft(file.holding("" if file.inside and fits("") else None), 0, wanted)


def _write(store: Store, settings: Settings, home: Home, place: Place) -> None:
    def change(found: bytes) -> bytes:
        new = draft(store, settings, place, found)
        if new.crowded_out and not new.shown:
            structlog.get_logger().warning("the target's size cap leaves no room for memory", path=str(place.path))
        if new.content:
            real_path(place.path).parent.mkdir(mode=0o700, exist_ok=True)
        return new.content

    require_usable(home, place)
    rewrite(place.path, change)
