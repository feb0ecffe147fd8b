"""Does one text follow from another? For `[skeptic] nli = true`."""

from collections.abc import Callable

from dreamd.models.cross_encoder import cross_encoder

Entailment = Callable[[str, str], float]
MODEL = "cross-encoder/nli-deberta-v3-xsmall"


def entailment(premise: str, hypothesis: str) -> float:
    model = cross_encoder(MODEL, "skeptic.nli")
    probabilities = model.predict([(premise, hypothesis)], apply_softmax=True, show_progress_bar=False)[0]
    return float(probabilities[model.model.config.label2id["entailment"]])
