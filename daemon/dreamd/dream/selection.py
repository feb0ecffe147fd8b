"""Light with no chat model: picks a person's own sentences, and their objections, out of a conversation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

from dreamd.dream.worth import CLAIM_WORTH, first_worth, kind_of, tells_of_a_change
from dreamd.models.cutter import cut_out
from dreamd.models.judge import judge, setting_marks
from dreamd.store.evidence import MessageRow
from dreamd.store.records import FIX, Intent, can_testify
from dreamd.text.clean import one_line
from dreamd.text.dates import dated_if_known
from dreamd.text.objections import denies, directs, forgettings, objects, turns_down
from dreamd.text.pasted import own_words, without_quotations
from dreamd.text.sentences import sentences
from dreamd.text.statements import Statement, statements

ClaimRow = dict[str, Any]
# Below what long-term memory takes, so that one correction is not yet a rule.
_CORRECTION_WORTH = 0.45
_FOR_GOOD = re.compile(r"\b(?:always|never|ever)\b", re.I)
_LONGEST_TURN_MEANT = 400
_SENTENCES_OF_A_CORRECTION = 2


class _Said(NamedTuple):
    row: MessageRow
    statement: Statement
    corrects: bool
    setting: set[str]


def select_claims(
    rows: Sequence[MessageRow], before: Mapping[int, MessageRow], zone: tzinfo, *, only_direct: bool = False
) -> list[ClaimRow]:
    """`before` has the turn before each message. Direct are requests, corrections and fixes, whatever their subject."""
    said = [each for row in rows for each in _statements(row, before.get(row.id))]
    said = [each for each in said if each.statement.explicit or each.corrects or not only_direct]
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
            found.append(claim | {"kind": kind, "worth": worth, "explicit": statement.explicit})
    for row in rows:
        if row.kind == FIX:
            found.append(_claim(row, "correct", row.text, row.text) | {"kind": "rule"})
        elif _is_spoken(row):
            found += _objections(row, before.get(row.id))
    return found


def _is_spoken(row: MessageRow) -> bool:
    return bool(row.origin == "person" and row.kind == "conversation")


def _statements(row: MessageRow, before: MessageRow | None) -> Iterator[_Said]:
    if can_testify(row.origin, row.kind):
        # In a note, headings and lists are the author's own. In a conversation they mark a paste.
        words = own_words(row.text) if row.kind == "conversation" else without_quotations(row.text)
        reply = before.text if before and before.origin == "agent" else ""
        corrects = _is_spoken(row) and (objects(words) or turns_down(words, reply))
        found = list(filter(None, map(cut_out, statements(words, questions=True))))
        for place, statement in enumerate(found):
            # A note is no turn in a conversation, and was written to be kept.
            setting = (
                setting_marks(row.text, place, len(found), before.text if before else "") if _is_spoken(row) else set()
            )
            yield _Said(row, statement, corrects and place < _SENTENCES_OF_A_CORRECTION, setting)


def _objections(row: MessageRow, before: MessageRow | None) -> Iterator[ClaimRow]:
    words = own_words(row.text)
    meant = one_line(before.text) if before and len(before.text) <= _LONGEST_TURN_MEANT else ""
    if meant and before and before.origin == "agent" and denies(words):
        yield _claim(row, "dispute", meant, sentences(words)[0])
    for request in forgettings(words):
        if target := request.target or one_line(words.partition(request.quote)[0])[-_LONGEST_TURN_MEANT:] or meant:
            yield _claim(row, request.intent, target, request.quote)


def _claim(row: MessageRow, intent: Intent, text: str, quote: str) -> ClaimRow:
    plain = {"kind": "fact", "worth": CLAIM_WORTH, "explicit": False, "distilled": False, "doubt": None}
    return plain | {"message_id": row.id, "intent": intent, "text": text, "quote": quote}
