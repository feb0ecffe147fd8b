"""Carries the cosine thresholds over to another embedder."""

from pathlib import Path

import numpy as np

from dreamd.config.schema import Embedding
from dreamd.models.embedder import Embedder, Vectors, local_embedder

PAIRS = Path(__file__).with_name("pairs.tsv")


def calibrate(embedder: Embedder) -> dict[str, float]:
    """Each lets through the same share of sample pairs, from paraphrases to unrelated ones, as it does locally."""
    _, older, newer = zip(*(line.split("\t") for line in PAIRS.read_text(encoding="utf-8").splitlines()), strict=True)

    def cosines(model: Embedder) -> Vectors:
        first, second = model.embed(older), model.embed(newer)
        return np.concatenate([(first * np.roll(second, shift, axis=0)).sum(axis=1) for shift in (0, 1, 97)])

    local, other = cosines(local_embedder()), cosines(embedder)
    defaults = {name: field.default for name, field in Embedding.model_fields.items() if name.endswith("_above")}
    return {
        name: round(max(0.01, float(np.quantile(other, (local < value).mean()))), 3) for name, value in defaults.items()
    }
