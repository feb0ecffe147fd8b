"""Picks a person's own sentences, and their objections, out of a conversation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from dreamd.checks.matching import Neighbours, about_the_same_person
from dreamd.models.cutter import cut_out
from dreamd.models.embedder import Embedder
from dreamd.models.judge import judge, setting_marks
from dreamd.offline.worth import CLAIM_WORTH, first_worth, kind_of, tells_of_a_change
from dreamd.store.evidence import MessageRow, source_of
from dreamd.store.memories import newest_first
from dreamd.store.records import FIX, Kind, Source, attributed, can_testify
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms, says_the_same
from dreamd.text.dates import dated_if_known
from dreamd.text.objections import denies, directs, forgettings, objects, turns_down
from dreamd.text.pasted import own_words, without_quotations
from dreamd.text.sentences import sentences
from dreamd.text.statements import Statement, statements

# What the speaker of a claim means to do with it.
Intent = Literal["state", "correct", "dispute", "forget", "forget-subject", "drop-subject"]
# Below what long-term memory takes, so that one correction is not yet a rule.
_CORRECTION_WORTH = 0.45
_FOR_GOOD = re.compile(r"\b(?:always|never|ever)\b", re.I)
_LONGEST_TURN_MEANT = 400
_SENTENCES_OF_A_CORRECTION = 2


@dataclass(frozen=True)
class Claim:
    statement: str
    speaker: str | None
    sources: tuple[Source, ...]
    intent: Intent = "state"
    kind: Kind = "fact"
    worth: float = CLAIM_WORTH
    explicit: bool = False
    checked: bool = False
    """Its words are a memory's, which were checked when that was made."""
    is_quoted: bool = True
    """False if cutting out pasted text has left words that do not stand together in the message."""

    @property
    def states(self) -> bool:
        """Whether it states something, rather than name what is to be removed."""
        return self.intent in ("state", "correct")

    @property
    def text(self) -> str:
        return attributed(self.statement, self.speaker)

    @property
    def said_at(self) -> datetime:
        return self.sources[0].said_at


class _Said(NamedTuple):
    row: MessageRow
    statement: Statement
    corrects: bool
    setting: set[str]


def select_claims(
    rows: Sequence[MessageRow], before: Mapping[int, MessageRow], zone: tzinfo, *, only_requests: bool = False
) -> list[Claim]:
    """`before` has the turn before each message.

    Requests are what a person asks to have remembered, followed from now on or forgotten. Fixes come with them.
    """
    said = [each for row in rows for each in _statements(row, before.get(row.id), only_requests)]
    judgements = judge([each.statement.text for each in said], [each.setting for each in said])
    found = []
    for (row, statement, corrects, _), judgement in zip(said, judgements, strict=True):
        worth, kind = first_worth(statement, judgement), kind_of(statement, judgement)
        if corrects and directs(statement.text) and (kind == "rule" or not denies(row.text)):
            kind = "rule"
            if not (statement.explicit or statement.standing or _FOR_GOOD.search(statement.text)):
                worth = min(max(worth, CLAIM_WORTH), _CORRECTION_WORTH)
        elif (corrects and denies(row.text)) or tells_of_a_change(statement):
            worth = max(worth, CLAIM_WORTH)
        if worth >= CLAIM_WORTH:
            text = dated_if_known(statement.text, row.time, zone)
            claim = _claim(row, "correct" if corrects else "state", text, statement.quote)
            found.append(replace(claim, kind=kind, worth=worth, explicit=statement.explicit))
    for row in rows:
        if row.kind == FIX:
            found.append(replace(_claim(row, "correct", row.text, row.text), kind="rule"))
        elif _is_spoken(row):
            found += _objections(row, before.get(row.id))
    # Which memory a bare "that's wrong" or "forget the tests" means is a guess, and no request.
    return [claim for claim in found if not (only_requests and claim.intent in ("dispute", "drop-subject"))]


def joined(claims: Sequence[Claim], embedder: Embedder, same_above: float) -> list[Claim]:
    """Makes one claim of those that say the same, and orders them by when each was last said."""
    ordered = sorted(claims, key=_order)
    neighbours = Neighbours()
    distinct: list[Claim] = []
    for claim, vector in zip(ordered, embedder.embed([each.text for each in ordered]) if ordered else (), strict=True):
        for key, cosine in neighbours.nearest(vector) if claim.states and claim.is_quoted else ():
            first, close = distinct[int(key)], cosine >= same_above
            if about_the_same_person(first, claim) and says_the_same(first.statement, claim.statement, close=close):
                distinct[int(key)] = _both(first, claim)
                break
        else:
            if claim.states and claim.is_quoted:
                neighbours.add(str(len(distinct)), vector)
            distinct.append(claim)
    return sorted(distinct, key=_order)


def _order(claim: Claim) -> tuple[datetime, int]:
    return claim.said_at, claim.sources[0].message_id


def _both(first: Claim, second: Claim) -> Claim:
    fullest = max(first, second, key=lambda claim: len(content_terms(claim.statement)))
    return replace(
        fullest,
        sources=newest_first((*first.sources, *second.sources)),
        intent="correct" if "correct" in (first.intent, second.intent) else fullest.intent,
        worth=max(first.worth, second.worth),
        explicit=first.explicit or second.explicit,
    )


def _is_spoken(row: MessageRow) -> bool:
    return bool(row.origin == "person" and row.kind == "conversation")


def _statements(row: MessageRow, before: MessageRow | None, only_requests: bool) -> Iterator[_Said]:
    if can_testify(row.origin, row.kind):
        # In a note, headings and lists are the author's own. In a conversation they mark a paste.
        words = own_words(row.text) if row.kind == "conversation" else without_quotations(row.text)
        reply = before.text if before and before.origin == "agent" else ""
        corrects = _is_spoken(row) and (objects(words) or turns_down(words, reply))
        found = [
            each for each in statements(words, questions=True) if each.explicit or each.standing or not only_requests
        ]
        found = list(filter(None, map(cut_out, found)))
        for place, statement in enumerate(found):
            # A note is no turn in a conversation, and was written to be kept.
            setting = (
                setting_marks(row.text, place, len(found), before.text if before else "") if _is_spoken(row) else set()
            )
            yield _Said(row, statement, corrects and place < _SENTENCES_OF_A_CORRECTION, setting)


def _objections(row: MessageRow, before: MessageRow | None) -> Iterator[Claim]:
    words = own_words(row.text)
    meant = one_line(before.text) if before and len(before.text) <= _LONGEST_TURN_MEANT else ""
    if meant and before and before.origin == "agent" and denies(words):
        yield _claim(row, "dispute", meant, sentences(words)[0])
    for request in forgettings(words):
        if target := request.target or one_line(words.partition(request.quote)[0])[-_LONGEST_TURN_MEANT:] or meant:
            yield _claim(row, request.intent, target, request.quote)


def _claim(row: MessageRow, intent: Intent, statement: str, quote: str) -> Claim:
    return Claim(
        statement, row.speaker, (source_of(row, quote),), intent, is_quoted=one_line(quote) in one_line(row.text)
    )
