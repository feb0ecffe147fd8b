"""SIGKILL for dreamd, the embedded Postgres or both, in the middle of a dream.

A night is struck up to five times: each dream takes up what the last one left, and is killed in a later phase. One more
dream must then finish the night.
"""

import itertools
import random
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache

import psutil
from checks import after_the_fault, after_the_next_dream, moment, of_the_command
from command import Command
from payments import Payments
from scene import Scene
from state import read_state
from tally import Tally

from dreamd.api import DreamdError, connect

_VICTIMS = ("dreamd", "postmaster", "dreamd", "everything", "dreamd", "backend", "dreamd")
_PHASES = ("light", "REM", "deep", "publishing")
_MOST_A_NIGHT, _ONE_NIGHT_UNSEEN_IN, _ONE_WITHOUT_MODEL_FOR = 5, 5, 20


def run(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    """Makes `count` kills of dreams with a chat model, and a few more of dreams without."""
    no_model, chat_model = scenes
    _Killer(no_model, chance, tally, "kills with no model").run(max(2, count // _ONE_WITHOUT_MODEL_FOR))
    _Killer(chat_model, chance, tally, "kills with a chat model").run(count)


class _Killer:
    def __init__(self, scene: Scene, chance: random.Random, tally: Tally, heading: str) -> None:
        self._scene, self._chance, self._tally, self._heading = scene, chance, tally, heading
        self._victims, self._hits = itertools.cycle(_VICTIMS), 0

    def run(self, count: int) -> None:
        scene = self._scene
        for night in range(1, 2 * count + 10):
            drawn = sorted(self._random_step() for _ in range(self._chance.randint(2, 2 * _MOST_A_NIGHT)))
            steps = [
                self._chance.choice(list(group))
                for _, group in itertools.groupby(drawn, lambda step: step and scene.phases[step - 1])
            ]
            if night == 1:  # so that even the shortest run would see half a commit
                steps = [(scene.begins + scene.commits) // 2]
            trial = f"{scene.name}, night {night}"
            try:
                self._strike_a_night(steps[: min(_MOST_A_NIGHT, count - self._hits)], night, trial)
            except DreamdError as error:
                self._tally.violated(trial, [f"the store does not open unaided: {error}"])
            if self._hits == count:
                return
        self._tally.violated("kills", [f"only {self._hits} of {count} kills hit a live dream"])

    def _strike_a_night(self, steps: Sequence[int], night: int, trial: str) -> None:
        scene, tally, payments, with_transcript = self._scene, self._tally, Payments(self._tally), True
        scene.reset()
        with ExitStack() as stack:
            # A look starts the database and keeps it running. Without one, that too falls to the next dream.
            client = cache(lambda: stack.enter_context(connect(scene.home, scope="me")))
            for step in steps:
                victim = next(self._victims)
                dream, landed = self._struck_dream(step, victim, with_transcript)
                begun = dream.steps[: landed or 0]
                trial += f", {victim} at step {landed} {begun[-1:]}"
                tally.violated(trial, [*of_the_command(dream), *payments.add(scene.endpoint.take_calls(), begun)])
                left = None
                if night % _ONE_NIGHT_UNSEEN_IN:
                    left = read_state(client(), scene.home)
                    tally.violated(trial, after_the_fault(scene, dream, left))
                    # Agents delete transcripts, so what was stored must be enough.
                    with_transcript = left.evidence != scene.after.evidence
                if landed is None:
                    tally.count("misses, not counted", "the dream had ended, or the victim had not started")
                else:
                    self._hits += 1
                    tally.count(f"{self._heading}, by victim", victim)
                    tally.count(f"{self._heading}, by phase", dream.phases[landed - 1] if landed else "starting")
                    tally.count(f"{self._heading}, it stopped", moment(scene, dream, left) if left else "unseen")
                if dream.status == 0:
                    break
            following = scene.dream(with_transcript=with_transcript).finish()
            tally.violated(trial, payments.add(scene.endpoint.take_calls()))
            tally.violated(trial, after_the_next_dream(scene, following, read_state(client(), scene.home)))
        tally.count("nights struck", scene.name)

    def _random_step(self) -> int:
        """Picks a step in one of the phases, around a call, around the commit, or 0 for while the command starts."""
        scene, chance = self._scene, self._chance
        calls = [place for place, step in enumerate(scene.steps, 1) if step == "CALL"]
        aim = chance.random()
        if aim < 0.01:
            return 0
        if aim < 0.2 and calls:
            return chance.choice(calls) + max(0, chance.randint(-3, 12))
        if aim < 0.3:
            return chance.randint(scene.begins, scene.commits + 1)
        if aim < 0.45:
            return scene.random_step(chance)
        wanted = chance.choice(_PHASES)
        return chance.choice([place for place, phase in enumerate(scene.phases, 1) if phase == wanted])

    def _struck_dream(self, step: int, victim: str, with_transcript: bool) -> tuple[Command, int | None]:
        """Returns the ended dream, and how many steps it had begun at the kill. That is None for a miss."""
        scene, chance = self._scene, self._chance
        place = scene.place_of(step) if step else None
        dream = scene.dream(with_transcript=with_transcript, pause_at=place)
        if place:
            dream.wait_for_pause(place)
        dream.steps_so_far()
        if dream.steps[-1:] == ["CALL"] and victim == "dreamd":
            with scene.endpoint.instead_of_answering(dream.kill):
                dream.resume()
                dream.finish()
            return dream, len(dream.steps) if dream.status == -signal.SIGKILL else None
        if not place or chance.random() < 0.5:
            dream.resume()
            time.sleep(chance.uniform(0, 0.003 if place else 0.1))
        is_alive = dream.pause()
        landed = dream.steps_so_far()
        killed = is_alive and _strike(scene, dream, victim)
        dream.resume()
        return dream.finish(), landed if killed else None


def _strike(scene: Scene, dream: Command, victim: str) -> bool:
    """Kills the victim, and returns False if there is no such process."""
    processes: list[psutil.Process] = []
    if victim != "dreamd":
        with suppress(psutil.Error, OSError, ValueError):
            processes = _postgres_of(scene, victim)
    if victim in ("dreamd", "everything"):
        dream.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return bool(processes) or victim in ("dreamd", "everything")


def _postgres_of(scene: Scene, victim: str) -> list[psutil.Process]:
    data = scene.home / "postgres" / "data"
    postmaster = psutil.Process(int((data / "postmaster.pid").read_text().partition("\n")[0]))
    # After a kill the file is stale, and another process may have been given its PID.
    if postmaster.name() != "postgres" or not data.samefile(postmaster.cwd()):
        return []
    if victim == "backend":
        return [each for each in postmaster.children() if "[local]" in " ".join(each.cmdline())][-1:]
    return [postmaster] if victim == "postmaster" else [postmaster, *postmaster.children()]
