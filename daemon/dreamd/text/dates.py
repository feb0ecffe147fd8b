"""Makes relative dates absolute, and finds the days that a text names.

Only whole, known phrases count: "we may" and "8080" are no dates.
"""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from dreamd.text.lexicon import COUNTS, MONTHS, WEEKDAYS

_DAYS_AWAY = {
    "the day before yesterday": -2,
    "the day after tomorrow": 2,
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "this morning": 0,
    "this afternoon": 0,
    "this evening": 0,
    "tomorrow": 1,
}
_DIRECTIONS = {"last": -1, "this": 0, "next": 1}
_COUNT = rf"\d{{1,3}}|a|{'|'.join(COUNTS)}"
_MONTH = "|".join(MONTHS)
_PHRASE = re.compile(
    rf"""`[^`]*`|"[^"]*"|“[^“”]*”
    |(?<![\w/.$@-])(?P<lead>(?:on|by|until|till|since|from|for|before|after|of|to|through|starting|than|is|was)\s)?
    (?:(?P<named>{"|".join(phrase.replace(" ", r"[ ]") for phrase in _DAYS_AWAY)})
        (?:\s(?P<part>morning|afternoon|evening|night))?
      |(?<!the\s)(?<!my\s)(?<!our\s)(?<!every\s)(?<!each\s)
        (?P<direction>last|this|next)\s(?P<period>{"|".join(WEEKDAYS)}|weekend|week|month|year)(?!\sof\b)
      |(?P<ago>{_COUNT})\s(?P<ago_unit>day|week|month|year)s?\sago
      |in\s(?P<ahead>{_COUNT})\s(?P<ahead_unit>day|week|month|year)s?(?P<from_now>\sfrom\snow|'?\stime)?
      |(?P<day>\d\d?)(?:st|nd|rd|th)?\s(?P<month>{_MONTH}),?\s(?P<year>\d{{4}})
      |(?P<month_first>{_MONTH})\s(?P<day_second>\d\d?)(?:st|nd|rd|th)?,?\s(?P<year_last>\d{{4}})
    )(?![\w/(-]|['’.]\w)""",
    re.X | re.I,
)
_ARRANGED = r"(?:\b(?:am|is|are|im)|['’](?:m|re|s)) (?:\w+ing|due|off)\b"
_PLAN = re.compile(rf"\bwill\b|['’]ll\b|{_ARRANGED}", re.I)
# "I'm moving in two weeks" is a date. "Tokens expire in 30 days" and "dough will double in a day" are durations.
_INTENTION = re.compile(rf"\b(?:I|we)(?: will|['’]ll)\b|{_ARRANGED}", re.I)
_CLAUSE_END = re.compile(r"[,;:.!?]\s")
_LONGEST_CLAUSE = 200
# In "always list what I did yesterday", yesterday is a different day each time.
_HABIT = re.compile(r"^(?:always|never|whenever|each|every)\b", re.I)
_AFTER_A_WORD = re.compile(r"(?<=\w )|(?<=\w \n)")
_LOOKALIKES = str.maketrans("İıſ", "iis")
_FROM_OR_UNTIL = ("from ", "since ", "starting ", "until ", "till ", "after ", "before ")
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
    rf"|\b(?:from|after) (?:the week of )?(?:\d{{4}}|(?:\d\d?\w* )?(?:{_MONTH}))"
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
    """A span of days, with both ends included."""

    first: date
    last: date
    year_known: bool = True

    def in_year(self, year: int) -> "Period":
        """Moves a period whose year was not named into the given year."""
        first = self.first + (date(year, self.first.month, 1) - self.first.replace(day=1))
        # It is one day or a whole month, and February's length depends on the year.
        last = first if self.first == self.last else first.replace(day=calendar.monthrange(year, first.month)[1])
        return Period(first, last, year_known=False)


def is_relative(text: str) -> bool:
    """Tells whether the text has a date whose meaning depends on the day on which it was said."""
    return absolute_dates(text, date(2001, 1, 1)) != absolute_dates(text, date(2011, 6, 15))


def may_be_a_duration(text: str) -> bool:
    """Tells whether a date would be made of a bare "in two weeks", which is never sure to be one."""
    return any(match["ahead"] and not match["from_now"] and _is_intended(match) for match in _PHRASE.finditer(text))


def absolute_dates(text: str, said_on: date) -> str:
    """Returns the text with its dates as YYYY-MM-DD. Code, quotations, titles and habits are left alone."""
    habitual, shouted = bool(_HABIT.search(text)), text.isupper()

    def replace(match: re.Match[str]) -> str:
        relative = match["named"] or match["direction"] or match["ago"] or match["ahead"]
        if relative and habitual and (match["lead"] or "").lower() not in _FROM_OR_UNTIL:
            return match[0]
        if (
            relative
            and relative[0].isupper()
            and _AFTER_A_WORD.match(text, match.start() + len(match["lead"] or ""))
            and not shouted
        ):
            return match[0]  # It is part of a title, such as USA Today.
        try:
            resolved = _resolve(match, said_on)
        except (ValueError, OverflowError):  # There is no 30 February.
            return match[0]
        if resolved is None:
            return match[0]
        preposition, when = resolved
        lead = match["lead"] or (f"{preposition} " if preposition else "")
        return (lead.capitalize() if match.start() == 0 else lead) + when

    return _PHRASE.sub(replace, text)


def dated_if_known(text: str, said_at: datetime | None, zone: tzinfo) -> str:
    """Makes the dates absolute, if it is known when the text was said."""
    return absolute_dates(text, said_at.astimezone(zone).date()) if said_at else text


def _resolve(match: re.Match[str], today: date) -> tuple[str, str] | None:
    """Returns the preposition that the date needs, and the date."""
    found = _groups(match)
    if "named" in found:
        day = today + timedelta(days=_DAYS_AWAY[found["named"]])
        return "on", f"the {found['part']} of {day}" if "part" in found else str(day)
    if found.get("period") in WEEKDAYS:
        ahead = (WEEKDAYS.index(found["period"]) - today.weekday()) % 7
        # Nobody calls tomorrow "next Friday".
        days = {"last": ahead - 7, "this": ahead, "next": ahead if ahead > 1 else ahead + 7}[found["direction"]]
        return _shift(today, days, "day")
    if "period" in found:
        return _shift(today, _DIRECTIONS[found["direction"]], found["period"])
    if "ago" in found:
        return _shift(today, -_count(found["ago"]), found["ago_unit"])
    if "ahead" in found and ("from_now" in found or _is_intended(match)):
        return _shift(today, _count(found["ahead"]), found["ahead_unit"])
    if month := found.get("month") or found.get("month_first"):
        year, day_of_month = found.get("year") or found["year_last"], found.get("day") or found["day_second"]
        return "", str(date(int(year), MONTHS.index(month) + 1, int(day_of_month)))
    return None


def _is_intended(match: re.Match[str]) -> bool:
    """Tells whether the clause that the phrase ends, or else the one that it opens, states an intention."""
    before = match.string[max(0, match.start() - _LONGEST_CLAUSE) : match.start()]
    after = match.string[match.end() : match.end() + _LONGEST_CLAUSE].lstrip(", ")
    return bool(_INTENTION.search(_CLAUSE_END.split(before)[-1].strip() or _CLAUSE_END.split(after)[0]))


def _count(word: str) -> int:
    return 1 if word == "a" else COUNTS.get(word) or int(word)


def _shift(today: date, count: int, unit: str) -> tuple[str, str]:
    """Returns a preposition and a date that is no more exact than the unit: "next month" names no day."""
    monday = today + timedelta(days=-today.weekday(), weeks=count)
    year, month = divmod(today.year * 12 + today.month - 1 + count, 12)
    return {
        "day": ("on", str(today + timedelta(days=count))),
        "week": ("in", f"the week of {monday}"),
        "weekend": ("on", f"the weekend of {monday + timedelta(days=5)}"),
        "month": ("in", f"{year}-{month + 1:02}"),
        "year": ("in", str(today.year + count)),
    }[unit]


def periods_in(text: str, today: date) -> list[Period]:
    """Returns each period that the text names. One without a year is put in this year."""
    found = []
    for match in _NAMED.finditer(absolute_dates(text, today)):
        with suppress(ValueError, OverflowError):  # There is no 30 February, and no 2026-40.
            found.append(_period(_groups(match), today))
    return [period for period in found if 1900 < period.first.year < 3000]


def period_in(text: str, today: date) -> Period | None:
    """Returns the span from the first day named to the last. A date without a year is the latest that has begun."""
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
    """Returns the last day of a plan, or of any other statement that looked ahead to a date."""
    if _BEGINS_OR_RECURS.search(statement):
        return None
    planned = _PLAN.search(statement) or (_APPOINTMENT.search(statement) and not _PAST.search(statement))
    ends = []
    for period in periods_in(statement, said_on):
        if period.year_known and (period.first > said_on or (planned and period.last >= said_on)):
            ends.append(period.last)
        elif planned and not period.year_known:  # "rent is due on 1 March" might be of any year, so a plan is needed.
            ends.append(period.last if period.last >= said_on else period.in_year(said_on.year + 1).last)
    if not ends and planned and not _ROUTINE.search(statement) and (weekday := _WEEKDAY.search(statement)):
        return said_on + timedelta(days=(WEEKDAYS.index(_groups(weekday)["day"]) - said_on.weekday() - 1) % 7 + 1)
    return max(ends, default=None)


def first_day(statement: str, said_on: date) -> date | None:
    """Returns the day since which the statement says it holds, or a day in it that had already come."""
    named = [period.first for period in periods_in(statement, said_on) if period.year_known]
    return min(named) if named and (min(named) <= said_on or not last_day(statement, said_on)) else None


def _groups(match: re.Match[str]) -> dict[str, str]:
    """Returns the named groups in lower case. Patterns that ignore case also match the Turkish i and the long s."""
    return {name: value.translate(_LOOKALIKES).lower() for name, value in match.groupdict().items() if value}
