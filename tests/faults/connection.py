"""A connection to an external Postgres that drops in the middle of a dream."""

import itertools
import os
import random
from pathlib import Path
from typing import get_args, get_type_hints

from checks import judge, moment
from command import Command
from proxy import Cut, Proxy
from scene import Scene
from state import rows_of
from tally import Tally

from dreamd.api import Client, connect

_ANYWHERE, *_AT_COMMIT = get_args(get_type_hints(Cut)["where"])


def run(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    traffic = {scene: _undisturbed(scene) for scene in scenes}
    places = itertools.cycle([*reversed(_AT_COMMIT), *[_ANYWHERE] * 4])
    for number, scene, where in zip(range(1, count + 1), itertools.cycle(scenes), places):
        before_the_dreams_own = traffic[scene].commits_before_the_ledger
        its_own = number <= len(_AT_COMMIT) or chance.random() < 0.5
        if where == _ANYWHERE:
            place = chance.randrange(traffic[scene].passed)
        else:
            place = before_the_dreams_own if its_own else chance.randrange(traffic[scene].commits)
        cut = Cut(where, place, stays_down=chance.random() < 0.5)
        trial = f"cut {number} ({scene.name}, {cut})"
        scene.reset()
        # The server stays up throughout, as an external one does, with whatever the cut left in it.
        with connect(scene.home, scope="me") as client:
            dream, proxy = _dream_through_proxy(scene, client, cut)
            left = judge(scene, dream, tally, trial)
        if not proxy.has_cut or not left:
            tally.count("misses, not counted", "dream already finished")
            continue
        if where != _ANYWHERE and place == before_the_dreams_own:
            where += " (the dream's own)"
            if (left.memory == scene.after.memory) != where.startswith("after"):
                tally.violated(trial, ["memory does not follow whether COMMIT reached the server"])
        tally.count("cuts", where)
        tally.count("afterwards the server was", "unreachable" if cut.stays_down else "reachable")
        tally.count("it stopped", moment(scene, dream, left))
    if not tally.counts["cuts"]:
        tally.violated("connection", ["no cut hit a live dream"])


def _undisturbed(scene: Scene) -> Proxy:
    scene.reset()
    with connect(scene.home, scope="me") as client:
        dream, proxy = _dream_through_proxy(scene, client, None)
    if dream.status:
        raise RuntimeError(f"the dream through the proxy failed: {dream.last_words}")
    return proxy


def _dream_through_proxy(scene: Scene, client: Client, cut: Cut | None) -> tuple[Command, Proxy]:
    # The socket's folder may be relative to the data's.
    folders = (rows_of(client, f"SHOW {name}")[0][0] for name in ("data_directory", "unix_socket_directories"))
    proxy = Proxy(str(Path(*folders, ".s.PGSQL.5432")), cut)
    url = f"postgresql://dreamd@127.0.0.1:{proxy.port}/postgres?sslmode=disable&gssencmode=disable"
    dream = scene.dream(lambda: os.environ.update(DREAMD_DATABASE__URL=url))
    with proxy:  # after the fork, which must not hold the connections open
        return dream.finish(), proxy
