"""Reads and checks the data, before anything slow is installed or started."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from children import BenchmarkError
from job import Json, read_jsonl

SEED = 0


@dataclass(frozen=True)
class Dataset:
    messages: Path
    turns: int
    now: str
    """The end of the last message's day, so that figures do not drift with the calendar."""
    questions: list[Json]
    sample: list[int]
    """Positions in `questions`."""


def load_dataset(folder: Path, sample_size: int) -> Dataset:
    messages = (folder / "messages.jsonl").resolve()
    turns = _records(messages, "scope", "id", "time", "text")
    questions = _records(folder / "questions.jsonl", "scope", "question", "evidence")
    if unknown := {question["scope"] for question in questions} - {turn["scope"] for turn in turns}:
        raise BenchmarkError(f"questions ask about scopes that have no messages: {', '.join(sorted(unknown))}")
    sample = random.Random(SEED).sample(range(len(questions)), min(sample_size, len(questions)))
    now = max(turn["time"] for turn in turns)[:10] + "T23:59:59Z"
    return Dataset(messages, len(turns), now, questions, sorted(sample))


def load_histories(paths: Sequence[Path]) -> list[Json]:
    """Returns the messages in order of time. Each file becomes one project of a person of its own."""
    turns = [
        turn | {"scope": f"person{number}/project"}
        for number, path in enumerate(paths, 1)
        for turn in _records(path, "session", "id", "time", "role", "text")
    ]
    return sorted(turns, key=lambda turn: turn["time"])


def _records(path: Path, *fields: str) -> list[Json]:
    try:
        records = read_jsonl(path)
    except OSError as error:
        raise BenchmarkError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise BenchmarkError(f"{path} is not JSON Lines in UTF-8") from None
    if not records:
        raise BenchmarkError(f"{path} is empty")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict) or not all(map(record.get, fields)):
            raise BenchmarkError(f"{path}: record {number} needs all of {', '.join(fields)}")
    return records
