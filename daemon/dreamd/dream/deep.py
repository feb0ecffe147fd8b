"""Deep: scores every memory, passes each proposal to the skeptic, and commits what is left in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete

from dreamd.config.schema import Settings
from dreamd.dream import rem
from dreamd.dream.scores import Use, standing
from dreamd.dream.snapshot import Snapshot
from dreamd.skeptic.proposals import Fade, Promote, Proposal
from dreamd.skeptic.review import Review
from dreamd.store import ledger
from dreamd.store.records import Memory
from dreamd.store.runs import Run, record_refusals, update_run
from dreamd.store.tables import among, claims, in_scope
from dreamd.text.clean import counted


def deliberate(snapshot: Snapshot, settings: Settings, scope: str, now: datetime) -> Review:
    review = Review(snapshot.memories, snapshot.testimony, now, settings.zone)
    for proposal in rem.propose(snapshot.claims, review.memories, snapshot.vectors, scope, settings.embedding, now):
        review.consider(proposal)
    for proposal in _promotions_and_fadings(list(review.memories.values()), snapshot.uses, settings, now):
        review.consider(proposal)
    return review


def commit(connection: Connection, run: Run, snapshot: Snapshot, review: Review) -> Run:
    ledger.commit(connection, review.changes, run_id=run.id, actor=run.kind, now=run.started_at)
    record_refusals(connection, run, review.refusals)
    settled = among(claims.c.id, (row for claim in snapshot.claims for row in claim.ids))
    connection.execute(delete(claims).where(in_scope(claims, run.scope), settled))
    read = f"read {counted(len(snapshot.message_ids), 'message')}" if snapshot.message_ids else "no new messages"
    return update_run(
        connection,
        run,
        outcome="dreamed" if review.changes or review.refusals else "quiet",
        reason=f"{read}; {summary(review)}",
        read=snapshot.read,
        themes=snapshot.themes,
    )


def _promotions_and_fadings(
    memories: Sequence[Memory], uses: Mapping[str, Sequence[Use]], settings: Settings, now: datetime
) -> Iterator[Proposal]:
    heirs = _heirs(memories)
    for memory in memories:
        if memory.status != "current" or memory.tier != "episodic":
            continue
        used = uses.get(memory.id, ())
        untouched = now - max([memory.touched_at, *(use.time for use in used)])
        if reason := standing(memory, used, now, settings.zone).promotion:
            yield Promote(memory.id, reason)
        elif memory.id in heirs:
            yield Promote(memory.id, "it replaces a long-term memory")
        elif untouched > timedelta(days=settings.memory.fade_days):
            yield Fade(memory.id, f"it was neither said again nor recalled for {untouched.days} days")


def _heirs(memories: Sequence[Memory]) -> set[str]:
    """What has replaced a memory that was long-term, or would have been had it not been stale by its first night."""
    successors = {memory.id: memory.superseded_by for memory in memories}
    heirs = set()
    for memory in memories:
        heir = memory.superseded_by if memory.tier != "episodic" or memory.explicit else None
        while heir and heir not in heirs:
            heirs.add(heir)
            heir = successors[heir]
    return heirs


def summary(review: Review) -> str:
    changed = {
        operation: {change.new.id for change in review.changes if change.operation == operation}
        for operation in ("add", "promote", "reinforce", "supersede", "fade")
    }
    counts = {
        "kept": len(changed["promote"]),
        "noted": len(changed["add"] - changed["promote"] - changed["supersede"]),
        "merged": len(changed["reinforce"]),
        "superseded": len(changed["supersede"]),
        "faded": len(changed["fade"]),
        "refused": len(review.refusals),
    }
    return ", ".join(f"{verb} {count}" for verb, count in counts.items() if count) or "nothing to change"
