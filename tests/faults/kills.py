"""SIGKILL for dreamd, the embedded Postgres or both, in the middle of a dream."""

import itertools
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from checks import judge, moment
from command import Command
from endpoint import Call
from scene import Scene
from tally import Tally

_VICTIMS = ("dreamd", "postmaster", "backend", "dreamd", "everything", "dreamd", "dreamd")
_PHASES = ("light", "REM", "deep", "publishing")
_ONE_UNSEEN_IN, _ONE_WITHOUT_MODEL_FOR = 5, 20


def run(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    """Makes `count` kills of a dream with a chat model, and a few more of one without."""
    no_model, chat_model = scenes
    _kill(no_model, chance, max(2, count // _ONE_WITHOUT_MODEL_FOR), tally, "kills with no model")
    _kill(chat_model, chance, count, tally, "kills with a chat model")


def _kill(scene: Scene, chance: random.Random, count: int, tally: Tally, heading: str) -> None:
    hits = 0
    for number, victim in zip(range(1, 3 * count + 10), itertools.cycle(_VICTIMS)):
        scene.reset()
        if victim == "dreamd" and scene.calls and number > 1 and chance.random() < 0.05:
            dream = _killed_in_a_call(scene, chance.randint(1, len(scene.calls)))
            killed, landed = True, dream.steps_so_far()
        else:
            # The first is aimed so that even the shortest run would see half a commit.
            step = (scene.begins + scene.commits) // 2 if number == 1 else _random_step(scene, chance)
            dream = _paused(scene, step, 0 if number == 1 else chance.choice((0, chance.uniform(0, 0.003))), chance)
            landed = dream.steps_so_far()
            killed = _strike(dream, victim)
        dream.finish()
        calls = scene.endpoint.take_calls()
        hit = killed and landed < len(scene.steps) and (victim != "dreamd" or dream.status == -signal.SIGKILL)
        trial = f"kill {number} ({victim}, {scene.name}, step {landed}: {dream.steps[landed - 1 : landed]})"
        # Now and then the next dream is the first to touch the home, and has to start the database itself.
        left = judge(scene, dream, tally, trial, looks_first=number % _ONE_UNSEEN_IN != 0)
        _count_repeats(calls, scene.endpoint.take_calls(), dream.steps[:landed], tally, trial)
        if not hit:
            tally.count("misses, not counted", "dream already finished" if killed else "no such process yet")
            continue
        tally.count(f"{heading}, by victim", victim)
        tally.count(f"{heading}, by phase", dream.phases[landed - 1] if landed else "starting")
        tally.count(f"{heading}, by what was left", moment(scene, dream, left) if left else "not looked at")
        if (hits := hits + 1) == count:
            return
    tally.violated("kills", [f"only {hits} of {count} kills hit a live dream"])


def _random_step(scene: Scene, chance: random.Random) -> int:
    """Picks a step in one of the phases, around a call, around the commit, or 0 for while the server starts."""
    calls = [place for place, step in enumerate(scene.steps, 1) if step == "CALL"]
    aim = chance.random()
    if aim < 0.02:
        return 0
    if aim < 0.2 and calls:
        return chance.choice(calls) + chance.randint(0, 12)
    if aim < 0.45:
        return scene.random_step(chance)
    wanted = chance.choice(_PHASES)
    return chance.choice([place for place, phase in enumerate(scene.phases, 1) if phase == wanted])


def _paused(scene: Scene, step: int, delay: float, chance: random.Random) -> Command:
    """Starts a dream, and holds it still at the step or `delay` seconds after."""
    dream = scene.dream(pause_at=step)
    if step and dream.reach(step):
        dream.wait_for_pause()
    if delay or not step:
        dream.resume()
        time.sleep(delay if step else chance.uniform(0, 0.1))
        dream.pause()
    return dream


def _killed_in_a_call(scene: Scene, number: int) -> Command:
    """Starts a dream, and kills it when the endpoint has that call and has not answered."""
    endpoint, started = scene.endpoint, threading.Event()

    def answers() -> bool:
        if len(endpoint.calls) != number:
            return True
        started.wait()
        dream.kill()
        return False

    before, endpoint.answers = endpoint.answers, answers
    dream = scene.dream()
    started.set()
    dream.reach(float("inf"))
    endpoint.answers = before
    return dream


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
    dream.resume()
    return bool(processes) or victim in ("dreamd", "everything")


def _postgres_of(dream: Command, victim: str) -> list[psutil.Process]:
    found = [each for each in psutil.Process(dream.pid).children(recursive=True) if each.name() == "postgres"]
    if victim == "postmaster":
        return [each for each in found if each.parent() not in found]
    if victim == "backend":
        return [each for each in found if "[local]" in " ".join(each.cmdline())][:1]
    return found


def _count_repeats(struck: list[Call], following: list[Call], steps: list[str], tally: Tally, trial: str) -> None:
    """Counts the calls that paid for a turn or an edit a second time. `steps` are those begun before the kill.

    One repeat cannot be avoided: that of a call whose reply was not stored yet. The dream gets one transaction to store
    it in, so the kill must have come after the call began and before any step that follows the next COMMIT.
    """
    begun = [place for place, step in enumerate(steps) if step == "CALL"]
    is_open = begun and len(struck) >= len(begun) and "COMMIT" not in steps[begun[-1] : -1]
    unstored = struck[len(begun) - 1] if is_open else None
    paid = Counter[tuple[str, str]]()
    for call in (*struck, *following):
        times = max(paid[call.reading, each] for each in call.about)
        paid.update((call.reading, each) for each in set(call.about))
        if not times:
            tally.count("calls at the endpoint", "paid for once")
        elif times == 1 and unstored and call.about == unstored.about:
            when = "between the reply and its storing" if unstored.answered else "before the reply"
            tally.count("calls at the endpoint", f"repeated after a kill {when}")
        else:
            tally.count("calls at the endpoint", "repeated for no good reason")
            tally.violated(trial, [f"{call.reading} was paid for twice: {call.about}"])
