"""Loads the local models of the extra `nli`."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from dreamd.errors import DreamdError, UsageError

_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_REVISIONS = {
    _RERANKER: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    _ENTAILMENT_MODEL: "a150876415327c80daeff35ca6f68f5ed8cf5c24",
}

Entailment = Callable[[str, str], float]


@cache
def cross_encoder(name: str, setting: str) -> Any:
    # Otherwise the library tells the hub about its caller.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from sentence_transformers import CrossEncoder
    except ImportError:
        raise UsageError(f"{setting} = true needs the extra: in dreamd's clone, run pip install '.[nli]'") from None
    try:
        return CrossEncoder(name, revision=_REVISIONS[name], device="cpu")
    except OSError as error:
        raise DreamdError(f"could not load {name} from huggingface.co: {type(error).__name__}") from error


def relevances(query: str, texts: Sequence[str]) -> list[float]:
    """Returns how well each text answers the query, as logits from about -11 to 11."""
    model = cross_encoder(_RERANKER, "recall.rerank")
    return [float(score) for score in model.predict([(query, text) for text in texts], show_progress_bar=False)]


def entailment(premise: str, hypothesis: str) -> float:
    """Returns the probability that the hypothesis follows from the premise."""
    model = cross_encoder(_ENTAILMENT_MODEL, "skeptic.nli")
    probabilities = model.predict([(premise, hypothesis)], apply_softmax=True, show_progress_bar=False)[0]
    return float(probabilities[model.model.config.label2id["entailment"]])
