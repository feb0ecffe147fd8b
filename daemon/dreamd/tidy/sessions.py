"""Dates and corrects the notes by what people said in the sessions that are given as evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from dreamd.intake.message import Message
from dreamd.store.records import is_evidence
from dreamd.text.analysis import is_first_person, mentions
from dreamd.text.changes import announces_a_change
from dreamd.text.clean import plain
from dreamd.text.dates import absolute_dates, is_relative, may_be_a_duration
from dreamd.text.statements import statements
from dreamd.tidy.draft import Draft, Edit, replacement
from dreamd.tidy.notes import Statement
from dreamd.tidy.redundancy import Lookalikes, absorbs, contradicts, names_its_subject
from dreamd.tidy.statements import claims, retire

# In a standing instruction "today" is another day each time.
_STANDING = re.compile(r"\b(?:always|never|whenever|when|each|every|if|daily|how to apply)\b", re.I)
_EXPLAINED = re.compile(r"[a-z],? \(?(?:19|20)\d\d-\d\d-\d\d(?!\d)")


@dataclass(frozen=True)
class Remark:
    text: str
    time: datetime
    session: str
    speaker: str


class Sessions:
    """The statements that people made in some sessions."""

    def __init__(self, messages: Iterable[Message], zone: tzinfo) -> None:
        self._remarks: dict[str, list[Remark]] = defaultdict(list)
        for message in messages:
            if message.origin == "person" and message.time and is_evidence(message.origin, message.kind):
                for said in statements(message.text):
                    remark = Remark(
                        said.text, message.time.astimezone(zone), message.session, message.speaker or "User"
                    )
                    self._remarks[said.text].append(remark)
        self._lookalikes = Lookalikes(self._remarks, 10)

    def about(self, claim: str) -> list[Remark]:
        """Returns the remarks that are worded most like the claim, newest first."""
        found = [remark for text in self._lookalikes.like(claim) for remark in self._remarks[text]]
        return sorted(found, key=lambda remark: remark.time, reverse=True)


def apply_corrections(draft: Draft, sessions: Sessions) -> None:
    """Replaces each statement that a person contradicted in a later session by that person's words."""
    for statement in claims(draft):
        name, claim = statement.block.note.name, statement.claim
        if statement.block.note.is_journal:
            continue
        # Only the person's last word on it counts.
        remarks = (each for each in sessions.about(claim) if absorbs(each.text, claim) or contradicts(claim, each.text))
        if not (remark := next(remarks, None)) or absorbs(remark.text, claim):
            continue
        day = remark.time.date()
        said = plain(absolute_dates(remark.text, day))
        edit = Edit("supersede", name, statement.text, said, "")
        if day < statement.written.first:
            continue
        if day <= statement.written.last:
            draft.refuse(edit, f"session {remark.session} disagrees on {day}, but the note may be newer")
        elif not names_its_subject(statement, announced=announces_a_change(remark.text)):
            draft.refuse(edit, f"session {remark.session} disagrees on {day}, but may mean something else")
        else:
            # In the agent's notes "I" would be the agent.
            said = f"{plain(remark.speaker)}: {said}" if is_first_person(said) else said
            retire(draft, statement, said, day, f"session {remark.session} says otherwise", new=f"{said} (said {day})")


def make_dates_absolute(draft: Draft, sessions: Sessions) -> None:
    """Makes relative dates absolute, where the note or a session tells the day of writing."""
    for block in draft.blocks():
        for statement in block.statements:
            if not _needs_a_date(statement.text):
                continue
            old, day = statement.text, statement.written.day or _day_said(statement, sessions)
            new = absolute_dates(old, day) if day else ""
            doubt = None if day else "nothing tells on which day it was written"
            if day and may_be_a_duration(old):
                doubt = "it may give a length of time, and not a date"
            edit = Edit("revise", block.note.name, old, new, f"it was written on {day}")
            draft.make(edit, replacement(statement, new), doubt=doubt)


def _day_said(statement: Statement, sessions: Sessions) -> date | None:
    """Returns the day on which a person said the same with a relative date, if there is only one."""
    days = {
        day
        for remark in sessions.about(statement.claim)
        if is_relative(remark.text)
        and statement.written.first <= (day := remark.time.date()) <= statement.written.last
        and mentions(absolute_dates(remark.text, day), absolute_dates(statement.claim, day))
    }
    return days.pop() if len(days) == 1 else None


def _needs_a_date(text: str) -> bool:
    return is_relative(text) and not _STANDING.search(text) and not _is_explained(text)


def _is_explained(text: str) -> bool:
    """Tells whether a date follows the relative phrase at once, and so has made it absolute already."""
    return any(
        is_relative(before := text[: found.start() + 1]) and not is_relative(before.rpartition(" ")[0])
        for found in _EXPLAINED.finditer(text)
    )
