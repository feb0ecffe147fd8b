"""Tells how alike two texts are, from their analyses.

Likeness may order, list or withhold. Only text/changes.py may conclude that one memory repeats or ends another.
"""

import itertools
import re
from collections.abc import Set

from dreamd.text.analysis import analyse
from dreamd.text.lexicon import DIRECTIONS, OPPOSITES, VOICES, Voice
from dreamd.text.words import stem, words

_ALIKE = 0.6


def is_first_person(text: str) -> bool:
    return bool(VOICES[Voice.SINGULAR].search(text))


def content_terms(text: str) -> frozenset[str]:
    return frozenset(analyse(text).terms)


def particulars(text: str) -> frozenset[str]:
    """Returns the terms that are names, numbers or dates, which no paraphrase changes."""
    analysis = analyse(text)
    return frozenset((*analysis.likely_names, *analysis.values))


def names_in(text: str) -> list[str]:
    """Returns the names as the text spells them. Names that stand side by side are one."""
    names = set(analyse(text).likely_names)
    runs = itertools.groupby(
        re.findall(r"\w+(?:[-+#.]\w+)*|[^\w\s]", text), lambda word: word != word.lower() and stem(word) in names
    )
    return list(dict.fromkeys(" ".join(run) for is_name, run in runs if is_name))


def same_polarity(first: str, second: str) -> bool:
    """Tells whether the two texts deny the same ones of the words that they share."""
    a, b = analyse(first), analyse(second)
    return a.denied & set(b.terms) == b.denied & set(a.terms) and not _points_the_other_way(first, second)


def resembles(first: str, second: str) -> bool:
    """Tells whether they share most of the content words of the shorter one."""
    one, other = content_terms(first), content_terms(second)
    shared, fewest = len(one & other), min(len(one), len(other))
    return shared > 0 and (shared >= max(2, _ALIKE * fewest) or shared == fewest)


def mentions(text: str, statement: str) -> bool:
    """Tells whether the text states, asks or denies it: it has all of its content words, or its several particulars."""
    wanted, found, marked = content_terms(statement), content_terms(text), particulars(statement)
    if len(wanted) < 2:
        return bool(wanted) and wanted == found
    return wanted <= found or (len(marked) > 1 and marked <= found and len(wanted - found) < 2)


def says_the_same(first: str, second: str) -> bool:
    """Tells whether the texts have the same content words and denials, with names and numbers in the same order."""
    a, b = analyse(first), analyse(second)
    if not a.terms or set(a.terms) != set(b.terms) or a.values != b.values or a.denied != b.denied:
        return False
    # "Ana reports to Ben" is not "Ben reports to Ana".
    order_in_a = [name for name in a.likely_names if name in b.likely_names]
    order_in_b = [name for name in b.likely_names if name in a.likely_names]
    return order_in_a == order_in_b and not _points_the_other_way(first, second)


def has_opposites(one: Set[str], other: Set[str]) -> bool:
    """Tells whether a stem of one set is the opposite of a stem of the other."""
    return any((one & left and other & right) or (one & right and other & left) for left, right in OPPOSITES)


def _points_the_other_way(first: str, second: str) -> bool:
    """Tells "tabs to spaces" from "spaces to tabs", and "on" from "off"."""
    a, b = ([stem(word) for word in words(text)] for text in (first, second))
    # Opposites that are content words already make the terms differ.
    particles = {"on", "off", "up", "down"}
    if has_opposites(particles & set(a) - set(b), particles & set(b) - set(a)):
        return True
    content = content_terms(first) & content_terms(second)
    for pivot in set(map(stem, DIRECTIONS)) & set(a) & set(b):
        after_a, after_b = (
            next((term for term in each[each.index(pivot) :][1:] if term in content), None) for each in (a, b)
        )
        if after_a != after_b and after_a in b[: b.index(pivot)] and after_b in a[: a.index(pivot)]:
            return True
    return False
