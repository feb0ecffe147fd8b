"""Reads a statement's content words, names and negations, by which texts are found to be alike.

Likeness may order, list or withhold. Only text/changes.py may conclude that one text repeats or ends another.
"""

import itertools
import re
from dataclasses import dataclass

from dreamd.caches import cached
from dreamd.text.dates import COUNTS, MONTHS, WEEKDAYS
from dreamd.text.words import STOP_WORDS, stem, words


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


_NEGATIONS = frozenset(
    "not no never nor without avoid stop stopped quit dropped cannot dont doesnt isnt cant wont".split()
)
_CONTRAST = re.compile(r"\b(?:instead of|rather than|leave out|g[ia]ven? up|ha(?:s|ve) left)\b", re.I)
_PREFERRED_OVER = re.compile(r"(\b(?:prefer|favou?r|cho+se)\w* [^,]{1,80}) over ", re.I)
_FIRST_PERSON = re.compile(r"\b(?:I|my|me|mine|im)\b|我(?!们)", re.I)
# Words that can come and go without changing what is said.
_LIGHT = _stems(
    "use via go goes get got run done out up now nowadays day more anymore longer instead actually always every all "
    "each really still usually also too well again moved switched changed migrated raised lowered went down new "
    "upgraded increased reduced postponed slipped rescheduled "
    "currently make sure need only"
)
_PIVOTS = _stems("to from before after than")
_COPULAS = frozenset("is are am was were called named".split())
_NUMBERS = {word: str(count) for word, count in COUNTS.items()} | {"twice": "2", "noon": "12:00", "midnight": "0:00"}
_CALENDAR = _stems(" ".join([*WEEKDAYS, *MONTHS])) - {"may"}
_ALIKE = 0.6


@dataclass(frozen=True)
class ParsedStatement:
    terms: tuple[str, ...]
    """Content words in order."""
    denied: frozenset[str]
    values: tuple[str, ...]
    """Numbers, days and months."""
    names: tuple[str, ...]
    subject: frozenset[str]
    """What stands before "is" or "are"."""


def is_first_person(text: str) -> bool:
    return bool(_FIRST_PERSON.search(text))


def content_terms(text: str) -> frozenset[str]:
    return frozenset(parse_statement(text).terms)


def particulars(text: str) -> frozenset[str]:
    """Its names, numbers and dates, which no paraphrase changes."""
    reading = parse_statement(text)
    return frozenset((*reading.names, *reading.values))


def names_in(text: str) -> list[str]:
    """As it spells them. Names that stand side by side are one."""
    names = set(parse_statement(text).names)
    runs = itertools.groupby(
        re.findall(r"\w+(?:[-+#.]\w+)*|[^\w\s]", text), lambda word: word != word.lower() and stem(word) in names
    )
    return list(dict.fromkeys(" ".join(run) for is_name, run in runs if is_name))


def same_polarity(first: str, second: str) -> bool:
    """Of the words that they share, each denies the same ones."""
    a, b = parse_statement(first), parse_statement(second)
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


def says_the_same(first: str, second: str, *, close: bool) -> bool:
    """`close` tells that their vectors are as near as those of paraphrases."""
    a, b = parse_statement(first), parse_statement(second)
    shared = set(a.terms) & set(b.terms)
    if not shared or a.values != b.values or a.denied != b.denied:
        return False
    common_names = set(a.names) & set(b.names)
    if [name for name in a.names if name in common_names] != [name for name in b.names if name in common_names]:
        return False  # "Ana reports to Ben", "Ben reports to Ana"
    if _points_the_other_way(first, second):
        return False
    only_a, only_b = set(a.terms) - shared, set(b.terms) - shared
    if not only_a and not only_b:
        return True
    if not close or (only_a | only_b) & {*a.names, *b.names}:
        return False
    # One word for another, as "dev" for "test", is as likely a difference as a synonym.
    return not (only_a and only_b) and not (a.subject and b.subject and a.subject != b.subject)


def _points_the_other_way(first: str, second: str) -> bool:
    """ "Tabs to spaces" against "spaces to tabs", or "on" against "off"."""
    a, b = ([stem(word) for word in words(text)] for text in (first, second))
    gone, come = set(a) - set(b), set(b) - set(a)
    if any({one, other} & gone and {one, other} & come for one, other in (("on", "off"), ("up", "down"))):
        return True
    content = content_terms(first) & content_terms(second)
    for pivot in _PIVOTS & set(a) & set(b):
        after_a, after_b = (
            next((term for term in each[each.index(pivot) :][1:] if term in content), None) for each in (a, b)
        )
        if after_a != after_b and after_a in b[: b.index(pivot)] and after_b in a[: a.index(pivot)]:
            return True
    return False


@cached(20_000)
def parse_statement(text: str) -> ParsedStatement:
    terms: list[str] = []
    subject: set[str] = set()
    values, names, denied = [], [], set()
    copula_seen = False
    for clause in re.split(r"[,;，]| but | because ", _CONTRAST.sub(", not", _PREFERRED_OVER.sub(r"\1, not ", text))):
        negated = False
        for place, word in enumerate(words(clause)):
            lower = word.lower()
            if lower in _NEGATIONS or lower.endswith("n't") or lower[0] in "不没":
                negated = True
            elif lower in _COPULAS:
                subject = subject if copula_seen else set(terms)
                copula_seen = True
            elif lower not in STOP_WORDS and stem(word) not in _LIGHT:
                term = _NUMBERS.get(lower) or stem(word)
                terms.append(term)
                if term in _CALENDAR or any(map(str.isdigit, term)):
                    values.append(term)
                elif not word.islower() and word.lower() != word.upper():
                    names += [term] if place or len(terms) > 1 or _may_open_with_a_name(clause) else []
                denied |= {term} if negated else set()
    return ParsedStatement(tuple(terms), frozenset(denied), tuple(values), tuple(names), frozenset(subject))


def _may_open_with_a_name(clause: str) -> bool:
    """A capital proves nothing at the start, but a verb such as "reports" after it makes a name likely."""
    return bool(re.match(r"\w+ \w+s\b", clause))
