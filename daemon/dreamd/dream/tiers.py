"""What time, worth and use make of each memory: it expires, is promoted or demoted, or fades."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta

from dreamd.config.schema import Settings
from dreamd.dream.scores import Use, standing
from dreamd.store.records import Change, Memory, Operation
from dreamd.text.changes import text_key
from dreamd.text.plans import last_day
from dreamd.text.sentences import sentences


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
    written = {
        text_key(sentence.lstrip("-*+ ").replace("**", "")): name
        for name, text in files.items()
        for sentence in sentences(text)
    }
    heirs = _heirs(memories)
    current = [memory for memory in memories if memory.status == "current"]
    standings = {memory.id: standing(memory, uses.get(memory.id, ()), now, settings.zone) for memory in current}
    reasons = {memory.id: standings[memory.id].promotion for memory in current if not memory.lasting}
    reasons |= {
        memory.id: reasons[memory.id] or "it replaces a long-term memory"
        for memory in current
        if memory.id in heirs and not (memory.lasting or memory.ruled_at)
    }
    for memory in sorted(current, key=lambda each: -each.worth):
        untouched = now - max([memory.touched_at, *(use.time for use in uses.get(memory.id, ()))])
        # What a file says does not fade, so it is back if the file loses it.
        if file := None if memory.ruled_at or not written else written.get(text_key(memory.statement)):
            if memory.lasting:
                yield _change("demote", memory, f"{file} already says it", tier="episodic", touched_at=now)
        elif memory.lasting:
            continue
        elif reason := reasons[memory.id]:
            yield _change("promote", memory, reason, tier="long-term")
        elif untouched > timedelta(days=settings.memory.fade_days):
            yield _change(
                "fade", memory, f"it was neither said again nor recalled for {untouched.days} days", status="faded"
            )


def _change(operation: Operation, memory: Memory, reason: str, **new: object) -> Change:
    return Change.of(operation, memory, reason, memory.sources[:1], **new)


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
