"""When a line of Markdown memory was written, as far as the file itself tells."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from dreamd.text.dates import absolute_dates

_DAY = r"(?<!\d)(?:19|20)\d\d-\d\d-\d\d(?!\d)"
_WHEN = r"(?:as of|said|noted|added|update[d]?|confirmed|decided)"
_FIELD = re.compile(
    r"""^\s*["']?(?:date|created|(?:last[_ -]?)?(?:modified|updated))(?:_?at)?["']?\s*:(.*)""", re.M | re.I
)
_OPENING = re.compile(
    rf"[*_\[(]*(?:{_WHEN} \(?({_DAY})[*_\])]*[:,]?|({_DAY})[*_\])]*(?::| [–—-]|(?<=\])))[*_]* +", re.I
)
_CLOSING = re.compile(rf" \(({_WHEN} )?({_DAY})\)(?=\.?$)", re.I)
# "Release on 2026-05-01" over a paragraph says when something happens, not when it was written.
_HEADING = re.compile(
    rf"[*_\[]*(?:(?:[^\W\d]+day|{_WHEN}|notes?|session|log)[,:]? )?\(?({_DAY}).*|.* \(({_DAY})\)", re.I
)
# In a standing instruction "today" is another day each time.
_STANDING = re.compile(r"\b(?:always|never|whenever|when|each|every|if|daily|how to apply)\b", re.I)
_EXPLAINED = re.compile(rf"[a-z],? \(?{_DAY}")


@dataclass(frozen=True)
class Written:
    """It was written no earlier than the first day and no later than the last."""

    first: date = date.min
    last: date = date.max

    @property
    def day(self) -> date | None:
        return self.first if self.first == self.last else None


def of_file(stem: str, front_matter: str, modified: date) -> Written:
    """A file's time says only that no line of it is younger: any edit or copy moves it forward."""
    days = [day for text in (stem, *_FIELD.findall(front_matter)) if (day := _day_in(text))]
    return Written(min(days), max(days)) if days else Written(last=modified)


def of_heading(heading: str) -> Written | None:
    found = _HEADING.fullmatch(heading)
    return _on(found[1] or found[2]) if found else None


def of_opening(text: str) -> Written | None:
    """It holds for the whole paragraph, while a stamp at the end holds for one sentence."""
    found = _OPENING.match(text)
    return _on(found[1] or found[2]) if found else None


def of_sentence(text: str) -> Written | None:
    if written := of_opening(text):
        return written
    # In "due tomorrow (2026-03-03)" it is the date of the event.
    if (found := _CLOSING.search(text)) and (found[1] or not is_relative(text)):
        return _on(found[2])
    return None


def unstamped(text: str) -> str:
    opening = _OPENING.match(text)
    return _CLOSING.sub("", text[opening.end() :] if opening else text)


def is_relative(text: str) -> bool:
    return absolute_dates(text, date(2001, 1, 1)) != absolute_dates(text, date(2011, 6, 15))


def needs_a_date(text: str) -> bool:
    return is_relative(text) and not _STANDING.search(text) and not _is_explained(text)


def _is_explained(text: str) -> bool:
    """A date that follows the phrase at once has made it absolute already."""
    return any(
        is_relative(before := text[: found.start() + 1]) and not is_relative(before.rpartition(" ")[0])
        for found in _EXPLAINED.finditer(text)
    )


def _on(text: str) -> Written | None:
    day = _day_in(text)
    return Written(day, day) if day else None


def _day_in(text: str) -> date | None:
    with suppress(ValueError):  # 30 February
        if found := re.search(_DAY, text):
            return date.fromisoformat(found[0])
    return None


def modified_on(file: Path) -> date:
    return datetime.fromtimestamp(file.stat().st_mtime, UTC).date()
