"""Keeps one block of memory in each agent's file that the config names."""

from collections.abc import Iterable
from dataclasses import dataclass

import structlog

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.publish.block import Host
from dreamd.publish.places import Place
from dreamd.publish.rewrite import real_path, rewrite
from dreamd.recall.context import context_for
from dreamd.store.database import Store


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
    host = Host.parse(found)
    with store.transaction() as connection:
        whole = context_for(connection, settings, place.scope, shared_only=place.shared_only)
        host = host.with_typed_lines_outside(whole.text)

        def fits(memory: str) -> bool:
            return place.admits(host.holding(memory))

        wanted = len(whole.memories)
        if wanted and fits(whole.text):
            return Draft(host.holding(whole.text), wanted, 0)
        if wanted and fits(""):
            fewer = context_for(connection, settings, place.scope, shared_only=place.shared_only, fits=fits)
            if shown := len(fewer.memories):
                return Draft(host.holding(fewer.text), shown, max(0, wanted - shown))
    # Bare markers keep the place that somebody chose for the block.
    return Draft(host.holding("" if host.inside and fits("") else None), 0, wanted)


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
