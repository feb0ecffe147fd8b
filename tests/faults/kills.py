"""SIGKILL for dreamd, the embedded Postgres or both, in the middle of a dream."""

import itertools
import math
import random
import signal
import time
from contextlib import suppress

import psutil
from checks import judge, moment
from command import Command
from scene import Scene
from tally import Tally

_VICTIMS = ("dreamd", "postmaster", "backend", "dreamd", "everything", "backend", "dreamd", "postmaster", "dreamd")
_ONE_UNSEEN_FOR = 5


def run(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    """Makes `count` kills and inspects each, then a fifth as many that go straight to the next dream."""
    hits, wanted = 0, count + math.ceil(count / _ONE_UNSEEN_FOR)
    for number, scene, victim in zip(range(1, 3 * wanted + 10), itertools.cycle(scenes), itertools.cycle(_VICTIMS)):
        scene.reset()
        step, delay = scene.random_step(chance), chance.choice((0, chance.uniform(0, 0.003)))
        if chance.random() < 0.05:
            step, delay = 0, chance.uniform(0, 0.1)  # while the server starts
        if number == 1:  # so that even the shortest run would see half a commit
            step, delay = (scene.begins + scene.commits) // 2, 0
        dream = scene.dream()
        dream.reach(step)
        time.sleep(delay)
        killed = _strike(dream, victim)
        landed = dream.steps_so_far()
        dream.finish()
        hit = killed and landed < len(scene.steps) and (victim != "dreamd" or dream.status == -signal.SIGKILL)
        trial = f"kill {number} ({victim}, {scene.name}, step {landed}: {dream.steps[landed - 1 : landed]})"
        left = judge(scene, dream, tally, trial, looks_first=hits < count)
        if not hit:
            tally.count("misses, not counted", "dream already finished" if killed else "no such process yet")
        elif hits >= count:
            tally.count("further kills, with the next dream first to touch the home", victim)
        else:
            tally.count("kills of a live dream", victim)
            if left:
                tally.count("it stopped", moment(scene, dream, left))
        hits += hit
        if hits == wanted:
            return
    tally.violated("kills", [f"only {hits} of {wanted} kills hit a live dream"])


def _strike(dream: Command, victim: str) -> bool:
    """Kills the victim. Only the dream's own descendants are touched, since it starts the server itself."""
    processes: list[psutil.Process] = []
    if victim != "dreamd":
        with suppress(psutil.Error):
            processes = _postgres_of(dream, victim)
    if victim in ("dreamd", "everything"):
        dream.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return bool(processes) or victim in ("dreamd", "everything")


def _postgres_of(dream: Command, victim: str) -> list[psutil.Process]:
    # It is held still, or it would run far past the chosen step while the processes are listed.
    process = psutil.Process(dream.pid)
    process.suspend()
    try:
        found = [each for each in process.children(recursive=True) if each.name() == "postgres"]
        if victim == "postmaster":
            return [each for each in found if each.parent() not in found]
        if victim == "backend":
            return [each for each in found if "[local]" in " ".join(each.cmdline())][:1]
        return found
    finally:
        process.resume()
