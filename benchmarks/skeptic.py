"""How many good lines the skeptic's code checks refuse, and how many wait in the inbox for being like a ruling.

    python benchmarks/skeptic.py FOLDER…

Each folder has messages.jsonl, in dreamd's format, and trial-lines.jsonl, with a `text` and its `sources` (`message`
and `quote`) on each line. A line's cited sessions stand for its batch. For the second figure, the five lines before
each are taken as set by the person, or as forgotten.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

from dreamd.config.schema import Embedding
from dreamd.dream import skeptic
from dreamd.dream.rulings import Rulings
from dreamd.models.embedder import CachingEmbedder, local_embedder
from dreamd.store.records import Memory, Source, Status
from dreamd.text.analysis import Wording

RULINGS = 5
EMBEDDER = CachingEmbedder(local_embedder())


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def fault_of(line: dict, messages: dict[str, dict]) -> str | None:
    cited = [(messages[source["message"]], source["quote"]) for source in line["sources"]]
    sessions = {message["session"] for message, _ in cited}
    if not any(
        message["role"] == "user"
        and skeptic.find_quote(quote, message["text"])
        and not skeptic.is_pasted(quote, message["text"])
        for message, quote in cited
    ):
        return "no quote of it is a person's own words"
    batch = [message["text"] for message in messages.values() if message["session"] in sessions]
    return skeptic.fault_of_text(line["text"], Wording(cited[0][0].get("scope", ""), *batch))


def memory_of(line: dict, status: Status, day: int) -> Memory:
    time = datetime(2026, 1, day, tzinfo=UTC)
    sources = tuple(
        Source(day, "", each["message"], "user", time, time, "conversation", each["quote"]) for each in line["sources"]
    )
    fields = {"ruled_at": time, "by_model": True, "sources": sources}
    return Memory(line["text"], "me", line["text"], None, "rule", "long-term", status, 1, False, time, time, **fields)


def waits(line: dict, ruled: list[dict], status: Status) -> bool:
    decided = [memory_of(each, status, 1) for each in ruled]
    rulings = Rulings(decided, EMBEDDER, lambda memories: EMBEDDER.embed([each.text for each in memories]), Embedding())
    return any(rulings.against_adding(memory_of(line, "current", 2)))


def main() -> None:
    faults, waiting = [], {"current": 0, "forgotten": 0}
    for folder in map(Path, sys.argv[1:]):
        messages = {message["id"]: message for message in read(folder / "messages.jsonl")}
        lines = read(folder / "trial-lines.jsonl")
        for place, line in enumerate(lines):
            earlier = (lines[place + 1 :] + lines[:place])[-RULINGS:]
            for status in waiting:
                waiting[status] += waits(line, earlier, status)
            faults.append(fault := fault_of(line, messages))
            if fault:
                print(f"{fault}: {line['text']}")
    print(f"refused {sum(map(bool, faults))} of {len(faults)}")
    print(f"{waiting['current']} wait beside lines that were set, and {waiting['forgotten']} beside forgotten ones")


if __name__ == "__main__":
    main()
