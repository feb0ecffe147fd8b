"""Puts an edit to the skeptic, as the proposal that a dream would make. Each function gives its doubt, if any."""

from datetime import UTC, date, datetime, time

from dreamd.skeptic.grounding import Testimony
from dreamd.skeptic.proposals import Merge, Proposal, Revise, Supersede
from dreamd.skeptic.review import Review
from dreamd.skeptic.rewrites import damage
from dreamd.store.records import Memory, Source
from dreamd.text.clean import one_line
from dreamd.text.words import words
from dreamd.tidy.notes.lines import plain
from dreamd.tidy.notes.redundancy import plainly_denied


def merging(keeper: str, other: str) -> str | None:
    return _doubt(Merge("0", "1", ""), _memory(0, plainly_denied(keeper)), _memory(1, plainly_denied(other)))


def superseding(older: str, written_by: date, newer: str, written_on: date) -> str | None:
    return _doubt(Supersede("0", "1"), _memory(0, older, written_by), _memory(1, newer, written_on))


def dating(old: str, new: str, day: date) -> str | None:
    """A revision may drop no word, so the memory is the sentence without the phrase that the date stands for."""
    kept = set(words(new))
    memory = _memory(0, " ".join(word for word in words(old) if word in kept), day, quote=old)
    return _doubt(Revise("0", one_line(new), memory.sources), memory)


def rewording(old: str, new: str) -> str | None:
    return next(iter(damage(plain(old), plain(new))), None)


def _memory(number: int, text: str, day: date = date.min, quote: str = "") -> Memory:
    said = datetime.combine(day, time(12), UTC)
    source = Source(number, "notes", str(number), "agent", said, said, "note", quote or text, "agent")
    return Memory(str(number), "me", text, None, "fact", "long-term", "current", 1, True, said, said, sources=(source,))


def _doubt(proposal: Proposal, *memories: Memory) -> str | None:
    testimony = {int(each.id): Testimony("agent", "note", one_line(each.sources[0].quote)) for each in memories}
    review = Review(memories, testimony, memories[-1].said_at, UTC)
    review.consider(proposal)
    return next((each.reason for each in review.refusals), None) or next((each.reason for each in review.holds), None)
