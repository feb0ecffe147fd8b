"""A home on the eve of a dream, and what that dream gives when nothing disturbs it."""

import json
import os
import random
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from command import Command, Place
from endpoint import Endpoint, Json, Shown, serving
from state import State, read_state

from dreamd.api import connect
from dreamd.cli import dreamd

_EVE, _NIGHT = "2026-03-02T03:00:00Z", "2026-03-04T03:00:00Z"
_EARLIER = [
    "Remember that I am allergic to walnuts.",
    "Remember that the retro is on Fridays.",
    "We deploy with Nomad.",
    "Remember that Rafa lives in Porto.",
    "Remember that the dev database port is 5433.",
]
# The dream adds, promotes, reinforces, supersedes, relates and forgets, so that half of it would show.
_TONIGHT = [
    "The retro is on Mondays now.",
    "We deploy with Nomad.",
    "Remember that the test database port is 5434.",
    "Forget that Rafa lives in Porto.",
    "Never push to main without a review.",
    "Remember that invoices go to Odile.",
]
# So small a window makes two batches of tonight's turns, which then share one second reading.
_WINDOW = "context_tokens = 2540\n"


class Scene:
    def __init__(self, folder: Path, endpoint: Endpoint, *, with_model: bool) -> None:
        folder.mkdir()
        self.endpoint, chat_table = endpoint, endpoint.chat_table + _WINDOW if with_model else ""
        self.name, self.home = folder.name, folder / "home"
        self._eve, self._transcript = folder / "eve", _write(folder / "tonight.jsonl", "2026-03-03", _TONIGHT)
        self._eve.mkdir()
        (self._eve / "config.toml").write_text(f'timezone = "UTC"\n[gates]\nmin_sessions = 1\n{chat_table}')
        earlier = _write(folder / "earlier.jsonl", "2026-03-01", _EARLIER)
        # In this process, so that every fork starts with the modules and the embedder loaded.
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            dreamd(["--home", str(self._eve), "--now", _EVE, "dream", str(earlier)], standalone_mode=False)
        self.reset()
        self.before = self.look()
        self.reset()
        undisturbed = self.dream().finish()
        self.after, self.steps, self.phases = self.look(), undisturbed.steps, undisturbed.phases
        self.calls = endpoint.take_calls()
        if with_model and [call.reading for call in self.calls] != ["REM", "REM", "the second reading"]:
            raise RuntimeError(f"the undisturbed dream did not read two batches: {self.calls}")
        if undisturbed.status or self.after.memory_file == self.before.memory_file:
            raise RuntimeError(f"the undisturbed dream changed nothing: {undisturbed.last_words}")
        self._find_landmarks()

    def _find_landmarks(self) -> None:
        """Notes how many steps have begun at each notable point of the dream."""

        def places(start: str) -> list[int]:
            return [place for place, step in enumerate(self.steps, 1) if step.startswith(start)]

        last_write = places("INSERT INTO ledger")[-1]
        self.begins = max(place for place in places("COMMIT") if place < last_write) + 1
        self.commits = min(place for place in places("COMMIT") if place > last_write)
        self.publishes = min(place for place in places("FILE") if place > self.commits)
        self.published = places("FILE")[-1]

    def random_step(self, chance: random.Random) -> int:
        """Picks a step: half the time anywhere, and else in the short stretches where memory and its files change."""
        anywhere = (1, len(self.steps))
        aimed = [
            (self.begins, self.commits),
            (self.commits - 2, self.commits + 1),
            (self.publishes - 1, self.publishes + 6),
            (self.publishes, self.published),
        ]
        return chance.randint(*(anywhere if chance.random() < 0.5 else chance.choice(aimed)))

    def place_of(self, step: int) -> Place:
        """Names the step so that it is found in a dream that takes up the work of a killed one, too."""
        phase = self.phases[step - 1]
        return phase, self.phases[:step].count(phase)

    def began_to_commit(self, dream: Command) -> bool:
        """Tells whether the dream took the first steps of the commit's transaction."""
        return "\n".join(self.steps[self.begins - 1 : self.begins + 2]) in "\n".join(dream.steps)

    def reset(self) -> None:
        """Empties folders without removing them, since one may be a mount point."""
        for path in (*self.home.glob("postgres/*"), *self.home.glob("memory/*"), *self.home.glob("*")):
            if not path.is_mount():
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        subprocess.run(["cp", "-aT", self._eve, self.home], check=True)
        self.endpoint.take_calls()

    def dream(
        self,
        prepare: Callable[[], object] = lambda: None,
        *,
        with_transcript: bool = True,
        pause_at: Place | None = None,
    ) -> Command:
        """Starts a dream behind the gates, as the service does, so that a gate left shut shows."""
        paths = [self._transcript] if with_transcript else []
        return Command(self.home, ["--now", _NIGHT, "dream", "--if-due", *paths], prepare, pause_at)

    def look(self) -> State:
        with connect(self.home, scope="me") as client:
            return read_state(client, self.home)


@contextmanager
def scenes(folder: Path) -> Iterator[list[Scene]]:
    with serving(_read, lambda item: item["change"] != "merge") as endpoint:
        yield [
            Scene(folder / "no-model", endpoint, with_model=False),
            Scene(folder / "chat-model", endpoint, with_model=True),
        ]


def _read(shown: Shown) -> Json:
    """Answers REM, always alike. Its merge is wrong, so that there is a refusal to commit."""
    edits = []
    for said in shown.turns.values():
        if said in shown.lines:
            edits.append(shown.edit("again", said, said))
        elif said.endswith(" now."):
            (old,) = (line for line in shown.lines if "Fridays" in line)
            edits.append(shown.edit("replace", old, said, text=said))
        elif not said.startswith(("Remember", "Forget")):  # dreamd takes requests by itself
            edits.append(shown.add(said, said))
    if len(ports := [key for line, key in shown.lines.items() if " port " in line]) == 2:
        edits.append({"op": "merge", "id": ports[0], "into": ports[1]})
    return {"edits": edits, "reflection": "I said how we work.", "handover": "Nothing is open."}


def _write(path: Path, day: str, statements: list[str]) -> Path:
    with path.open("w") as file:
        for place, statement in enumerate(statements):
            for second, (role, said) in enumerate((("user", statement), ("assistant", "Understood."))):
                time = f"{day}T12:{place:02}:{second:02}Z"
                message = {"session": f"{day}-{place // 3}", "id": time, "time": time, "role": role, "text": said}
                print(json.dumps(message), file=file)
    return path
