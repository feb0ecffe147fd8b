"""What time, worth and use make of each memory: it expires, is promoted or demoted, or fades."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta

from dreamd.config.schema import Settings
from dreamd.dream.scores import Use, standing
from dreamd.offline.worth import with_odds
from dreamd.store.records import Change, Memory, Operation
from dreamd.text.plans import last_day
from dreamd.text.sentences import sentences
from dreamd.text.words import words

# Of the odds with which a doubtful memory competes for a slot, since it was last said or recalled.
_HALF_LIFE = timedelta(days=180)


def expiries(memories: Sequence[Memory], settings: Settings, now: datetime) -> Iterator[Change]:
    for memory in memories:
        dated = next((source.time for source in reversed(memory.sources) if source.time), None)
        if memory.status != "current" or memory.tier == "core" or not dated:
            continue
        if day := last_day(memory.statement, dated.astimezone(settings.zone).date()):
            ended_at = datetime.combine(day, time.max, settings.zone).replace(microsecond=0)
            if max(memory.said_at, memory.ruled_at or dated) <= ended_at < now:
                yield _change("expire", memory, "its date has gone", status="expired", true_until=ended_at)


def promotions_and_fadings(
    memories: Sequence[Memory],
    uses: Mapping[str, Sequence[Use]],
    files: Mapping[str, str],
    settings: Settings,
    now: datetime,
) -> Iterator[Change]:
    """`files` are the project's own instructions. What stands in them word for word is not told twice."""
    written = {_words(sentence): name for name, text in files.items() for sentence in sentences(text)}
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
        file = None if memory.ruled_at or not written else written.get(_words(memory.statement))
        if memory.lasting:
            if file or memory.id in left_out:
                why = (
                    f"{file} already says it"
                    if file
                    else "MEMORY.md is full, and others have a better claim to its slot"
                )
                yield _change("demote", memory, why, tier="episodic", touched_at=now)
        elif file:
            continue  # it does not fade, so it is back if the file loses it
        elif (reason := reasons[memory.id]) and memory.id not in left_out:
            yield _change("promote", memory, reason, tier="long-term")
        elif untouched > timedelta(days=settings.memory.fade_days):
            yield _change(
                "fade", memory, f"it was neither said again nor recalled for {untouched.days} days", status="faded"
            )


def _change(operation: Operation, memory: Memory, reason: str, **new: object) -> Change:
    return Change.of(operation, memory, reason, memory.sources[:1], **new)


def _words(text: str) -> str:
    return " ".join(words(text.casefold()))


def _heirs(memories: Sequence[Memory]) -> set[str]:
    """What has replaced a memory that was long-term, or would have been had it not been stale by its first night."""
    successors = {memory.id: memory.superseded_by for memory in memories}
    heirs = set()
    for memory in memories:
        heir = memory.superseded_by if memory.tier != "episodic" or memory.explicit else None
        while heir and heir not in heirs:
            heirs.add(heir)
            heir = successors.get(heir)
    return heirs
