"""Fuzzes the readers, the redactor and the date resolver with atheris.

python tests/fuzz/run.py --quick                   # what CI runs
python tests/fuzz/run.py readers --seconds 600     # with a new seed
python tests/fuzz/run.py readers --replay FILE     # an input that failed
"""

import argparse
import importlib
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree

import atheris

QUICK_RUNS = {"readers": 1000, "redact": 3000, "dates": 3000}
LONGEST_INPUT = 256
FIRST_INPUTS = 300
# A stop for hangs. The targets themselves judge processor time, which a busy machine does not stretch.
HANG_SECONDS = 60


def fuzz(target: str, seed: int, limit: str) -> bool:
    """In a process of its own, because libFuzzer never returns. The folder is kept if it holds a finding."""
    folder = Path(tempfile.mkdtemp(prefix=f"dreamd-fuzz-{target}-"))
    (corpus := folder / "corpus").mkdir()
    chance = random.Random(seed)
    for number in range(FIRST_INPUTS):
        (corpus / str(number)).write_bytes(chance.randbytes(chance.randint(8, LONGEST_INPUT)))
    flags = [limit, f"-seed={seed}", f"-max_len={LONGEST_INPUT}", f"-timeout={HANG_SECONDS}", "-print_final_stats=1"]
    command = [
        sys.executable,
        Path(__file__).resolve(),
        target,
        "--engine",
        *flags,
        "-verbosity=0",
        "-reload=0",
        corpus,
    ]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    output = done.stdout.decode(errors="replace")
    if done.returncode == 0 and (runs := re.search(r"number_of_executed_units: *(\d+)", output)):
        print(f"{target}: {int(runs[1]):,} runs with seed {seed}, no finding", flush=True)
        rmtree(folder)
        return True
    print(output[-6000:], f"{target}: failed with seed {seed}", sep="\n")
    for finding in folder.glob("*-*"):
        print(f"Repeat it with: python tests/fuzz/run.py {target} --replay {finding}")
    return False


def checker(target: str, scratch: Path) -> Callable[[bytes], None]:
    check = importlib.import_module(f"{target}_target").check
    return lambda data: check(data, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", nargs="?", choices=list(QUICK_RUNS), help="default: each in turn")
    parser.add_argument("--seed", type=int, help="from 1; default: 1 with --quick, else a new one")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--quick", action="store_true", help="a fixed, small number of runs")
    length.add_argument("--runs", type=int)
    length.add_argument("--seconds", type=int, default=60, help="for each target; default: 60")
    length.add_argument("--replay", type=Path, metavar="FILE")
    length.add_argument("--engine", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if any(number is not None and number < 1 for number in (options.seed, options.runs, options.seconds)):
        parser.error("--seed, --runs and --seconds start at 1")
    if options.engine:
        if options.target == "readers":
            # Imported first, so that no time goes on instrumenting what lies below the readers.
            importlib.import_module("dreamd.publish.files")
        with atheris.instrument_imports(include=["dreamd"]):
            check = checker(options.target, Path.cwd())
        atheris.Setup([sys.argv[0], *options.engine], check)
        atheris.Fuzz()
    elif options.replay:
        if not options.target:
            parser.error("--replay needs a target")
        with tempfile.TemporaryDirectory() as scratch:
            checker(options.target, Path(scratch))(options.replay.read_bytes())
        print("No finding")
    else:
        seed = options.seed or (1 if options.quick else random.randrange(1, 2**31))
        passed = True
        for target in [options.target] if options.target else QUICK_RUNS:
            runs = QUICK_RUNS[target] if options.quick else options.runs
            passed &= fuzz(target, seed, f"-runs={runs}" if runs else f"-max_total_time={options.seconds}")
        sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
