"""Decides from their words whether two statements say the same, or the newer ends the older.

A cosine cannot: "at 3pm" is closer to "at 4pm" than to its own paraphrase. In doubt the answer is neither.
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
_CHANGE = re.compile(
    r"\b(?:now(?:adays)?|these days|any ?more|no longer|instead|actually|wrong|correction|moved|switched|changed|"
    r"migrated|upgraded|increased|reduced|postponed|slipped|rescheduled|renamed|"
    r"stopped|quit|dropped|sold|g[ia]ven? up|ha(?:s|ve) left|raised|lowered|went (?:up|down)|going forward|new)\b",
    re.I,
)
_ADDITION = re.compile(r"(?<=\w )also\b|\b(?:too(?=\W*$|,)|as well|another|a second|additionally)\b", re.I)
_REASON = re.compile(r",? (?:because|so that|, since|, so) .*", re.I)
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
# Of these a subject has one at a time. Of tastes, skills and possessions it can have many.
_ONE_AT_A_TIME = _stems("live based host deploy indent drive bank called named report due")
_MANY_AT_A_TIME = _stems(
    "like love enjoy hate dislike allergic intolerant speak own play know learn read eat drink grow collect support "
    "visit visited bought met signed accept translated"
)


@dataclass(frozen=True)
class Reading:
    terms: tuple[str, ...]
    """Content words in order."""
    denied: frozenset[str]
    values: tuple[str, ...]
    """Numbers, days and months."""
    names: tuple[str, ...]
    after_copula: frozenset[str]
    subject: frozenset[str]
    """What stands before "is" or "are"."""


def is_first_person(text: str) -> bool:
    return bool(_FIRST_PERSON.search(text))


def content_terms(text: str) -> frozenset[str]:
    return frozenset(read(text).terms)


def particulars(text: str) -> frozenset[str]:
    """Its names, numbers and dates, which no paraphrase changes."""
    reading = read(text)
    return frozenset((*reading.names, *reading.values))


def names_in(text: str) -> list[str]:
    """As it spells them. Names that stand side by side are one."""
    names = set(read(text).names)
    runs = itertools.groupby(
        re.findall(r"\w+(?:[-+#.]\w+)*|[^\w\s]", text), lambda word: word != word.lower() and stem(word) in names
    )
    return list(dict.fromkeys(" ".join(run) for is_name, run in runs if is_name))


def same_polarity(first: str, second: str) -> bool:
    """Of the words that they share, each denies the same ones."""
    a, b = read(first), read(second)
    return a.denied & set(b.terms) == b.denied & set(a.terms) and not _points_the_other_way(first, second)


def announces_a_change(as_said: str) -> bool:
    return bool(_CHANGE.search(as_said))


def adds(as_said: str) -> bool:
    """Whether it says that it comes on top of something, as a second role does."""
    return bool(_ADDITION.search(as_said))


def says_the_same(first: str, second: str, *, close: bool) -> bool:
    """`close` tells that their vectors are as near as those of paraphrases."""
    a, b = read(first), read(second)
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


def ends(older: str, newer: str, *, newer_as_said: str) -> bool:
    """Whether the newer statement makes the older untrue. `newer_as_said` still has words such as "from now on"."""
    old, new = read(_REASON.sub("", older)), read(_REASON.sub("", newer))
    old_terms, new_terms = set(old.terms), set(new.terms)
    if not old_terms & new_terms or adds(newer_as_said):
        return False
    announced = announces_a_change(newer_as_said)
    if old_terms == new_terms and _points_the_other_way(older, newer) and not (old.names and new.names):
        return True
    if old.denied != new.denied:
        return _reverses(old, new, announced)

    was, became = old_terms - new_terms, new_terms - old_terms
    if not was or not became or old.denied or not _is_one_run(old.terms, was) or not _is_one_run(new.terms, became):
        return False
    if old.terms[0] in was or new.terms[0] in became or was & old.subject or became & new.subject:
        return False  # another subject
    frame = old_terms & new_terms
    if frame & _MANY_AT_A_TIME:
        return False
    old_values, new_values = was & set(old.values), became & set(new.values)
    if old_values or new_values:
        # "On Fridays" gives way to "on Tuesdays" but not to "at 9". A dated event does not end an earlier one.
        alike = {_sort_of(value) for value in old_values} == {_sort_of(value) for value in new_values}
        events = not old.subject and (any(_sort_of(value) == "date" for value in old_values) or " had " in older)
        return alike and (announced or (was == old_values and became == new_values and not events))
    if len(was) > 2 or len(became) > 2:
        return False
    if len(was) + len(became) > len(frame) + 1:
        return False  # more differs than is shared
    named = bool(was & set(old.names) or became & set(new.names))
    defines = named and bool(was & old.after_copula and became & new.after_copula)
    return (
        announced
        or defines
        or (bool(frame & _ONE_AT_A_TIME) and _preposition(older, was) == _preposition(newer, became))
    )


def _reverses(old: Reading, new: Reading, announced: bool) -> bool:
    old_terms, new_terms = set(old.terms), set(new.terms)
    newly_denied, newly_allowed = (new.denied - old.denied) & old_terms, (old.denied - new.denied) & new_terms
    if newly_denied and new_terms <= old_terms:
        return True  # "I don't drink coffee" ends "I drink coffee daily"; "I don't drink coffee at night" does not
    if newly_allowed and (old_terms == new_terms or (announced and old_terms <= new_terms)):
        return True
    # "Use pnpm, not npm" ends "Use npm".
    return bool(newly_denied) and new.denied <= old_terms <= new_terms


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


def _is_one_run(terms: tuple[str, ...], part: set[str]) -> bool:
    places = [place for place, term in enumerate(terms) if term in part]
    return places[-1] - places[0] < len(places)


def _sort_of(value: str) -> str:
    if value in _CALENDAR:
        return "calendar"
    return "date" if re.match(r"\d{4}-\d\d", value) else "number"


def _preposition(text: str, value: set[str]) -> str:
    """ "Live in Turku" and "live with Noor" are different attributes."""
    found = ""
    for word in words(text):
        if stem(word) in value:
            break
        found = word.lower() if word.lower() in ("in", "on", "at", "to", "with", "for", "from") else found
    return found


@cached(20_000)
def read(text: str) -> Reading:
    terms: list[str] = []
    subject: set[str] = set()
    values, names, denied, after_copula = [], [], set(), set()
    copula_seen = False
    for clause in re.split(r"[,;，]| but | because ", _CONTRAST.sub(", not", _PREFERRED_OVER.sub(r"\1, not ", text))):
        negated = follows_copula = False
        for place, word in enumerate(words(clause)):
            lower = word.lower()
            if lower in _NEGATIONS or lower.endswith("n't") or lower[0] in "不没":
                negated = True
            elif lower in _COPULAS:
                subject = subject if copula_seen else set(terms)
                copula_seen = follows_copula = True
            elif lower in STOP_WORDS or stem(word) in _LIGHT:
                follows_copula &= lower not in ("in", "on", "at", "to", "with", "for", "from")
            else:
                term = _NUMBERS.get(lower) or stem(word)
                terms.append(term)
                if term in _CALENDAR or any(map(str.isdigit, term)):
                    values.append(term)
                elif not word.islower() and word.lower() != word.upper():
                    names += [term] if place or len(terms) > 1 or _may_open_with_a_name(clause) else []
                denied |= {term} if negated else set()
                after_copula |= {term} if follows_copula else set()
    return Reading(
        tuple(terms), frozenset(denied), tuple(values), tuple(names), frozenset(after_copula), frozenset(subject)
    )


def _may_open_with_a_name(clause: str) -> bool:
    """A capital proves nothing at the start, but a verb such as "reports" after it makes a name likely."""
    return bool(re.match(r"\w+ \w+s\b", clause))
