"""All that a dream looks at, read once. Nothing here counts as a use of a memory."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, or_, select

from dreamd.config.schema import Settings
from dreamd.dream.claims import Claim, load_claims
from dreamd.dream.reflection import load_days
from dreamd.dream.scores import Use, load_uses
from dreamd.dream.setbacks import set_aside
from dreamd.dream.skills import Episode, load_episodes
from dreamd.dream.themes import find_themes
from dreamd.models.embedder import Vectors
from dreamd.scopes import person_of
from dreamd.skeptic.grounding import Testimony, load_testimony
from dreamd.skeptic.holds import Question, questions_asked
from dreamd.store.inbox import load_items
from dreamd.store.memories import load_memories
from dreamd.store.records import SPECULATIVE_KINDS, Memory, Source, can_testify
from dreamd.store.runs import last_by_hand, last_success, load_runs
from dreamd.store.tables import (
    at_or_below,
    backlog,
    in_scope,
    inbox,
    ledger,
    memories,
    messages,
    passages,
    runs,
    said_at,
    seen_from,
)


@dataclass(frozen=True)
class Snapshot:
    message_ids: list[int]
    read: dict[str, Any]
    themes: list[dict[str, Any]]
    days: dict[date, list[Source]]
    claims: list[Claim]
    testimony: dict[int, Testimony]
    memories: list[Memory]
    inherited: list[Memory]
    """Those of the scopes above, and if something is to be forgotten of those below."""
    episodes: list[Episode]
    asked: set[Question]
    last_by_hand: int | None
    vectors: dict[str, Vectors]
    uses: dict[str, list[Use]]
    keeps_failing: bool
    """The last two dreams failed."""
    unreconciled: list[str]
    """Memories added by partial dreams, whose REM a cap may have cut short."""


def take_snapshot(connection: Connection, settings: Settings, scope: str) -> Snapshot:
    by_hand = last_by_hand(connection, person_of(scope))  # first, so that a change during the rest shows at commit
    ready = in_scope(backlog, scope) & backlog.c.extracted
    columns = (messages.c.id, messages.c.session, messages.c.origin, messages.c.kind, said_at.label("said_at"))
    rows = connection.execute(select(*columns).join(backlog).where(ready)).all()
    read: dict[str, Any] = {"messages": len(rows), "sessions": len({row.session for row in rows})}
    read |= Counter(_heading(row.origin, row.kind) for row in rows)
    if aside := connection.scalars(set_aside(scope)).all():
        read["set_aside"] = len(aside)
    if rows:
        read |= {
            "first": min(row.said_at for row in rows).isoformat(),
            "last": max(row.said_at for row in rows).isoformat(),
        }
    spoken = select(messages).join(backlog).where(ready).order_by(messages.c.id).execution_options(yield_per=500)
    themes = find_themes(
        (row.session, row.text) for row in connection.execute(spoken) if can_testify(row.origin, row.kind)
    )

    claims = load_claims(connection, scope)
    below = [at_or_below(memories, scope)] if any(claim.intent.startswith("forget") for claim in claims) else []
    ended = (in_scope(runs, scope), runs.c.kind == "dream", runs.c.outcome.not_in(("running", "skipped")))
    return Snapshot(
        message_ids=[row.id for row in rows],
        read=read,
        themes=themes,
        days=load_days(
            connection,
            scope,
            {row.said_at.astimezone(settings.zone).date() for row in rows if can_testify(row.origin, row.kind)},
            settings,
        ),
        claims=claims,
        testimony=load_testimony(
            connection, person_of(scope), (source for claim in claims for source in claim.sources)
        ),
        vectors=memory_vectors(connection, scope),
        memories=load_memories(connection, in_scope(memories, scope)),
        inherited=load_memories(connection, or_(seen_from(memories, scope), *below), memories.c.scope != scope),
        episodes=load_episodes(connection, scope, [row.id for row in rows]) if settings.chat.is_set else [],
        asked=questions_asked(load_items(connection, in_scope(inbox, scope))),
        last_by_hand=by_hand,
        keeps_failing=[run.outcome for run in load_runs(connection, *ended, limit=2)] == ["failed", "failed"],
        unreconciled=_added_by_partial_dreams(connection, scope),
        uses=load_uses(connection, in_scope(memories, scope)),
    )


def memory_vectors(connection: Connection, scope: str) -> dict[str, Vectors]:
    embedded = select(passages.c.memory_id, passages.c.embedding).order_by(passages.c.id)
    embedded = embedded.where(
        in_scope(passages, scope), passages.c.memory_id.is_not(None), passages.c.embedding.is_not(None)
    )
    return {row.memory_id: row.embedding for row in connection.execute(embedded)}


def _added_by_partial_dreams(connection: Connection, scope: str) -> list[str]:
    last = last_success(connection, scope)
    since = in_scope(runs, scope) & (runs.c.outcome == "partial") & (runs.c.id > (last.id if last else 0))
    return list(
        connection.scalars(
            select(ledger.c.memory_id).join(runs).where(since, ledger.c.operation == "add").order_by(ledger.c.id)
        )
    )


def _heading(origin: str, kind: str) -> str:
    if can_testify(origin, kind):
        return "evidence"
    return "speculative" if kind in SPECULATIVE_KINDS else "replies" if origin == "agent" else "machine"
