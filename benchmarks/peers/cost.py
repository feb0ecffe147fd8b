"""Counts the calls and prompt characters that dreamd and mem0 send to a chat model for the same sessions.

Each HISTORY is one person's messages in dreamd's format (each with session, id, time, role and text). Both systems
call one scripted endpoint on loopback, so nothing is paid for and the counts do not depend on the machine. The script
keeps the first line of the same messages for both, so that their memories grow, and passes every second reading.

It shares its work folder with run.py, whose --help says what is installed there.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import scripted_model
from children import run_as_script
from dataset import load_histories
from drivers import DEFAULT_WORK, prepared
from job import Job, Json, by_day, grouped, write_jsonl
from scripted_model import Tally

SYSTEMS = ("dreamd", "mem0")
_LEFT_OUT = """\
What the figures leave out:

- Quality. A script answers, so this does not show what either system would remember.
- The model's replies and its thinking, retries, and embedding, which is local for both.
- Prices. Characters are not tokens, and a provider's cache makes repeated instructions cheap, which helps mem0 most.
- A real memory. Both start empty, which makes prompts shorter. mem0 shows the model ten memories at most, while dreamd
  shows more as they grow, up to 16,000 tokens. The script only adds, so no rewording or merge gets a second reading.
- What dreamd does not read. It sends only the last 800 characters of the reply before each of the person's messages,
  and drops pasted text from long messages. mem0 sends all that it is given, and can learn from the replies. Histories
  with whole replies would cost mem0 more than ones whose replies were cut.
- Delay. mem0 can recall a fact once it is added; dreamd's memory changes at night. A night here follows every day with
  messages, whatever the gates say.
- dreamd's weekly skills and tuning, a project's own instruction files, which it shows to the model, and the system
  prompt that a coding agent adds when it is the model."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [system.lower() for system in SYSTEMS]
    parser.add_argument("histories", type=Path, nargs="+", metavar="HISTORY")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK, metavar="DIR", help="default: %(default)s")
    parser.add_argument("--only", type=str.lower, choices=names, metavar="NAME", help=", ".join(names))
    args = parser.parse_args()
    # Nothing is timed, and on a busy machine PyTorch is many times slower with more threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    turns = load_histories(args.histories)
    systems = [system for system in SYSTEMS if args.only in (None, system.lower())]
    with (
        tempfile.TemporaryDirectory() as folder,
        scripted_model.serve() as (address, tallies),
        prepared(systems, args.work.resolve(), address) as drivers,
    ):
        job = Job("cost", str(write_jsonl(Path(folder, "messages.jsonl"), turns)))
        rows = [(driver.system, each, tallies[each["model"]]) for driver in drivers for each in driver.run(job)]
    print("\n".join(_markdown(rows, turns)))


def _markdown(rows: Sequence[tuple[str, Json, Tally]], turns: Sequence[Json]) -> Iterator[str]:
    said = sum(len(turn["text"]) for turn in turns)
    typed = [len(turn["text"]) for turn in turns if turn["role"] == "user"]
    sessions = grouped(turns, lambda turn: turn["session"])
    yield f"{len(by_day(turns)):,} days, {len(sessions):,} sessions, {len(turns):,} messages, {said:,} characters."
    yield f"The people typed {len(typed):,} of the messages, with {sum(typed):,} characters.\n"
    yield (
        "| System | Calls | Prompt characters | For each one said | Instructions | Schemas | Material "
        "| Longest prompt | Memories |"
    )
    yield "|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    for system, measured, tally in rows:
        calls = f"{tally.calls:,}" + (f" ({tally.second_readings:,} second readings)" if tally.second_readings else "")
        parts = (tally.instructions, tally.schemas, tally.material, tally.longest, measured["memories"])
        cells = [calls, f"{tally.characters:,}", f"{tally.characters / said:.1f}", *(f"{part:,}" for part in parts)]
        yield f"| {system} {measured['version']}, {measured['variant']} | {' | '.join(cells)} |"
    yield "\nInstructions are the system messages, schemas the response format, and material all other messages.\n"
    yield _LEFT_OUT


if __name__ == "__main__":
    run_as_script(main)
