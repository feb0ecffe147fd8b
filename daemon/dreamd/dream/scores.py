"""Scores the two routes to long-term memory: what a statement is worth, and how much it is used."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

from dreamd.config.schema import Settings
from dreamd.store.records import FIX, SURE_WORTH, Change, Memory, Operation, Use
from dreamd.text.analysis import content_terms
from dreamd.text.changes import text_key
from dreamd.text.clean import counted
from dreamd.text.dates import last_day
from dreamd.text.words import sentences

USE_SCORE, USE_RECALLS, USE_QUERIES = 0.75, 3, 3
_USE_WEIGHTS = {
    "relevance": 0.30,
    "frequency": 0.24,
    "diversity": 0.15,
    "recency": 0.15,
    "consolidation": 0.10,
    "richness": 0.06,
}
_HALF_LIFE_DAYS = 14


@dataclass(frozen=True)
class Scores:
    """A memory's figures against the thresholds of both routes."""

    worth: float
    days: int
    use: float
    recalls: int
    queries: int
    signals: dict[str, float]
    promotion: str | None
    """It says why the memory belongs in long-term memory, if it does."""
    needs_a_slot: bool
    """It must compete for a place in the prompt, as all but core memories do."""

    @property
    def shortfall(self) -> str:
        return (
            f"worth {self.worth:.2f} of the {SURE_WORTH:.2f} needed, said on {counted(self.days, 'day')}; "
            f"use {self.use:.2f} of {USE_SCORE:.2f}, from {self.recalls} of {USE_RECALLS} recalls "
            f"and {self.queries} of {USE_QUERIES} queries"
        )


def is_sure(memory: Memory) -> bool:
    """Tells whether it is in long-term memory, or on its way there."""
    return memory.lasting or (memory.status == "current" and (memory.explicit or memory.worth >= SURE_WORTH))


def score_memory(memory: Memory, uses: Sequence[Use], now: datetime, zone: tzinfo) -> Scores:
    sessions = len({source.session for source in memory.sources})
    days = min(sessions, len({source.said_at.astimezone(zone).date() for source in memory.sources}))
    signals = _use_signals(memory, uses, now, zone)
    use = sum(_USE_WEIGHTS[name] * value for name, value in signals.items())
    queries = len({each.query_digest for each in uses})
    is_used = use >= USE_SCORE and len(uses) >= USE_RECALLS and queries >= USE_QUERIES
    promotion = None
    if memory.explicit:
        promotion = "it was asked to be remembered"
    elif memory.worth >= SURE_WORTH:
        promotion = _why_it_is_worth_keeping(memory, sessions)
    elif is_used:
        promotion = f"it was recalled {len(uses)} times, by {queries} different queries"
    if memory.ruled_at and memory.tier == "episodic" and memory.said_at <= memory.ruled_at:
        promotion = None  # a person took the promotion back, and nothing has been said since
    return Scores(memory.worth, days, use, len(uses), queries, signals, promotion, memory.tier != "core")


def _why_it_is_worth_keeping(memory: Memory, sessions: int) -> str:
    if sessions == 1:
        named = {"rule": "a standing rule", "decision": "a decision", "event": "a notable event"}
        return f"it is {named.get(memory.kind, f'a lasting {memory.kind}')}"
    if not memory.corrective:
        return f"it came up in {sessions} sessions"
    repeated = "command failed" if memory.sources[0].kind == FIX else "correction was made"
    return f"the same {repeated} in {sessions} sessions"


def _use_signals(memory: Memory, uses: Sequence[Use], now: datetime, zone: tzinfo) -> dict[str, float]:
    if not uses:
        return dict.fromkeys(_USE_WEIGHTS, 0.0)
    idle_days = max(0.0, (now - max(use.time for use in uses)).total_seconds() / 86_400)
    return {
        "relevance": sum(use.relevance for use in uses) / len(uses),
        "frequency": min(1.0, math.log1p(len(uses)) / math.log1p(5)),
        "diversity": min(1.0, len({use.query_digest for use in uses}) / 4),
        "recency": 0.5 ** (idle_days / _HALF_LIFE_DAYS),
        "consolidation": min(1.0, len({use.time.astimezone(zone).date() for use in uses}) / 3),
        "richness": min(1.0, len(content_terms(memory.statement)) / 6),
    }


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
    """Yields the changes of tier. What the project's instruction `files` say word for word is not told twice."""
    written = {
        text_key(sentence.lstrip("-*+ ").replace("**", "")): name
        for name, text in files.items()
        for sentence in sentences(text)
    }
    successors = _successors(memories)
    current = [memory for memory in memories if memory.status == "current"]
    scores = {memory.id: score_memory(memory, uses.get(memory.id, ()), now, settings.zone) for memory in current}
    reasons = {memory.id: scores[memory.id].promotion for memory in current if not memory.lasting}
    reasons |= {
        memory.id: reasons[memory.id] or "it replaces a long-term memory"
        for memory in current
        if memory.id in successors and not (memory.lasting or memory.ruled_at)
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


def _successors(memories: Sequence[Memory]) -> set[str]:
    """Returns what has replaced a memory that was long-term, or would have been had it lasted to its first night."""
    successor_of = {memory.id: memory.superseded_by for memory in memories}
    successors = set()
    for memory in memories:
        successor = memory.superseded_by if memory.tier != "episodic" or memory.explicit else None
        while successor and successor not in successors:
            successors.add(successor)
            successor = successor_of.get(successor)
    return successors
