"""Finds the texts that share most words with another."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from dreamd.tidy.features import features


class Lookalikes:
    """Finds texts by their rarest words, so that a search costs the same however many there are."""

    def __init__(self, texts: Iterable[str], reach: int) -> None:
        self._reach = reach
        self._terms = {text: frozenset(features(text).terms) for text in texts}
        self._holders: dict[str, list[str]] = defaultdict(list)
        for text, terms in self._terms.items():
            for term in terms:
                self._holders[term].append(text)

    def like(self, text: str) -> list[str]:
        """Those with most of its words and fewest others first."""
        terms = frozenset(features(text).terms)
        rarest = sorted(terms & self._holders.keys(), key=lambda term: (len(self._holders[term]), term))
        holders = itertools.chain.from_iterable(self._holders[term] for term in rarest)
        found = dict.fromkeys(itertools.islice(holders, 20 * self._reach))
        ranked = sorted(found, key=lambda other: (-len(terms & self._terms[other]), len(self._terms[other])))
        return ranked[: self._reach]
