"""How many times longer reading transcripts takes than parsing their JSON alone.

python benchmarks/reading.py [FOLDER...] [--prose] [--passes 7] [--json]

Reading is all that happens before the database: find, detect, parse, clean, redact, digest and de-duplicate.
"""

import argparse
import gc
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.intake.files import find_files
from dreamd.intake.ingest import Intake, read_sources
from dreamd.intake.readers import plugins
from dreamd.intake.transcript import UNPACKING_ERRORS, BadFileError, parts_of
from dreamd.logs import configure_logs

PROSE_MESSAGES = 20_000


def parse_alone(files: list[Path]) -> int:
    """`json.loads` of each line, or of a whole document. Returns the bytes of JSON; notes and SQLite hold none."""
    size = 0
    for file in files:
        with suppress(BadFileError, *UNPACKING_ERRORS):
            for path, opener in parts_of(file):
                if path.suffix == ".json":
                    with opener() as stream, suppress(ValueError):
                        size += len(document := stream.read())
                        json.loads(document)
                elif ".jsonl" in path.suffixes or path.suffix == ".ndjson":
                    with opener() as stream:
                        for line in stream:
                            try:  # noqa: SIM105 (suppress would slow the baseline)
                                json.loads(line.decode())
                            except ValueError:
                                pass
                        size += stream.tell()
    return size


def timed(work: Callable[[], int]) -> tuple[float, int]:
    """Processor time, with dreamd's caches emptied so that a pass gains nothing from the one before."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("dreamd.") else ():
            # The list of installed readers is part of starting up, as imports are.
            if hasattr(value, "cache_clear") and value is not plugins:
                value.cache_clear()
    gc.collect()
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def measure(folder: Path, home: Home, passes: int) -> dict[str, float | None]:
    settings, files = Settings(timezone="UTC"), find_files(folder, (), lambda _: None)
    parsing, reading = [], []
    for _ in range(passes):
        seconds, size = timed(lambda: parse_alone(files))
        parsing.append(seconds)
        seconds, messages = timed(lambda: sum(1 for _ in read_sources([Source(path=folder)], settings, home, Intake())))
        reading.append(seconds)
    ratio = statistics.median(read / parsed for read, parsed in zip(reading, parsing, strict=True))
    return {
        "files": len(files),
        "megabytes": round(size / 1e6, 2),
        "messages": messages,
        "parse_ms": round(statistics.median(parsing) * 1000, 1),
        "read_ms": round(statistics.median(reading) * 1000, 1),
        "ratio": round(ratio, 2) if size else None,
    }


def write_prose(path: Path) -> Path:
    """The hardest case: model-written sentences in dreamd's own format, where every byte is a message."""
    lines = Path(__file__).with_name("sentences.tsv").read_text(encoding="utf-8").splitlines()
    sentences = [line.split("\t")[1] for line in lines]
    chance, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)
    with path.open("w", encoding="utf-8") as file:
        for number in range(PROSE_MESSAGES):
            line = {
                "session": f"s{number // 20}",
                "id": f"m{number}",
                "time": (start + timedelta(minutes=number)).isoformat(),
                "role": "assistant" if number % 2 else "user",
                "text": " ".join(chance.choices(sentences, k=chance.randint(1, 12))),
            }
            print(json.dumps(line), file=file)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--prose", action="store_true", help="add a generated file of prose; the default if no FOLDER")
    parser.add_argument("--passes", type=int, default=7)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.passes < 1 or not all(folder.exists() for folder in options.folders):
        parser.error("each FOLDER must exist, and --passes be at least 1")
    configure_logs("error", "text")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {str(folder): folder for folder in options.folders}
        if options.prose or not folders:
            folders["generated prose"] = write_prose(Path(scratch, "prose.jsonl"))
        results = {name: measure(folder, Home(Path(scratch)), options.passes) for name, folder in folders.items()}
    if options.json:
        print(json.dumps(results, indent=2))
        return
    print(f"{'ratio':>7} {'read ms':>9} {'parse ms':>9} {'MB':>7} {'messages':>9}")
    for name, result in results.items():
        row = "{ratio!s:>7} {read_ms:>9} {parse_ms:>9} {megabytes:>7} {messages:>9}".format_map(result)
        print(f"{row}  {name}")


if __name__ == "__main__":
    main()
