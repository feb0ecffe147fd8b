"""Gives a person or an agent one scope's memory. The command line, HTTP, MCP and the pages all call this client."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from dreamd.actions import correct, forget, inbox, placement, purge, remember, undo
from dreamd.actions.act import Act, act_on_each, acting, acting_on, find_all
from dreamd.actions.purge import PurgePlan
from dreamd.api import records
from dreamd.api.records import Message, for_intake, zoned
from dreamd.app import App
from dreamd.config.home import Home, locate
from dreamd.config.load import load_settings
from dreamd.config.schema import AGENT_TITLES, Settings
from dreamd.dream.gates import MOST_BUSY_MINUTES
from dreamd.dream.run import run_dream
from dreamd.dream.scores import score_memory
from dreamd.errors import ForbiddenError, UsageError
from dreamd.intake.projects import Projects
from dreamd.intake.rules import is_excluded
from dreamd.intake.storing import store_messages
from dreamd.logs import configure_logs
from dreamd.publish.additions import additions_to
from dreamd.publish.context import prompt_for
from dreamd.publish.diary import Week, diary_entry, last_changes, read_week
from dreamd.publish.files import prepare_contexts
from dreamd.publish.report import Report, read_report
from dreamd.recall import search
from dreamd.recall.vectors import fill_last_stored, fill_vectors, warning_if_unembedded
from dreamd.replay import tuning
from dreamd.replay.cases import GivenCase, add_given
from dreamd.replay.gate import Replayer
from dreamd.scopes import DEFAULT_SCOPE, checked_name, checked_scope, person_of
from dreamd.store import affect, cases, ledger, runs
from dreamd.store.backlog import clear_failures
from dreamd.store.database import Store, open_store
from dreamd.store.inbox import find_item, waiting_items
from dreamd.store.memories import find_memory, linked_memories, memories_as_of, memories_in, uses_in
from dreamd.store.migrate import register_writer
from dreamd.store.queue import Order, find_order, place_order
from dreamd.store.records import HIDDEN, LEFT_NOTES, Kind
from dreamd.store.renames import present_name
from dreamd.store.reviews import mark_reviewed, mark_unreviewed, unreviewed
from dreamd.store.scopes import add_scope, declare_busy, scopes_from
from dreamd.store.withdrawals import find_sessions
from dreamd.text.clean import clean
from dreamd.text.words import sentences

MOST_RESULTS, MOST_WEEKS = 1000, 520
# An agent may not, since the history holds what the person has had forgotten.
_SEE_HISTORY = "see the history"


@contextmanager
def connect(
    home: str | Path | None = None,
    config: str | Path | None = None,
    *,
    scope: str | None = None,
    agent: str | None = None,
) -> Iterator["Client"]:
    """Opens the store that the command line would. The default scope is the working directory's project, else `me`.

    With `agent`, what is written is marked as that agent's, and nothing can be said or decided for the person.
    """
    home, config = home or os.environ.get("DREAMD_HOME"), config or os.environ.get("DREAMD_CONFIG")
    folders, path = locate(Path(home) if home else None, Path(config) if config else None)
    settings = load_settings(path, required=bool(config))
    if not structlog.is_configured():  # It would write to stdout.
        configure_logs(settings.log.level or "warning", settings.log.format)
    with open_store(settings.database, folders) as store:
        client = Client(store, settings, folders, DEFAULT_SCOPE, None if agent is None else checked_name(agent))
        with store.transaction() as connection:
            register_writer(connection, client.clock())
        yield client.within(scope) if scope else client.within_project()


@dataclass(frozen=True)
class Client:
    """Reads and changes the memory of one scope. `connect` makes one, and it may be shared between threads.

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
    whole_store: bool = False
    """Ids, the inbox, `runs` and `retry` then cover every scope, as on the command line without --scope."""

    def within(self, scope: str) -> "Client":
        """Returns a client like this one for another scope."""
        with self.store.transaction() as connection:
            return replace(self, scope=present_name(connection, checked_scope(scope)), whole_store=False)

    def within_project(self, directory: str | None = None, *, create: bool = False) -> "Client":
        """Returns a client for a directory's project, by default the working one. `create` makes a plain folder one."""
        projects, directory = Projects(self.settings.project, self.store), directory or str(Path.cwd())
        if not create:
            return self.within(projects.working_scope(directory))
        if (scope := projects.assign(directory)) != self.scope:
            prepare_contexts(self._app())
        return self.within(scope)

    def excludes(self, directory: str) -> bool:
        """Tells whether the settings leave out what is said in this directory."""
        return is_excluded(directory, self.settings.source, Projects(self.settings.project, self.store))

    # These methods store evidence and an agent's reports.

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

    def affect(self, name: str | None = None, value: float | None = None) -> dict[str, float]:
        """Reports a value from 0 to 1, if one is given, and returns all of the scope's values."""
        with self.store.transaction() as connection:
            if name is not None and value is not None:
                affect.report(connection, self.settings, self.scope, name, value, self.clock())
                add_scope(connection, self.scope)
            return affect.load_affects(connection, self.scope)

    def focus(self, text: str | None = None, *, clear: bool = False) -> list[records.FocusNote]:
        """Adds a note on what is being worked on, if one is given, and returns all. `clear` drops the earlier ones."""
        with self.store.transaction() as connection:
            if clear:
                affect.clear_focus(connection, self.scope)
            if text is not None:
                affect.add_focus(connection, self.scope, text, self.clock())
                add_scope(connection, self.scope)
            return list(map(records.FocusNote.of, affect.load_focus(connection, self.scope)))

    def busy(self, minutes: int = 30) -> records.Busy:
        """Makes scheduled dreams over the scope and those below it wait this long. 0 ends the wait."""
        if not 0 <= minutes <= MOST_BUSY_MINUTES:
            raise UsageError(f"the minutes are from 0 to {MOST_BUSY_MINUTES}")
        until = self.clock() + timedelta(minutes=minutes)
        with self.store.transaction() as connection:
            declare_busy(connection, self.scope, until)
        return records.Busy(scope=self.scope, until=until)

    # These methods read memory.

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        budget: int | None = None,
        as_of: datetime | None = None,
        peek: bool = False,
        everywhere: bool = False,
    ) -> list[records.Result]:
        """Returns memories and messages, best first, within `budget` tokens. A peek does not count as a use.

        With `everywhere` it searches all of the person's projects.
        """
        if everywhere:
            self._require_person("search other projects")
        if not 1 <= limit <= MOST_RESULTS:
            raise UsageError(f"the limit is from 1 to {MOST_RESULTS:,}")
        asked = search.Query(query, self.scope, limit, budget, as_of and zoned(as_of, self.settings.zone), everywhere)
        found = search.recall(self.store, self._app().embedder, self.settings, asked, self.clock())
        if not peek and not as_of:
            search.record_use(self.store, asked, found, self.clock())
        return list(map(records.Result.of_search, found))

    def context(self) -> records.Context:
        """Returns the block for a prompt. In a project it ends with where the work was left."""
        with self.store.transaction() as connection:
            context = prompt_for(connection, self.settings, self.scope, self.clock())
        return records.Context.of(context, scope=self.scope)

    def additions(self, prompt: str, *, shown: Collection[str] = ()) -> records.Context:
        """Returns up to three memories that bear on a prompt, except the texts in `shown`. This is no use of them."""
        return records.Context.of(additions_to(self._app(), self.scope, prompt, shown), scope=self.scope)

    def report(self, *, weeks: int = 12) -> Report:
        """Tells by week how often wishes had to be repeated in the scope and below it, and what dreaming cost."""
        self._require_person(_SEE_HISTORY)
        if not 1 <= weeks <= MOST_WEEKS:
            raise UsageError(f"the weeks are from 1 to {MOST_WEEKS}")
        with self.store.transaction() as connection:
            return read_report(connection, self.scope, weeks, self.clock(), self.settings.zone)

    def unreviewed(self) -> list[records.Memory]:
        """Returns the long-term memories whose present words the person has neither set nor kept, oldest first."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            return list(map(records.Memory.of, unreviewed(connection, self._lookup_scope)))

    def keep(self, memory_id: str, *more_ids: str, kept: bool = True) -> None:
        """Notes that the person has reviewed a memory, or takes that back. A rewording makes it new again."""
        found = find_all(self._as_person("review"), (memory_id, *more_ids), self._lookup_scope)
        with self.store.transaction() as connection:
            (mark_reviewed if kept else mark_unreviewed)(connection, found[0].scope, [each.id for each in found])

    def memories(self, *, everything: bool = False, as_of: datetime | None = None) -> list[records.Memory]:
        """Returns the current long-term and core memories, or those of every tier and status, oldest first."""
        if everything or as_of:
            self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            seen = memories_in(connection, self.scope, "seen", lasting=not (everything or as_of))
            found = [memory for memory in seen if memory.status != "purged"]
            if as_of:
                ids = [memory.id for memory in found]
                found = memories_as_of(connection, person_of(self.scope), ids, zoned(as_of, self.settings.zone))
        return [records.Memory.of(memory) for memory in found if everything or memory.lasting]

    def why(self, memory_id: str) -> records.Explanation:
        """Returns a memory with its quotes, history and scores."""
        with self.store.transaction() as connection:
            memory = find_memory(connection, memory_id, self._lookup_scope)
            if memory.status == "forgotten":
                self._require_person(_SEE_HISTORY)
            history = ledger.history_of(connection, memory.scope, [memory.id])
            uses = uses_in(connection, memory.scope, memory.id)[memory.id]
            linked = linked_memories(connection, memory)
        scores = score_memory(memory, uses, self.clock(), self.settings.zone)
        waiting = memory.status == "current" and memory.tier == "episodic"
        return records.Explanation.of(
            records.Memory.of(memory),
            history=list(map(records.Entry.of_ledger, history)),
            scores=scores,
            held_back=("the next dream will promote it" if scores.promotion else scores.shortfall) if waiting else None,
            related=[other.id for other in linked if other.id in memory.related or memory.id in other.related],
            linked=[other for other in linked if other.status not in HIDDEN],
        )

    # These methods change memory by hand. Each is one run, which `undo` takes back unless it says otherwise.

    def remember(self, text: str, *, core: bool = False) -> records.Act:
        """Keeps the person's statement in long-term memory, or in core."""
        with acting(self._as_person("remember"), self.scope, "remember") as act:
            remember.remember(act, self.scope, text, core=core)
        return self._finish(act)

    def feedback(self, *, up: bool, text: str = "") -> records.Act:
        """Gives a thumb. A thumb down with words makes a rule of them."""
        with acting(self._as_person("give feedback"), self.scope, "feedback") as act:
            remember.feedback(act, self.scope, up=up, text=text)
        return self._finish(act)

    def correct(self, memory_id: str, text: str) -> records.Act:
        """Replaces a memory. No dream rewrites the correction."""
        with acting_on(self._as_person("correct"), memory_id, self._lookup_scope, "correct") as (act, memory):
            correct.correct(act, memory, text)
        return self._finish(act)

    def make_core(self, memory_id: str) -> records.Act:
        """Keeps a memory in every prompt."""
        app = self._as_person("make a memory core")
        with acting_on(app, memory_id, self._lookup_scope, "remember") as (act, memory):
            remember.make_core(act, memory)
        return self._finish(act)

    def leave_core(self, memory_id: str) -> records.Act:
        """Makes a core memory long-term, so that it competes for a slot again."""
        with acting_on(self._as_person("change a memory"), memory_id, self._lookup_scope, "change") as (act, memory):
            placement.leave_core(act, memory)
        return self._finish(act)

    def set_kind(self, memory_id: str, kind: Kind) -> records.Act:
        """Files a memory as another kind, such as a rule."""
        with acting_on(self._as_person("change a memory"), memory_id, self._lookup_scope, "change") as (act, memory):
            placement.set_kind(act, memory, kind)
        return self._finish(act)

    def restore(self, memory_id: str) -> records.Act:
        """Makes a removed or replaced memory current again, in place of whatever replaced it."""
        with acting_on(self._as_person("restore"), memory_id, self._lookup_scope, "restore") as (act, memory):
            placement.restore(act, memory)
        return self._finish(act)

    def dispute(self, memory_id: str, *more_ids: str) -> records.Act:
        """Takes a memory out of the prompt. Recall still finds it, marked."""
        app, ids = self._as_person("dispute"), (memory_id, *more_ids)
        return self._finish(act_on_each(app, ids, self._lookup_scope, "dispute", correct.dispute))

    def move(self, memory_id: str, scope: str) -> records.Act:
        """Moves a memory to another of the person's scopes, where it gets a new id."""
        with acting_on(self._as_person("move a memory"), memory_id, self._lookup_scope, "move") as (act, memory):
            placement.move(act, memory, checked_scope(scope))
        return self._finish(act)

    def share(self, memory_id: str, *more_ids: str, shared: bool = True) -> records.Act:
        """Lets a memory into the targets that lie in a repository, or takes it out of them."""
        app, ids = self._as_person("share"), (memory_id, *more_ids)
        return self._finish(act_on_each(app, ids, self._lookup_scope, "share", partial(placement.share, shared=shared)))

    def rename(self, old: str, new: str) -> records.Act:
        """Renames a project with the scopes below it, or joins it to another. Only renaming it back undoes that."""
        app, old = self._as_person("rename a scope"), checked_scope(old)
        if not self.whole_store and person_of(old) != person_of(self.scope):
            raise ForbiddenError(f"this client reaches only the scopes of {person_of(self.scope)}")
        return self._finish(placement.rename(app, old, checked_scope(new)))

    def forget(self, memory_id: str, *more_ids: str) -> records.Act:
        """Hides a memory and its evidence. It can be undone."""
        app, ids = self._as_person("forget"), (memory_id, *more_ids)
        return self._finish(act_on_each(app, ids, self._lookup_scope, "forget", forget.forget))

    def forget_session(self, name: str | None) -> records.Act:
        """Hides a session and the memories that rest on it alone. None stands for all in the scope and below it."""
        with acting(self._as_person("forget"), self.scope, "forget") as act:
            forget.forget_sessions(act, find_sessions(act.connection, self.scope, name))
        return self._finish(act)

    def purge(self, memory_id: str, *more_ids: str, words: Sequence[str] = ()) -> records.Act:
        """Erases a memory from evidence, history and diary, for good. `words` go wherever they stand."""
        app, words = self._as_person("purge"), _checked_words(words)
        named = find_all(app, (memory_id, *more_ids), self._lookup_scope)
        with purge.purging(app, named[0].scope) as act:
            purge.purge(act, [find_memory(act.connection, each.id, each.scope) for each in named], words)
        return self._finish(act)

    def purge_session(self, name: str | None) -> records.Act:
        """Erases a session for good. None stands for all that the scope and those below it hold."""
        app = self._as_person("purge")
        with self.store.transaction() as connection:
            sessions = find_sessions(connection, self.scope, name)
        with purge.purging(app, self.scope) as act:
            (purge.purge_scope if name is None else purge.purge_sessions)(act, sessions)
        return self._finish(act)

    def preview_purge(self, memory_id: str, *more_ids: str, words: Sequence[str] = ()) -> records.Erasure:
        """Shows what `purge` would erase, and changes nothing."""
        named = find_all(self._as_person("purge"), (memory_id, *more_ids), self._lookup_scope)
        with self.store.transaction() as connection:
            return self._erasure(purge.plan_purge(connection, named, _checked_words(words)))

    def preview_purge_session(self, name: str | None) -> records.Erasure:
        """Shows what `purge_session` would erase, and changes nothing."""
        self._require_person("purge")
        with self.store.transaction() as connection:
            return self._erasure(purge.plan_session_purge(connection, find_sessions(connection, self.scope, name)))

    def undo(self, run_id: int) -> records.Act:
        """Takes back a dream or an act."""
        return self._finish(undo.undo_by_id(self._as_person("undo"), run_id, self._lookup_scope))

    # These methods fill and empty the inbox.

    def suggest(self, memory_id: str, text: str | None) -> records.Item:
        """Asks the person, in the inbox, to correct a memory to this text or, without one, to forget it."""
        with self.store.transaction() as connection:
            memory = find_memory(connection, memory_id, self._lookup_scope)
            return records.Item.of(inbox.suggest(connection, memory, text, self.agent or "agent", self.clock()))

    def inbox(self, *, limit: int | None = None, offset: int = 0) -> list[records.Item]:
        """Returns what waits for the person in the scope, its ancestors and the scopes below it, oldest first."""
        items = inbox.read_inbox(self._as_person(_SEE_HISTORY), self._lookup_scope, limit=limit, offset=offset)
        return list(map(records.Item.of, items))

    def decide(self, item_id: int, *, apply: bool) -> records.Act:
        """Applies an item of the inbox, or rejects it."""
        app = self._as_person("decide on the inbox")
        with self.store.transaction() as connection:
            item = find_item(connection, item_id, self._lookup_scope)
        return self._finish(inbox.decide(app, item, accept=apply))

    def decide_many(self, item_ids: Iterable[int] | None, *, apply: bool) -> records.Decisions:
        """Decides on these items, or for None on all. An item that no longer applies does not hold up the rest."""
        app, scope = self._as_person("decide on the inbox"), self._lookup_scope
        with self.store.transaction() as connection:
            if item_ids is None:
                items = waiting_items(connection, scope)
            else:
                items = [find_item(connection, item_id, scope) for item_id in dict.fromkeys(item_ids)]
        acts, problems = [], []
        for item in items:
            try:
                acts.append(inbox.decide(app, item, accept=apply))
            except UsageError as error:
                problems.append(str(error))
        return records.Decisions(acts=list(map(self._finish, acts)), problems=problems)

    # These methods start dreams, and look back on them.

    def dream(self) -> list[records.Run]:
        """Dreams the scope and those below it here and now, whatever the gates say. Check each run's outcome.

        Once every scope's memory is published, it embeds the messages that wait. A failure of that is a logged warning.
        """
        app = self._as_person("start a dream")
        with self.store.transaction() as connection:
            scopes = scopes_from(connection, self.scope)
        dreamed = [records.Run.of(run_dream(app, scope)) for scope in scopes]
        with warning_if_unembedded():
            fill_vectors(self.store, app.embedder, person_of(self.scope))
        return dreamed

    def order_dream(self) -> records.Job:
        """Asks the service to read its sources and dream. While such a job is queued, that job is returned."""
        self._require_person("start a dream")
        with self.store.transaction() as connection:
            order = place_order(connection, self.scope, self.clock())
        return self._job(order)

    def job(self, job_id: int) -> records.Job:
        """Tells how an ordered dream is going."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            order = find_order(connection, job_id, self.scope)
        return self._job(order)

    def retry(self) -> int:
        """Has the next dream try the sessions that were set aside, and returns their number."""
        self._require_person("start a dream")
        with self.store.transaction() as connection:
            return clear_failures(connection, self._lookup_scope)

    def diary(
        self, day: date | None = None, *, limit: int | None = 50
    ) -> list[records.Reflection | records.DiaryEntry]:
        """Returns the diary's entries, newest first. With a day, it returns the reflection on it and its entries."""
        self._require_person(_SEE_HISTORY)
        zone, between, reflections = self.settings.zone, None, []
        with self.store.transaction() as connection:
            if day:
                midnight = datetime.combine(_clamped(day), time(), zone)
                between = midnight, midnight + timedelta(days=1)
                reflections = runs.reflections_of_day(connection, self.scope, day)
            found = runs.diary_runs(connection, self.scope, between=between, limit=limit)
            entries = [records.DiaryEntry.of(run, text=diary_entry(connection, run, zone)) for run in found]
        return [*map(records.Reflection.of, reflections), *entries]

    def week(self, last: date) -> Week:
        """Sets the themes and mood of the seven days up to this one against the weeks before."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            return read_week(connection, self.scope, _clamped(last), self.settings.zone)

    def runs(self, *, limit: int = 50, below: bool = True) -> list[records.Run]:
        """Returns the dreams and acts of the scope and, by default, of those below it, newest first."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            found = runs.list_runs(connection, self._lookup_scope, "below" if below else "own", limit=limit)
        return list(map(records.Run.of, found))

    def diff(self, run_id: int) -> records.Diff:
        """Returns a run with every change and refusal."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            run = runs.find_run(connection, run_id, self._lookup_scope)
            changes = list(map(records.Entry.of_ledger, ledger.entries_of_run(connection, run)))
            return records.Diff.of(run, changes=changes, refusals=runs.load_refusals(connection, run))

    # These methods keep the replay cases, and tune rules against them.

    def cases(self) -> list[records.Case]:
        """Returns the scope's replay cases, the retired ones included."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            return list(map(records.Case.of, cases.cases_in(connection, self.scope)))

    def add_cases(self, given: Iterable[GivenCase]) -> list[records.Case]:
        """Adds cases that no dream may make worse."""
        self._require_person("add a case")
        with self.store.transaction() as connection:
            return [records.Case.of(add_given(connection, self.scope, each, self.clock())) for each in given]

    def retire_cases(self, case_ids: Iterable[int]) -> list[records.Case]:
        """Stops these cases from being asked."""
        self._require_person("retire a case")
        with self.store.transaction() as connection:
            return [records.Case.of(cases.retire_case(connection, self.scope, case_id)) for case_id in case_ids]

    def replay(self) -> list[records.ReplayedCase]:
        """Puts the scope's cases to memory as it is now."""
        app = self._as_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            found = cases.active_cases(connection, self.scope)
            answers = Replayer(connection, app.embedder, self.settings, self.scope, app.now).answers(found)
        return [records.ReplayedCase.of(case, answers=[answers[case.id]]) for case in found]

    def replayed(self, run_ids: Sequence[int]) -> list[records.ReplayedCase]:
        """Tells how the cases fared before and after one run, or after each of two."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            pairs = cases.replayed(connection, [runs.find_run(connection, key, self._lookup_scope) for key in run_ids])
        return [
            records.ReplayedCase.of(case, answers=[side and {"passes": side[0], "text": side[1]} for side in sides])
            for case, sides in pairs
        ]

    def tune(self, rule_id: str, wording: str | None = None) -> records.Act:
        """Tests a new wording of a rule against the old. Only a clear win changes the rule."""
        app = self._as_person("tune a rule")
        (rule,) = find_all(app, [rule_id], self._lookup_scope)
        return self._finish(tuning.tune(app, rule, wording))

    def experiment(self, run_id: int) -> records.Experiment:
        """Returns a run of `tune` with its transcripts."""
        self._require_person(_SEE_HISTORY)
        with self.store.transaction() as connection:
            run = runs.find_run(connection, run_id, self._lookup_scope)
            return records.Experiment.of(run, trials=cases.trials_of_run(connection, run))

    @property
    def _lookup_scope(self) -> str | None:
        return None if self.whole_store else self.scope

    def _app(self) -> App:
        return App(self.store, self.settings, self.home, self.clock())

    def _as_person(self, action: str) -> App:
        self._require_person(action)
        return self._app()

    def _require_person(self, action: str) -> None:
        if self.agent:
            raise ForbiddenError(f"only the person may {action}; an agent can leave a note, or suggest a change")

    def _store(self, messages: Iterable[Message | Mapping[str, Any]]) -> records.Stored:
        batch = for_intake(messages, self.scope, self.clock(), self.settings.zone)
        if self.agent in AGENT_TITLES:
            batch = [(digest, replace(message, agent=self.agent)) for digest, message in batch]
        with self.store.transaction() as connection:
            new = store_messages(connection, batch, self.clock())
        with warning_if_unembedded():
            fill_last_stored(self.store, self._app().embedder, self.scope, new)
        return records.Stored(new=new)

    def _finish(self, act: Act) -> records.Act:
        """Carries out any trusted edits that publishing the act came upon, and returns the act's record."""
        if self.settings.trust_edits:
            inbox.refresh(self._app(), act.run.scope)
        return records.Act.of(
            act.run,
            # A purge's changes still hold the text that it erased.
            changes=[] if act.run.kind == "purge" else list(map(records.Change.of, act.changes)),
            memories=[change.new for change in last_changes(act.changes).values()],
            notes=act.notes,
            unwritten=sorted(act.unwritten),
        )

    def _erasure(self, plan: PurgePlan) -> records.Erasure:
        passages = [
            records.Passage(session=row.session, message=row.given_id, text=sentence)
            for row, left in plan.messages
            for sentence in sentences(row.text)
            if sentence not in left
        ]
        words = sorted(plan.traces.rare_words)
        return records.Erasure.of(plan, words=words, passages=passages, copies=purge.copies_in(self.home))

    def _job(self, order: Order) -> records.Job:
        with self.store.transaction() as connection:
            return records.Job.of(
                order, state=order.state, runs=runs.runs_by_id(connection, order.scope, order.run_ids)
            )


def _checked_words(words: Iterable[str]) -> list[str]:
    cleaned = list(map(clean, words))
    if any(len(word) < 2 for word in cleaned):
        raise UsageError("a word to erase needs two or more characters")
    return cleaned


def _clamped(day: date) -> date:
    """Returns the nearest day from which dates can be counted on and back."""
    return max(date(1971, 1, 1), min(day, date.max - timedelta(days=2)))
