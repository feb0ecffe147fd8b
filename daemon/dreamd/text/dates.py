"""Relative dates become absolute. Only whole, known phrases are touched: "we may" and "8080" are no dates."""

import re
from datetime import date, datetime, timedelta, tzinfo

WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
MONTHS = "january february march april may june july august september october november december".split()
_UP_TO_TWELVE = "one two three four five six seven eight nine ten eleven twelve".split()
COUNTS = {word: count for count, word in enumerate(_UP_TO_TWELVE, 1)} | {"fifteen": 15, "twenty": 20, "thirty": 30}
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


def is_plan(text: str) -> bool:
    return bool(_PLAN.search(text))


def groups_of(match: re.Match[str]) -> dict[str, str]:
    """In lower case. A pattern that ignores case also takes the two Turkish forms of i, and the long s."""
    return {name: value.translate(_LOOKALIKES).lower() for name, value in match.groupdict().items() if value}


def may_be_a_duration(text: str) -> bool:
    """Whether a date would be made of a bare "in two weeks", which is never sure to be one."""
    return any(match["ahead"] and not match["from_now"] and _is_intended(match) for match in _PHRASE.finditer(text))


def absolute_dates(text: str, said_on: date) -> str:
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
            return match[0]  # a title, such as USA Today
        try:
            resolved = _resolve(match, said_on)
        except (ValueError, OverflowError):  # 30 February
            return match[0]
        if resolved is None:
            return match[0]
        preposition, when = resolved
        lead = match["lead"] or (f"{preposition} " if preposition else "")
        return (lead.capitalize() if match.start() == 0 else lead) + when

    return _PHRASE.sub(replace, text)


def dated_if_known(text: str, said_at: datetime | None, zone: tzinfo) -> str:
    """Without a time, nobody knows which day "yesterday" was."""
    return absolute_dates(text, said_at.astimezone(zone).date()) if said_at else text


def _resolve(match: re.Match[str], today: date) -> tuple[str, str] | None:
    """The preposition that the date needs, and the date."""
    found = groups_of(match)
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
    """By the clause that the phrase ends, or else by the one that it opens."""
    before = match.string[max(0, match.start() - _LONGEST_CLAUSE) : match.start()]
    after = match.string[match.end() : match.end() + _LONGEST_CLAUSE].lstrip(", ")
    return bool(_INTENTION.search(_CLAUSE_END.split(before)[-1].strip() or _CLAUSE_END.split(after)[0]))


def _count(word: str) -> int:
    return 1 if word == "a" else COUNTS.get(word) or int(word)


def _shift(today: date, count: int, unit: str) -> tuple[str, str]:
    """No more exact than the words were: "next month" names no day."""
    monday = today + timedelta(days=-today.weekday(), weeks=count)
    year, month = divmod(today.year * 12 + today.month - 1 + count, 12)
    return {
        "day": ("on", str(today + timedelta(days=count))),
        "week": ("in", f"the week of {monday}"),
        "weekend": ("on", f"the weekend of {monday + timedelta(days=5)}"),
        "month": ("in", f"{year}-{month + 1:02}"),
        "year": ("in", str(today.year + count)),
    }[unit]
