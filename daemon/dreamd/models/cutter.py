"""Cuts a statement out of the request or question around it, by a classifier of clauses."""

import itertools
import math
import re
from dataclasses import replace

from dreamd.models.judge import word_marks
from dreamd.models.linear import shares
from dreamd.text.clauses import clauses
from dreamd.text.statements import Statement, as_sentence, opens_a_question
from dreamd.text.words import words

# In log odds. Keeping a clause too many costs less than losing a condition or a reason.
_BENEFIT_OF_DOUBT = 0.5


def clause_marks(sentence: str, spans: list[tuple[int, int]], place: int) -> set[str]:
    start, end = spans[place]
    before = sentence[spans[place - 1][1] : start].strip() if place else "^"
    after = sentence[end : spans[place + 1][0]].strip() if place + 1 < len(spans) else "$"
    opening, length = " ".join(words(sentence[start:end].lower())[:1]), min(len(words(sentence[start:end])), 6)
    return word_marks(sentence[start:end]) | {f"<{before}", f">{after}", f"<{before} {opening}", f"<{before} #{length}"}


def cut_out(statement: Statement) -> Statement | None:
    """The run of clauses most like a statement. None if all of it asks."""
    text = statement.text
    spans = clauses(text)
    if statement.explicit or (len(spans) == 1 and not statement.asks):
        return statement
    odds = [-math.inf] * len(spans)
    for place, (start, _) in enumerate(spans):
        # Whatever follows the opening of a question is part of it, unless it gives the reason for asking.
        asked = statement.asks and (
            opens_a_question(text[start:])
            or place == len(spans) - 1
            or any(opens_a_question(text[each:]) for each, _ in spans[:place])
        )
        if not asked or (place and re.search(r"\b(?:since|as|because|given)\b", text[spans[place - 1][1] : start])):
            inside = min(shares("clauses", (), clause_marks(text, spans, place))["inside"], 0.999)
            odds[place] = math.log(inside / (1 - inside)) + _BENEFIT_OF_DOUBT
    runs = itertools.combinations_with_replacement(range(len(spans)), 2)
    first, last = max(runs, key=lambda run: sum(odds[run[0] : run[1] + 1]))
    kept = text[spans[first][0] : spans[last][1]].rstrip("?？")
    if odds[first] == -math.inf or len(words(kept)) < 2:
        return None if statement.asks else statement
    return replace(statement, text=as_sentence(kept), asks=False)
