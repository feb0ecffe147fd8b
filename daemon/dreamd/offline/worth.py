"""What a statement is worth when said once: the classifier's odds, corrected for how it was worded.

The classifier learned from examples of which a third last. In real sessions about one in thirty does, and the surplus
is mostly bare commands, stories of what just happened and guesses. These factors put that back.
"""

import math
import re

from dreamd.models.judge import Judgement
from dreamd.store.records import Kind
from dreamd.text.compare import is_first_person
from dreamd.text.statements import Statement, plain_kind

CLAIM_WORTH = 0.3
_FROM_NOW_ON = 30.0
_FACTORS = [
    (factor, re.compile(pattern, re.I))
    for factor, pattern in (
        # A rule, a decision or a taste in so many words.
        (
            6.0,
            r"(?:^|\b(?:sure (?:you|to)|should|must) |^when[^,]{1,80}, )"
            r"(?:always|never|do(?:n'?t| not) ever) (?!mind\b|\w+ed\b)"
            r"|^(?:whenever|every time|each time|any ?time) (?:you|we)\b|^I (?:\w+ly )?prefer (?!th[aeio]\w*\b)"
            r"|\b(?:I|we)(?: have|'ve)? (?:decided|chose|picked|settled on|went with|agreed)\b",
        ),
        # A choice of direction.
        (
            3.0,
            r"\b(?:let['’]?s|we(?: should|['’]ll)?) (?:switch to|migrate to|stick (?:to|with)|go with|"
            r"standardi[sz]e on)\b",
        ),
        # It leans on the turn before.
        (0.2, r"^(?:it|its|that|this|these|those|they|he|she|both|same|otherwise|which|then|instead|like|to)\b"),
        (0.5, r"\b(?:these|those|them|there\W*$|I mean)\b"),
        # It is about this moment.
        (0.2, r"\b(?:for now|right now|this (?:time|once)|not yet|(?:this|that) (?:pr|branch|one|change|case|run))\b"),
        (0.2, r"\b(?:(?:I|it|we) (?:also |just )?(?:did|ran|tried)|(?:this|that|it) was|did (?!not\b)\w+)\b"),
        # It orders the next piece of work.
        (
            0.25,
            r"^(?:for \S+ |then |now )?"
            r"(?:add|implement|create|fix|let['’]?s (?:do|add|start|try)|I(?:['’]d like| want) to)\b",
        ),
        # It asks, guesses or supposes.
        (
            0.1,
            r"^(?:(?:can|could) (?:you|we)|suppose|imagine|maybe|perhaps|might|for example|"
            r"I wonder|what|why|how)\b|\(recommended\)",
        ),
        (0.1, r"^if\b.*\b(?:would|could)\b"),
        (0.4, r"^if\b|\b(?:I (?:think|feel|guess)|seems|not sure)\b"),
    )
]
# A command with none of these is nearly always for now.
_GENERAL = re.compile(
    r"\b(?:always|never|not|no|don'?t|avoid|prefer|only|every|each|any|all|when(?:ever)?|before|after|unless|"
    r"should|must|is|are|I|we|our|my)\b",
    re.I,
)
_BARE_COMMAND = 0.1
# "The page shows every day" is more often a bug report than a fact to keep. Where a checkout lies is one.
_OF_THEIR_OWN = re.compile(r"\b(?:I|im|me|my|we|us|our)\b|[.~]/\w", re.I)
_IMPERSONAL = 0.4
_A_CHANGE = re.compile(
    r"\b(?:no longer|any ?more|these days|nowadays|ha(?:s|ve) (?:left|retired|moved)|"
    r"(?:I|we)(?:['’]ve)? (?:quit|stopped|sold|moved|switched|"
    r"dropped|g[ia]ven? up))\b|^(?:I|we|my|our)\b.*(?<!for )(?<!right )\bnow\b",
    re.I,
)
_UNSETTLED = re.compile(r"\b(?:if|might|maybe|perhaps|suppose|imagine|pretend|would|could|should)\b", re.I)


def first_worth(statement: Statement, judgement: Judgement) -> float:
    if statement.explicit:
        return 1.0
    factor = math.prod(factor for factor, pattern in _FACTORS if pattern.search(statement.text))
    if statement.standing:
        factor *= _FROM_NOW_ON
    elif judgement.kind == "rule" and not _GENERAL.search(statement.text):
        factor *= _BARE_COMMAND
    elif judgement.kind == "fact" and not _OF_THEIR_OWN.search(statement.text):
        factor *= _IMPERSONAL
    return with_odds(judgement.lasting, factor)


def tells_of_a_change(statement: Statement) -> bool:
    """It may be worth little alone, yet end something that is remembered."""
    return bool(_A_CHANGE.search(statement.text)) and not _UNSETTLED.search(statement.quote)


def kind_of(statement: Statement, judgement: Judgement) -> Kind:
    if statement.standing and not is_first_person(statement.text):
        return "rule"
    return plain_kind(statement.text, judgement.kind)


def with_odds(probability: float, factor: float) -> float:
    return probability * factor / (probability * factor + 1 - probability)
