"""The days that a text names, as a span."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from dreamd.text.dates import MONTHS, WEEKDAYS, absolute_dates, groups_of, is_plan

_MONTH = "|".join(MONTHS)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMED = re.compile(
    rf"""(?<![\w/.-])(?:
      (?P<span>week|weekend)\sof\s(?P<start>\d{{4}}-\d\d-\d\d)
     |(?P<iso>(?:19|20)\d\d-\d\d(?:-\d\d)?)
     |(?P<day>{_DAY})\s(?:of\s)?(?P<month>{_MONTH})(?:,?\s(?P<year>\d{{4}}))?
     |(?P<month_first>{_MONTH})\s(?P<day_second>{_DAY})(?:,?\s(?P<year_last>\d{{4}}))?
     |(?P<whole_month>{_MONTH}),?\s(?P<its_year>\d{{4}})
     |(?:in|during|of|since|until|by|last|this|next|early|late|mid)[\s-](?P<bare_month>{_MONTH})(?!,?\s\d)
     |(?:in|during|of)\s(?P<whole_year>(?:19|20)\d\d)
    )(?![\w/-])""",
    re.X | re.I,
)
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


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    year_known: bool = True

    def in_year(self, year: int) -> "Period":
        """For one whose year was not named."""
        first = self.first + (date(year, self.first.month, 1) - self.first.replace(day=1))
        # It is one day or a whole month, and February's length depends on the year.
        last = first if self.first == self.last else first.replace(day=calendar.monthrange(year, first.month)[1])
        return Period(first, last, year_known=False)


def periods_in(text: str, today: date) -> list[Period]:
    """One without a year is put in today's."""
    found = []
    for match in _NAMED.finditer(absolute_dates(text, today)):
        with suppress(ValueError, OverflowError):  # 30 February, or 2026-40
            found.append(_period(groups_of(match), today))
    return [period for period in found if 1900 < period.first.year < 3000]


def period_in(text: str, today: date) -> Period | None:
    """From the first day named to the last. One without a year is the latest that has begun."""
    found = [
        each.in_year(today.year - 1) if not each.year_known and each.first > today else each
        for each in periods_in(text, today)
    ]
    if not found:
        return None
    return Period(
        min(each.first for each in found), max(each.last for each in found), all(each.year_known for each in found)
    )


def _period(found: dict[str, str], today: date) -> Period:
    if "span" in found:
        first = date.fromisoformat(found["start"])
        return Period(first, first + timedelta(days=6 if found["span"] == "week" else 1))
    if "whole_year" in found:
        return Period(date(int(found["whole_year"]), 1, 1), date(int(found["whole_year"]), 12, 31))
    if "iso" in found:
        year, month, day = [*map(int, found["iso"].split("-")), 0][:3]
    else:
        year = int(found.get("year") or found.get("year_last") or found.get("its_year") or 0)
        month = MONTHS.index(next(value for name, value in found.items() if "month" in name)) + 1
        day = int((found.get("day") or found.get("day_second") or "0").rstrip("stndrh"))
    first = date(year or today.year, month, day or 1)
    return Period(first, first if day else first.replace(day=calendar.monthrange(first.year, month)[1]), bool(year))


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
