"""Tells from an English sentence's wording that it is meant to hold from now on."""

import re
from typing import Literal

from dreamd.text.lexicon import FOR_NOW, FROM_NOW_ON, MAYBE, SUPPOSING, any_of
from dreamd.text.words import STOP_WORDS, is_past_form, words

_PROJECT = r"(?:repo\w*|project|code ?base|package|app|team)\b"
_DONT = r"(?:do not|don['’]?t)"
_CONDITION = r"(?:(?:in|for|on|when(?:ever)?|before|after|if|while|with)\b[^,:]{1,80}[,:] (?:[^,]{1,80}, and )?)?"
_ADDRESS = (
    r"(?:please )?(?:(?:you|we) (?:should|must|need to|have to) |we |let['’]?s |(?:make|be) sure (?:to|you|we) "
    r"|I(?: want| need|['’]d like) you to )?(?:please )?"
)
_ALWAYS = re.compile(rf"{_CONDITION}{_ADDRESS}(?:always|never(?: ever)?|{_DONT} ever),? (?P<verb>[a-z-]+)", re.I)
_HABIT = re.compile(r"I (?:(?:always|never) (?P<verb>[a-z-]+)|(?:\w+ly )?prefer\b)", re.I)
# These say how to work, where other orders say what to do.
_MANNER = re.compile(r"(?:use|follow|prefer|avoid|ask me) .{3,120}$", re.I)
_WHENEVER = re.compile(
    r"(?:whenever|every time|each time|any ?time|when you (?!are|have|get|finish)|(?:when|before) \w+ing (?:any|a)\b)"
    r"[^,]{3,100}, (?:(?:can|could) you )?(?P<order>.+)",
    re.I,
)
_STANDING = re.compile(
    rf"\b(?:{FROM_NOW_ON})\b|\b(?:must|should|shall) (?:always|never)\b|^(?:we|you) (?:must|should) not (?!have\b)"
    rf"|^(?:please )?{_DONT} \w.*\b(?:unless (?:I|we|asked|told)|without (?:asking|my|being (?:asked|told))|directly)\b"
    rf"|^in (?:this|our) {_PROJECT},? (?:we |use |only |no |{_DONT} )"
    rf"|^(?:we (?:only )?|let['’]?s )?(?:use|only use|{_DONT} use|no) .* "
    rf"(?:in (?:this|our) {_PROJECT}|(?:throughout|everywhere|by default)\W*$)",
    re.I,
)
_EACH_TIME = re.compile(
    r"\b(?:before|after) (?:every|each|any) (?:commit|push|merge|release|deploy\w*|change|edit|pr|pull request)\b", re.I
)
# A quotation of several sentences is still open where the first one ends.
_IN_QUOTATION_MARKS = re.compile(r'(?<!\w)["“](?=\S).*?(?:(?<=\S)["”]|$)')
_DECIDED = re.compile(
    r"(?P<who>I|we)(?: have|['’]ve)? (?:\w+ly )?"
    r"(?:decided|chose|chosen|picked|settled on|went with|agreed|standardi[sz]ed on)\b",
    re.I,
)
_BINDS = re.compile(r"\b(?:because|since|so that|instead of|rather than|over|always|never)\b", re.I)
_FOR_THIS_TALK = any_of(
    FOR_NOW,
    "(?:in|for|during|within|of) (?:just )?this (?:one|conversation|chat|session|thread|task|pr|pull request|branch"
    "|change|run|step|case|ticket|job)",
)
_UNSETTLED = any_of(MAYBE, SUPPOSING, "we (?:can|could)|I (?:think|guess|wonder)", "right now|today|tonight|yet")
_POINTS_ELSEWHERE = re.compile(
    rf"\b(?:this|these|those)\b(?! (?:{_PROJECT}|is|was))|\boption \w\b|\bthe (?:other|same|first|second|last) one\b"
    r"|\b(?:above|below)\W*$",
    re.I,
)
# Verbs that open an order at work. Any other is known by the article after it.
_VERBS = frozenset(
    """add always answer apply ask avoid build call change check clean commit continue create delete deploy do don't
    dont explain find finish fix follow format generate give go help implement indent install keep let's lets list look
    make merge move never open please prefer proceed publish pull push put read rebase refactor remove rename reply
    rerun respond revert review run send show sign skip squash start stop take tell test try update use wait wrap
    write""".split()
)
_NO_VERBS = frozenset("mind again good nice happy true false null empty".split())


def is_standing(sentence: str) -> bool:
    """Tells whether the sentence is worded as a rule or a decision, and can be followed without its conversation."""
    if not is_settled(sentence):
        return False
    if found := _WHENEVER.match(sentence):
        return is_order(found["order"]) or bool(re.match(r"I(?:['’]d like| want| need) ", found["order"]))
    if sentence.endswith("?"):
        return False
    if found := _ALWAYS.match(sentence):
        return _is_verb(found["verb"])
    if found := _DECIDED.match(sentence):
        # One person's bare "I chose blue" mostly answers a question.
        return found["who"].lower() == "we" or bool(_BINDS.search(sentence))
    # Words in quotation marks are spoken of, and may well be what the person objects to.
    own = _IN_QUOTATION_MARKS.sub('""', sentence)
    return bool(_STANDING.search(own) or (_EACH_TIME.search(own) and is_order(own)))


def is_habit(sentence: str) -> bool:
    """Tells whether the sentence names a way of working, which lasts only if it is said in another session."""
    if not is_settled(sentence):
        return False
    if found := _HABIT.match(sentence):
        return not found["verb"] or _is_verb(found["verb"])
    return bool(_MANNER.match(sentence))


def is_settled(sentence: str) -> bool:
    """Tells whether the sentence is neither a guess, nor for now, nor in need of its conversation."""
    return not (is_for_now(sentence) or _UNSETTLED.search(sentence) or leans_on_context(sentence))


def is_order(sentence: str) -> bool:
    """Tells whether the sentence opens with a verb in the imperative."""
    first, second, *_ = [*words(sentence.lower()), "", ""]
    if second in ("is", "are", "was", "has", "have", "must", "should"):
        return False
    return first in _VERBS or (_is_verb(first) and second in ("the", "a", "an", "it", "this", "them", "all", "me"))


def is_for_now(text: str) -> bool:
    """Tells whether the speaker limits it to the present conversation."""
    return bool(_FOR_THIS_TALK.search(text))


def leans_on_context(sentence: str) -> bool:
    """Tells whether the sentence has a word such as "it" that stands for something outside it."""
    pronoun = re.search(r"\b(?:it|they|them|(?<!sure )(?<!decided )(?<!agreed )that)\b", sentence, re.I)
    before = words(sentence[: pronoun.start()].lower()) if pronoun else []
    named = [word for word in before if word not in STOP_WORDS | {"always", "never", "ever", "don't", "not"}]
    return bool(pronoun and len(named) < 2) or bool(_POINTS_ELSEWHERE.search(sentence))


def kind_of(sentence: str) -> Literal["decision", "preference", "rule", "fact"]:
    if _DECIDED.match(sentence):
        return "decision"
    if re.match(r"I (?:\w+ly |don't )?(?:prefer|like|love|hate|dislike|always|never)\b", sentence, re.I):
        return "preference"
    is_rule = is_order(sentence) or any(each.search(sentence) for each in (_STANDING, _EACH_TIME))
    return "rule" if is_rule or _ALWAYS.match(sentence) or _WHENEVER.match(sentence) else "fact"


def _is_verb(word: str) -> bool:
    """Tells whether the word can be a verb's plain form, as "push" can and "pushed", "fails" and "the" cannot."""
    word = word.lower()
    if word in ("be", "do", "have"):
        return True
    is_inflected = re.search(r"(?<!e)(?<!emb)ed$|\w{3}ing$|[^su]s$|n't$", word) or is_past_form(word)
    return word.isascii() and not (
        is_inflected or word in STOP_WORDS or word in _NO_VERBS or word in ("after", "before")
    )
