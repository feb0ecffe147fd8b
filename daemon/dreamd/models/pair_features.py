"""What the classifier of pairs sees of an older and a newer statement."""

from collections.abc import Sequence

import numpy as np

from dreamd.caches import cached
from dreamd.models.embedder import Vectors, local_embedder
from dreamd.text.compare import Reading, ends, read, same_polarity, says_the_same
from dreamd.text.words import stem, words

# The last of the measures: how the two vectors differ and agree.
VECTOR_MEASURES = 3 * 384


def marks(older: str, newer: str, as_said: str) -> set[str]:
    """Words, each marked with the side that has it. `as_said` is the newer with its "from now on" or "actually"."""
    old, new = ({stem(word) if not word[0].isdigit() else "0" for word in words(text)} for text in (older, as_said))
    openings = [" ".join(words(text.lower())[:1]) for text in (older, newer)]
    found = {f"+{word}" for word in new - old} | {f"-{word}" for word in old - new} | {f"={word}" for word in old & new}
    return found | {f"^{openings[0]} {openings[1]}"}


def measures(older: str, newer: str, as_said: str) -> Vectors:
    old, new = read(older), read(newer)
    old_terms, new_terms = set(old.terms), set(new.terms)
    shared, was, became = old_terms & new_terms, old_terms - new_terms, new_terms - old_terms
    spelling = {stem(word): word.lower() for word in words(f"{older} {newer}")}

    def vectors(terms: set[str]) -> Vectors:
        spelt = [spelling.get(term, term) for term in sorted(terms)]
        return local_embedder().embed(spelt) if spelt else np.zeros((1, 384), np.float32)

    lost, gained = vectors(was), vectors(became)
    likeness = lost @ gained.T
    before, after = vector_of(older), vector_of(newer)
    heads = [vectors(set(each.subject) or set(each.terms[:1])).mean(axis=0) for each in (old, new)]
    return np.array(
        [
            float(before @ after),
            ends(older, newer, newer_as_said=as_said),
            says_the_same(older, newer, close=True),
            same_polarity(older, newer),
            *_shares(shared, was, became),
            likeness.max(),
            likeness.max(axis=0).min(),
            likeness.max(axis=1).min(),
            likeness.max(axis=1).mean(),
            float(gained.mean(axis=0) @ before),
            float(lost.mean(axis=0) @ after),
            float(heads[0] @ heads[1]),
            old.terms[:1] == new.terms[:1],
            old.terms[-1:] == new.terms[-1:],
            *_side(old, was, shared),
            *_side(new, became, shared),
            bool(was & {*old.values}) and bool(became & {*new.values}),
            bool(was & {*old.names}) and bool(became & {*new.names}),
            bool(shared & {*old.names, *new.names}),
            bool(shared & {*old.values}),
            *(after - before),
            *abs(after - before),
            *(after * before),
        ],
        np.float32,
    )


def _shares(shared: set[str], was: set[str], became: set[str]) -> list[float]:
    counts = [min(len(part), 4) / 4 for part in (shared, was, became)]
    return [
        *counts,
        not shared,
        not was,
        not became,
        *(len(shared) / max(1, len(shared | part)) for part in (was, became)),
    ]


def _side(reading: Reading, own: set[str], shared: set[str]) -> Sequence[bool]:
    """Where the words that only this side has stand, and what it denies."""
    return (
        bool(own & {*reading.terms[:1]}),
        bool(own & {*reading.terms[-1:]}),
        bool(own & reading.subject),
        bool(shared & reading.subject),
        bool(own & reading.after_copula),
        bool(own & {*reading.names}),
        bool(own & {*reading.values}),
        bool(own & reading.denied),
        bool(shared & reading.denied),
    )


@cached(1024)
def vector_of(text: str) -> Vectors:
    vector: Vectors = local_embedder().embed([text])[0]
    return vector
