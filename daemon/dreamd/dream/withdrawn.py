"""Retires the memories whose evidence intake has withdrawn, and brings them back if it returns."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection

from dreamd.dream.edits import Draft
from dreamd.dream.skeptic import is_pasted
from dreamd.store.evidence import revised_texts
from dreamd.store.records import AUTHORED_KINDS, FIX, Change, Memory, Source, is_evidence
from dreamd.text.redact import redact


def follow_evidence(connection: Connection, draft: Draft) -> None:
    """Brings memories into line with their revised messages. What a person has decided on themselves stays."""
    known = [*draft.memories.values(), *draft.inherited.values()]
    revised = revised_texts(connection, draft.scope, {source.message_id for each in known for source in each.sources})
    for key in [each.id for each in known if any(source.message_id in revised for source in each.sources)]:
        if (memory := draft.find(key)) and not memory.ruled_at:
            draft.accept(*_changes(memory, known, revised))


def _changes(memory: Memory, known: list[Memory], revised: Mapping[int, str]) -> Iterator[Change]:
    kept = _valid_sources(memory, revised)
    lost = [source for source in memory.sources if source not in kept]
    if memory.is_unfounded and kept:
        yield Change.of("revise", memory, "what it rested on is back", kept, status="current")
    elif memory.status not in ("current", "faded"):
        return
    elif not kept:
        yield Change.of("expire", memory, _reason(lost[0]), lost, status="expired", true_until=None)
        for earlier in _replaced_by(memory, known, revised):
            back = {"status": "current", "superseded_by": None, "true_until": None}
            yield Change.of("revise", earlier, "what had replaced it was withdrawn", earlier.sources[:1], **back)
    elif lost or memory.said_at != kept[0].said_at:
        reason = "one of its sources was withdrawn" if lost else "its date lay in the future"
        yield Change.of("revise", memory, reason, lost or kept, sources=kept, said_at=kept[0].said_at)


def _valid_sources(memory: Memory, revised: Mapping[int, str]) -> tuple[Source, ...]:
    return tuple(each for each in memory.sources if each.message_id not in revised or _is_valid(each, revised))


def _is_valid(source: Source, revised: Mapping[int, str]) -> bool:
    if source.kind == FIX:
        return source.origin != "withdrawn"
    return is_evidence(source.origin, source.kind) and not is_pasted(redact(source.quote), revised[source.message_id])


def _replaced_by(memory: Memory, known: list[Memory], revised: Mapping[int, str]) -> Iterator[Memory]:
    """Yields what the memory had replaced or, where that has lost its evidence too, what came before that."""
    for earlier in known:
        if earlier.status == "superseded" and earlier.superseded_by == memory.id:
            yield from [earlier] if _valid_sources(earlier, revised) else _replaced_by(earlier, known, revised)


def _reason(source: Source) -> str:
    if source.origin != "withdrawn":
        return "its quote is not in the person's own words, or is private"
    if source.kind in AUTHORED_KINDS:
        return "the note that it rested on was deleted or changed"
    return "the turn that it rested on was rewound, off the record, or not a person's"
