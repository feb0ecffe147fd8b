"""One scope's memory, as a person or as an agent may use it. HTTP, MCP and the pages all call this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from dreamd.actions import correct, forget, inbox, placement, purge, remember, undo
from dreamd.actions.act import Act, acting, acting_on
from dreamd.actions.inbox import refresh, take_in_edits
from dreamd.api import records, views
from dreamd.api.messages import Message, for_intake, zoned
from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import AGENT_TITLES, Settings
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.dream.run import run_dream
from dreamd.errors import ForbiddenError, UsageError
from dreamd.intake.storing import store_messages
from dreamd.models.embedder import embedder_for
from dreamd.recall import search
from dreamd.recall.vectors import try_to_fill_vectors
from dreamd.scopes import checked_scope
from dreamd.store import affect, tables
from dreamd.store.database import Store
from dreamd.store.inbox import find_item, is_waiting, load_items
from dreamd.store.memories import find_memory
from dreamd.store.orders import find_order, place_order
from dreamd.store.records import LEFT_NOTES
from dreamd.store.renames import present_name
from dreamd.store.runs import find_run, load_runs
from dreamd.store.scopes import add_scope, declare_busy, scopes_from

MOST_RESULTS = 1000
# History holds what the person has had forgotten.
_LOOK_BACK = "see the history"


@dataclass(frozen=True)
class Client:
    """Made by `connect`. It may be shared between threads.

    Ids are looked up in the scope, its ancestors and the scopes below it. Mistakes raise `UsageError`, and
    failures of the database or a model `DreamdError`.
    """

    store: Store
    settings: Settings
    home: Home
    scope: str
    agent: str | None = None
    """With a name, it can read memory, `note` and `suggest`. It cannot speak or decide for the person."""
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def within(self, scope: str) -> "Client":
        """The same, for another scope."""
        with self.store.transaction() as connection:
            return replace(self, scope=present_name(connection, checked_scope(scope)))

    def add_messages(self, messages: Iterable[Message | Mapping[str, Any]]) -> records.Stored:
        """Stores a conversation as evidence. It can be recalled at once, and the next dream reads it."""
        self._require_person("store a conversation")
        return self._store(messages)

    def note(self, text: str) -> records.Stored:
        """Stores the agent's own note, under its name. A dream decides whether it becomes a memory."""
        now, name = self.clock(), self.agent or "agent"
        said = inbox.checked_note(text)
        note = {"session": f"{LEFT_NOTES}{name}-{now:%Y-%m-%d}", "role": "assistant", "kind": "note", "speaker": name}
        return self._store([note | {"id": "note", "text": said}])

    def suggest(self, memory_id: str, text: str | None) -> records.Item:
        """Asks the person, in the inbox, to correct a memory to this text or, without one, to forget it."""
        with self.store.transaction() as connection:
            memory = find_memory(connection, memory_id, self.scope)
            return records.Item.of(inbox.suggest(connection, memory, text, self.agent or "agent", self.clock()))

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        budget: int | None = None,
        as_of: datetime | None = None,
        peek: bool = False,
    ) -> list[records.Result]:
        """Memories and messages, best first, within `budget` tokens. A peek does not count as a use."""
        if not 1 <= limit <= MOST_RESULTS:
            raise UsageError(f"the limit is from 1 to {MOST_RESULTS:,}")
        asked = search.Query(query, self.scope, limit, budget, as_of and zoned(as_of, self.settings.zone))
        found = search.recall(self.store, embedder_for(self.settings.embedding), self.settings, asked, self.clock())
        if not peek and not as_of:
            search.record_use(self.store, asked, found, self.clock())
        return list(map(records.Result.of_search, found))

    def context(self) -> records.Context:
        """The block for a prompt. Its text changes only when memory does."""
        with self.store.transaction() as connection:
            return views.context(connection, self.settings, self.scope)

    def memories(self, *, everything: bool = False, as_of: datetime | None = None) -> list[records.Memory]:
        """The current long-term and core ones, or every tier and status. Oldest first."""
        if everything or as_of:
            self._require_person(_LOOK_BACK)
        as_of = as_of and zoned(as_of, self.settings.zone)
        with self.store.transaction() as connection:
            return views.listed(connection, self.scope, everything=everything, as_of=as_of)

    def why(self, memory_id: str) -> records.Explanation:
        """A memory with its quotes, history and scores."""
        with self.store.transaction() as connection:
            memory = find_memory(connection, memory_id, self.scope)
            if memory.status == "forgotten":
                self._require_person(_LOOK_BACK)
            return views.explanation(connection, memory, self.clock(), self.settings.zone)

    def remember(self, text: str, *, core: bool = False) -> records.Act:
        """Keeps the person's statement in long-term memory, or in core."""
        with acting(self._app("remember"), self.scope, "remember") as act:
            remember.remember(act, self.scope, text, core=core)
        return self._finish(act)

    def correct(self, memory_id: str, text: str) -> records.Act:
        """Replaces a memory. No dream rewrites the correction."""
        with acting_on(self._app("correct"), memory_id, self.scope, "correct") as (act, memory):
            correct.correct(act, memory, text)
        return self._finish(act)

    def make_core(self, memory_id: str) -> records.Act:
        """Keeps a memory in every prompt."""
        with acting_on(self._app("make a memory core"), memory_id, self.scope, "remember") as (act, memory):
            remember.make_core(act, memory)
        return self._finish(act)

    def dispute(self, memory_id: str) -> records.Act:
        """Takes a memory out of the prompt. Recall still finds it, marked."""
        with acting_on(self._app("dispute"), memory_id, self.scope, "dispute") as (act, memory):
            correct.dispute(act, memory)
        return self._finish(act)

    def forget(self, memory_id: str) -> records.Act:
        """Hides a memory and its evidence. It can be undone."""
        with acting_on(self._app("forget"), memory_id, self.scope, "forget") as (act, memory):
            forget.forget(act, memory)
        return self._finish(act)

    def purge(self, memory_id: str, *, words: Sequence[str] = ()) -> records.Act:
        """Erases a memory from evidence, history and diary, for good. `words` go wherever they stand."""
        app = self._app("purge")
        with self.store.transaction() as connection:
            found = find_memory(connection, memory_id, self.scope)
        with purge.purging(app, found.scope) as act:
            purge.purge(act, [find_memory(act.connection, found.id, found.scope)], words)
        return self._finish(act)

    def preview_purge(self, memory_id: str, *, words: Sequence[str] = ()) -> records.Erasure:
        """Shows what `purge` would erase."""
        self._require_person("purge")
        with self.store.transaction() as connection:
            plan = purge.plan_purge(connection, [find_memory(connection, memory_id, self.scope)], words)
        return views.erasure(plan, self.home)

    def move(self, memory_id: str, scope: str) -> records.Act:
        """Moves a memory to another of the person's scopes, where it gets a new id."""
        with acting_on(self._app("move a memory"), memory_id, self.scope, "move") as (act, memory):
            placement.move(act, memory, checked_scope(scope))
        return self._finish(act)

    def share(self, memory_id: str, *, shared: bool = True) -> records.Act:
        """Lets a memory into the targets that lie in a repository, or takes it out of them."""
        with acting_on(self._app("share"), memory_id, self.scope, "share") as (act, memory):
            placement.share(act, memory, shared=shared)
        return self._finish(act)

    def feedback(self, *, up: bool, text: str = "") -> records.Act:
        """A thumb. Down with words makes a rule of them."""
        with acting(self._app("give feedback"), self.scope, "feedback") as act:
            remember.feedback(act, self.scope, up=up, text=text)
        return self._finish(act)

    def undo(self, run_id: int) -> records.Act:
        """Takes back a dream or an act."""
        return self._finish(undo.undo_by_id(self._app("undo"), run_id, self.scope))

    def inbox(self, *, limit: int | None = None, offset: int = 0) -> list[records.Item]:
        """What waits for the person, oldest first."""
        self._require_person(_LOOK_BACK)
        take_in_edits(App(self.store, self.settings, self.home, self.clock()), self.scope)
        with self.store.transaction() as connection:
            items = load_items(
                connection, is_waiting, tables.within_reach(tables.inbox, self.scope), limit=limit, offset=offset
            )
        return list(map(records.Item.of, items))

    def decide(self, item_id: int, *, apply: bool) -> records.Act:
        """Applies an item of the inbox, or rejects it."""
        app = self._app("decide on the inbox")
        with self.store.transaction() as connection:
            item = find_item(connection, item_id, self.scope)
        return self._finish(inbox.decide(app, item, accept=apply))

    def affect(self, name: str | None = None, value: float | None = None) -> dict[str, float]:
        """Reports a value from 0 to 1, if one is given. Returns them all."""
        with self.store.transaction() as connection:
            if name is not None and value is not None:
                affect.report(connection, self.settings, self.scope, name, value, self.clock())
                add_scope(connection, self.scope)
            return affect.load_affects(connection, self.scope)

    def busy(self, minutes: int = 30) -> records.Busy:
        """Scheduled dreams over the scope and those below it wait this long. 0 ends the wait."""
        if not 0 <= minutes <= MOST_BUSY_MINUTES:
            raise UsageError(f"the minutes are from 0 to {MOST_BUSY_MINUTES}")
        until = self.clock() + timedelta(minutes=minutes)
        with self.store.transaction() as connection:
            declare_busy(connection, self.scope, until)
        return records.Busy(scope=self.scope, until=until)

    def diary(self, day: date | None = None, *, limit: int = 50) -> list[records.Reflection | records.DiaryEntry]:
        """Newest first. With a day, its entries after the reflection on it."""
        self._require_person(_LOOK_BACK)
        with self.store.transaction() as connection:
            return views.diary(connection, self.scope, self.settings.zone, day, limit)

    def runs(self, *, limit: int = 50) -> list[records.Run]:
        """Dreams and acts of the scope and those below it, newest first."""
        self._require_person(_LOOK_BACK)
        with self.store.transaction() as connection:
            found = load_runs(connection, tables.at_or_below(tables.runs, self.scope), limit=limit)
        return list(map(records.Run.of, found))

    def diff(self, run_id: int) -> records.Diff:
        """A run with every change and refusal."""
        self._require_person(_LOOK_BACK)
        with self.store.transaction() as connection:
            return views.diff(connection, find_run(connection, run_id, self.scope))

    def dream(self) -> list[records.Run]:
        """Dreams the scope and those below it here and now, whatever the gates say. Check each run's outcome."""
        self._require_person("start a dream")
        app = App(self.store, self.settings, self.home, self.clock())
        with self.store.transaction() as connection:
            scopes = scopes_from(connection, self.scope)
        return [records.Run.of(run_dream(app, scope)) for scope in scopes]

    def order_dream(self) -> records.Job:
        """Leaves that to the service, which reads its sources first. While one is queued, it is that one."""
        self._require_person("start a dream")
        with self.store.transaction() as connection:
            return views.job(connection, place_order(connection, self.scope, self.clock()))

    def job(self, job_id: int) -> records.Job:
        """How an ordered dream is going."""
        self._require_person(_LOOK_BACK)
        with self.store.transaction() as connection:
            return views.job(connection, find_order(connection, job_id, self.scope))

    def _store(self, messages: Iterable[Message | Mapping[str, Any]]) -> records.Stored:
        batch = for_intake(messages, self.scope, self.clock(), self.settings.zone)
        if self.agent in AGENT_TITLES:
            batch = [(digest, replace(message, agent=self.agent)) for digest, message in batch]
        with self.store.transaction() as connection:
            new = store_messages(connection, batch, self.clock())
        try_to_fill_vectors(self.store, embedder_for(self.settings.embedding), self.scope, newest=new)
        return records.Stored(new=new)

    def _app(self, deed: str) -> App:
        self._require_person(deed)
        return App(self.store, self.settings, self.home, self.clock())

    def _require_person(self, deed: str) -> None:
        if self.agent:
            raise ForbiddenError(f"only the person may {deed}; an agent can leave a note, or suggest a change")

    def _finish(self, act: Act) -> records.Act:
        if self.settings.trust_edits:
            refresh(App(self.store, self.settings, self.home, self.clock()), act.run.scope)
        return views.act(act)
