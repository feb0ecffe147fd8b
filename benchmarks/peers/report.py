"""Turns the drivers' measurements into figures, and those into Markdown and JSON."""

import math
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import mean

from dataset import SEED, Dataset
from job import PLACES, Json


@dataclass(frozen=True)
class Row:
    system: str
    variant: str | None
    version: str
    asked: int
    recall_at_10: float | None
    """None for a system that was asked only the sample."""
    sample_recall_at_10: float
    p50_ms: float
    p95_ms: float
    first_search_ms: float
    turns_per_second: float | None
    dream_seconds: float | None

    @property
    def name(self) -> str:
        return f"{self.system}, {self.variant}" if self.variant else f"{self.system} {self.version}"


def score(system: str, measured: Json, data: Dataset) -> Row:
    answers = measured["answers"]
    found = {each["number"]: _share(each["cited"], data.questions[each["number"]]["evidence"]) for each in answers}
    times = sorted(each["ms"] for each in answers)
    return Row(
        system=system,
        variant=measured.get("variant"),
        version=measured["version"],
        asked=len(answers),
        recall_at_10=100 * mean(found.values()) if len(found) == len(data.questions) else None,
        sample_recall_at_10=100 * mean(found[number] for number in data.sample),
        p50_ms=_percentile(times, 50),
        p95_ms=_percentile(times, 95),
        first_search_ms=measured["first_search_ms"],
        turns_per_second=data.turns / measured["ingest_seconds"] if "ingest_seconds" in measured else None,
        dream_seconds=measured.get("dream_seconds"),
    )


def _share(cited: Iterable[str], evidence: Iterable[str]) -> float:
    """A result that cites several messages uses up as many places."""
    first, wanted = list(dict.fromkeys(cited))[:PLACES], set(evidence)
    return len(wanted.intersection(first)) / len(wanted)


def _percentile(ascending: Sequence[float], percent: int) -> float:
    """Returns the value at the nearest rank, so it is a time that was measured."""
    return ascending[math.ceil(len(ascending) * percent / 100) - 1]


def ratios(rows: Sequence[Row]) -> dict[str, float]:
    """Returns dreamd's figures divided by mem0's, or nothing unless both ran."""
    ours, theirs = ([row for row in rows if row.system == system] for system in ("dreamd", "mem0"))
    if not ours or not theirs:
        return {}
    (alone, dreamed), (mem0,) = ours, theirs
    assert alone.turns_per_second and mem0.turns_per_second
    return {
        "p95": alone.p95_ms / mem0.p95_ms,
        "p95_after_a_dream": dreamed.p95_ms / mem0.p95_ms,
        "ingest": alone.turns_per_second / mem0.turns_per_second,
    }


def as_json(rows: Sequence[Row], data: Dataset) -> Json:
    return {
        "machine": {"cores": os.cpu_count(), "architecture": platform.machine(), "python": platform.python_version()},
        "turns": data.turns,
        "questions": len(data.questions),
        "sample": {"seed": SEED, "positions": data.sample},
        "systems": [asdict(row) for row in rows],
        "dreamd_over_mem0": ratios(rows),
    }


def as_markdown(rows: Sequence[Row], data: Dataset) -> str:
    columns = {f"Recall@10, all {len(data.questions):,}": [row.recall_at_10 for row in rows]}
    if any(row.recall_at_10 is None for row in rows):
        columns[f"Recall@10, sample of {len(data.sample):,}"] = [row.sample_recall_at_10 for row in rows]
    columns["Search p50, ms"] = [row.p50_ms for row in rows]
    columns["Search p95, ms"] = [row.p95_ms for row in rows]
    columns["Ingest, turns/s"] = [row.turns_per_second for row in rows]
    lines = [f"| System | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    notes = [f"{data.turns:,} turns."]
    for row, *figures in zip(rows, *columns.values(), strict=True):
        lines.append(f"| {row.name} | {' | '.join('' if each is None else f'{each:,.1f}' for each in figures)} |")
        if row.dream_seconds is not None:
            notes.append(f"The dream took {row.dream_seconds:,.1f} s after ingest.")
        if row.recall_at_10 is None:
            notes.append(f"{row.system} was asked only the sample.")
    lines += ["", " ".join(notes)]
    if ratio := ratios(rows):
        lines += [
            "",
            f"- dreamd p95 / mem0 p95: {ratio['p95']:.2f} ({ratio['p95_after_a_dream']:.2f} after a dream)",
            f"- dreamd ingest / mem0 ingest: {ratio['ingest']:.2f}",
        ]
    return "\n".join(lines)
