"""Puts an edit to the checks on wording. Each function gives its doubt, if any."""

from datetime import UTC, date, datetime, time

from dreamd.checks.grounding import doubt_about_wording
from dreamd.checks.rewrites import damage
from dreamd.store.records import Source
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms
from dreamd.text.dates import may_be_a_duration
from dreamd.text.words import words
from dreamd.tidy.notes.lines import plain
from dreamd.tidy.notes.redundancy import plainly_denied


def merging(keeper: str, other: str) -> str | None:
    keeper, other = plainly_denied(keeper), plainly_denied(other)
    return next(iter(damage(other, keeper, [keeper], replacing=False)), None)


def superseding(written_by: date, replaced_on: date) -> str | None:
    return "what would replace it was said earlier" if replaced_on < written_by else None


def dating(old: str, new: str, day: date) -> str | None:
    """The new sentence must be the old one, but for the phrase that the date stands for."""
    if may_be_a_duration(old):
        return "it may give a length of time, and not a date"
    kept = set(words(new))
    if not content_terms(" ".join(word for word in words(old) if word in kept)) <= content_terms(new):
        return "it drops something that the memory says"
    said = datetime.combine(day, time(12), UTC)
    source = Source(0, "notes", "0", "agent", said, said, "note", old, "agent")
    return doubt_about_wording(one_line(new), [source], UTC, explicit=True, verbatim=True)


def rewording(old: str, new: str) -> str | None:
    return next(iter(damage(plain(old), plain(new))), None)
