"""Puts an edit to the checks on wording. Each function gives its doubt, if any."""

from datetime import date

from dreamd.text.compare import content_terms
from dreamd.text.dates import may_be_a_duration
from dreamd.text.words import words
from dreamd.tidy.notes.lines import plain
from dreamd.tidy.notes.redundancy import plainly_denied
from dreamd.tidy.rewrites import damage


def merging(keeper: str, other: str) -> str | None:
    keeper, other = plainly_denied(keeper), plainly_denied(other)
    return next(iter(damage(other, keeper, [keeper], replacing=False)), None)


def superseding(written_by: date, replaced_on: date) -> str | None:
    return "what would replace it was said earlier" if replaced_on < written_by else None


def dating(old: str, new: str) -> str | None:
    """The new sentence must be the old one, but for the phrase that the date stands for."""
    if may_be_a_duration(old):
        return "it may give a length of time, and not a date"
    kept = set(words(new))
    if not content_terms(" ".join(word for word in words(old) if word in kept)) <= content_terms(new):
        return "it drops something that the memory says"
    return None


def rewording(old: str, new: str) -> str | None:
    return next(iter(damage(plain(old), plain(new))), None)
