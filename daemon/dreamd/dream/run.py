"""One dream over one scope, from its locks and gates to the published files."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta

from sqlalchemy import delete, exists, select, update

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.curate.affect import settle
from dreamd.curate.desk import Desk
from dreamd.curate.edits import refresh
from dreamd.dream import deep
from dreamd.dream.audit import audit
from dreamd.dream.consult import Outcome, consult
from dreamd.dream.estimate import estimate_waiting
from dreamd.dream.gates import hours_needed, idle_since, last_scheduled, read_gates
from dreamd.dream.lift import draft_lift
from dreamd.dream.light import light
from dreamd.dream.phases import Phases
from dreamd.dream.recording import close_killed, recorded
from dreamd.dream.requests import carry_out_requests
from dreamd.dream.stamp import Stamp
from dreamd.dream.work import Work
from dreamd.errors import DreamdError
from dreamd.models.budget import CapReachedError, Meter, Spend
from dreamd.models.embedder import Embedder
from dreamd.models.routing import ChatModels, mode_of, models_allowed
from dreamd.publish.diary import diary_entry
from dreamd.recall.vectors import fill_vectors
from dreamd.replay.skills import find_skill
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.backlog import clear_committed, queue_again
from dreamd.store.database import Store
from dreamd.store.inbox import add_holds
from dreamd.store.lease import Lease, alone_in, hold_lease
from dreamd.store.locks import light_lock
from dreamd.store.runs import Run, load_runs, start_run, update_run
from dreamd.store.scope_list import add_scope
from dreamd.store.tables import affects, backlog, in_scope, replies, runs, scopes


@dataclass(frozen=True)
class Night:
    store: Store
    embedder: Embedder
    settings: Settings
    home: Home
    now: datetime
    down: dict[str, str] = field(default_factory=dict)
    """The chat models that have turned out to be unavailable, and why. No further scope calls them."""

    @property
    def desk(self) -> Desk:
        return Desk(self.store, self.settings, self.home, self.now)

    def dream(
        self,
        scope: str,
        *,
        gated: bool = False,
        scheduled: bool = False,
        on_start: Callable[[Run], None] = lambda _: None,
    ) -> Run:
        """A failure is a run with the outcome `failed`. What was not read waits, and the time gate rolls back."""
        due = last_scheduled(self.settings, self.now) if scheduled else None
        with self._alone_in(scope) as lease:
            return recorded(self.desk, scope, "dream", lambda run: self._dream(run, lease, gated, on_start), due)

    def queue_again(self, scope: str, since: datetime | None) -> None:
        """Has the next dreams read the stored evidence anew."""
        with (
            nullcontext() if self.store.keeps_nothing else self._alone_in(scope),
            self.store.transaction() as connection,
        ):
            clear_committed(connection, scope)
            queue_again(connection, scope, since)

    def lift(self, person: str) -> Run:
        with self._alone_in(person) as lease:
            return recorded(self.desk, person, "lift", lambda run: self._lift(run, lease))

    def preview(self, scope: str, accounts: Store, *, gated: bool = False) -> tuple[Run, str]:
        """The run and its diary entry, for a store that keeps nothing. Calls are paid for, so `accounts` keeps them."""
        with self.store.transaction() as connection:
            run = start_run(connection, scope, mode_of(self.settings.chat), self.now)
        if gated and (reason := self._closed_because(scope)):
            return replace(run, outcome="skipped", reason=reason), ""
        models = self.models_for(scope, accounts)
        work, outcome = self._read(scope, gated, models, Phases(self.store, None, None))
        plan = self._plan(work, models, outcome)
        with self.store.transaction() as connection:
            run = deep.commit(connection, run, plan)
            entry = diary_entry(connection, run, self.settings.zone)
        return replace(run, outcome="failed", reason=_failure(run, outcome)) if outcome.failures else run, entry

    def estimate(self, scope: str, *, gated: bool = False) -> tuple[int, int]:
        """The calls and tokens that a dream would take."""
        return estimate_waiting(self._work(scope, gated))

    def light(self, scope: str) -> None:
        """Light between dreams. A dream commits the requests in its messages itself, with all else."""
        light(self.store, self.embedder, self.settings, scope)
        _require_none(sorted(carry_out_requests(self.desk, self.embedder, scope)))

    def rem(self, scope: str) -> None:
        """REM between dreams. A chat model reads only full batches, unless an affect has reached its threshold."""
        with self.store.transaction() as connection:
            urgent = connection.scalar(select(exists().where(in_scope(affects, scope), affects.c.crossed)))
            settle(connection, self.settings, scope, self.now)
            if not connection.scalar(select(exists().where(in_scope(backlog, scope)))):
                return
        self.light(scope)
        with self._reading(scope):
            work, only_full = self._work(scope, True), () if urgent else models_allowed(self.settings.chat)
            phases = Phases(self.store, None, None)
            outcome = consult(work, self.models_for(scope), phases, self.down, only_full, check=False)
            outlook = deep.outlook(work)
        with self.store.transaction() as connection:
            connection.execute(update(scopes).where(in_scope(scopes, scope)).values(outlook=outlook))
        _require_none(list(outcome.failures.values()))

    def models_for(self, scope: str, accounts: Store | None = None) -> ChatModels:
        store = accounts or self.store
        return ChatModels(
            self.settings.chat, self.home, store, Meter(store, self.settings.budget, scope, self.now), scope
        )

    def _dream(self, run: Run, lease: Lease, gated: bool, on_start: Callable[[Run], None]) -> Run:
        scope = run.scope
        on_start(run)
        stamp = Stamp(self.settings, self.home, scope)
        with self.store.transaction() as connection:
            stamp.recover(connection, after_a_kill=close_killed(connection, scope, runs.c.id != run.id))
        if gated and (reason := self._closed_because(scope)):
            self.light(scope)
            _require_none(refresh(self.desk, scope))
            return replace(run, outcome="skipped", reason=reason)
        before, models, whole = stamp.on_disk(), self.models_for(scope), False
        spend = models.meter.spend
        phases = Phases(self.store, run, spend)
        try:
            stamp.write(run.scheduled_at or self.now)
            work, outcome = self._read(scope, gated, models, phases)
            if outcome.failures:
                self.light(scope)
            with phases.timing("deep"):
                run, plan = self._commit(run, lease, work, models, outcome)
                run = self._conclude(run, lease, plan, spend, done=not (outcome.cap or outcome.failures))
            # A session that is still going on, or lies past a cap, has its requests carried out all the same.
            self.light(scope)
            if outcome.failures:
                raise DreamdError(_failure(run, outcome))
            whole = not outcome.cap
        finally:
            if not whole:
                stamp.write(before)
            with self.store.transaction() as connection:
                spent = asdict(spend) if self.settings.chat.is_set else {}
                update_run(connection, run, spend=spent, phases=phases.booked)
        return run

    def _read(self, scope: str, gated: bool, models: ChatModels, phases: Phases) -> tuple[Work, Outcome]:
        """Light, REM and the second reading, outside any transaction, since a model may take minutes."""
        with phases.timing("light"):
            light(self.store, self.embedder, self.settings, scope)
        with self._reading(scope):
            with phases.timing("rem"):
                work = self._work(scope, gated)
                work.claims(work.without_model)
            return work, consult(work, models, phases, self.down, self._rested(scope) if gated else ())

    def _plan(self, work: Work, models: ChatModels, outcome: Outcome) -> deep.Plan:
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
        self, run: Run, lease: Lease, work: Work, models: ChatModels, outcome: Outcome
    ) -> tuple[Run, deep.Plan]:
        """If a person has changed what the plan rests on, it is made again under the lock, where no act outruns it."""
        plan = self._plan(work, models, outcome)
        with self.store.transaction() as connection:
            lease.require(connection)
            ledger.lock(connection, run.person)
            if deep.is_outdated(connection, plan):
                work.store = Store.within(connection)
                plan = self._plan(work, models, outcome)
            return deep.commit(connection, run, plan), plan

    def _conclude(self, run: Run, lease: Lease, plan: deep.Plan, spend: Spend, *, done: bool) -> Run:
        """After the commit. The backlog goes last, so that it stays if the files cannot be written."""
        scope = run.scope
        with self.store.transaction() as connection:
            flags = list(audit(connection, run, plan, spend))
            reason = "; ".join([run.reason, *(f"audit: {flag}" for flag in flags)])
            run = update_run(connection, run, audit=flags, reason=reason)
        unwritten = self._publish(min((change.new.scope for change in plan.draft.changes), default=scope), scope)
        with self.store.transaction() as connection:
            lease.require(connection, "its backlog stays")
            clear_committed(connection, scope)
            settle(connection, self.settings, scope, self.now)
            connection.execute(delete(replies).where(in_scope(replies, scope)))
            if done:
                connection.execute(update(scopes).where(in_scope(scopes, scope)).values(outlook=None, attempts=0))
        _require_none(unwritten)
        return run

    def _lift(self, run: Run, lease: Lease) -> Run:
        fill_vectors(self.store, self.embedder, run.person)
        with self.store.transaction() as connection:
            ledger.lock(connection, run.scope)
            draft = draft_lift(connection, self.embedder, self.settings, run.scope, self.now)
            lease.require(connection)
            ledger.commit(connection, draft.changes, run_id=run.id, actor=run.kind, now=self.now)
            add_holds(connection, run, draft.holds)
            if draft.changes or draft.holds:
                add_scope(connection, run.scope)
        if draft.changes or self.home.scope_folder(run.scope).joinpath("MEMORY.md").exists():
            _require_none(self._publish(run.scope))
        return replace(
            run, outcome="dreamed" if draft.changes else "quiet", reason=f"across projects: {deep.summary(draft)}"
        )

    def _work(self, scope: str, gated: bool) -> Work:
        idle = idle_since(self.settings, self.now) if gated else None
        return Work(self.store, self.embedder, self.settings, scope, self.now, idle)

    def _rested(self, scope: str) -> set[str]:
        """The models that have had their night. Retries for another's sake must not call them each time."""
        since = self.now - timedelta(hours=hours_needed(self.settings))
        with self.store.transaction() as connection:
            failed = load_runs(connection, in_scope(runs, scope), runs.c.outcome == "failed", runs.c.started_at > since)
        return {name for run in failed for name in run.read.get("finished", ())}

    def _reading(self, scope: str) -> AbstractContextManager[object]:
        # A dream by hand waits for the service's REM, rather than pay for the same sessions.
        return light_lock(self.home, scope) if self.settings.keeps_files else nullcontext()

    def _alone_in(self, scope: str) -> AbstractContextManager[Lease]:
        return alone_in(self.store, self.home, scope) if self.settings.keeps_files else hold_lease(self.store, scope)

    def _publish(self, *changed: str) -> list[str]:
        unwritten = [problem for scope in sorted(set(changed)) for problem in refresh(self.desk, scope)]
        fill_vectors(self.store, self.embedder, person_of(changed[0]))
        return unwritten

    def _closed_because(self, scope: str) -> str | None:
        with self.store.transaction() as connection:
            last = Stamp(self.settings, self.home, scope).read(connection)
            return read_gates(connection, self.settings, scope, last, self.now).closed_because


def _failure(run: Run, outcome: Outcome) -> str:
    return f"{'; '.join(outcome.failures.values())}; those sessions wait. Of the rest: {run.reason}"


def _require_none(problems: list[str]) -> None:
    """Failing has the service try again."""
    if problems:
        raise DreamdError("; ".join(dict.fromkeys(problems)))
