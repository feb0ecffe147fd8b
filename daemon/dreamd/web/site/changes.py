"""Tells a run's ledger rows as one change for each memory, the weightiest first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, case, func, select

from dreamd.api import records
from dreamd.store import ledger, tables
from dreamd.store.runs import Run, of_run

_SECTIONS = {
    "Replaced": ("supersede",),
    "Reworded": ("revise", "merge"),
    "Removed": ("dispute", "forget", "purge"),
    "Taken back": ("undo",),
    "Kept": ("promote",),
    "No longer in the prompt": ("demote", "expire"),
    "Said again": ("reinforce",),
    "Noted, in case it comes up again": ("add",),
    "Faded": ("fade",),
}
_RANK = {operation: rank for rank, operations in enumerate(_SECTIONS.values()) for operation in operations}
_HIDDEN = ("forgotten", "purged")


@dataclass(frozen=True)
class Told:
    memory_id: str
    old: str | None
    new: str | None
    """Equal to the old where only its standing changed."""
    state: records.State
    reason: str
    evidence: list[records.Source]


def tell(change: records.Change, texts: Mapping[str, str]) -> Told:
    """`texts` has the words of successors."""
    old, new = change.old, change.new
    if new.superseded_by and new.superseded_by in texts and not (old and old.superseded_by):
        return Told(new.superseded_by, new.text, texts[new.superseded_by], new, change.reason, change.evidence)
    is_new = old is None or (new.status == "current" and (old.status != "current" or change.operation == "promote"))
    ended = new.status != "current" and (old is None or old.status != new.status)
    before = None if is_new and not ended else old.text if old else new.text
    return Told(new.id, before, None if ended else new.text, new, change.reason, change.evidence)


def tell_proposal(changes: Sequence[records.Change]) -> list[Told]:
    """A successor is told with what it replaces."""
    texts = {change.new.id: change.new.text for change in changes}
    successors = {change.new.superseded_by for change in changes}
    weightiest = {
        change.memory: change for change in sorted(changes, key=lambda change: -_RANK.get(change.operation, len(_RANK)))
    }
    return [tell(change, texts) for key, change in weightiest.items() if key not in successors]


def sections_of(connection: Connection, run: Run, offset: int, limit: int) -> tuple[dict[str, list[Told]], int]:
    """One page of them under their headings, and how many there are in all."""
    rows = tables.ledger
    lasting_at_once = (rows.c.operation == "add") & (rows.c.new["tier"].astext != "episodic")
    rank = func.min(case((lasting_at_once, _RANK["promote"]), else_=case(_RANK, value=rows.c.operation)))
    successor = rows.c.new["superseded_by"].astext
    successors = select(successor).where(of_run(rows, run), rows.c.operation == "supersede", successor.is_not(None))
    page = connection.execute(
        select(rows.c.memory_id, rank, func.count().over())
        .where(of_run(rows, run), rows.c.operation.in_(_RANK))
        .where((rows.c.operation == "supersede") | rows.c.memory_id.not_in(successors))
        .group_by(rows.c.memory_id)
        .order_by(rank, func.min(rows.c.id))
        .offset(offset)
        .limit(limit)
    ).all()
    changes: dict[str, records.Change] = {}
    shown = tables.among(rows.c.memory_id, (row.memory_id for row in page))
    for entry in ledger.entries(connection, of_run(rows, run), shown, rows.c.operation.in_(_RANK)):
        known = changes.get(entry.change.new.id)
        if not known or _RANK[entry.change.operation] < _RANK[known.operation]:
            changes[entry.change.new.id] = records.Change.of(entry.change)
    memories = tables.memories
    wanted = tables.among(memories.c.id, {*changes, *(each.new.superseded_by or "" for each in changes.values())})
    now = connection.execute(
        select(memories.c.id, memories.c.text, memories.c.status).where(memories.c.person == run.person, wanted)
    ).all()
    hidden = {row.id for row in now if row.status in _HIDDEN}
    texts = {row.id: "A memory that is now forgotten" if row.id in hidden else row.text for row in now}
    sections = defaultdict(list)
    for memory_id, place, _ in page:
        told = tell(changes[memory_id], texts)
        if memory_id in hidden:
            told = Told(memory_id, texts[memory_id], texts[memory_id], told.state, told.reason, [])
        elif told.memory_id in hidden:
            told = replace(told, evidence=[])
        sections[list(_SECTIONS)[place]].append(told)
    return sections, page[0][2] if page else 0
