"""What people say against the assistant or its memory: "that's wrong", "no, use pnpm", "forget that …"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dreamd.text.clean import one_line
from dreamd.text.compare import parse_statement
from dreamd.text.words import search_terms, sentences

DENIAL = (
    r"(?:(?:that|this|it)(?:['’]?s| is| was)|you(?:['’]?re| are| got (?:that|it)| have (?:that|it))) "
    r"(?:all |just )?(?:wrong|incorrect|mistaken|outdated|out of date|not (?:quite )?(?:right|true|correct|it)|"
    r"no longer (?:true|right|correct))|(?:that|this) isn['’]?t (?:right|true|correct)|wrong|incorrect|correction"
    r"|not (?:true|quite)"
)
_LEAD = r"(?:(?:oh|ah|hm+|ugh|um|wait|sorry|actually|and|but|also|ok(?:ay)?|please|pls)\b[\s,:;.!-]*)*"
_DENIES = re.compile(rf"{_LEAD}(?:(?:no+|nope)\b[\s,.!–—-]*)*(?:{DENIAL})\s*(?:[,.:;!–—-]|$)", re.I)
_OBJECTS = re.compile(
    rf"{_LEAD}(?:(?:no+|nope|nah|again|stop|not like that)\s*[,.:;!–—-]|no+ (?=use|don|do not|please)|stop \w+ing\b"
    r"|(?:(?:as|like) )?I(?:['’]ve| have)? (?:already |just )?(?:said|told you|asked you)\b|how many times\b)",
    re.I,
)
_DIRECTS = re.compile(
    r"\b(?:us(?:e|ing)|not|don['’]?t|never|always|stop|instead|rather|only|before|after|first|without|should|must)\b",
    re.I,
)
_RETORT = re.compile(
    r"^not \w+(?: \w+)?[.,!]|, not\b|\binstead\b|\brather than\b|^(?:please )?don['’]?t [^,.]+[,.;] ", re.I
)
_LONGEST_RETORT, _LONGEST_TARGET, _WORDS_OF_THANKS = 150, 1000, 3
_FORGET = re.compile(
    rf"{_LEAD}(?:(?:can|could|would|will) you (?:please )?|you can |I (?:want|need|['’]d like) you to |just )?"
    r"(?:forget|stop remembering|(?:do not|don['’]?t) remember(?= that\b))"
    r"(?: (?P<subject>(?:what(?:ever)?|everything|anything|all)"
    r"(?: (?:that )?(?:I|we|you)(?:['’]ve| have)? \w+(?: you)?)?"
    r" about|(?=(?:my|our|where) ))| (?P<loose>about|the)\b| (?:the fact )?that\b| what I (?:just )?said\b|:)"
    r"\s*(?:I (?:ever )?(?:said|told you|mentioned)(?: that)? ?)?(?P<target>(?:[^,;?!–—]|,(?=\d))*)",
    re.I,
)
_FOR_NOW = re.compile(r"\b(?:for (?:now|today|the moment|a (?:sec\w*|moment|minute))|this time|this once|yet)\b", re.I)


@dataclass(frozen=True)
class Forgetting:
    quote: str
    target: str
    """Empty for a bare "forget that", which means what was just said."""
    intent: Literal["forget", "forget-subject", "drop-subject"]
    """A statement, all about a subject, or "forget about X", which as often only ends a task."""


def denies(message: str) -> bool:
    return bool(_DENIES.match(message.lstrip()))


def objects(message: str) -> bool:
    return denies(message) or bool(_OBJECTS.match(message.lstrip()))


def turns_down(message: str, reply: str) -> bool:
    """A short "not that, this" about something in the assistant's last reply."""
    if len(message) > _LONGEST_RETORT or not _RETORT.search(message) or _FOR_NOW.search(message):
        return False
    return bool(parse_statement(message).denied.intersection(search_terms(reply[-2000:])))


def directs(statement: str) -> bool:
    """Whether a correction says how things are to be done, and not merely what to do next."""
    return bool(_DIRECTS.search(statement))


def asks_to_forget(sentence: str) -> bool:
    return bool(_FORGET.match(sentence))


def forgettings(message: str) -> Iterator[Forgetting]:
    for sentence in sentences(message) if re.search("forget|remember", message, re.I) else ():
        if (match := _FORGET.match(one_line(sentence))) and not _FOR_NOW.search(sentence):
            target = match["target"][:_LONGEST_TARGET].rstrip(" .。").removesuffix(" please")
            # "Forget our deploy script, just run it by hand" goes on to the real request.
            goes_on = len(one_line(sentence)[match.end() :].split()) > _WORDS_OF_THANKS
            if match["loose"] or (match["subject"] == "" and goes_on):
                yield Forgetting(sentence, target, "drop-subject")
            else:
                yield Forgetting(sentence, target, "forget" if match["subject"] is None else "forget-subject")
