"""Does one text follow from another? For `[skeptic] nli = true`."""

from collections.abc import Callable
from functools import cache
from typing import Any

from dreamd.errors import DreamdError, UsageError

Entailment = Callable[[str, str], float]
MODEL = "cross-encoder/nli-deberta-v3-xsmall"


def entailment(premise: str, hypothesis: str) -> float:
    model = _model()
    probabilities = model.predict([(premise, hypothesis)], apply_softmax=True, show_progress_bar=False)[0]
    return float(probabilities[model.model.config.label2id["entailment"]])


@cache
def _model() -> Any:
    try:
        from sentence_transformers import CrossEncoder
    except ImportError:
        raise UsageError("skeptic.nli = true needs the extra: in dreamd's clone, run pip install '.[nli]'") from None
    try:
        return CrossEncoder(MODEL, device="cpu")
    except OSError as error:
        raise DreamdError(f"could not load {MODEL} from huggingface.co: {type(error).__name__}") from error
