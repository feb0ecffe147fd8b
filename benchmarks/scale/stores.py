"""Runs and watches dreams, and fills stores with made-up talk that are kept between runs."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import talk

from dreamd.api import connect
from dreamd.api.admin import Admin
from dreamd.app import App
from dreamd.config.schema import Source
from dreamd.models.embedder import CachingEmbedder, local_embedder
from dreamd.models.vectors import Vectors
from dreamd.recall.vectors import fill_vectors

_A_DREAM = 5000


@dataclass
class Dream:
    ready: float = 0
    """This many seconds after its start, the command said that every scope's memory was published."""
    embedding: float = 0
    """It then embedded for this many seconds."""
    peak: int = 0
    """This is the command's highest resident memory, in bytes."""
    postgres_peak: int = 0
    """This is the same for the largest of Postgres's processes, with the shared buffers that it has touched."""


class WordSums:
    """Stands in for the model while a large store is filled. A text's vector is the sum of its words' real ones."""

    def __init__(self) -> None:
        model = local_embedder()
        self.name, self.for_queries, self.legibility = model.name, model.for_queries, model.legibility
        self._words = CachingEmbedder(model)

    def embed(self, texts: Sequence[str]) -> Vectors:
        split = [[word.strip(".,?!") for word in text.lower().split()] for text in texts]
        self._words.embed([word for words in split for word in words])
        sums = np.array([self._words.embed(words).sum(axis=0) for words in split])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def command(home: Path, *arguments: object) -> list[str]:
    return [sys.executable, "-m", "dreamd", "--home", str(home), *map(str, arguments)]


def dreamd(home: Path, *arguments: object) -> str:
    done = subprocess.run(command(home, *arguments), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def new_home(home: Path) -> Path:
    """Makes a home that has settings, but no database yet."""
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "config.toml").write_text('timezone = "UTC"\n')
    return home


def held(home: Path) -> int:
    return sum(month["messages"] for month in json.loads(dreamd(home, "status", "--json"))["intake_by_month"].values())


def watch_dream(home: Path, *arguments: object, most_embedding: float | None = None) -> Dream:
    """Runs a `dream` command to its end, or interrupts it after it has embedded for so many seconds."""
    dream, started, said = Dream(), time.monotonic(), []
    with subprocess.Popen(
        command(home, *arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        assert run.stdout
        threading.Thread(target=_watch_memory, args=(run.pid, dream), daemon=True).start()
        interrupt = threading.Timer(most_embedding or 0, run.send_signal, [signal.SIGINT])
        for line in run.stdout:
            said.append(line)
            if line.startswith("Memory is ready") and not dream.ready:
                dream.ready = time.monotonic() - started
                if most_embedding:
                    interrupt.start()
            elif line.startswith(("Memory is ready", "The search index is complete")):
                dream.embedding = time.monotonic() - started - dream.ready
        interrupt.cancel()
    if run.returncode or not (dream.embedding and any(home.glob("memory/**/MEMORY.md"))):
        sys.exit("".join(["The dream failed, or had too little to embed:\n", *said]))
    print(f"  {home.name}: {next(line for line in said if ': read ' in line)}", end="", file=sys.stderr)
    return dream


def _watch_memory(pid: int, dream: Dream) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for step in itertools.count():
            dream.peak = max(dream.peak, process.memory_info().rss)
            # Finding the children is dear, so it is done once a second.
            for child in process.children(recursive=True) if step % 20 == 0 else ():
                with suppress(psutil.NoSuchProcess):
                    dream.postgres_peak = max(dream.postgres_peak, child.memory_info().rss)
            time.sleep(0.05)


def night(home: Path, numbers: range) -> Dream:
    path = talk.write(home / "talk.jsonl", numbers)
    return watch_dream(home, "--now", talk.time_of(numbers.stop).isoformat(), "dream", path)


def filled(home: Path, messages: int, shape: str = "agent") -> Path:
    """Dreams until the store holds so many messages. Memories get the model's vectors, and messages `WordSums`."""
    if not home.exists():
        new_home(home)
    word_sums = WordSums()
    with connect(home, scope="me") as client:
        for start in range(held(home), messages, _A_DREAM):
            numbers = range(start, min(start + _A_DREAM, messages))
            admin = Admin(App(client.store, client.settings, client.home, talk.time_of(numbers.stop)))
            admin.ingest([Source(path=talk.write(home / "talk.jsonl", numbers, shape))])
            if (run := admin.dream("me").run).outcome == "failed":
                sys.exit(run.reason)
            fill_vectors(client.store, word_sums)
            print(f"  {home.name}, up to {numbers.stop:,}: {run.reason}", file=sys.stderr)
    return home
