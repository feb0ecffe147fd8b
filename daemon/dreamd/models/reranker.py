"""The optional cross-encoder, which reads a query and a text together."""

from collections.abc import Sequence

from dreamd.models.cross_encoder import cross_encoder

_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


def relevances(query: str, texts: Sequence[str]) -> list[float]:
    """Logits, from about -11 to 11."""
    model = cross_encoder(_MODEL, "recall.rerank")
    return [float(score) for score in model.predict([(query, text) for text in texts], show_progress_bar=False)]
