"""Finds the statements that a person made in a message. A request to remember is taken whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dreamd.text.analysis import content_terms
from dreamd.text.clean import one_line
from dreamd.text.lexicon import FROM_NOW_ON
from dreamd.text.pasted import own_words, without_quotations
from dreamd.text.requests import (
    CLOSING_REQUEST,
    DENIAL,
    FOR_ALL_PROJECTS_FIRST,
    FOR_ALL_PROJECTS_LAST,
    OPENING_REQUEST,
    REMINDER,
    asks_to_forget,
)
from dreamd.text.standing import is_for_now, is_habit, is_order, is_settled, is_standing, leans_on_context
from dreamd.text.words import sentence_spans, sentences, words

_BULLET = r"[ \t]*(?:[-*•+]|\d{1,2}[.)])[ \t]+(?:\[[ x]\][ \t]+)?"
_FENCE = re.compile(r"(?P<mark>```|~~~)(?:[\w+-]*\n)?(?P<code>.*?)(?:(?P=mark)|\Z)", re.S)
# What a colon at the end of a line announces: code, a list, or the lines up to an empty one.
_BLOCK = re.compile(rf"\s*?(?:\s*{_FENCE.pattern}|(?:\n+{_BULLET}[^\n]+(?:\n[ \t]+\S[^\n]*)*)+|(?:\n[^\n]+)+)", re.S)
_FILLER = re.compile(
    r"(?:(?:and|but|also|so|oh|ah|ok(?:ay)?|hm+|yeah|btw|by the way|fyi|anyway|actually|please|pls)\b"
    r"(?:[,:;.!-]*\s+(?:[,:;.!-]+\s+)*|[,:;!]+|\.+(?=\w|$))"
    r"|(?:no|nope|yes|well|right|again|thanks|great|good|cool|sorry|wait|correction|update|note|important|"
    r"ha(?:ha)*|change of plans?|lessons? learn(?:ed|t)|reminder|heads[ -]up|"
    rf"one more thing|just so you know|nah|ugh|{DENIAL})\s*(?:[,:;!–—-]+\s*|\.?$)"
    r"|(?:(?:as|like) I(?:['’]ve)? (?:already )?(?:said|told you)|I(?:['’]ve)? (?:already )?told you)"
    r"(?: before| already| earlier)?(?:\s*[,:;–—-]+\s*| to | that | (?=not )))*",
    re.I,
)
_CLOSING_FILLER = re.compile(r",? (?:by the way|btw|please|thanks|fyi)(?=[.!]*$)", re.I)
_DECLARATION = re.compile(rf"(?:(?:{FROM_NOW_ON})[\s,:]+|(?:(?:new|standing) )?(?:rule|decision): )(?:please )?", re.I)
_NEW_CLAUSE = re.compile(
    r"(?:(?<!also)[,;] (?:and |but )?| and )(?=(?:also |please )?(?:remember that|remember:|from now on|going forward))"
    r"|(?P<rule>(?:, and|;) )(?=(?:also |please )?(?:always|never)\b)"
    r"|(?P<favour>,? (?:so |and |but )?)(?=(?:can|could) (?:you|we) )",
    re.I,
)
_CONDITION = re.compile(r"(?:if|when(?:ever)?|unless|while|before|after|for|in|on|during)\b|.*: ", re.I)
_TURNS_TO_WORK = re.compile(r"(?:now|then|next|ok(?:ay)?|anyway|thanks|btw|(?:can|could|would) you|go ahead)\b", re.I)
_SAYS_WHEN = re.compile(r"\b(?:always|never|every|each|whenever|(?:before|after|when) \w+ing)\b", re.I)
# "Keep in mind the design doc" states nothing.
_NAMES_A_THING = re.compile(
    r"(?:\w+ in mind|\w+ a note of) the(?:se)? (?!.*(?:\b(?:is|are|has|have|must|should)\b|:))", re.I
)
# In "keep in mind this is a quick hack", "this" is the task at hand.
_OF_THE_TASK = re.compile(r"\w+ in mind,? (?:that )?(?:this|it|that)(?:['’]s| is| was)\b", re.I)
_HEADS_RULES = re.compile(rf"\b(?:rules?|conventions?|preferences?|{FROM_NOW_ON})\b", re.I)
_HEADING_WORDS = content_terms("few some couple ground general house standing rule convention preference follow things")
# A heading, a shell line or a tagged line of a log.
_NOT_SPEECH = re.compile(r"[#$❯➜] |\[[\w-]+:[\w-]+\] ")
# Left in place, the marks that close a sentence in bold would open the next one.
_CLOSING_EMPHASIS = re.compile(r"(?<=\w[.!?。])[*_]{1,3}(?=\s)")
_OPENING_EMPHASIS = re.compile(r"^([*_]{1,3})(?=[A-Z][a-z])(?!.*\1)")

Form = Literal["request", "standing", "habit", "remark", "pointer"]


@dataclass(frozen=True)
class Statement:
    quote: str
    """It is a verbatim part of the message."""
    text: str
    """It is the quote on one line, without words such as "also, remember that"."""
    form: Form
    """A pointer is a bare "remember that", which means an earlier turn."""
    everywhere: bool = False
    """The speaker said that it holds in all of their projects."""


def statements(text: str, *, spoken: bool = True) -> list[Statement]:
    """Returns the statements in a text. In a note, which is not `spoken`, headings and lists mark no paste."""
    own = set(sentences(own_words(text) if spoken else without_quotations(text)))
    spans = list(_clauses(text))
    found: list[Statement] = []
    position, heading, limited = 0, "", False
    for number, (start, end) in enumerate(spans):
        quote = text[start:end]
        if start < position or _NOT_SPEECH.match(quote):
            continue
        bullet = re.match(_BULLET, quote)
        said = _after(_FILLER, _flattened(quote))
        everywhere = bool(FOR_ALL_PROJECTS_FIRST.match(said))
        said = _after(_FILLER, _after(FOR_ALL_PROJECTS_FIRST, said))
        request = _request(_after(_DECLARATION, said), alone=len(spans) == 1)
        if not (request and not number) and not _is_own(text, start, end, own):
            continue
        # "For this task:" limits all that follows it.
        limited |= is_for_now(quote) and (quote.endswith(":") or not number) and not is_order(said)
        if request and not is_for_now(quote):
            everywhere |= bool(request["everywhere"])
            body = _after(_DECLARATION, _after(_FILLER, request.string[request.end() :]))
            if words(body) or quote.endswith((":", "：")) or (not number and not quote.isascii()):
                position = _end_of_request(text, spans, number, body)
                found += _requests(text[start:position], body, text[end:position], everywhere)
            elif found:  # "I am vegan. Remember that."
                found[-1] = replace(found[-1], form="request", everywhere=everywhere)
            else:
                found.append(Statement(quote, "", "pointer", everywhere))
        elif quote.endswith((":", "：")):
            heading = said
        elif (
            len(words(said)) > 1 and not asks_to_forget(said) and (is_standing(said) or not said.endswith(("?", "？")))
        ):
            heading = heading if bullet else ""
            statement = _statement(quote, said, heading, everywhere)
            found.append(replace(statement, form="remark") if limited else statement)
    return found


def without_request(text: str) -> str:
    """Returns the text without an opening "remember that"."""
    rest = _after(OPENING_REQUEST, text)
    return _as_sentence(rest) if rest != text and words(rest) else rest


def _statement(quote: str, said: str, heading: str, everywhere: bool) -> Statement:
    declared = _DECLARATION.match(said)
    reminder = REMINDER.match(said)
    text = _after(REMINDER, _after(_DECLARATION, said))
    text = text[:1].upper() + text[1:] if reminder else text
    text = _as_sentence(_CLOSING_FILLER.sub("", CLOSING_REQUEST.sub("", text)) or text)
    form: Form = "remark"
    if is_for_now(said):
        pass
    elif CLOSING_REQUEST.search(said) or (reminder and _SAYS_WHEN.search(text)):
        form = "request"
    elif heading:
        # An item under any other heading belongs to a task.
        form = "standing" if _HEADS_RULES.search(heading) and not is_for_now(heading) else "remark"
        everywhere |= bool(FOR_ALL_PROJECTS_LAST.search(heading))
        conditions = content_terms(_HEADS_RULES.sub("", FOR_ALL_PROJECTS_LAST.sub("", heading))) - _HEADING_WORDS
        text = f"{heading} {text}" if conditions else text
    elif is_standing(text) or ((declared or everywhere) and is_settled(text)):
        form = "standing"
    elif is_habit(text):
        form = "habit"
    everywhere |= is_order(text) and bool(FOR_ALL_PROJECTS_LAST.search(text))
    return Statement(quote, text, form, everywhere and form in ("request", "standing"))


def _request(said: str, *, alone: bool) -> re.Match[str] | None:
    """Matches the words that ask. "Remember the outage?" asks a question, and "note that" points at a task's detail."""
    if said.endswith(("?", "？")) and not re.match(r"(?:can|could|would|will) you", said, re.I):
        return None
    if _NAMES_A_THING.match(said) or _OF_THE_TASK.match(said) or (said.lower().startswith("note that") and not alone):
        return None
    return OPENING_REQUEST.match(said)


def _end_of_request(text: str, spans: Sequence[tuple[int, int]], first: int, body: str) -> int:
    """Returns where a request ends: with its paragraph or, if that turns to work, its last sentence on the subject."""
    end = on_its_subject = spans[first][1]
    terms = content_terms(body)
    for start, next_end in (*spans[first + 1 :], (len(text), len(text))):
        introduces = text[:end].endswith((":", "：")) or re.match(rf"\s*\n(?:{_BULLET}|```)", text[end : end + 50])
        if introduces and (block := _BLOCK.match(text, end)):
            return block.end()
        sentence = text[start:next_end]
        said = _after(_FILLER, sentence)
        if not sentence or text.count("\n", end, start) > 1 or OPENING_REQUEST.match(said):
            break
        refers_back = not terms or bool(terms & content_terms(said)) or leans_on_context(said)
        is_work = sentence.endswith(("?", "？")) or _TURNS_TO_WORK.match(sentence) or asks_to_forget(said)
        if is_work or (terms and is_order(said) and not (refers_back and re.search(r"\b(?:for|when|if|only)\b", said))):
            return end if is_standing(said) else on_its_subject
        end, terms = next_end, terms | content_terms(said)
        on_its_subject = end if refers_back else on_its_subject
    return end


def _requests(quote: str, body: str, rest: str, everywhere: bool) -> Iterator[Statement]:
    """Yields the request. The items of a list stay with the words above them, or else each stands alone."""
    items = re.split(rf"\n+{_BULLET}", rest)
    if not words(body) and len(items) > 1:
        parts = [(item.strip(), _flattened(item)) for item in items[1:]]
    else:
        parts = [(quote, f"{body}{' ' * rest[:1].isspace()}{_flattened(rest)}".strip())]
    for said, text in parts:
        if words(text):
            for_all = everywhere or (is_order(text) and bool(FOR_ALL_PROJECTS_LAST.search(text)))
            yield Statement(said, _as_sentence(_CLOSING_FILLER.sub("", text).rstrip("?")), "request", for_all)


def _clauses(text: str) -> Iterator[tuple[int, int]]:
    """Yields sentences, cut where a request or a rule begins, unless a condition before it covers that rule."""
    for start, end in sentence_spans(_CLOSING_EMPHASIS.sub(lambda marks: " " * len(marks[0]), text)):
        for joint in _NEW_CLAUSE.finditer(text, start, end):
            opening = _after(_FILLER, text[start : joint.start()])
            is_asked_for = joint["rule"] and OPENING_REQUEST.match(opening)
            is_covered = is_asked_for or ((joint["rule"] or joint["favour"]) and _CONDITION.match(opening))
            if words(opening) and not is_covered:
                yield start, joint.start()
                start = joint.end()
        yield start, end


def _is_own(text: str, start: int, end: int, own: set[str]) -> bool:
    """Tells whether the clause lies in one of the speaker's own sentences, and not between quotation marks."""
    line = text[max(0, start - 1000) : start].rpartition("\n\n")[2]
    if line.count('"') % 2 or line.count("“") > line.count("”"):
        return False
    clause = without_quotations(text[start:end]).strip()
    return clause in own or (bool(clause) and len(own) < 200 and any(clause in sentence for sentence in own))


def _flattened(text: str) -> str:
    """Puts lists and code on one line, as a memory has them."""

    def inline(fence: re.Match[str]) -> str:
        return "; ".join(f"`{line.strip()}`" for line in fence["code"].splitlines() if line.strip())

    text = re.sub(r"\*\*(?=\w)|(?<=[\w.:!])\*\*(?![/\w])", "", _FENCE.sub(inline, text))
    text = _OPENING_EMPHASIS.sub("", text)
    lines = [one_line(re.sub(f"^{_BULLET}", "", line)) for line in text.splitlines() if line.strip()]
    ends = [" " if re.search(r"[.,:;!。]$", line) or len(line) > 60 else "; " for line in lines[:-1]]
    return "".join(line + end for line, end in zip(lines, [*ends, ""], strict=False))


def _after(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return text[match.end() :] if match else text


def _as_sentence(text: str) -> str:
    # Only a plain English opening gets a capital: "pnpm" and "iOS" are names.
    if re.match(r"(?:i|we|my|our|the|a|an|all|every|you|when|if|in|for|no)[ ',]", text) or is_order(text):
        text = text[0].upper() + text[1:]
    text = text.rstrip(",; ") or text
    return f"{text}." if re.search(r"(?:^|\s)[A-Za-z0-9'’-]+$", text) else text
