"""Picks requests, standing rules, corrections and objections out of messages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal

from dreamd.checks import LONGEST_REQUESTED
from dreamd.store.evidence import MessageRow, source_of
from dreamd.store.records import FIX, NOTED_WORTH, SURE_WORTH, Kind, Source, attributed, is_evidence
from dreamd.text.clean import one_line
from dreamd.text.dates import dated_if_known
from dreamd.text.lexicon import FROM_NOW_ON
from dreamd.text.pasted import own_words
from dreamd.text.requests import denies, directs, forgettings, objects, turns_down
from dreamd.text.standing import is_order, is_settled, kind_of
from dreamd.text.statements import Statement, statements
from dreamd.text.words import sentences

Intent = Literal["state", "correct", "dispute", "forget", "forget-subject", "drop-subject", "forget-turn"]
# A remark is worth nothing by itself, but may bring a memory up to date.
_WORTH = {"request": 1.0, "standing": SURE_WORTH, "habit": NOTED_WORTH, "remark": 0.0}
_LONGEST_TURN_MEANT = 400
_SENTENCES_OF_A_CORRECTION = 2


@dataclass(frozen=True)
class Claim:
    statement: str
    speaker: str | None
    sources: tuple[Source, ...]
    intent: Intent = "state"
    kind: Kind = "fact"
    worth: float = 0.0
    explicit: bool = False
    everywhere: bool = False
    turn_meant: Source | None = None
    """It holds the words that a bare "forget that" points at."""

    @property
    def text(self) -> str:
        return attributed(self.statement, self.speaker)

    @property
    def said_at(self) -> datetime:
        return self.sources[0].said_at


@dataclass(frozen=True)
class Turns:
    """Messages, with the turn before each and the same person's turn before each, by the message's id."""

    rows: Sequence[MessageRow]
    before: Mapping[int, MessageRow]
    own_before: Mapping[int, MessageRow]


def select_claims(turns: Turns, zone: tzinfo, *, only_requests: bool = False) -> list[Claim]:
    """Returns the claims in the turns. Requests are what a person asks to have remembered, put right or forgotten."""
    found: list[Claim] = []
    for row in turns.rows:
        before, own_before = turns.before.get(row.id), turns.own_before.get(row.id)
        reply = before.text if before and before.origin == "agent" else ""
        if row.kind == FIX:
            found.append(replace(_claim(row, "correct", row.text, row.text), kind="rule", worth=NOTED_WORTH))
        elif is_evidence(row.origin, row.kind):
            claims = [*_stated(row, reply, own_before, zone), *_objections(row, reply, own_before)]
            found += [claim for claim in claims if not only_requests or _is_a_request(claim, row)]
    return found


def _is_a_request(claim: Claim, row: MessageRow) -> bool:
    if claim.intent not in ("state", "correct"):
        return claim.intent != "drop-subject"
    if claim.worth >= SURE_WORTH:
        return claim.explicit or claim.everywhere or bool(re.search(FROM_NOW_ON, claim.sources[0].quote, re.I))
    return not claim.worth and claim.intent == "correct" and denies(row.text)


def _stated(row: MessageRow, reply: str, own_before: MessageRow | None, zone: tzinfo) -> Iterator[Claim]:
    spoken = row.kind == "conversation"
    words = own_words(row.text) if spoken else ""
    corrects = spoken and (objects(words) or turns_down(words, reply))
    for place, statement in enumerate(statements(row.text, spoken=spoken)):
        if statement.form != "pointer":
            yield from _claims(row, statement, corrects and place < _SENTENCES_OF_A_CORRECTION, zone)
        elif own_before and (meant := _turn_meant(own_before, reply)):
            yield from _claims(own_before, replace(meant, everywhere=statement.everywhere), False, zone)


def _turn_meant(row: MessageRow, reply: str) -> Statement | None:
    """Returns what a bare "remember that" means: the person's own last turn, if the reply only acknowledged it."""
    found = statements(row.text) if len(row.text) <= _LONGEST_TURN_MEANT and "?" not in row.text else []
    if not found or len(reply) > 2 * len(row.text) + 60 or any(is_order(each.text) for each in found[1:]):
        return None
    return Statement(row.text, " ".join(each.text for each in found), "request") if found[0].text else None


def _claims(row: MessageRow, statement: Statement, corrects: bool, zone: tzinfo) -> Iterator[Claim]:
    text, worth, kind = statement.text, _WORTH[statement.form], kind_of(statement.text)
    if corrects and worth < SURE_WORTH and kind == "rule" and directs(text) and is_settled(text):
        # One correction is not yet a rule. The memory's scope says where it holds.
        text, worth = re.sub(r" (?:here|again)(?=[,.!]|$)", "", text), NOTED_WORTH
    for part in _parts(dated_if_known(text, row.time, zone) if worth or corrects else text):
        claim = _claim(row, "correct" if corrects else "state", part, statement.quote)
        # An agent's note speaks for no other project.
        everywhere = statement.everywhere and row.origin == "person"
        yield replace(claim, kind=kind, worth=worth, explicit=statement.form == "request", everywhere=everywhere)


def _parts(text: str) -> Iterator[str]:
    """Cuts a request that is too long for one memory between sentences or items. Each part gets its opening."""
    opening = found[0] if (found := re.match(r"[^.:]{1,200}: ", text)) else ""
    while len(text) > LONGEST_REQUESTED:
        end = max(text.rfind(mark, LONGEST_REQUESTED // 2, LONGEST_REQUESTED) for mark in (". ", "; ", "。")) + 1
        if not end:
            break
        yield text[:end].rstrip(";")
        text = opening + text[end:].lstrip()
    yield text


def _objections(row: MessageRow, reply: str, own_before: MessageRow | None) -> Iterator[Claim]:
    if row.origin != "person" or row.kind != "conversation":
        return
    words = own_words(row.text)
    if reply and len(reply) <= _LONGEST_TURN_MEANT and denies(words):
        yield _claim(row, "dispute", one_line(reply), sentences(words)[0])
    for request in forgettings(words):
        if request.target:
            yield _claim(row, request.intent, request.target, request.quote)
        elif earlier := sentences(words.partition(request.quote)[0]):
            yield replace(_claim(row, "forget-turn", "", request.quote), turn_meant=source_of(row, earlier[-1]))
        else:
            meant = source_of(own_before, own_before.text) if own_before else None
            yield replace(_claim(row, "forget-turn", one_line(reply), request.quote), turn_meant=meant)


def _claim(row: MessageRow, intent: Intent, statement: str, quote: str) -> Claim:
    return Claim(statement, row.speaker, (source_of(row, quote),), intent)
