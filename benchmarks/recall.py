"""How often recall finds the evidence, and how often it puts the answer that holds first.

    python benchmarks/recall.py FOLDER…

Each folder has messages.jsonl, in dreamd's format, and questions.jsonl, with a `scope` and a `question` on each line.
The messages are dreamed once, with no chat model, and each question is judged by the first ten messages cited.

- With `evidence`, a list of message ids, it scores the share of those that are among them.
- With the lists `new` and `old`, it scores 1 if a message of `new` is there and comes before any of `old`.

Questions are added up by their `kind`, if they have one. benchmarks/changes is a model-written set of the second sort.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean


def read(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def score(question: dict, results: list[dict]) -> float:
    cited = list(dict.fromkeys(source["message"] for result in results for source in result["sources"]))[:10]
    if evidence := set(question.get("evidence", ())):
        return len(evidence.intersection(cited)) / len(evidence)
    return next((each in question["new"] for each in cited if each in question["new"] + question["old"]), 0)


def scores(folder: Path) -> Iterator[tuple[str, float]]:
    questions, messages = read(folder / "questions.jsonl"), folder / "messages.jsonl"
    now = max(message["time"] for message in read(messages))[:10] + "T23:59:59Z"
    with tempfile.TemporaryDirectory() as home:

        def dreamd(*arguments: object, given: str = "") -> str:
            command = [sys.executable, "-m", "dreamd", "--home", home, "--now", now, *map(str, arguments)]
            return subprocess.run(command, input=given, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout

        dreamd("dream", messages)
        for scope in sorted({question["scope"] for question in questions}):
            asked = [question for question in questions if question["scope"] == scope]
            lines = "".join(" ".join(question["question"].split()) + "\n" for question in asked)
            answers = dreamd("recall", "-", "--scope", scope, "--peek", "--json", given=lines).split("\n")[:-1]
            for question, answer in zip(asked, answers, strict=True):
                yield question.get("kind", "all"), score(question, json.loads(answer))


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        by_kind = defaultdict(list)
        for kind, value in scores(folder):
            by_kind[kind].append(value)
        for kind, values in by_kind.items():
            print(f"{folder.name}, {kind}: {mean(values):.1%} over {len(values)} questions")


if __name__ == "__main__":
    main()
