"""Measures dreamd, mem0 and Hindsight on the same conversations: recall@10, search latency and ingest rate.

DATA_FOLDER holds messages.jsonl in dreamd's format (each with scope, id, time and text) and questions.jsonl (scope,
question, and evidence: a list of message ids). Recall@10 is the mean share of a question's evidence among the first ten
distinct messages returned. Searches are warm and one at a time. Ingest runs until all is searchable, embedding
included. Start-up and loading of models are not timed. Leave the machine idle: other work slows the systems unevenly.

The systems run in turn on one Postgres server, each with a new database, all-MiniLM-L6-v2 and no chat model.
Hindsight reranks with ms-marco-MiniLM, not its default model; that takes seconds, so it is asked only a sample.

It needs micromamba on PATH. The first run installs some GB in the work folder, where each run also leaves its logs.
Set HF_HOME to use models that you already have. On Linux, pip takes a large CUDA build of PyTorch unless a PIP_
variable points it to a CPU build; its config files in your home are not read.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from chart import as_svg
from children import closed_port, run_as_script
from dataset import Dataset, load_dataset
from drivers import DEFAULT_WORK, prepared
from job import Job
from report import Row, as_json, as_markdown, score

SYSTEMS = ("dreamd", "mem0", "Hindsight")


def main() -> None:
    args = _arguments()
    data = load_dataset(args.data, args.sample)
    systems = [system for system in SYSTEMS if not args.only or system.lower() in args.only]
    rows = _compare(systems, data, args.work.resolve())
    print(as_markdown(rows, data))
    (args.out or args.work / "results.json").write_text(json.dumps(as_json(rows, data), indent=2) + "\n")
    if args.chart:
        args.chart.write_text(as_svg(rows, len(data.sample)), encoding="utf-8")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [system.lower() for system in SYSTEMS]
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK, metavar="DIR", help="default: %(default)s")
    parser.add_argument("--sample", type=int, default=40, metavar="N", help="questions for Hindsight; default: 40")
    parser.add_argument("--only", nargs="+", type=str.lower, choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--out", type=Path, metavar="FILE.json", help="default: results.json in the work folder")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw a bar chart")
    args = parser.parse_args()
    if args.sample < 1:
        parser.error("--sample must be at least 1")
    for path in filter(None, (args.out, args.chart)):
        if path.is_dir() or not (path.parent.is_dir() or path.parent == args.work):
            parser.error(f"{path} must be a file in a folder that exists")
    return args


def _compare(systems: Sequence[str], data: Dataset, work: Path) -> list[Row]:
    rows = []
    # No chat model should be called; a call would be refused here, not sent out.
    with closed_port() as port, prepared(systems, work, f"http://127.0.0.1:{port}/v1") as drivers:
        for driver in drivers:
            numbers = data.sample if driver.system == "Hindsight" else range(len(data.questions))
            asked = [{"number": n} | {key: data.questions[n][key] for key in ("scope", "question")} for n in numbers]
            job = Job("search", str(data.messages), asked, data.now)
            rows += [score(driver.system, measured, data) for measured in driver.run(job)]
    return rows


if __name__ == "__main__":
    run_as_script(main)
