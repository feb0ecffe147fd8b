"""Dates resolve to the right day or stay as typed, whatever surrounds them, and no text or day raises an error."""

from datetime import date, timedelta
from pathlib import Path

from choices import Choices, by_chance, in_bounded_time, long_run, text_of

from dreamd.text.dates import absolute_dates, first_day, last_day, period_in, periods_in
from dreamd.text.lexicon import COUNTS, MONTHS, WEEKDAYS

WORDS = [
    *MONTHS,
    *WEEKDAYS,
    *COUNTS,
    *(
        "yesterday|today|tomorrow|tonight|last night|this morning|the day after tomorrow|evening|last|this|next|week|"
        "weekend|month|year|days|weeks ago|years ago|in|on|by|of|to|until|from|since|after|from now|I will|we're going|"
        "flight|always|a|0|1|29|31|1st|22nd|999|0000|0001|1900|2024|2999|9999|2024-02-29|2026-13|2026-02-00|9999-12-31|"
        "week of|weekend of|29 February|in February|February 29|USA|paſt|thıs|frİday|ſix|auguſt|aprıl|wee\u212a|1ſt"
    ).split("|"),
]
KNOWN = {"yesterday": -1, "today": 0, "tomorrow": 1, "3 days ago": -3, "in ten days from now": 10}
# The years that a message may have, and the days to which a time zone can move them.
EARLIEST, LATEST = date(1899, 12, 31), date(3000, 1, 1)


def check(data: bytes, scratch: Path) -> None:
    choose = Choices(data)
    day = date.fromordinal(choose.ConsumeIntInRange(EARLIEST.toordinal(), LATEST.toordinal()))
    text = long_run(choose, WORDS) if by_chance(data, 500) else text_of(choose, WORDS)
    about = f"{text[:300]!a} on {day}"
    with in_bounded_time(about):
        resolved = absolute_dates(text, day)
        periods = periods_in(text, day)
    span, end, _ = period_in(text, day), last_day(text, day), first_day(text, day)
    assert all(period.first <= period.last for period in periods), f"a period ends before it begins: {about}"
    assert bool(span) == bool(periods) and (not span or span.first <= span.last), f"a wrong span: {about}"
    for period in periods:
        moved = period if period.year_known else period.in_year(day.year - 1)
        assert period.year_known or moved.first.month == moved.last.month, f"a month spills over: {about}"
    assert end is None or end >= day, f"a plan is over before it is said: {about}"
    if not set(text) & set('`"“”'):
        assert absolute_dates(f"`{text}`", day) == f"`{text}`", f"code is changed: {about}"
        phrase, days = choose.PickValueInList(list(KNOWN.items()))
        assert absolute_dates(f"So: {text}; {phrase}", day).endswith(str(day + timedelta(days))), f"{phrase}: {about}"
    assert len(resolved) <= 6 * len(text), f"the text swells: {about}"
