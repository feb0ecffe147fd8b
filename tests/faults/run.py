"""Puts dreamd through kills, a full disk, dropped connections and a year of bad nights. See docs/results.md."""

import argparse
import gc
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import connection
import disk
import kills
import year
from scene import Scene, scenes
from tally import Tally

from dreamd.models import embedder
from dreamd.store import ledger

# Trials or nights: in full, and with --quick.
_COUNTS = {"kills": (1000, 6), "disk": (32, 4), "connection": (42, 5), "year": (365, 20)}
_ONE_DREAM = {"kills": kills.run, "disk": disk.run, "connection": connection.run}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=_COUNTS, help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=1, help="run so many seeds from --seed on, and add them up")
    parser.add_argument("--count", type=int, help="trials, or nights of the year")
    parser.add_argument("--quick", action="store_true", help="a little of each, for CI")
    options = parser.parse_args()
    if options.seeds < 1 or (options.count is not None and options.count < 1):
        parser.error("--count and --seeds must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers stop and the folder goes
    violations = 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-", dir=_fast_folder())))
        _isolate(folder)
        _economise(folder)
        staged: list[Scene] = []
        for part in [options.part] if options.part else _COUNTS:
            started, tally = time.monotonic(), Tally()
            count = options.count or _COUNTS[part][options.quick]
            try:
                for seed in range(options.seed, options.seed + options.seeds):
                    print(f"{part}: {count}, seed {seed}", flush=True)
                    chance = random.Random(f"{part} {seed}")
                    if part == "year":
                        year.run(folder / "year", chance, count, tally)
                    else:
                        staged = staged or stack.enter_context(scenes(folder))
                        _ONE_DREAM[part](staged, chance, count, tally)
            finally:  # A long run that is stopped still tells what it has counted.
                print(*(f"  {line}" for line in (*tally.lines(), f"{time.monotonic() - started:.0f} s")), sep="\n")
            violations += len(tally.violations)
    return 1 if violations else 0


def _fast_folder() -> str | None:
    """Returns a folder in memory if there is room. A kill loses nothing that the kernel has, synced or not."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**30
    return "/dev/shm" if roomy and "TMPDIR" not in os.environ else None


def _isolate(folder: Path) -> None:
    """Hides the caller's home and settings, but for the model's cache."""
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    for name in [name for name in os.environ if name.startswith(("DREAMD_", "XDG_", "OPENAI_"))]:
        del os.environ[name]
    # The tokenizer's threads would not survive a fork.
    os.environ.update(HOME=str(folder), TOKENIZERS_PARALLELISM="false", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")


def _economise(folder: Path) -> None:
    """Spares each dream some costs that have nothing to do with faults, and add up over thousands of dreams."""
    # The endpoint speaks plain HTTP, and reading the system's certificates takes 40 ms.
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = str(folder)
    # The embedder then runs as in a container with one processor. For a few short texts more threads only spin.
    embedder._CPU_MAX = folder / "cpu.max"
    embedder._CPU_MAX.write_text("1 1")
    # Each night's audit replays fewer of the memories that did not change. The harness replays them all by itself.
    ledger._SAMPLE = 20
    # The collector would walk all modules many times a night.
    gc.freeze()
    gc.set_threshold(100_000)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("stopped before the end")
