"""One dream over one scope, from its locks and gates to the published files."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from sqlalchemy import delete, update

from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.curate.affect import settle
from dreamd.curate.desk import Desk
from dreamd.curate.edits import refresh
from dreamd.dream import deep
from dreamd.dream.audit import audit
from dreamd.dream.extraction import EXTRACT, materials
from dreamd.dream.gates import idle_since, read_gates
from dreamd.dream.lift import review_lift
from dreamd.dream.light import light, load_messages, waiting_sessions
from dreamd.dream.phases import Phases
from dreamd.dream.recording import close_killed, recorded
from dreamd.dream.snapshot import take_snapshot
from dreamd.dream.stamp import Stamp
from dreamd.dream.trial import replay_cases
from dreamd.dream.tuning import tune_what_is_due
from dreamd.errors import DreamdError
from dreamd.models.budget import CapReachedError, Meter, Spend
from dreamd.models.chat import ChatModel, estimate_tokens
from dreamd.models.embedder import Embedder
from dreamd.publish.diary import diary_entry
from dreamd.recall.vectors import fill_vectors
from dreamd.scopes import person_of
from dreamd.store import ledger
from dreamd.store.database import Store
from dreamd.store.inbox import add_holds
from dreamd.store.lease import Lease, alone_in, hold_lease
from dreamd.store.locks import light_lock
from dreamd.store.runs import Run, last_by_hand, start_run, update_run
from dreamd.store.scope_list import add_scope
from dreamd.store.tables import among, backlog, in_scope, replies, runs, scopes

_MOST_RETHINKS = 4


@dataclass(frozen=True)
class Night:
    store: Store
    embedder: Embedder
    settings: Settings
    home: Home
    now: datetime

    @property
    def desk(self) -> Desk:
        return Desk(self.store, self.settings, self.home, self.now)

    def dream(self, scope: str, *, gated: bool = False, on_start: Callable[[Run], None] = lambda _: None) -> Run:
        """A failure is a run with the outcome `failed`. It leaves the backlog and the time gate as they were."""
        with self._alone_in(scope) as lease:
            return recorded(self.desk, scope, "dream", lambda run: self._dream(run, lease, gated, on_start))

    def lift(self, person: str) -> Run:
        with self._alone_in(person) as lease:
            return recorded(self.desk, person, "lift", lambda run: self._lift(run, lease))

    def preview(self, scope: str, accounts: Store, *, gated: bool = False) -> tuple[Run, str]:
        """The run and its diary entry, for a store that keeps nothing. Calls are paid for, so `accounts` keeps them."""
        with self.store.transaction() as connection:
            run = start_run(connection, scope, self.settings.mode, self.now)
        if gated and (reason := self._closed_because(scope)):
            return replace(run, outcome="skipped", reason=reason), ""
        night = self._deliberate(scope, gated, self.chat_for(scope, accounts))
        replay_cases(self.desk, self.embedder, run, night)
        with self.store.transaction() as connection:
            run = deep.commit(connection, run, night)
            return run, diary_entry(connection, run, self.settings.zone)

    def estimate(self, scope: str, *, gated: bool = False) -> tuple[int, int]:
        """The calls that light would make, and the tokens of their prompts."""
        with self.store.transaction() as connection:
            sessions = waiting_sessions(connection, scope, self._idle_since(gated), skip_set_aside=True)
        sizes = [
            estimate_tokens(EXTRACT.instructions + material)
            for ids in sessions.values()
            for material in materials(load_messages(self.store, scope, ids), self.settings.chat)
        ]
        return len(sizes), sum(sizes)

    def read_idle(self, scope: str) -> None:
        """Light between dreams."""
        self._light(scope, True, self.chat_for(scope))

    def foresee(self, scope: str) -> None:
        """REM between dreams. It notes what the waiting claims would change, and the model's replies are kept."""
        night = self._deliberate(scope, True, self.chat_for(scope))
        themes = ", ".join(theme["name"] for theme in night.themes)
        outlook = deep.summary(night.review) + (f"; themes: {themes}" if themes else "")
        with self.store.transaction() as connection:
            connection.execute(update(scopes).where(in_scope(scopes, scope)).values(outlook=outlook))

    def chat_for(self, scope: str, accounts: Store | None = None) -> ChatModel | None:
        store = accounts or self.store
        meter = Meter(store, self.settings.budget, scope, self.now)
        return ChatModel(self.settings.chat, store, meter, scope) if self.settings.chat.is_set else None

    def _dream(self, run: Run, lease: Lease, gated: bool, on_start: Callable[[Run], None]) -> Run:
        scope = run.scope
        on_start(run)
        stamp = Stamp(self.settings, self.home, scope)
        with self.store.transaction() as connection:
            stamp.recover(connection, after_a_kill=close_killed(connection, scope, runs.c.id != run.id))
        if gated and (reason := self._closed_because(scope)):
            _require_written(refresh(self.desk, scope))
            return replace(run, outcome="skipped", reason=reason)
        before, chat, whole = stamp.on_disk(), self.chat_for(scope), False
        spend = chat.meter.spend if chat else None
        phases = Phases(self.store, run, spend)
        try:
            stamp.write(self.now)
            run, night = self._commit(run, lease, gated, chat, phases)
            with phases.timing("deep"):
                run = self._conclude(run, lease, night, spend)
            whole = not night.cap
            if chat and whole:
                tune_what_is_due(self.desk, night.review.changes, chat)
        finally:
            if not whole:
                stamp.write(before)
            with self.store.transaction() as connection:
                update_run(connection, run, spend=asdict(spend) if spend else {}, phases=phases.booked)
        return run

    def _conclude(self, run: Run, lease: Lease, night: deep.Deliberation, spend: Spend | None) -> Run:
        """After the commit. The backlog goes last, so that it stays if the files cannot be written."""
        scope = run.scope
        with self.store.transaction() as connection:
            flags = list(audit(connection, run, night, spend))
            run = update_run(
                connection,
                run,
                audit=flags,
                reason="; ".join([run.reason, *(f"audit: {flag}" for flag in flags)]),
            )
        unwritten = self._publish(min((change.new.scope for change in night.review.changes), default=scope), scope)
        with self.store.transaction() as connection:
            lease.require(connection, "its backlog stays")
            covered = among(backlog.c.message_id, night.snapshot.message_ids)
            connection.execute(delete(backlog).where(in_scope(backlog, scope), covered))
            settle(connection, self.settings, scope, self.now)
            if not night.cap:
                connection.execute(delete(replies).where(in_scope(replies, scope)))
                connection.execute(update(scopes).where(in_scope(scopes, scope)).values(outlook=None, attempts=0))
        _require_written(unwritten)
        return run

    def _commit(
        self, run: Run, lease: Lease, gated: bool, chat: ChatModel | None, phases: Phases
    ) -> tuple[Run, deep.Deliberation]:
        """If a person has changed memory meanwhile, the dream thinks again. The model's replies are not paid twice."""
        for _ in range(_MOST_RETHINKS):
            night = self._deliberate(run.scope, gated, chat, phases)
            with phases.timing("deep"):
                replay_cases(self.desk, self.embedder, run, night)
                with self.store.transaction() as connection:
                    lease.require(connection)
                    ledger.lock(connection, run.person)
                    if last_by_hand(connection, run.person) == night.snapshot.last_by_hand:
                        return deep.commit(connection, run, night), night
        raise DreamdError("memory kept being changed by hand while it dreamed; nothing was committed")

    def _lift(self, run: Run, lease: Lease) -> Run:
        fill_vectors(self.store, self.embedder, run.person)
        with self.store.transaction() as connection:
            ledger.lock(connection, run.scope)
            review = review_lift(connection, self.settings, run.scope, self.now)
            lease.require(connection)
            ledger.commit(connection, review.changes, run_id=run.id, actor=run.kind, now=self.now)
            add_holds(connection, run, review.holds)
            if review.changes or review.holds:
                add_scope(connection, run.scope)
        if review.changes or self.home.scope_folder(run.scope).joinpath("MEMORY.md").exists():
            _require_written(self._publish(run.scope))
        return replace(
            run, outcome="dreamed" if review.changes else "quiet", reason=f"across projects: {deep.summary(review)}"
        )

    def _deliberate(
        self, scope: str, gated: bool, chat: ChatModel | None, phases: Phases | None = None
    ) -> deep.Deliberation:
        phases = phases or Phases(self.store, None, None)
        with phases.timing("light"):
            cap = self._light(scope, gated, chat)
        with phases.timing("rem"):
            with self.store.transaction() as connection:
                snapshot = take_snapshot(connection, self.settings, scope)
            if cap and not snapshot.read.get("evidence"):
                raise CapReachedError(f"{cap}, with no session read")
            night = deep.deliberate(snapshot, self.settings, scope, self.now, self.embedder, chat)
        night.cap = cap or night.cap
        return night

    def _light(self, scope: str, gated: bool, chat: ChatModel | None) -> str | None:
        # A dream by hand waits for the service's light, rather than pay for the same sessions.
        with light_lock(self.home, scope) if self.settings.keeps_files else nullcontext():
            return light(self.store, self.embedder, self.settings, scope, self._idle_since(gated), chat)

    def _alone_in(self, scope: str) -> AbstractContextManager[Lease]:
        return alone_in(self.store, self.home, scope) if self.settings.keeps_files else hold_lease(self.store, scope)

    def _idle_since(self, gated: bool) -> datetime | None:
        return idle_since(self.settings, self.now) if gated else None

    def _publish(self, *changed: str) -> list[str]:
        unwritten = [problem for scope in sorted(set(changed)) for problem in refresh(self.desk, scope)]
        fill_vectors(self.store, self.embedder, person_of(changed[0]))
        return unwritten

    def _closed_because(self, scope: str) -> str | None:
        with self.store.transaction() as connection:
            last = Stamp(self.settings, self.home, scope).read(connection)
            return read_gates(connection, self.settings, scope, last, self.now).closed_because


def _require_written(problems: list[str]) -> None:
    """Memory and dreamd's own files are up to date by now. Failing has the service try again."""
    if problems:
        raise DreamdError("; ".join(dict.fromkeys(problems)))
