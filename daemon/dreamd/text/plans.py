"""When a statement's time is up."""

import re
from datetime import date, timedelta

from dreamd.text.dates import MONTHS, WEEKDAYS, groups_of, is_plan
from dreamd.text.periods import periods_in

_BEGINS_OR_RECURS = re.compile(
    r"\b(?:since|starting|beginning|as of|effective|onwards?|every|each|always|annually|yearly)\b"
    r"|\b(?:birthday|anniversary)\b(?! (?:party|dinner|lunch))"
    rf"|\b(?:from|after) (?:the week of )?(?:\d{{4}}|(?:\d\d?\w* )?(?:{'|'.join(MONTHS)}))"
    r"(?!.* (?:to|until|till|through) \d)",
    re.I,
)
_PAST = re.compile(
    r"\b(?:was|were|had|went|decided|agreed|chose|said|met|got|(?:I|we) (?!booked|scheduled|need)\w+ed)\b", re.I
)
_APPOINTMENT = re.compile(
    r"\b(?:appointment|flight|interview|exam|deadline|meeting|wedding|surgery|trip|booked|scheduled|until)\b", re.I
)
# "The team meeting is on Monday" may be so every week.
_ROUTINE = re.compile(r"\b(?:meeting|deadline|weekly|usually)\b", re.I)
_WEEKDAY = re.compile(rf"\b(?:on|by|until|till) (?P<day>{'|'.join(WEEKDAYS)})\b", re.I)


def last_day(statement: str, said_on: date) -> date | None:
    """Of a plan, or of anything else that looked ahead to a date."""
    if _BEGINS_OR_RECURS.search(statement):
        return None
    planned = is_plan(statement) or bool(_APPOINTMENT.search(statement) and not _PAST.search(statement))
    ends = []
    for period in periods_in(statement, said_on):
        if period.year_known and (period.first > said_on or (planned and period.last >= said_on)):
            ends.append(period.last)
        elif planned and not period.year_known:  # "rent is due on 1 March" might be of any year, so a plan is needed
            ends.append(period.last if period.last >= said_on else period.in_year(said_on.year + 1).last)
    if not ends and planned and not _ROUTINE.search(statement) and (weekday := _WEEKDAY.search(statement)):
        return said_on + timedelta(days=(WEEKDAYS.index(groups_of(weekday)["day"]) - said_on.weekday() - 1) % 7 + 1)
    return max(ends, default=None)


def first_day(statement: str, said_on: date) -> date | None:
    """Where the statement says since when it holds, or names a day that had already come."""
    named = [period.first for period in periods_in(statement, said_on) if period.year_known]
    return min(named) if named and (min(named) <= said_on or not last_day(statement, said_on)) else None
