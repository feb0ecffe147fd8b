"""Decides the two things that words alone can prove: that two texts are the same, and that one ends the other.

Nothing else may merge or retire a memory without a person or a chat model.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from dreamd.caches import cached
from dreamd.text.lexicon import (
    ARTICLES,
    CHANGE,
    COUNTS,
    FROM_NOW_ON,
    INSTEAD_OF,
    MONTHS,
    PLAIN_NEGATION,
    TYPOGRAPHY,
    WEEKDAYS,
    any_of,
)
from dreamd.text.standing import is_order
from dreamd.text.words import STOP_WORDS, stem

Verdict = Literal["surely", "perhaps"]
_Sort = Literal["time", "number", "name"]

_INSTEAD_OF = any_of(INSTEAD_OF)
_REJECTED = re.compile(rf"(?:, not|,? (?:{INSTEAD_OF})) (?P<value>.*)", re.I)
_REASON = re.compile(r",? (?:because|so that|, since|, so) .*", re.I)
_ANNOUNCES = any_of(CHANGE, "no longer")
_FILLER = any_of(FROM_NOW_ON, CHANGE, "always|please")
_ADDS = re.compile(r"(?<=\w )also\b|\b(?:too(?=\W*$|,)|as well|another|a second|additionally)\b", re.I)
_PLACES = {"in", "on", "to"}
_PREPOSITIONS = {*_PLACES, "at", "with", "through", "via", "by", "as", "from"}
_SMALL_WORDS = STOP_WORDS | _PREPOSITIONS | {"every", "each", "before", "after", "per", "only", "all"}
_IS = {"is", "are", "am"}
_TIME = re.compile(rf"(?:{'|'.join([*WEEKDAYS, *MONTHS])})s?|\d+(?::\d\d)?[ap]m|[ap]m|\d+:\d\d|\d{{4}}-\d\d.*", re.I)
_LONGEST_VALUE = 3


def text_key(text: str) -> str:
    """Returns what copies of a text share. Only letter case, spacing and punctuation may differ between them."""
    return " ".join(_tokens(_INSTEAD_OF.sub("not", text))).casefold()


def announces_a_change(text: str) -> bool:
    return bool(_ANNOUNCES.search(text))


def plain_change(older: str, newer: str, as_said: str, *, corrects: bool = False) -> Verdict | None:
    """Tells whether the newer is the older sentence denied, or with another value that cannot hold beside the first.

    `as_said` is the newer with its "from now on". `corrects` tells that its speaker called something wrong.
    """
    old, new = _parse(older), _parse(newer)
    announced = corrects or announces_a_change(as_said)
    if _ADDS.search(as_said) or newer.endswith(("?", "？")):
        return None
    if old.negations != new.negations:
        return "surely" if _denies(old, new, announced) else None
    # Two bans can always both hold.
    if old.negations or not (swap := _swap(old, new)):
        return None
    if corrects or swap.was == new.rejected or _holds_once(swap):
        return "surely"
    from_now_on = bool(re.search(FROM_NOW_ON, as_said, re.I))
    if (announced or from_now_on) and _moves(swap, announced):
        return "surely"
    return "perhaps" if announced or from_now_on or swap.sort in ("number", "time") or _defines(swap) else None


@dataclass(frozen=True)
class _Sentence:
    tokens: tuple[str, ...]
    """These are in their own letter case, without negations, a reason, or words such as "now"."""
    negations: int
    rejected: tuple[str, ...]
    """These follow a closing "not" or "instead of"."""
    is_order: bool


@dataclass(frozen=True)
class _Swap:
    """The one run of words in which two sentences differ, which is not part of their subject."""

    before: tuple[str, ...]
    was: tuple[str, ...]
    after: tuple[str, ...]
    sort: _Sort | None
    """It is set if both values are of one sort."""


def _tokens(text: str) -> list[str]:
    stripped = (each.rstrip(".,;:!。！।").strip('"()') for each in text.translate(TYPOGRAPHY).split())
    return list(filter(None, stripped))


def _lower(tokens: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return tuple(token.casefold() for token in tokens)


@cached(20_000)
def _parse(text: str) -> _Sentence:
    main = _REASON.sub("", text.translate(TYPOGRAPHY))
    rejected = _REJECTED.search(main)
    affirmed, negations = PLAIN_NEGATION.subn("", _FILLER.sub("", _REJECTED.sub("", main)))
    named = _lower(_tokens(rejected["value"])) if rejected else ()
    return _Sentence(tuple(_tokens(affirmed)), negations, named, is_order(text))


def _denies(old: _Sentence, new: _Sentence, announced: bool) -> bool:
    """Tells whether one denies the other. An announced denial also covers a circumstance such as "every morning"."""
    was, now = ([stem(token) for token in each.tokens] for each in (old, new))
    if was == now:
        return old.negations + new.negations == 1
    covers = len(now) > 1 and was[: len(now)] == now and old.tokens[len(now)].casefold() in _SMALL_WORDS
    return covers and announced and not old.negations


def _swap(old: _Sentence, new: _Sentence) -> _Swap | None:
    first, second = _lower(old.tokens), _lower(new.tokens)
    start = _alike_at_the_start(first, second)
    end = _alike_at_the_start(first[start:][::-1], second[start:][::-1])
    was, became = (each.tokens[start : len(each.tokens) - end] for each in (old, new))
    before, after = first[:start], first[len(first) - end :]
    if not (before and was and became) or max(len(was), len(became)) > _LONGEST_VALUE:
        return None
    if (_SMALL_WORDS - ARTICLES) & {*_lower(was), *_lower(became)}:
        return None
    # The parts of a name, a date or an amount belong to the value, even where they are the same.
    while start > 1 and _sort_of(old.tokens[start - 1 : start]) in ("name", "time") and _sort_of(was):
        start -= 1
        was, became, before = (old.tokens[start], *was), (new.tokens[start], *became), first[:start]
    was_whole, became_whole = ((*value, *filter(_TIME.fullmatch, after[:1])) for value in (was, became))
    sort = _sort_of(was_whole) if _sort_of(was_whole) == _sort_of(became_whole) else None
    subject_is_over = old.is_order or before[0] in ("i", "we", "you") or _IS & {*before} or not after
    is_amount = sort == "number" and len(before) > 2 and not _IS & {*after} and _has_a_unit(after)
    return _Swap(before, _lower(was), after, sort) if subject_is_over or is_amount else None


def _alike_at_the_start(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _sort_of(value: tuple[str, ...]) -> _Sort | None:
    if any(map(_TIME.fullmatch, value)):
        return "time"
    if any(re.match(r"\W?\d", token) or token in COUNTS for token in value):
        return "number"
    return "name" if all(re.search(r"[A-Z\d]|\w[./@_]\w", token) for token in value) else None


def _has_a_unit(after: tuple[str, ...]) -> bool:
    return bool(after) and after[0] not in _SMALL_WORDS and (len(after) == 1 or after[1] in _SMALL_WORDS)


def _defines(swap: _Swap) -> bool:
    """Tells whether the sentence says what its subject is, as in "the port is 80" and "the retro is on Mondays"."""
    rest = swap.before[:-1] if swap.before[-1] in ("at", "on", "in", "called", "named") else swap.before
    return bool(swap.sort and rest and rest[-1] in _IS)


def _holds_once(swap: _Swap) -> bool:
    if not _defines(swap):
        # An amount has one value. A label, such as a port, can have several.
        return swap.sort == "number" and _has_a_unit(swap.after) and not _is_past(swap)
    if swap.before[0] in ("i", "we", "a", "an", "one", "there") or swap.after[:1] == ("and",):
        return False
    # "My friend is Ana" leaves room for Ben.
    return swap.sort != "name" or ("is" in swap.before and swap.before[0] != "my")


def _is_past(swap: _Swap) -> bool:
    return any(word.endswith("ed") for word in swap.before) and not _IS & {*swap.before}


def _moves(swap: _Swap, announced: bool) -> bool:
    """Tells whether the value is a place, a means or a definition. What one likes, has or runs can be many."""
    before = tuple(word for word in swap.before if word not in ARTICLES)
    if not before or _defines(swap) or swap.sort in ("time", "number") or before[-1] in _IS:
        return bool(swap.sort)
    if before[-1] == "use":
        return swap.after[:1] in (("for",), ("as",), ("to",))
    # After "use tabs", a preposition opens a condition. After "am allergic", it opens a list.
    is_adjective = len(before) > 2 and before[-3] in _IS and not before[-2].endswith("ed")
    if before[-1] not in _PREPOSITIONS or {"use", "can"} & {*before} or is_adjective:
        return False
    return announced or before[-1] not in _PLACES or swap.sort == "name"
