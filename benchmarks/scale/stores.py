"""Stores of made-up talk, filled through the command line and kept between runs."""

import json
import subprocess
import sys
import time
from pathlib import Path

import talk

_A_DREAM = 5000


def dreamd(home: Path, *arguments: object) -> str:
    argv = [sys.executable, "-m", "dreamd", "--home", str(home), *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def new_home(home: Path) -> Path:
    home.mkdir(parents=True)
    (home / "config.toml").write_text('timezone = "UTC"\n[budget]\ndeadline_seconds = 20000\n')
    dreamd(home, "status")
    return home


def held(home: Path) -> int:
    return sum(month["messages"] for month in json.loads(dreamd(home, "status", "--json"))["intake_by_month"].values())


def dream(home: Path, numbers: range, shape: str = "agent") -> float:
    """The seconds that the whole command takes, reading included."""
    path = talk.write(home / "talk.jsonl", numbers, shape)
    started = time.monotonic()
    said = dreamd(home, "--now", talk.time_of(numbers.stop).isoformat(), "dream", path)
    seconds = time.monotonic() - started
    print(f"  {home.name}, {seconds:.1f} s: {said.splitlines()[1]}", file=sys.stderr)
    return seconds


def filled(home: Path, messages: int, shape: str = "agent") -> Path:
    if not home.exists():
        new_home(home)
    for start in range(held(home), messages, _A_DREAM):
        dream(home, range(start, min(start + _A_DREAM, messages)), shape)
    return home
