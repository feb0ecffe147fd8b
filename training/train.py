"""Trains the sentence classifier on sentences/*.tsv and prints how it does on each file when that file is held out."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from dreamd.dream.scores import LONG_TERM_WORTH
from dreamd.models.embedder import local_embedder
from dreamd.models.judge import LASTING, WEIGHTS, word_features

# The scales set how hard each kind of feature is regularised.
VECTOR_SCALE, WORD_SCALE = 2.0, 0.3


def fit(features: sparse.csr_matrix, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=3, max_iter=1000).fit(features, labels)


def main() -> None:
    rows = [
        (path.stem, *line.split("\t"))
        for path in sorted(Path(__file__).with_name("sentences").glob("*.tsv"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]
    files, labels, sentences = (np.array(column) for column in zip(*rows, strict=True))
    vectors = local_embedder().embed(sentences.tolist())
    words = CountVectorizer(analyzer=word_features, min_df=2)
    features = sparse.hstack([vectors * VECTOR_SCALE, words.fit_transform(sentences) * WORD_SCALE]).tocsr()

    print("held out            sentences  average precision  precision  recall")
    for file in sorted(set(files)):
        held = files == file
        if not np.isin(labels[held], LASTING).any():
            continue
        model = fit(features[~held], labels[~held])
        lasting = model.predict_proba(features[held])[:, np.isin(model.classes_, LASTING)].sum(axis=1)
        truth, kept = np.isin(labels[held], LASTING), lasting >= LONG_TERM_WORTH
        figures = average_precision_score(truth, lasting), truth[kept].mean(), kept[truth].mean()
        print(f"{file:20}{held.sum():9}{figures[0]:19.2f}{figures[1]:11.2f}{figures[2]:8.2f}")

    model = fit(features, labels)
    weights = model.coef_.T.astype(np.float32)
    np.savez_compressed(
        WEIGHTS,
        labels=model.classes_,
        bias=model.intercept_.astype(np.float32),
        vector=weights[: vectors.shape[1]] * VECTOR_SCALE,
        word=weights[vectors.shape[1] :] * WORD_SCALE,
        vocabulary=words.get_feature_names_out().astype(str),
    )


if __name__ == "__main__":
    main()
