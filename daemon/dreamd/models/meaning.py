"""What one statement means for another, in any wording. It always asks the local model, so it works offline.

Words settle the plain cases, and a classifier of pairs the rest. In doubt both statements stand.
"""

import re
from typing import Literal

from dreamd.caches import cached
from dreamd.models.embedder import local_embedder
from dreamd.models.linear import shares
from dreamd.models.pair_features import marks, measures, vector_of
from dreamd.text.compare import adds, announces_a_change, content_terms, ends, particulars, same_polarity, says_the_same
from dreamd.text.subjects import differ_twice, name_another_one
from dreamd.text.words import words

_MOST_OF_IT = 0.6
# The cosine that a mention needs, by the least share of the statement's words that it has.
_NEEDED = ((1.0, 0.4), (_MOST_OF_IT, 0.72), (0.3, 0.8))
_SURE, _LIKELY, _POSSIBLE, _UNLIKELY = 0.9, 0.75, 0.45, 0.15
# The classifier has seen only short, related statements.
_MOST_TERMS, _LEAST_COSINE = 10, 0.4
_DATED = re.compile(r"\d{4}-\d\d")


def repeats(first: str, second: str, *, close: bool) -> bool:
    """Surely enough to keep only one. `close` tells that their vectors are as near as those of paraphrases."""
    if says_the_same(first, second, close=close):
        return True
    a, b = content_terms(first), content_terms(second)
    alike = len(a - b) <= 1 >= len(b - a) and len(a & b) > 1
    alike = alike and particulars(first) == particulars(second) and same_polarity(first, second)
    return alike and _odds(first, second, second).get("same", 0) >= _SURE


def replaces(older: str, newer: str, as_said: str, *, corrects: bool = False) -> Literal["surely", "perhaps"] | None:
    """`as_said` is the newer with its "from now on". `corrects` tells that its speaker called something wrong."""
    if adds(as_said):
        return None
    by_words = ends(older, newer, newer_as_said=f"Correction: {as_said}" if corrects else as_said)
    if not (by_words or _shows_a_change(older, newer, as_said, corrects)):
        return None
    odds = _odds(older, newer, as_said).get("replaces")
    # Neither the words nor the classifier count in how many places two statements differ.
    if not corrects and differ_twice(older, newer):
        return "perhaps" if by_words or (odds or 0) >= _SURE else None
    if not (by_words or corrects or announces_a_change(as_said)) and name_another_one(older, newer):
        return "perhaps" if (odds or 0) >= _SURE else None
    if odds is None or (by_words and not same_polarity(older, newer)):
        return "surely" if by_words else None
    if odds >= (_UNLIKELY if by_words else _POSSIBLE if corrects else _SURE):
        return "surely"
    return "perhaps" if by_words or odds >= _LIKELY else None


def _shows_a_change(older: str, newer: str, as_said: str, corrects: bool) -> bool:
    """Loose talk on one topic looks like a replacement to the classifier, so it is asked only where words agree."""
    old, new = content_terms(older), content_terms(newer)
    # Of two events that each have their date, both have happened.
    if 2 * len(old & new) < min(len(old), len(new)) or len(new) > 2 * len(old) + 1 or _DATED.search(older):
        return False
    swapped = particulars(older) - new and particulars(newer) - old
    return corrects or announces_a_change(as_said) or bool(swapped) or not same_polarity(older, newer)


def mentions(text: str, statement: str) -> bool:
    """The text may say more than the statement, or ask or deny it."""
    wanted, found = content_terms(statement), content_terms(text)
    if not wanted & found or not particulars(statement) <= found:
        return not wanted and statement.casefold() == text.casefold()
    share = len(wanted & found) / len(wanted)
    if share == 1 and len(wanted) > 2:
        return True
    same = _odds(statement, text, text).get("same")
    if same is not None and share < 1 and len(found) == len(wanted) and same < _UNLIKELY:
        return False  # one word for another, as breakfast for lunch
    if found < wanted and share < _MOST_OF_IT:
        return False  # it names only the subject
    needed = next((cosine for least, cosine in _NEEDED if share >= least), 1.0)
    return (share >= 0.5 and (same or 0) >= _POSSIBLE) or float(vector_of(text) @ vector_of(statement)) >= needed


def restates(text: str, statement: str) -> bool:
    return same_polarity(text, statement) and mentions(text, statement)


def paraphrases(first: str, second: str) -> bool:
    return restates(first, second) and restates(second, first)


@cached(4096)
def _odds(older: str, newer: str, as_said: str) -> dict[str, float]:
    """Empty where the classifier cannot judge."""
    terms = content_terms(older), content_terms(newer)
    if not terms[0] & terms[1] or max(map(len, terms)) > _MOST_TERMS or not (_is_english(older) and _is_english(newer)):
        return {}
    if vector_of(older) @ vector_of(newer) < _LEAST_COSINE:
        return {}
    return shares("pairs", measures(older, newer, as_said), marks(older, newer, as_said))


@cached(8192)
def _is_english(text: str) -> bool:
    """The local model's vocabulary has most English words whole. Names prove nothing."""
    plain = [word for word in words(text) if word.isalpha() and not word[0].isupper()]
    return 2 * sum(word.isascii() and local_embedder().pieces(word) == 1 for word in plain) > len(plain)
