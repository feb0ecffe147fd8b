"""Defines what a driver is given, and the timing that all share. Each imports this, so it needs no packages."""

import json
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, Self

Json = dict[str, Any]
Search = Callable[[str, str], Iterable[str]]
"""It takes a scope and a question, and returns message ids, best first."""

PLACES = 10
MEASURED = "measured.json"
_WARM_UP_QUESTION = "What did Ana plant in the garden last May?"
_WARM_UP_TURN = {
    "scope": "warm-up",
    "session": "warm-up",
    "id": "warm-up",
    "time": "2020-05-01T12:00:00Z",
    "role": "user",
    "speaker": "Ana",
    "text": "I planted tomatoes in the garden yesterday.",
}


def read_jsonl(path: Path) -> list[Json]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def write_jsonl(path: Path, records: Iterable[Json]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path.absolute()


def grouped(turns: Iterable[Json], key: Callable[[Json], Hashable]) -> list[list[Json]]:
    """Returns the turns that share a scope and a key, in the order in which each group began."""
    groups: dict[Hashable, list[Json]] = {}
    for turn in turns:
        groups.setdefault((turn["scope"], key(turn)), []).append(turn)
    return list(groups.values())


def by_day(turns: Iterable[Json]) -> list[list[Json]]:
    return grouped(turns, lambda turn: turn["time"][:10])


def spoken(turn: Json) -> str:
    """The peers have no field for a speaker, whom most questions name."""
    return f"{turn['speaker']}: {turn['text']}" if turn.get("speaker") else turn["text"]


@dataclass(frozen=True)
class Job:
    task: Literal["search", "cost"]
    messages: str
    questions: list[Json] = field(default_factory=list)
    """Each has a number, a scope and a question, but not its evidence."""
    now: str = ""

    @classmethod
    def given(cls) -> Self:
        return cls(**json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    def time_ingest(self, add: Callable[[Path], None], search: Search) -> Json:
        """`add` returns once all of a file is searchable. One turn goes first, to load models and make tables."""
        add(write_jsonl(Path("warm-up.jsonl"), [_WARM_UP_TURN]))
        if _WARM_UP_TURN["id"] not in search(_WARM_UP_TURN["scope"], _WARM_UP_QUESTION):
            raise RuntimeError("a turn that was just added is not found")
        start = perf_counter()
        add(Path(self.messages))
        return {"ingest_seconds": perf_counter() - start}

    def time_searches(self, search: Search) -> Json:
        # Warmed with another question, so that no cache of results can help. Its time shows work put off at ingest.
        scopes = sorted({question["scope"] for question in self.questions})
        first = [_timed(search, scope, _WARM_UP_QUESTION)["ms"] for scope in scopes]
        answers = [{"number": q["number"], **_timed(search, q["scope"], q["question"])} for q in self.questions]
        return {"first_search_ms": max(first), "answers": answers}

    def finish(self, *measurements: Json) -> None:
        Path(MEASURED).write_text(json.dumps(measurements), encoding="utf-8")


def _timed(search: Search, scope: str, question: str) -> Json:
    start = perf_counter()
    cited = list(search(scope, question))
    return {"ms": 1000 * (perf_counter() - start), "cited": cited}
