"""Logistic regression on measures and marks, as `make train` writes it."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

WEIGHTS = Path(__file__).with_name("weights")


def shares(model: str, measures: ArrayLike, marks: Collection[str]) -> dict[str, float]:
    """The probability of each label."""
    weights, rows = _load(model)
    scores = np.asarray(measures) @ weights["measures"] + weights["bias"]
    scores += weights["marks"][sorted(rows[mark] for mark in marks if mark in rows)].sum(axis=0)
    odds = np.exp(scores - scores.max())
    return {str(label): float(share) for label, share in zip(weights["labels"], odds / odds.sum(), strict=True)}


@cache
def _load(model: str) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    with np.load(WEIGHTS / f"{model}.npz") as archive:
        weights = dict(archive)
    return weights, {str(mark): row for row, mark in enumerate(weights["vocabulary"])}
