"""How many good lines the skeptic's code checks refuse.

    python benchmarks/skeptic.py FOLDER…

Each folder has messages.jsonl, in dreamd's format, and trial-lines.jsonl, with a `text` and its `sources` (`message`
and `quote`) on each line. A line's cited sessions stand for its batch.
"""

import json
import sys
from pathlib import Path

from dreamd.dream import skeptic
from dreamd.text.analysis import Wording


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


def main() -> None:
    faults = []
    for folder in map(Path, sys.argv[1:]):
        messages = {message["id"]: message for message in read(folder / "messages.jsonl")}
        for line in read(folder / "trial-lines.jsonl"):
            faults.append(fault := fault_of(line, messages))
            if fault:
                print(f"{fault}: {line['text']}")
    print(f"refused {sum(map(bool, faults))} of {len(faults)}")


if __name__ == "__main__":
    main()
