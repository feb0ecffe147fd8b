"""Scores hits: by their own match, then by the conversation around them and by what else the question names."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from dreamd.recall.question import Question
from dreamd.store.search import DAYS_AFTER, DAYS_BEFORE, Hit, Search
from dreamd.text.lexicon import WEEKDAYS

# The share of a turn's match that goes to the turns around it, and besides to the answer if it asks something.
_TO_NEIGHBOUR, _TO_ANSWER = {-2: 0.15, -1: 0.25, 1: 0.15, 2: 0.1}, 0.3
_TURNS_WITH_NEIGHBOURS = 20
_SESSION, _SPEAKER, _PERIOD, _TELLS_WHEN, _LENGTH = 0.4, 0.8, 1.5, 0.3, 0.15
# However weak the best match is, it is not scaled up beyond these.
_LEAST_BM25, _LEAST_COSINE_RANGE = 4.0, 0.2
_A_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:19|20)\d\d|\w+ (?:years|months|weeks)"
    rf"|(?:last|next|this) (?:week|month|year|night|morning|summer|winter|spring|fall|autumn|"
    rf"{'|'.join(day[:3] for day in WEEKDAYS)})\w*)\b",
    re.I,
)


class Scored(NamedTuple):
    hit: Hit
    match: float
    """It is up to 2: words and vector, each against the best of this search."""
    around: float = 0.0
    """It is what the neighbouring turns and the session add."""


def score_hits(search: Search, question: Question, depth: int, relevant_above: float) -> list[Scored]:
    """Returns the relevant memories, and the best passage of each relevant message."""
    period = question.period
    hits = search.matches(question.terms, (period.first, period.last) if period else None, depth)
    if not hits:
        return []
    cosines = sorted((hit.cosine for hit in hits), reverse=True)
    # Unrelated texts are not at 0, and where they are differs by model.
    floor = cosines[depth] if len(cosines) > depth else min(cosines[-1], relevant_above / 2)
    best_bm25, cosine_range = (
        max(_LEAST_BM25, *(hit.bm25 for hit in hits)),
        max(_LEAST_COSINE_RANGE, cosines[0] - floor),
    )

    def scored(hit: Hit) -> Scored:
        return Scored(hit, hit.bm25 / best_bm25 + max(0.0, hit.cosine - floor) / cosine_range)

    def is_relevant(hit: Hit) -> bool:
        return (
            hit.bm25 > 0
            or hit.cosine >= relevant_above
            or (bool(hit.message_id and question.period) and hit.cosine > floor)
        )

    found = sorted((scored(hit) for hit in hits if is_relevant(hit)), key=lambda each: each.match)
    turns = {each.hit.message_id: each for each in found if each.hit.message_id}
    best_of_session = {(each.hit.scope, each.hit.session): each.match for each in found}
    leading = sorted(turns, key=lambda key: -turns[key].match)[:_TURNS_WITH_NEIGHBOURS]
    lent: defaultdict[int, float] = defaultdict(float)
    for key, away, hit in search.beside(leading):
        answers = away == 1 and "?" in turns[key].hit.text
        if hit.message_id and (hit.message_id in turns or answers or is_relevant(hit)):
            turns.setdefault(hit.message_id, scored(hit))
            lent[hit.message_id] += turns[key].match * (_TO_NEIGHBOUR[away] + _TO_ANSWER * answers)
    return [each for each in found if each.hit.memory_id] + [
        Scored(each.hit, each.match, lent[key] + _SESSION * best_of_session[each.hit.scope, each.hit.session])
        for key, each in turns.items()
    ]


def alone(match: float) -> float:
    """Returns what stands for `around` where a memory's sources were not among the hits."""
    return _SESSION * match


def fit(question: Question, text: str, speaker: str | None, times: Sequence[datetime], zone: tzinfo) -> float:
    """Returns a bonus for the speaker and the days that the question names, and for having something to say."""
    score = _LENGTH * math.log(min(max(len(text) / 10, 1), 30))
    if question.speaker and (speaker or "").lower().partition(" ")[0] == question.speaker:
        score += _SPEAKER
    if question.asks_when and _A_TIME.search(text):
        score += _TELLS_WHEN
    if period := question.period:
        nearness = [0.0]
        for day in (time.astimezone(zone).date() for time in times):
            meant = period if period.year_known else period.in_year(day.year)
            if meant.first - timedelta(days=DAYS_BEFORE) <= day <= meant.last + timedelta(days=DAYS_AFTER):
                nearness.append(1.0 if meant.first <= day <= meant.last + timedelta(days=1) else 0.6)
        # A whole year tells little.
        score += _PERIOD * max(nearness) * (0.3 if period.last - period.first > timedelta(days=100) else 1)
    return score
