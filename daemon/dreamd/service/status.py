"""What the store says of how dreaming is going. `status`, `doctor` and /metrics all read this."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.gates import GateReading, Stamp, read_gates
from dreamd.models.routing import mode_of, model_for, title_of
from dreamd.service.agenda import phases_of, tick_name, trigger_of, workers_tick
from dreamd.service.queue_status import QueueStatus, read_queue
from dreamd.store.affect import Note, load_affects, load_focus
from dreamd.store.backlog import MOST_TRIES
from dreamd.store.calls import Spend, spend_since
from dreamd.store.inbox import is_waiting
from dreamd.store.locks import holder_of, is_dreaming
from dreamd.store.memories import load_memories
from dreamd.store.pause import paused_since
from dreamd.store.runs import Run, last_success, load_runs
from dreamd.store.tables import (
    among,
    at_or_below,
    backlog,
    in_scope,
    inbox,
    is_lasting,
    local_time,
    memories,
    messages,
    runs,
    said_at,
    scopes,
    session_failures,
    ticks,
    writers,
)

LATELY = timedelta(days=30)


@dataclass(frozen=True)
class PhaseStatus:
    last: datetime | None
    next: datetime
    """In the past if it is overdue."""
    problem: str | None


@dataclass(frozen=True)
class ScopeStatus:
    scope: str
    dreaming: bool
    inbox: int
    affect: dict[str, float]
    focus: list[Note]
    gates: GateReading
    backlog: int
    waiting_since: datetime | None
    set_aside: dict[str, str]
    """Sessions, each with its last failure."""
    guesses: int
    """Long-term memories that were picked out with no chat model, and whose sessions one could now read."""
    outlook: str | None
    retry_at: datetime | None
    last_run: Run | None
    last_success: Run | None
    last_skip: Run | None


@dataclass(frozen=True)
class Reader:
    """Who reads the sessions that one agent, or none, has recorded."""

    recorded_by: str | None
    model: str | None
    title: str


@dataclass(frozen=True)
class Volume:
    messages: int
    sessions: int


@dataclass(frozen=True)
class Writer:
    host: str
    version: str
    last_seen: datetime


@dataclass(frozen=True)
class Status:
    dreaming: bool
    """A dream is on in one of the scopes. An agent may wish to pause until its memory has settled."""
    mode: str
    readers: list[Reader]
    spend_24_hours: Spend
    enabled: bool
    paused: bool
    service_pid: int | None
    phases: dict[str, PhaseStatus]
    newest_message: datetime | None
    intake_30_days: Volume
    intake_by_month: dict[str, Volume]
    writers: list[Writer]
    queue: QueueStatus | None
    scopes: list[ScopeStatus]


def read_status(
    connection: Connection,
    settings: Settings,
    home: Home,
    now: datetime,
    only: str | None = None,
    *,
    below: bool = False,
) -> Status:
    """Of every scope, or only of one, perhaps with those below it."""
    within = at_or_below if below else in_scope
    last = {row.name: row for row in connection.execute(select(ticks))}
    phases = {}
    for phase in phases_of(settings):
        tick = last.get(tick_name(phase))
        following = trigger_of(settings, phase).after(tick.time if tick else now)
        problems = [row.problem for row in (tick, last.get(workers_tick(phase))) if row and row.problem]
        phases[str(phase)] = PhaseStatus(tick.time if tick else None, following, "; ".join(problems) or None)

    chosen = [within(messages, only)] if only else []
    volume = (func.count(), func.count(messages.c.session.distinct()))
    month = func.to_char(local_time(said_at, settings.zone, now), "YYYY-MM").label("month")
    by_month = connection.execute(select(month, *volume).where(*chosen).group_by(month).order_by(month))
    seen_lately = select(writers).where(writers.c.last_seen > now - LATELY).order_by(writers.c.last_seen.desc())
    rows = connection.execute(select(scopes).where(*([within(scopes, only)] if only else [])).order_by(scopes.c.scope))
    by_scope = [
        _scope_status(connection, settings, home, now, row.scope, row.outlook, row.due_at if row.attempts else None)
        for row in rows.all()
    ]
    return Status(
        dreaming=any(each.dreaming for each in by_scope),
        mode=mode_of(settings.chat),
        readers=_readers(connection, settings, *chosen),
        spend_24_hours=spend_since(connection, now - timedelta(days=1)),
        enabled=settings.enabled,
        paused=bool(paused_since(connection)),
        service_pid=holder_of(home.private_folder("locks"), "service"),
        phases=phases,
        newest_message=connection.scalar(select(func.max(said_at)).where(*chosen)),
        intake_30_days=Volume(*connection.execute(select(*volume).where(*chosen, said_at > now - LATELY)).one()),
        intake_by_month={name: Volume(count, sessions) for name, count, sessions in by_month},
        writers=[Writer(*row) for row in connection.execute(seen_lately)],
        queue=read_queue(connection, settings),
        scopes=by_scope,
    )


def _scope_status(
    connection: Connection,
    settings: Settings,
    home: Home,
    now: datetime,
    scope: str,
    outlook: str | None,
    retry_at: datetime | None,
) -> ScopeStatus:
    def latest(*outcomes: str) -> Run | None:
        found = load_runs(
            connection, in_scope(runs, scope), runs.c.kind == "dream", runs.c.outcome.in_(outcomes), limit=1
        )
        return found[0] if found else None

    waiting = (
        select(func.count(), func.min(messages.c.seen_at)).join_from(messages, backlog).where(in_scope(backlog, scope))
    )
    count, since = connection.execute(waiting).one()
    success = last_success(connection, scope)
    stamp = Stamp(settings, home, scope).read(connection) or (success.started_at if success else None)
    return ScopeStatus(
        scope=scope,
        dreaming=is_dreaming(connection, scope),
        inbox=connection.execute(select(func.count()).where(in_scope(inbox, scope), is_waiting)).scalar_one(),
        affect=load_affects(connection, scope),
        focus=load_focus(connection, scope),
        gates=read_gates(connection, settings, scope, stamp, now),
        backlog=count,
        waiting_since=since,
        set_aside={
            row.session: row.reason
            for row in connection.execute(
                select(session_failures).where(
                    in_scope(session_failures, scope), session_failures.c.tries >= MOST_TRIES
                )
            )
        },
        guesses=_guesses(connection, settings, scope),
        outlook=outlook,
        retry_at=retry_at,
        last_run=latest("running", "dreamed", "quiet", "partial", "failed"),
        last_success=success,
        last_skip=latest("skipped"),
    )


def _readers(connection: Connection, settings: Settings, *conditions: ColumnElement[bool]) -> list[Reader]:
    agents = connection.scalars(select(messages.c.agent).where(*conditions, messages.c.agent.is_not(None)).distinct())
    names = {agent: model_for(settings.chat, agent) for agent in (*sorted(agents), None)}
    return [Reader(agent, name, title_of(settings.chat, name)) for agent, name in names.items()]


def _guesses(connection: Connection, settings: Settings, scope: str) -> int:
    if not settings.chat.is_set:
        return 0
    found = [each for each in load_memories(connection, in_scope(memories, scope), is_lasting) if each.is_guess]
    first_said = among(messages.c.id, (memory.sources[-1].message_id for memory in found))
    rows = connection.execute(select(messages.c.id, messages.c.agent).where(in_scope(messages, scope), first_said))
    readable = {row.id for row in rows if model_for(settings.chat, row.agent)}
    return sum(memory.sources[-1].message_id in readable for memory in found)
