"""Cuts statements out of a message, and notes what their wording says of how long they are meant to hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from dreamd.text.clean import one_line
from dreamd.text.objections import DENIAL, asks_to_forget
from dreamd.text.requests import CLOSING_REQUEST, OPENING_REQUEST
from dreamd.text.sentences import sentences
from dreamd.text.words import words

_BULLET = re.compile(r"(?:[-*•+]|\d{1,2}[.)])\s+(?:\[[ x]\]\s+)?")
_OPENING = re.compile(
    r"(?:(?:and|but|also|so|oh|ah|ok(?:ay)?|hm+|yeah|btw|by the way|fyi|anyway|actually|please|pls)\b"
    r"(?:[,:;.!-]*\s+(?:[,:;.!-]+\s+)*|[,:;!]+|\.+(?=\w|$))"
    r"|(?:no|nope|yes|well|right|again|thanks|great|good|cool|sorry|wait|correction|update|note|important|"
    r"ha(?:ha)*|change of plans?|lessons? learn(?:ed|t)|new rule|rule|decision|reminder|heads[ -]up|"
    rf"one more thing|just so you know|nah|ugh|{DENIAL})\s*(?:[,:;!–—-]+\s*|\.?$)"
    r"|(?:(?:as|like) I(?:['’]ve)? (?:already )?(?:said|told you)|I(?:['’]ve)? (?:already )?told you)"
    r"(?: before| already| earlier)?(?:\s*[,:;–—-]+\s*| to | that | (?=not )))*",
    re.I,
)
_CLOSING = re.compile(r",? (?:by the way|btw|please|thanks|fyi)(?=[.!]*$)", re.I)
_FROM_NOW_ON = (
    r"from now on|from here on(?: out)?|going forward|in (?:the )?future(?=,| always| never| please| don)|as a rule"
)
_STANDING = re.compile(rf"(?:{_FROM_NOW_ON})[\s,:]+(?:please )?", re.I)
_STANDING_ANYWHERE = re.compile(rf"\b(?:{_FROM_NOW_ON})\b", re.I)
_NEW_CLAUSE = re.compile(
    r"(?:(?<!also)[,;] (?:and |but )?| and )"
    r"(?=(?:also |please )?(?:remember that|remember:|from now on|going forward)\b)"
    r"|(?:, and|, but|;) (?=(?:also |please )?(?:always|never)\b)"
    r"|,? (?:so |and |but )?(?=(?:can|could) (?:you|we) )|, (?=(?:so )?(?:\w+ ){0,2}let['’]?s )",
    re.I,
)
# A heading, a shell line or a tagged line of a log.
_NOT_SPEECH = re.compile(r"[#$❯➜] |\[[\w-]+:[\w-]+\] |.*<<-?['\"]?[A-Z]+['\"]?$")
_INTERROGATIVE = re.compile(
    r"(?:wh(?:at|ich|o|y|ere)|how|any|should|shall|can|could|would|will|is|are|am|was|were|do|does|did|have|has|may)"
    r"(?:n['’]?t|['’]?s)?\b",
    re.I,
)
_DESCRIBES = re.compile(r"^(?:\S+ ){1,4}(?:is|are|has|have|am) ", re.I)
_DIRECTS = re.compile(r"\b(?:always|never|not|no|don'?t|only|should|must|to be|if|when(?:ever)?|before|sure)\b", re.I)
_Kind = TypeVar("_Kind", bound=str)


@dataclass(frozen=True)
class Statement:
    quote: str
    """Verbatim."""
    text: str
    """The quote without the words around the statement, such as "also, remember that"."""
    explicit: bool
    """The speaker asked for it to be remembered."""
    standing: bool
    """The speaker said that it holds from now on."""
    asks: bool = False
    """It is a question, which may hold a statement."""


def statements(text: str, *, questions: bool = False) -> list[Statement]:
    found: list[Statement] = []
    announced = in_announced_list = False
    clauses = list(_clauses(text))
    for quote in clauses:
        bullet = _BULLET.match(quote)
        rest = _after(_OPENING, one_line(quote[bullet.end() :] if bullet else quote))
        standing = bool(_STANDING_ANYWHERE.search(rest))
        rest = _after(_STANDING, rest)
        # "Remember the outage last week?" asks a question. "Can you remember that ...?" asks a favour.
        asks = rest.endswith(("?", "？")) and not re.match(r"(?:can|could|would|will) you", rest, re.I)
        request = None if asks else OPENING_REQUEST.match(rest)
        if request and not words(rest[request.end() :]):
            # Alone at the start, as in "覚えておいて。", it can only mean what follows.
            announced = rest.endswith((":", "：")) or (not found and not rest.isascii())
            if found and not announced:  # "I am vegan. Remember that."
                found[-1] = replace(found[-1], explicit=True)
            continue
        in_announced_list = bool(bullet) and (announced or in_announced_list)
        announced &= not asks
        explicit = bool(request) or announced or in_announced_list or bool(CLOSING_REQUEST.search(rest))
        announced = False
        # In the middle of a task, "note that" points at something for now.
        noted = bool(request and rest.lower().startswith("note that") and len(clauses) > 1)
        if request:
            rest = _after(_STANDING, _after(_OPENING, rest[request.end() :])).rstrip("?")
        elif rest.endswith((":", "：")) or asks_to_forget(rest) or (rest.endswith(("?", "？")) and not questions):
            continue
        rest = _CLOSING.sub("", CLOSING_REQUEST.sub("", re.sub(r"^remember to ", "", rest, flags=re.I)))
        if len(words(rest)) > 1 or (explicit and words(rest)):
            found.append(
                Statement(quote, as_sentence(rest), explicit and not noted, standing, rest.endswith(("?", "？")))
            )
    return found


def opens_a_question(text: str) -> bool:
    return bool(_INTERROGATIVE.match(text))


def without_request(text: str) -> str:
    """Without an opening "remember that"."""
    rest = _after(OPENING_REQUEST, text)
    return as_sentence(rest) if rest != text and words(rest) else rest


def plain_kind(text: str, guessed: _Kind) -> _Kind | Literal["fact"]:
    """Rules have slots of their own, so a plain "X is Y" must not pass for one."""
    return "fact" if guessed == "rule" and _DESCRIBES.search(text) and not _DIRECTS.search(text) else guessed


def _clauses(text: str) -> Iterator[str]:
    for sentence in sentences(text):
        if not _NOT_SPEECH.match(sentence):
            yield from filter(None, map(str.strip, _NEW_CLAUSE.split(sentence)))


def _after(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return text[match.end() :] if match else text


def as_sentence(text: str) -> str:
    # Only a plain English opening gets a capital: "pnpm" and "iOS" are names.
    if re.match(r"(?:i|we|my|our|the|a|an|all|every|always|never|do|don't|use|keep|you|when|if|in|for|no)[ ',]", text):
        text = text[0].upper() + text[1:]
    text = text.rstrip(",; ")
    return f"{text}." if text[-1].isalnum() and text[-1].isascii() and "/" not in text.split()[-1] else text
