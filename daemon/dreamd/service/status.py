"""Gathers how dreaming is going, for `status`, `doctor` and /metrics."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.gates import GateReading, read_gates, stamp_for
from dreamd.models.routing import mode_of, model_for, title_of
from dreamd.service.schedule import phases_of, tick_name, trigger_of
from dreamd.store import statistics
from dreamd.store.affect import Note, load_affects, load_focus
from dreamd.store.calls import Spend, spend_since
from dreamd.store.locks import holder_of, is_dreaming
from dreamd.store.memories import memories_in
from dreamd.store.migrate import Writer, writers_since
from dreamd.store.queue import Phase, QueueStatus, read_queue, retry_times
from dreamd.store.records import Reach
from dreamd.store.runs import Run, last_success
from dreamd.store.schedule import load_ticks, paused_since, scope_problems
from dreamd.store.statistics import Volume

__all__ = ["PhaseStatus", "ScopeStatus", "Status", "Volume", "read_status"]

_MOST_PROBLEMS = 10
LATELY = timedelta(days=30)


@dataclass(frozen=True)
class PhaseStatus:
    last: datetime | None
    next: datetime
    """This lies in the past if the phase is overdue."""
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
    unembedded: int
    """Recall finds this many passages only by their words, since they have no vector yet."""
    set_aside: dict[str, str]
    """This holds the sessions that are set aside, each with its last failure."""
    guesses: int
    """This counts the long-term memories that were picked out with no chat model, though one could read them now."""
    outlook: str | None
    retry_at: datetime | None
    last_run: Run | None
    last_success: Run | None
    last_skip: Run | None


@dataclass(frozen=True)
class Reader:
    """A reader is the chat model that reads the sessions which one agent, or none, has recorded."""

    recorded_by: str | None
    model: str | None
    title: str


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
    unembedded: int
    """This is the sum over the scopes."""
    embedding_problem: str | None
    """This says why the service last failed to embed them."""
    newest_message: datetime | None
    intake_30_days: Volume
    intake_by_month: dict[str, Volume]
    writers: list[Writer]
    queue: QueueStatus | None
    """This is None unless the host is part of a cluster, or a `dreamd worker` runs."""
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
    """Returns the status of every scope, or only of one, perhaps with those below it."""
    reach: Reach = "below" if below else "own"
    retries, queue = retry_times(connection), read_queue(connection, settings.cluster.stalled_seconds)
    by_scope = [
        _scope_status(connection, settings, home, now, scope, outlook, retries.get(scope))
        for scope, outlook in statistics.outlooks(connection, only, reach).items()
    ]
    unembedded = sum(each.unembedded for each in by_scope)
    problems = scope_problems(connection, "embed", _MOST_PROBLEMS) if unembedded else []
    return Status(
        dreaming=any(each.dreaming for each in by_scope),
        mode=mode_of(settings.chat),
        readers=_readers(settings, statistics.recording_agents(connection, only, reach)),
        spend_24_hours=spend_since(connection, now - timedelta(days=1)),
        enabled=settings.enabled,
        paused=bool(paused_since(connection)),
        service_pid=holder_of(home.private_folder("locks"), "service"),
        phases={phase: _phase_status(connection, settings, phase, now) for phase in phases_of(settings)},
        unembedded=unembedded,
        embedding_problem="; ".join(problems) or None,
        newest_message=statistics.newest_message_time(connection, only, reach),
        intake_30_days=statistics.volume_since(connection, only, reach, now - LATELY),
        intake_by_month=statistics.volume_by_month(connection, only, reach, settings.zone, now),
        writers=writers_since(connection, now - LATELY),
        queue=queue if settings.cluster.enabled or queue.workers else None,
        scopes=by_scope,
    )


def _phase_status(connection: Connection, settings: Settings, phase: Phase, now: datetime) -> PhaseStatus:
    tick = load_ticks(connection, [tick_name(phase)]).get(tick_name(phase))
    problems = [tick.problem] if tick and tick.problem else []
    problems += scope_problems(connection, phase, _MOST_PROBLEMS)
    following = trigger_of(settings, phase).after(tick.time if tick else now)
    return PhaseStatus(tick.time if tick else None, following, "; ".join(problems) or None)


def _scope_status(
    connection: Connection,
    settings: Settings,
    home: Home,
    now: datetime,
    scope: str,
    outlook: str | None,
    retry_at: datetime | None,
) -> ScopeStatus:
    count, since = statistics.backlog_size(connection, scope)
    success = last_success(connection, scope)
    stamp = stamp_for(settings, home, scope).read(connection) or (success.started_at if success else None)
    return ScopeStatus(
        scope=scope,
        dreaming=is_dreaming(connection, scope),
        inbox=statistics.inbox_size(connection, scope),
        affect=load_affects(connection, scope),
        focus=load_focus(connection, scope),
        gates=read_gates(connection, settings, scope, stamp, now),
        backlog=count,
        waiting_since=since,
        unembedded=statistics.unembedded_passages(connection, scope),
        set_aside=statistics.set_aside_reasons(connection, scope),
        guesses=_guesses(connection, settings, scope),
        outlook=outlook,
        retry_at=retry_at,
        last_run=statistics.last_dream(connection, scope, "running", "dreamed", "quiet", "partial", "failed"),
        last_success=success,
        last_skip=statistics.last_dream(connection, scope, "skipped"),
    )


def _readers(settings: Settings, agents: list[str]) -> list[Reader]:
    names = {agent: model_for(settings.chat, agent) for agent in (*agents, None)}
    return [Reader(agent, name, title_of(settings.chat, name)) for agent, name in names.items()]


def _guesses(connection: Connection, settings: Settings, scope: str) -> int:
    if not settings.chat.is_set:
        return 0
    guesses = [each for each in memories_in(connection, scope, lasting=True) if each.is_guess]
    first_said = [memory.sources[-1].message_id for memory in guesses]
    agents = statistics.agents_by_message(connection, scope, first_said)
    return sum(key in agents and bool(model_for(settings.chat, agents[key])) for key in first_said)
