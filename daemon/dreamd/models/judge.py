"""Tells a lasting statement from a passing one: logistic regression on a sentence's vector and its words.

The vector knows what a sentence is about, the words how it was said. `make train` writes the weights.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from dreamd.models.embedder import Vectors
from dreamd.store.records import Kind

WEIGHTS = Path(__file__).with_name("judge.npz")
LASTING: tuple[Kind, ...] = ("rule", "preference", "decision", "fact", "event")


@dataclass(frozen=True)
class Judgement:
    lasting: float
    """The probability that the sentence still matters in a later session."""
    kind: Kind


def word_features(sentence: str) -> set[str]:
    tokens = ["^", *re.findall(r"\w+|[?`:]", re.sub(r"\d+", "0", re.sub("['’]", "", sentence.lower()))), "$"]
    return {*tokens, *map(" ".join, itertools.pairwise(tokens))}


def judge(sentences: Sequence[str], vectors: Vectors) -> list[Judgement]:
    """The vectors must be the local model's, whichever model the store uses."""
    weights, rows = _load()
    scores = vectors @ weights["vector"] + weights["bias"]
    for score, sentence in zip(scores, sentences, strict=True):
        score += weights["word"][sorted(rows[word] for word in word_features(sentence) if word in rows)].sum(axis=0)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares = (odds / odds.sum(axis=1, keepdims=True))[:, [list(weights["labels"]).index(kind) for kind in LASTING]]
    return [Judgement(float(share.sum()), LASTING[share.argmax()]) for share in shares]


@cache
def _load() -> tuple[dict[str, Vectors], dict[str, int]]:
    with np.load(WEIGHTS) as archive:
        weights = dict(archive)
    return weights, {str(word): row for row, word in enumerate(weights["vocabulary"])}
