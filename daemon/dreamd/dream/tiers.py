"""What time, worth and use make of each memory: it expires, is promoted or demoted, or fades."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta

from dreamd.config.schema import Settings
from dreamd.dream.scores import Use, standing
from dreamd.dream.worth import with_odds
from dreamd.skeptic.proposals import Demote, Expire, Fade, Promote, Proposal
from dreamd.store.records import Memory
from dreamd.text.plans import last_day

# Of the odds with which a doubtful memory competes for a slot, since it was last said or recalled.
_HALF_LIFE = timedelta(days=180)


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
    current = [memory for memory in memories if memory.status == "current"]
    standings = {memory.id: standing(memory, uses.get(memory.id, ()), now, settings.zone) for memory in current}
    reasons = {memory.id: standings[memory.id].promotion for memory in current if not memory.lasting}
    reasons |= {
        memory.id: reasons[memory.id] or "it replaces a long-term memory"
        for memory in current
        if memory.id in heirs and not (memory.lasting or memory.ruled_at)
    }

    def last_met(memory: Memory, since: datetime) -> datetime:
        return max([since, *(use.time for use in uses.get(memory.id, ()))])

    def claim_to_a_slot(memory: Memory) -> float:
        return with_odds(
            standings[memory.id].worth, 0.5 ** (max(now - last_met(memory, memory.said_at), timedelta()) / _HALF_LIFE)
        )

    wanted = [memory for memory in current if memory.lasting or reasons[memory.id]]
    doubtful = [
        each for each in wanted if standings[each.id].needs_a_slot and each.id not in heirs and not each.ruled_at
    ]
    free = max(0, settings.memory.slots - len(wanted) + len(doubtful))
    left_out = {memory.id for memory in sorted(doubtful, key=claim_to_a_slot, reverse=True)[free:]}
    for memory in sorted(current, key=lambda each: -standings[each.id].worth):
        untouched = now - last_met(memory, memory.touched_at)
        if memory.lasting:
            if memory.id in left_out:
                yield Demote(memory.id, "MEMORY.md is full, and others have a better claim to its slot")
        elif (reason := reasons[memory.id]) and memory.id not in left_out:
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
