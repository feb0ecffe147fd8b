"""What a query asks for: its words, the speaker and the days that it names."""

import re
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from dreamd.store.search import speakers_among
from dreamd.text.dates import Period, period_in
from dreamd.text.words import STOP_WORDS, other_forms, search_terms, words

_ASKS_WHEN = re.compile(r"\W*(?:when|how long|since when|(?:in |on )?(?:what|which) (?:year|month|day|date))\b", re.I)
_ASKS_OF_THE_PAST = re.compile(r"\b(?:first|originally|initially|previous(?:ly)?|earlier|before|used to)\b", re.I)
_MOST_WORDS = 200


@dataclass(frozen=True)
class Question:
    text: str
    """It is worded as the speaker whom it names would put it, for that is how their own messages read."""
    terms: dict[str, str]
    """It maps each form that is searched for to the query's term that it stands for."""
    speaker: str | None
    """It is a first name in lower case."""
    period: Period | None
    asks_when: bool

    @property
    def wants_the_latest(self) -> bool:
        return not (self.period or _ASKS_OF_THE_PAST.search(self.text))


def read_question(connection: Connection, scope: str, text: str, today: date) -> Question:
    period = period_in(text, today)
    terms = list(dict.fromkeys(search_terms(text)))[:_MOST_WORDS]
    if period and period.year_known and period.first == period.last:
        terms.append(str(period.first))  # as memories spell it
    if speaker := _first_speaker(connection, scope, text):
        name = rf"\b{re.escape(speaker)}(['’]s)?\b"
        text = re.sub(name, lambda match: "my" if match[1] else "I", text, flags=re.I)
    forms = {form: term for term in terms for form in other_forms(term)} | {term: term for term in terms}
    return Question(text, forms, speaker, period, bool(_ASKS_WHEN.match(text)))


def _first_speaker(connection: Connection, scope: str, text: str) -> str | None:
    names = [word.lower().removesuffix("'s") for word in words(text)[:_MOST_WORDS] if word.lower() not in STOP_WORDS]
    speakers = speakers_among(connection, scope, names)
    return next((name for name in names if name in speakers), None)
