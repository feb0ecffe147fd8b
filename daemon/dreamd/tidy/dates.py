"""Makes relative dates absolute, where the day of writing is known."""

from datetime import date

from dreamd.text.compare import mentions
from dreamd.text.dates import absolute_dates
from dreamd.tidy import ratify
from dreamd.tidy.draft import Draft, Edit, replacement
from dreamd.tidy.notes.dates import is_relative, needs_a_date
from dreamd.tidy.notes.parsing import Statement
from dreamd.tidy.sessions import Sessions


def make_dates_absolute(draft: Draft, sessions: Sessions) -> None:
    for block in draft.blocks():
        for statement in block.statements:
            if not needs_a_date(statement.text):
                continue
            old, day = statement.text, statement.written.day or _day_said(statement, sessions)
            new = absolute_dates(old, day) if day else ""
            doubt = ratify.dating(old, new) if day else "nothing tells on which day it was written"
            edit = Edit("revise", block.note.name, old, new, f"it was written on {day}")
            draft.make(edit, replacement(statement, new), doubt=doubt)


def _day_said(statement: Statement, sessions: Sessions) -> date | None:
    """The one day on which a person said the same, with a relative date that means the same."""
    days = {
        day
        for remark in sessions.about(statement.claim)
        if is_relative(remark.text)
        and statement.written.first <= (day := remark.time.date()) <= statement.written.last
        and mentions(absolute_dates(remark.text, day), absolute_dates(statement.claim, day))
    }
    return days.pop() if len(days) == 1 else None
