"""Any mix of talk, dreams and a person's acts keeps the design's promises."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from sqlalchemy import func, select

from dreamd.actions.act import acting, acting_on
from dreamd.actions.correct import correct, dispute
from dreamd.actions.forget import forget
from dreamd.actions.purge import purge, purging
from dreamd.actions.remember import remember
from dreamd.actions.undo import undo
from dreamd.app import App
from dreamd.dream.run import run_dream
from dreamd.errors import UsageError
from dreamd.intake.message import Message
from dreamd.intake.storing import store_messages
from dreamd.store.ledger import replays
from dreamd.store.memories import load_memories
from dreamd.store.runs import load_runs
from dreamd.store.tables import in_scope, memories, runs

SUBJECTS = ("The port is {}.", "The kiln fires at {} degrees.")
subjects, values, picks = st.sampled_from(SUBJECTS), st.sampled_from([7010, 7020, 7030]), st.integers(0, 50)
START = datetime(2026, 3, 1, tzinfo=UTC)


def test_the_promises_hold_after_every_step(dreamd, store):
    people, config = (f"p{number}" for number in range(10_000)), dreamd.settings

    class Life(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scope, self.now = next(people), START
            # For each subject, what must and must not be current until the person says something new or undoes it.
            self.stands, self.removed = {}, {}
            self.say(SUBJECTS[0], 7010, False)
            self.dream()

        def tick(self):
            self.now += timedelta(hours=1)
            return App(store, config, dreamd.folders, self.now)

        def current(self):
            with store.transaction() as connection:
                found = load_memories(connection, in_scope(memories, self.scope))
            return [memory for memory in found if memory.status == "current"]

        def pick(self, number):
            found = self.current()
            memory = found[number % len(found)]
            return memory, next(each for each in SUBJECTS if each[:8] == memory.text[:8])

        def release(self, subject):
            self.stands.pop(subject, None)
            self.removed.pop(subject, None)

        @rule(subject=subjects, value=values, late=st.booleans())
        def say(self, subject, value, late):
            self.tick()
            time = START - (self.now - START) if late else self.now
            text = f"Remember that {subject.format(value)}"
            message = Message(str(self.now), str(self.now), "user", "person", text, time, scope=self.scope)
            with store.transaction() as connection:
                store_messages(connection, [(str(self.now), message)], self.now)
            if not late:
                self.release(subject)

        @rule()
        def dream(self):
            self.tick()
            run = run_dream(App(store, config, dreamd.folders, self.now), self.scope)
            assert (run.outcome in ("dreamed", "quiet"), run.audit) == (True, []), run.reason

        @rule(subject=subjects, value=values)
        def remember(self, subject, value):
            with acting(self.tick(), self.scope, "remember") as act:
                remember(act, self.scope, subject.format(value))
            self.release(subject)
            self.stands[subject] = subject.format(value)

        @precondition(lambda self: self.current())
        @rule(number=picks, value=values)
        def correct(self, number, value):
            memory, subject = self.pick(number)
            if subject.format(value) != memory.text:
                with acting_on(self.tick(), memory.id, self.scope, "correct") as (act, memory):
                    correct(act, memory, subject.format(value))
                self.release(subject)
                self.stands[subject] = subject.format(value)

        @precondition(lambda self: self.current())
        @rule(number=picks, way=st.sampled_from([dispute, forget, forget, purge]))
        def remove(self, number, way):
            memory, subject = self.pick(number)
            with purging(self.tick(), self.scope) if way is purge else acting(self.tick(), self.scope, "forget") as act:
                way(act, [memory] if way is purge else memory)
            self.stands.pop(subject, None)
            self.removed.setdefault(subject, set()).add(memory.text)

        @rule(number=picks)
        def undo(self, number):
            with store.transaction() as connection:
                found = load_runs(connection, in_scope(runs, self.scope))
            run = found[number % len(found)]
            with suppress(UsageError), acting(self.tick(), self.scope, "undo") as act:
                undo(act, run)
                # Undoing a dream must leave the person's word alone; undoing their own act is their newer word.
                for change in act.changes if run.outcome == "done" else ():
                    self.release(next(each for each in SUBJECTS if each[:8] == change.new.text[:8]))

        @invariant()
        def the_ledger_gives_the_tables_and_each_memory_has_a_source(self):
            with store.transaction() as connection:
                assert replays(connection, self.scope)
                rows = connection.scalar(select(func.count()).where(in_scope(memories, self.scope)))
                assert rows == len(load_memories(connection, in_scope(memories, self.scope)))

        @invariant()
        def no_correction_is_lost_and_the_file_shows_it(self):
            texts = [memory.text for memory in self.current() if memory.lasting]
            for subject, text in self.stands.items():
                assert [each for each in texts if each[:8] == subject[:8]] == [text]
            assert not set(texts) & set().union(*self.removed.values())
            shown = dreamd.file("MEMORY.md", self.scope)
            assert (all(text in shown for text in texts), shown.count("\n- ")) == (True, len(set(texts)))

    run_state_machine_as_test(Life, settings=settings(max_examples=7, stateful_step_count=25))


# Every two of these look alike, and all can be true together.
ALIKE = [
    *(f"{who} allergic to {what}." for who in ("I am", "My son is") for what in ("latex", "iodine")),
    *(f"The {which} queue is in {where}." for which, where in (("mail", "Oslo"), ("job", "Oslo"), ("dead", "Graz"))),
    *(f"Never {verb} {what} files." for verb in ("upload", "commit") for what in (".key", ".log")),
    *(f"The clinic is shut on {day}." for day in ("1 May", "3 October", "Mondays")),
    *(f"{lead}uests can post {way} the forum." for lead in ("G", "Only g") for way in ("to", "from")),
    "We use Redis.",
    "We use Redis for carts.",
]


def test_nothing_changes_a_memory_with_other_text_than_the_one_named(dreamd, store):
    people, config = (f"p{number}" for number in range(10_000)), dreamd.settings
    ways = st.sampled_from(["say", "unsay", "remember", "correct", "dispute", "forget", "purge"])

    def state(scope):
        with store.transaction() as connection:
            return {each.id: each for each in load_memories(connection, in_scope(memories, scope))}

    def dream(scope, texts, now):
        said = [Message(str(now), text, "user", "person", text, now, scope=scope) for text in texts]
        with store.transaction() as connection:
            store_messages(connection, [(f"{now} {each.text}", each) for each in said], now)
        run_dream(App(store, config, dreamd.folders, now), scope)

    @settings(max_examples=8)
    @given(st.permutations(ALIKE), st.lists(st.tuples(ways, st.sampled_from(ALIKE)), min_size=6, max_size=6))
    def check(texts, steps):
        scope = next(people)
        dream(scope, [f"Remember that {text}" for text in texts[:12]], START)
        assert len(state(scope)) == 12
        for hour, (way, text) in enumerate(steps, 1):
            before, app = state(scope), App(store, config, dreamd.folders, START + timedelta(hours=hour))
            named = next((each for each in before.values() if each.text == text and each.lasting), None)
            if way in ("say", "unsay"):
                dream(scope, [f"{'Remember' if way == 'say' else 'Forget'} that {text}"], app.now)
            elif way == "remember" or named:
                with purging(app, scope) if way == "purge" else acting(app, scope, way) as act:
                    {
                        "remember": partial(remember, act, scope, text),
                        "correct": partial(correct, act, named, f"Not so at {hour}: {text}"),
                        "dispute": partial(dispute, act, named),
                        "forget": partial(forget, act, named),
                        "purge": partial(purge, act, [named]),
                    }[way]()
            after = state(scope)
            assert [each for each in before.values() if each.text != text and after[each.id] != each] == []

    check()
