"""Works out what a query asks for, and scores each hit by its own match, its conversation, its speaker and its date."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import NamedTuple

from sqlalchemy import Connection

from dreamd.models.embedder import Embedder
from dreamd.store.search import DAYS_AFTER, DAYS_BEFORE, Hit, Search, speakers_among
from dreamd.text.dates import Period, period_in
from dreamd.text.lexicon import WEEKDAYS, any_of
from dreamd.text.words import STOP_WORDS, other_forms, query_terms, words

_ASKS_WHEN = re.compile(r"\W*(?:when|how long|since when|(?:in |on )?(?:what|which) (?:year|month|day|date))\b", re.I)
_ASKS_OF_THE_PAST = any_of("first|originally|initially|previous(?:ly)?|earlier|before|used to", "(?:when|why|how) did")
_QUESTION_MARK = re.compile("[?？؟]")
_MOST_WORDS = 200
# The share of a turn's match that goes to the turns around it, and besides to the answer if it asks something.
_TO_NEIGHBOUR, _TO_ANSWER = {-2: 0.15, -1: 0.25, 1: 0.15, 2: 0.1}, 0.3
_TURNS_WITH_NEIGHBOURS = 10
# Work on one thing runs over several turns, so a turn gets the best match near it, less a tenth for each turn between.
_REACH, _BY_THE_TURN = 8, 0.9
_NEARBY, _SESSION, _SPEAKER, _PERIOD, _TELLS_WHEN, _LENGTH = 1.0, 0.2, 0.8, 1.5, 0.3, 0.15
_SHARPNESS = 1.5
# However weak the best match is, it is not scaled up beyond these.
_LEAST_BM25, _LEAST_COSINE_RANGE = 4.0, 0.2
_A_TIME = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:19|20)\d\d|\w+ (?:years|months|weeks)"
    rf"|(?:last|next|this) (?:week|month|year|night|morning|summer|winter|spring|fall|autumn|"
    rf"{'|'.join(day[:3] for day in WEEKDAYS)})\w*)\b",
    re.I,
)


@dataclass(frozen=True)
class Question:
    text: str
    """It is worded as the speaker whom it names would put it, for that is how their own messages read."""
    terms: dict[str, str]
    """It maps each form that is searched for to the query's term that it stands for."""
    weights: dict[str, float]
    legibility: float
    """It is the share of the question that the embedder can read, and so how much the vector counts."""
    speaker: str | None
    """It is a first name in lower case."""
    period: Period | None
    asks_when: bool

    @property
    def wants_the_latest(self) -> bool:
        return not (self.period or _ASKS_OF_THE_PAST.search(self.text))


def read_question(connection: Connection, embedder: Embedder, scopes: list[str], text: str, today: date) -> Question:
    period = period_in(text, today)
    weights = dict(sorted(query_terms(text).items(), key=lambda each: -each[1])[:_MOST_WORDS])
    if period and period.year_known and period.first == period.last:
        weights[str(period.first)] = 1.0  # as memories spell it
    if speaker := _first_speaker(connection, scopes, text):
        name = rf"\b{re.escape(speaker)}(['’]s)?\b"
        text = re.sub(name, lambda match: "my" if match[1] else "I", text, flags=re.I)
    forms = {form: term for term in weights for form in other_forms(term)} | {term: term for term in weights}
    return Question(text, forms, weights, embedder.legibility(text), speaker, period, bool(_ASKS_WHEN.match(text)))


def _first_speaker(connection: Connection, scopes: list[str], text: str) -> str | None:
    names = [word.lower().removesuffix("'s") for word in words(text)[:_MOST_WORDS] if word.lower() not in STOP_WORDS]
    speakers = speakers_among(connection, scopes, names)
    return next((name for name in names if name in speakers), None)


class Scored(NamedTuple):
    hit: Hit
    match: float
    """It is up to 2: words and vector, each against the best of this search."""
    around: float = 0.0
    """It is what the neighbouring turns and the session add."""

    @property
    def strength(self) -> float:
        """Returns the match on a steeper scale, so that many weak ones in a long session do not bury a strong one."""
        return 2 * math.pow(self.match / 2, _SHARPNESS)

    @property
    def alone(self) -> float:
        """Returns what stands for `around` where a memory's sources were not among the hits."""
        return (_NEARBY + _SESSION) * self.strength


def score_hits(search: Search, question: Question, depth: int, relevant_above: float) -> list[Scored]:
    """Returns the relevant memories, and the best passage of each relevant message."""
    period = question.period
    hits = search.matches(question.terms, question.weights, (period.first, period.last) if period else None, depth)
    if not hits:
        return []
    cosines = sorted((hit.cosine for hit in hits if hit.has_vector), reverse=True) or [0.0]
    # Unrelated texts are not at 0, and where they are differs by model.
    floor = cosines[depth] if len(cosines) > depth else min(cosines[-1], relevant_above / 2)
    top_bm25 = max(hit.bm25 for hit in hits) or 1.0
    best_bm25, cosine_range = max(_LEAST_BM25, top_bm25), max(_LEAST_COSINE_RANGE, cosines[0] - floor)

    def scored(hit: Hit) -> Scored:
        # A passage that waits for its vector would lose to every other, so its words stand in for that too.
        by_vector = max(0.0, hit.cosine - floor) / cosine_range if hit.has_vector else hit.bm25 / top_bm25
        trust = question.legibility
        return Scored(hit, 2 * (hit.bm25 / best_bm25 + trust * by_vector) / (1 + trust))

    def is_relevant(hit: Hit) -> bool:
        return (
            hit.bm25 > 0
            or hit.cosine * question.legibility >= relevant_above
            or (bool(hit.message_id and question.period) and hit.has_vector and hit.cosine > floor)
        )

    found = sorted((scored(hit) for hit in hits if is_relevant(hit)), key=lambda each: each.match)
    turns = {each.hit.message_id: each for each in found if each.hit.message_id}
    best_of_session = {(each.hit.scope, each.hit.session): each.strength for each in found}
    leading = sorted(turns, key=lambda key: -turns[key].match)[:_TURNS_WITH_NEIGHBOURS]
    lent: defaultdict[int, float] = defaultdict(float)
    nearby: defaultdict[int, float] = defaultdict(float)
    for beside, away, key, hit in search.beside(leading, _REACH, max(_TO_NEIGHBOUR)):
        lender = turns[beside]
        nearby[key] = max(nearby[key], lender.strength * _BY_THE_TURN ** abs(away))
        answers = away == 1 and bool(_QUESTION_MARK.search(lender.hit.text))
        if hit and (key in turns or answers or is_relevant(hit)):
            turns.setdefault(key, scored(hit))
            lent[key] += lender.strength * (_TO_NEIGHBOUR[away] + _TO_ANSWER * answers)

    def around(key: int, turn: Scored) -> float:
        session = best_of_session[turn.hit.scope, turn.hit.session]
        return lent[key] + _NEARBY * max(nearby[key], turn.strength) + _SESSION * session

    return [each for each in found if each.hit.memory_id] + [
        each._replace(around=around(key, each)) for key, each in turns.items()
    ]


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
