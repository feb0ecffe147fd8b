"""Runs one dream over one scope, from its locks and gates to the published files."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from dreamd.actions.inbox import refresh
from dreamd.app import App
from dreamd.dream import deep
from dreamd.dream.audit import audit
from dreamd.dream.gates import hours_needed, idle_since, last_scheduled, read_gates, stamp_for
from dreamd.dream.lift import draft_lift
from dreamd.dream.light import carry_out_requests, light
from dreamd.dream.recording import Phases, recorded
from dreamd.dream.rem import ReadingResult, estimate_waiting, read_sessions
from dreamd.dream.work import Work
from dreamd.errors import DreamdError
from dreamd.models.chat import CapReachedError, Meter
from dreamd.models.routing import ChatModels, mode_of, models_allowed
from dreamd.publish.diary import diary_entry
from dreamd.publish.files import prepare_contexts
from dreamd.recall.vectors import fill_memory_vectors, warning_if_unembedded
from dreamd.replay.skills import find_skill
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.affect import has_crossed, settle
from dreamd.store.backlog import at_stage, clear_committed, has_backlog, queue_again
from dreamd.store.calls import Spend, drop_replies
from dreamd.store.database import Store
from dreamd.store.inbox import add_holds
from dreamd.store.locks import Lease, lock_scope
from dreamd.store.runs import Run, close_killed, failed_since, start_run, update_run
from dreamd.store.scopes import add_scope, set_outlook


def run_dream(
    app: App,
    scope: str,
    *,
    gated: bool = False,
    scheduled: bool = False,
    on_start: Callable[[Run], None] = lambda _: None,
) -> Run:
    """Dreams the scope. A failure is a run with the outcome `failed`: the rest waits, and the time gate rolls back.

    It embeds memories only. The caller sees to the messages with `fill_vectors`, once all its dreams have published.
    """
    due = last_scheduled(app.settings, app.now) if scheduled else None
    # A dream waits for the service's REM, rather than pay for the same sessions.
    with lock_scope(app.store, app.settings, app.home, scope, app.settings.budget.deadline_seconds) as lease:
        return recorded(app, scope, "dream", lambda run: _dream(app, run, lease, gated, on_start), due)


def dream_again(app: App, scope: str, since: datetime | None) -> None:
    """Puts stored evidence back into the backlog, for the next dreams to read anew."""
    with (
        nullcontext() if app.store.is_dry_run else lock_scope(app.store, app.settings, app.home, scope),
        app.store.transaction() as connection,
    ):
        clear_committed(connection, scope)
        queue_again(connection, scope, since)


def run_lift(app: App, person: str) -> Run:
    with lock_scope(app.store, app.settings, app.home, person) as lease:
        return recorded(app, person, "lift", lambda run: _lift(app, run, lease))


def preview_dream(app: App, scope: str, accounts: Store, *, gated: bool = False) -> tuple[Run, str]:
    """Returns the run and its diary entry from a store that keeps nothing.

    Calls are paid for, so `accounts` keeps them.
    """
    with app.store.transaction() as connection:
        run = start_run(connection, scope, mode_of(app.settings.chat), app.now)
    if gated and (reason := _closed_because(app, scope)):
        return replace(run, outcome="skipped", reason=reason), ""
    models = models_for(app, scope, accounts)
    work, outcome = _read(app, scope, gated, models, Phases(app.store, None, None))
    plan = _plan(app, work, models, outcome)
    with app.store.transaction() as connection:
        run = deep.commit(connection, run, plan)
        entry = diary_entry(connection, run, app.settings.zone)
    return replace(run, outcome="failed", reason=_failure(run, outcome)) if outcome.failures else run, entry


def estimate_dream(app: App, scope: str, *, gated: bool = False) -> tuple[int, int]:
    """Returns the calls and tokens that a dream would take."""
    return estimate_waiting(_work(app, scope, gated))


def run_light(app: App, scope: str) -> None:
    """Runs light between dreams, and carries out the requests in the new messages."""
    if light(app.store, app.embedder, app.settings, scope) and scope != person_of(scope):
        prepare_contexts(app, scope)  # The project's hand-over has changed.
    _require_none(sorted(carry_out_requests(app, app.embedder, scope)))


def run_rem(app: App, scope: str) -> None:
    """Runs REM between dreams. A chat model reads only full batches, unless an affect has reached its threshold."""
    with app.store.transaction() as connection:
        urgent = has_crossed(connection, scope)
        settle(connection, app.settings, scope, app.now)
        if not has_backlog(connection, scope):
            return
    run_light(app, scope)
    work, only_full = _work(app, scope, True), () if urgent else models_allowed(app.settings.chat)
    phases = Phases(app.store, None, None)
    outcome = read_sessions(work, models_for(app, scope), phases, app.unavailable, only_full, check=False)
    outlook = deep.outlook(work)
    with app.store.transaction() as connection:
        set_outlook(connection, scope, outlook)
    _require_none(list(outcome.failures.values()))


def models_for(app: App, scope: str, accounts: Store | None = None) -> ChatModels:
    store = accounts or app.store
    return ChatModels(app.settings.chat, app.home, store, Meter(store, app.settings.budget, scope, app.now), scope)


def _dream(app: App, run: Run, lease: Lease, gated: bool, on_start: Callable[[Run], None]) -> Run:
    scope = run.scope
    on_start(run)
    stamp = stamp_for(app.settings, app.home, scope)
    with app.store.transaction() as connection:
        before = stamp.recover(connection, after_a_kill=close_killed(connection, scope, sparing=run.id))
        is_retry = bool(at_stage(connection, scope, "seen", 1))
    if gated and (reason := _closed_because(app, scope)):
        run_light(app, scope)
        _require_none(refresh(app, scope))
        return replace(run, outcome="skipped", reason=reason)
    models, whole = models_for(app, scope), False
    spend = models.meter.spend
    phases = Phases(app.store, run, spend)
    try:
        stamp.write(run.scheduled_at or app.now)
        work, outcome = _read(app, scope, gated, models, phases)
        # A failed dream changes nothing, but a request must not wait for a model that stays down.
        if outcome.failures and is_retry:
            run_light(app, scope)
        with phases.timing("deep"):
            run, plan = _commit(app, run, lease, work, models, outcome)
            run = _conclude(app, run, lease, plan, spend, done=not (outcome.cap or outcome.failures))
        if outcome.failures:
            raise DreamdError(_failure(run, outcome))
        # A session that is still going on, or lies past a cap, has its requests carried out all the same.
        run_light(app, scope)
        whole = not outcome.cap
    finally:
        if not whole:
            stamp.write(before)
        with app.store.transaction() as connection:
            spent = asdict(spend) if app.settings.chat.is_set else {}
            update_run(connection, run, spend=spent, phases=phases.booked)
    return run


def _read(app: App, scope: str, gated: bool, models: ChatModels, phases: Phases) -> tuple[Work, ReadingResult]:
    """Runs light, REM and the second reading outside any transaction, since a model may take minutes."""
    with phases.timing("light"):
        light(app.store, app.embedder, app.settings, scope)
    with phases.timing("rem"):
        work = _work(app, scope, gated)
        work.find_claims_ahead()
    return work, read_sessions(work, models, phases, app.unavailable, _rested(app, scope) if gated else ())


def _plan(app: App, work: Work, models: ChatModels, outcome: ReadingResult) -> deep.Plan:
    plan = deep.plan_dream(work)
    plan.cap = outcome.cap
    if not (plan.read.get("evidence") or plan.batches):
        _require_none(list(outcome.failures.values()))
        if outcome.cap and not models.meter.spend.answered:
            raise CapReachedError(f"{outcome.cap}, with no session read")
    finished = [name for name in plan.read.get("models", ()) if name not in outcome.failures and not outcome.cap]
    if outcome.failures:
        plan.read["finished"] = finished
    plan.take_skill(find_skill(work.store, models, work.embedder, work.settings, finished, plan.message_ids))
    deep.replay_cases(work, plan)
    return plan


def _commit(
    app: App, run: Run, lease: Lease, work: Work, models: ChatModels, outcome: ReadingResult
) -> tuple[Run, deep.Plan]:
    """Commits the plan. If a person has changed what it rests on, it is made again under the lock."""
    plan = _plan(app, work, models, outcome)
    with app.store.transaction() as connection:
        lease.require(connection)
        ledger.lock(connection, run.person)
        if deep.is_outdated(connection, plan):
            work.store = Store.within(connection)
            plan = _plan(app, work, models, outcome)
        return deep.commit(connection, run, plan), plan


def _conclude(app: App, run: Run, lease: Lease, plan: deep.Plan, spend: Spend, *, done: bool) -> Run:
    """Audits and publishes a committed dream.

    The backlog goes last, so that it stays if the files cannot be written.
    """
    scope = run.scope
    with app.store.transaction() as connection:
        flags = list(audit(connection, run, plan, spend))
        reason = "; ".join([run.reason, *(f"audit: {flag}" for flag in flags)])
        run = update_run(connection, run, audit=flags, reason=reason)
    unwritten = _publish(app, min((change.new.scope for change in plan.draft.changes), default=scope), scope)
    with app.store.transaction() as connection:
        lease.require(connection, "its backlog stays")
        clear_committed(connection, scope)
        settle(connection, app.settings, scope, app.now)
        drop_replies(connection, scope)
        if done:
            set_outlook(connection, scope, None)
    _require_none(unwritten)
    return run


def _lift(app: App, run: Run, lease: Lease) -> Run:
    fill_memory_vectors(app.store, app.embedder, run.person)
    with app.store.transaction() as connection:
        lease.require(connection)
        ledger.lock(connection, run.scope)
        draft = draft_lift(connection, app.embedder, app.settings, run.scope, app.now)
        ledger.commit(connection, draft.changes, run_id=run.id, actor=run.kind, now=app.now)
        add_holds(connection, run, draft.holds)
        if draft.changes or draft.holds:
            add_scope(connection, run.scope)
    if draft.changes or app.home.scope_folder(run.scope).joinpath("MEMORY.md").exists():
        _require_none(_publish(app, run.scope))
    return replace(
        run, outcome="dreamed" if draft.changes else "quiet", reason=f"across projects: {deep.summary(draft)}"
    )


def _work(app: App, scope: str, gated: bool) -> Work:
    idle = idle_since(app.settings, app.now) if gated else None
    return Work(app.store, app.embedder, app.settings, scope, app.now, idle)


def _rested(app: App, scope: str) -> set[str]:
    """Returns the models that have had their night, which retries for another's sake must not call each time."""
    since = app.now - timedelta(hours=hours_needed(app.settings))
    with app.store.transaction() as connection:
        failed = failed_since(connection, scope, since)
    return {name for run in failed for name in run.read.get("finished", ())}


def _publish(app: App, *changed: str) -> list[str]:
    unwritten = [problem for scope in sorted(set(changed)) for problem in refresh(app, scope)]
    with warning_if_unembedded():
        fill_memory_vectors(app.store, app.embedder, person_of(changed[0]))
    return unwritten


def _closed_because(app: App, scope: str) -> str | None:
    with app.store.transaction() as connection:
        last = stamp_for(app.settings, app.home, scope).read(connection)
        return read_gates(connection, app.settings, scope, last, app.now).closed_because


def _failure(run: Run, outcome: ReadingResult) -> str:
    return f"{'; '.join(outcome.failures.values())}; those sessions wait. Of the rest: {run.reason}"


def _require_none(problems: list[str]) -> None:
    """Raises if there are problems, so that the service tries again."""
    if problems:
        raise DreamdError("; ".join(dict.fromkeys(problems)))
