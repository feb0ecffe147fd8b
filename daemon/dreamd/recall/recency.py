"""Puts what holds now before what it may have replaced.

No model reads the results, so this goes by their form. A later statement that fits the question goes first if it tells
of a change, or gives a value of the kind that the earlier one gave. A later remark does neither, and stays behind.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from dreamd.recall.ranking import Question
from dreamd.recall.results import Result
from dreamd.text.analysis import content_terms
from dreamd.text.lexicon import CHANGE, COUNTS, MAYBE, MONTHS, SUPPOSING, WEEKDAYS, any_of
from dreamd.text.words import search_terms, stem

_COMPARED = 10
# A result stands out if it has this share of the best one's lead over the median.
_LEAD = 0.15
# Where there are few results, the missing ones count as this share of the best, or even a poor one would stand out.
_MISSING = 0.6
# A value needs this share of another result's match to go before it.
_LEAST_MATCH = 0.4
# A question, or all that follows a hedge.
_UNSETTLED = re.compile(
    r"(?:^|(?<=[.!?] ))(?:wh\w+|how|is|are|do|does|should)\b[^.!?\n]*\?"
    rf"|\b(?:{MAYBE}|{SUPPOSING}|could(?! not)|if)\b[^.!?\n]*",
    re.I | re.M,
)
_A_STATEMENT = re.compile(r"[^?？\s]\s*$|[.!]\s|[。！\n]")
_NEWS = any_of(
    CHANGE,
    "no longer|as of|since|so far|from (?:today|tomorrow|next)|new|(?:up|down|over) to",
    "(?:switch|swapp|mov|chang|migrat|replac|upgrad|downgrad|updat|renam|rais|bump|lower|reduc|increas|extend)ed",
    "(?:dropp|cancell?|stopp|start|join)ed|t(?:ook|aken) over|got rid|quit",
)
_NEWS_IN_CHINESE = re.compile("[現现]在|不再|[改換换][成為为用到]")
_VALUES = {
    "number or time": any_of(
        r"\w*\d\w*|once|twice|every|daily|weekly|monthly",
        *COUNTS,
        *(f"{day}s?" for day in WEEKDAYS),
        *{*MONTHS} - {"may"},
    ),
    "name": re.compile(r"(?<=[^.!?:\s] )[A-Z]\w+"),
}


def current_first(results: Sequence[Result], question: Question, limit: int) -> list[Result]:
    """Moves a successor before what it replaced and, if the latest is wanted, a later answer before an earlier one."""
    count, asked = max(limit, _COMPARED), question.terms.keys() & content_terms(question.text)
    ordered = [_Answer(each, asked) for each in results[:count]]
    contenders = _standing_out(results[:_COMPARED], question) if question.wants_the_latest else set()
    for answer in sorted(ordered, key=lambda each: each.result.said_at):
        place, contends = ordered.index(answer), answer.result.text in contenders
        behind = (
            at
            for at, other in enumerate(ordered[:place])
            if answer.replaces(other) or (contends and answer.beats(other))
        )
        ordered.insert(next(behind, place), ordered.pop(place))
    return [*(each.result for each in ordered), *results[count:]]


def _standing_out(results: Sequence[Result], question: Question) -> set[str]:
    """Returns the texts that fit clearly better than most. Meaning counts by itself, as news comes in new words."""

    def by(measure: Callable[[Result], float]) -> set[str]:
        best = max(map(measure, results), default=0.0)
        middle = median([*map(measure, results), *[_MISSING * best] * (_COMPARED - len(results))])
        return {each.text for each in results if measure(each) > middle + _LEAD * (best - middle)}

    return by(lambda each: each.match) | (by(lambda each: each.cosine) if question.legibility > 0.5 else set())


def _is_later(result: Result, other: Result) -> bool:
    one, another = result.sources[0], other.sources[0]
    return one.speaker == another.speaker and one.session != another.session and result.said_at > other.said_at


@dataclass(eq=False)
class _Answer:
    """A result as an answer to a question that has the `asked` terms. Its text is read only as far as is needed."""

    result: Result
    asked: set[str]

    def replaces(self, other: "_Answer") -> bool:
        new, old = self.result.memory, other.result.memory
        return bool(new and old and old.superseded_by == new.id)

    def beats(self, other: "_Answer") -> bool:
        own, theirs = self.result, other.result
        if own.superseded or self._is_reply or not _A_STATEMENT.search(own.text) or self._only_supposes:
            return False
        fits, is_nearer = own.match >= _LEAST_MATCH * theirs.match, own.cosine >= theirs.cosine > 0
        if _is_later(own, theirs) and (self._tells_news or ((fits or is_nearer) and self._values & other._values)):
            return True
        if fits and other._is_a_remark and self._values and (is_nearer or self._covered >= other._covered):
            return True
        return fits and other._only_supposes and self._covered >= min(2, other._supposed)

    @property
    def _is_reply(self) -> bool:
        return not self.result.memory and self.result.sources[0].is_reply

    @property
    def _is_a_remark(self) -> bool:
        return not (self._is_reply or self.result.memory or self._values or self._tells_news)

    @cached_property
    def _stated(self) -> str:
        return self.result.text if self.result.memory else _UNSETTLED.sub(" ", self.result.text)

    @cached_property
    def _covered(self) -> int:
        return len(self.asked.intersection(search_terms(self._stated)))

    @cached_property
    def _supposed(self) -> int:
        return len(self.asked.intersection(search_terms(" ".join(_UNSETTLED.findall(self.result.text)))))

    @property
    def _only_supposes(self) -> bool:
        """Tells whether it has the question's words only where it asks or hedges. A memory's "if" is a condition."""
        return not self.result.memory and bool(self._supposed) and not self._covered

    @cached_property
    def _tells_news(self) -> bool:
        return bool(_NEWS.search(self._stated) or _NEWS_IN_CHINESE.search(self._stated))

    @cached_property
    def _values(self) -> set[str]:
        """Returns the kinds of value that it states and the question lacks."""
        return {
            kind
            for kind, pattern in _VALUES.items()
            if any(stem(found[0]) not in self.asked for found in pattern.finditer(self._stated))
        }
