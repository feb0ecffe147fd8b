"""What time, worth and use make of each memory: it expires, is promoted or fades."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta

from dreamd.config.schema import Settings
from dreamd.dream.scores import Use, standing
from dreamd.skeptic.proposals import Expire, Fade, Promote, Proposal
from dreamd.store.records import Memory
from dreamd.text.plans import last_day


def expiries(memories: Sequence[Memory], settings: Settings, now: datetime) -> Iterator[Expire]:
    for memory in memories:
        dated = next((source.time for source in reversed(memory.sources) if source.time), None)
        if memory.status != "current" or memory.tier == "core" or not dated:
            continue
        if day := last_day(memory.statement, dated.astimezone(settings.zone).date()):
            ended_at = datetime.combine(day, time.max, settings.zone).replace(microsecond=0)
            if max(memory.said_at, memory.ruled_at or dated) <= ended_at < now:
                yield Expire(memory.id, ended_at)


def promotions_and_fadings(
    memories: Sequence[Memory], uses: Mapping[str, Sequence[Use]], settings: Settings, now: datetime
) -> Iterator[Proposal]:
    heirs = _heirs(memories)
    episodic = [memory for memory in memories if memory.status == "current" and memory.tier == "episodic"]
    standings = {memory.id: standing(memory, uses.get(memory.id, ()), now, settings.zone) for memory in episodic}
    free = settings.memory.slots - sum(memory.lasting for memory in memories)
    for memory in sorted(
        episodic, key=lambda each: (standings[each.id].needs_a_slot and each.id not in heirs, -standings[each.id].worth)
    ):
        scores = standings[memory.id]
        reason = scores.promotion if free > 0 or not scores.needs_a_slot else None
        if memory.id in heirs and not memory.ruled_at:
            reason = reason or "it replaces a long-term memory"
        untouched = now - max([memory.touched_at, *(use.time for use in uses.get(memory.id, ()))])
        if reason:
            free -= 1
            yield Promote(memory.id, reason)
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
