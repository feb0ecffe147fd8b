"""The two routes to long-term memory: what a statement is worth, and how much it is used."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from sqlalchemy import ColumnElement, Connection, select

from dreamd.store.records import FIX, SURE_WORTH, Memory
from dreamd.store.tables import memories, recalls
from dreamd.text.clean import counted
from dreamd.text.compare import content_terms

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
class Use:
    query_digest: str
    relevance: float
    time: datetime


@dataclass(frozen=True)
class Standing:
    """Where a memory stands against both routes' thresholds."""

    worth: float
    days: int
    use: float
    recalls: int
    queries: int
    signals: dict[str, float]
    promotion: str | None
    """Why it belongs in long-term memory, if it does."""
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
    """Whether it is in long-term memory, or on its way there."""
    return memory.lasting or (memory.status == "current" and (memory.explicit or memory.worth >= SURE_WORTH))


def standing(memory: Memory, uses: Sequence[Use], now: datetime, zone: tzinfo) -> Standing:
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
    return Standing(memory.worth, days, use, len(uses), queries, signals, promotion, memory.tier != "core")


def _why_it_is_worth_keeping(memory: Memory, sessions: int) -> str:
    if sessions == 1:
        named = {"rule": "a standing rule", "decision": "a decision", "event": "a notable event"}
        return f"it is {named.get(memory.kind, f'a lasting {memory.kind}')}"
    if not memory.corrective:
        return f"it came up in {sessions} sessions"
    repeated = "command failed" if memory.sources[0].kind == FIX else "correction was made"
    return f"the same {repeated} in {sessions} sessions"


def load_uses(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, list[Use]]:
    """By memory, for the memories that meet the conditions."""
    uses = defaultdict(list)
    for row in connection.execute(select(recalls).join(memories).where(*conditions)):
        uses[row.memory_id].append(Use(row.query_digest, row.relevance, row.time))
    return uses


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
