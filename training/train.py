"""Trains the small classifiers, and prints how each does on examples that it was not trained on."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from examples import rows, turns
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupKFold

from dreamd.models import pair_features
from dreamd.models.cutter import clause_marks, cut_out
from dreamd.models.embedder import local_embedder
from dreamd.models.judge import LASTING, setting_marks, word_marks
from dreamd.models.linear import WEIGHTS
from dreamd.text.clauses import clauses
from dreamd.text.pasted import own_words
from dreamd.text.statements import statements

# Lone sentences are tidier than what people type, so they count least, and hurried messages most.
LONE, IN_A_MESSAGE, IN_A_HURRY = 0.6, 2.0, 4.0


@dataclass(frozen=True)
class Example:
    group: str
    """Examples of one group are held out together."""
    label: str
    marks: set[str]
    weight: float = 1.0


def train(
    name: str, examples: list[Example], measures: np.ndarray, scales: np.ndarray | float, mark_scale: float, c: float
) -> None:
    """The scales set how hard each kind of feature is regularised."""
    vocabulary = CountVectorizer(analyzer=lambda example: example.marks, min_df=3)
    features = sparse.hstack(
        [sparse.csr_matrix(measures * scales), vocabulary.fit_transform(examples) * mark_scale]
    ).tocsr()
    labels, groups, weights = (
        np.array([getattr(each, field) for each in examples]) for field in ("label", "group", "weight")
    )

    def fit(chosen: np.ndarray | slice) -> LogisticRegression:
        return LogisticRegression(C=c, max_iter=2000).fit(features[chosen], labels[chosen], weights[chosen])

    model = fit(slice(None))
    held_out = np.zeros((len(labels), len(model.classes_)))
    for seen, unseen in GroupKFold(4).split(features, labels, groups):
        held_out[unseen] = fit(seen).predict_proba(features[unseen])
    for label, found in zip(model.classes_, held_out.T, strict=True):
        truth, sure = labels == label, found >= 0.8
        figures = average_precision_score(truth, found), truth[sure].mean(), sure[truth].mean()
        print(f"{name:10}{label:12}{truth.sum():9}{figures[0]:19.2f}{figures[1]:18.2f}{figures[2]:8.2f}")

    coefficients, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn gives only the second label's column
        coefficients, bias = np.hstack([coefficients * 0, coefficients]), np.append(0, bias)
    width = measures.shape[1]
    np.savez_compressed(
        WEIGHTS / f"{name}.npz",
        labels=model.classes_,
        bias=bias.astype(np.float32),
        measures=(coefficients[:width].T * scales).T.astype(np.float32),
        marks=(coefficients[width:] * mark_scale).astype(np.float16),
        vocabulary=vocabulary.get_feature_names_out().astype(str),
    )


def clause_examples() -> Iterator[Example]:
    """Only of sentences that hold something lasting: whether one does is the judge's question."""
    for turn in turns():
        for statement in statements(own_words(turn.text), questions=True):
            spans = clauses(statement.text)
            inside = [bool(turn.kind_of(statement.text[start:end])) for start, end in spans]
            for place in range(len(spans)) if len(spans) > 1 and any(inside) else ():
                yield Example(
                    turn.file, "inside" if inside[place] else "outside", clause_marks(statement.text, spans, place)
                )
    # Each lone sentence that lasts is joined to a request or an aside, before or after it.
    chance, lone = random.Random(0), list(rows("sentences"))
    others = [sentence for _, label, sentence in lone if label in ("task", "question", "chatter")]
    for file, sentence in ((file, sentence) for file, label, sentence in lone if label in LASTING):
        other, joint, leads = (
            chance.choice(others),
            chance.choice([", ", ", ", ", so ", ", and ", " - ", "; "]),
            chance.random() < 0.5,
        )
        first, second = (sentence, other) if leads else (other, sentence)
        first = first.rstrip(".?!")
        text = first + joint + (second if second.startswith(("I ", "I'")) else second[0].lower() + second[1:])
        spans = clauses(text)
        for place, (start, _) in enumerate(spans) if len(spans) > 1 else ():
            yield Example(
                file, "inside" if (start < len(first)) == leads else "outside", clause_marks(text, spans, place), 0.5
            )


def statement_examples() -> Iterator[tuple[str, Example]]:
    for number, (file, label, sentence) in enumerate(rows("sentences")):
        # In turn as a line of a note, and as a whole message.
        setting = setting_marks(sentence, 0, 1, "") if number % 2 else set()
        yield sentence, Example(file, label, word_marks(sentence) | setting, LONE)
    for turn in turns():
        found = list(filter(None, map(cut_out, statements(own_words(turn.text), questions=True))))
        for place, statement in enumerate(found):
            marks = word_marks(statement.text) | setting_marks(turn.text, place, len(found), turn.before)
            yield (
                statement.text,
                Example(
                    turn.file,
                    turn.kind_of(statement.text) or "passing",
                    marks,
                    IN_A_HURRY if "hurried" in turn.file else IN_A_MESSAGE,
                ),
            )


def labelled_pairs() -> Iterator[tuple[str, str, str, str]]:
    for number, (file, label, older, newer) in enumerate(rows("pairs")):
        # Neighbouring lines often share a statement.
        yield f"{file} {number // 20}", "both" if label == "apart" else label, older, newer
    # The written pairs are all near twins. What one person says in one session shows the everyday case.
    for session, said in itertools.groupby(turns(), lambda turn: turn.session):
        for older, newer in itertools.combinations([span for turn in said for _, span in turn.lasting], 2):
            if pair_features.vector_of(older) @ pair_features.vector_of(newer) >= 0.3:
                yield str(session), "both", older, newer


def main() -> None:
    print("model     label        examples  average precision  precision at 0.8  recall")
    found = list(clause_examples())
    train("clauses", found, np.zeros((len(found), 0)), 1, 1, 0.5)

    texts, found = (list(column) for column in zip(*statement_examples(), strict=True))
    vectors, lasts = local_embedder().embed(texts), np.array([each.label in LASTING for each in found])
    train("kinds", list(itertools.compress(found, lasts)), vectors[lasts], 2, 0.3, 3)
    found = [
        Example(each.group, "lasting" if each.label in LASTING else "passing", each.marks, each.weight)
        for each in found
    ]
    train("lasting", found, vectors, 2, 0.15, 2)

    pairs = list(labelled_pairs())
    found = [Example(group, label, pair_features.marks(older, newer, newer)) for group, label, older, newer in pairs]
    measures = np.array([pair_features.measures(older, newer, newer) for _, _, older, newer in pairs])
    scales = np.append(1 / measures[:, : -pair_features.VECTOR_MEASURES].std(axis=0), np.repeat([3, 3, 10], 384))
    train("pairs", found, measures, scales, 1, 0.3)


if __name__ == "__main__":
    main()
