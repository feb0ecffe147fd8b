"""The last word on the order of the few results that are returned."""

import re
from collections.abc import Sequence
from datetime import datetime

from dreamd.caches import cached
from dreamd.recall.results import Result
from dreamd.text.words import search_terms

# Two results answer the same thing if each fits nearly as well, and both state something of what was asked.
_NEARLY_AS_WELL = 0.5
_SHARED_TERMS = 2
# A question, or all that follows a hedge.
_UNSETTLED = re.compile(
    r"(?:^|(?<=[.!?] ))(?:wh\w+|how|is|are|do|does|should)\b[^.!?\n]*\?"
    r"|\b(?:might|could|would|maybe|perhaps|suppose|imagine|if)\b[^.!?\n]*",
    re.I | re.M,
)


def current_first(results: Sequence[Result], asked: set[str], *, latest: bool) -> list[Result]:
    """A successor goes before what it replaced. If the latest is wanted, so does a later word on the same thing."""
    ordered = list(results)
    for result in sorted(results, key=_said_at):
        place = ordered.index(result)
        older = (
            at
            for at, other in enumerate(ordered[:place])
            if _replaces(result, other) or (latest and _updates(result, other, asked))
        )
        ordered.insert(next(older, place), ordered.pop(place))
    return ordered


def _replaces(result: Result, other: Result) -> bool:
    return bool(result.memory and other.memory and other.memory.superseded_by == result.memory.id)


def _updates(result: Result, other: Result, asked: set[str]) -> bool:
    """It fits nearly as well, and states the same thing later, or states what the other only asks or supposes."""
    if result.superseded or result.match < _NEARLY_AS_WELL * other.match:
        return False
    answered = asked & _terms(other.text)
    needed = min(_SHARED_TERMS, len(answered))
    if not 0 < needed <= len(answered & _stated(result.text)):
        return False
    one, another = result.sources[0], other.sources[0]
    is_later = one.speaker == another.speaker and one.session != another.session and _said_at(result) > _said_at(other)
    return is_later or not answered & _stated(other.text)


@cached(256)
def _stated(text: str) -> set[str]:
    return _terms(_UNSETTLED.sub(" ", text))


@cached(256)
def _terms(text: str) -> set[str]:
    return set(search_terms(text))


def _said_at(result: Result) -> datetime:
    return max(source.said_at for source in result.sources)
