"""Puts what holds now before what it may have replaced.

No model reads the results, so this cannot tell a new value from a later remark on the subject. It prefers the later
one: a remark in first place costs the reader a line, where an old value there would mislead.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from statistics import median

from dreamd.caches import cached
from dreamd.recall.ranking import Question
from dreamd.recall.results import Result
from dreamd.text.analysis import content_terms
from dreamd.text.lexicon import MAYBE, SUPPOSING
from dreamd.text.words import search_terms

_COMPARED = 10
# A result stands out if it has this share of the best one's lead over the median.
_LEAD = 0.3
# A question, or all that follows a hedge.
_UNSETTLED = re.compile(
    r"(?:^|(?<=[.!?] ))(?:wh\w+|how|is|are|do|does|should)\b[^.!?\n]*\?"
    rf"|\b(?:{MAYBE}|{SUPPOSING}|could|if)\b[^.!?\n]*",
    re.I | re.M,
)
_A_STATEMENT = re.compile(r"[^?？\s]\s*$|[.!]\s|[。！\n]")


def current_first(results: Sequence[Result], question: Question, limit: int) -> list[Result]:
    """Moves a successor before what it replaced and, if the latest is wanted, a later word before an earlier one."""
    ordered, rest = list(results[: max(limit, _COMPARED)]), results[max(limit, _COMPARED) :]
    asked = question.terms.keys() & content_terms(question.text)
    contenders = _standing_out(ordered[:_COMPARED], question) if question.wants_the_latest else set()
    for result in sorted(ordered, key=_said_at):
        place = ordered.index(result)
        contends = result.text in contenders and _settles(result, asked)
        older = (
            at
            for at, other in enumerate(ordered[:place])
            if _replaces(result, other) or (contends and (_is_later(result, other) or _only_supposes(other, asked)))
        )
        ordered.insert(next(older, place), ordered.pop(place))
    return [*ordered, *rest]


def _standing_out(results: Sequence[Result], question: Question) -> set[str]:
    """Returns the texts that fit clearly better than most. Meaning counts by itself, as news comes in new words."""

    def by(measure: Callable[[Result], float]) -> set[str]:
        values = [*map(measure, results), *[0.0] * (_COMPARED - len(results))]
        least = median(values) + _LEAD * (max(values) - median(values))
        return {each.text for each in results if measure(each) > least}

    return by(lambda each: each.match) | (by(lambda each: each.cosine) if question.legibility > 0.5 else set())


def _settles(result: Result, asked: set[str]) -> bool:
    """Tells whether it states something that still holds, and is not an assistant's reply."""
    if result.superseded or (not result.memory and result.sources[0].is_reply):
        return False
    return bool(_A_STATEMENT.search(result.text)) and not _only_supposes(result, asked)


def _only_supposes(result: Result, asked: set[str]) -> bool:
    """Tells whether it has the question's words only where it asks or hedges."""
    return bool(asked & _terms(result.text)) and not asked & _terms(_UNSETTLED.sub(" ", result.text))


def _is_later(result: Result, other: Result) -> bool:
    one, another = result.sources[0], other.sources[0]
    return one.speaker == another.speaker and one.session != another.session and _said_at(result) > _said_at(other)


def _replaces(result: Result, other: Result) -> bool:
    return bool(result.memory and other.memory and other.memory.superseded_by == result.memory.id)


@cached(256)
def _terms(text: str) -> set[str]:
    return set(search_terms(text))


def _said_at(result: Result) -> datetime:
    return max(source.said_at for source in result.sources)
