"""Stores replay cases: a question, and what a good answer must or must not contain. No model sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Connection, any_, delete, exists, select, update
from sqlalchemy.dialects.postgresql import insert

from dreamd.caches import cached
from dreamd.errors import UsageError
from dreamd.scopes import person_of
from dreamd.store.records import Memory, Reach
from dreamd.store.runs import Run, of_run
from dreamd.store.tables import cases, in_scope, last_recalls, memories, replays, trials, within
from dreamd.text.analysis import content_terms, particulars
from dreamd.text.words import stem, words

Origin = Literal["user", "thumb", "affirmed", "corrected"]
# A thumb later than this is about something else.
_THUMB_WITHIN = timedelta(minutes=30)
# Whether a case passed, and the line that answered it.
Side = tuple[bool, str]
_ACTIVE = {"retired_because": None, "run_id": None}
is_active = cases.c.retired_because.is_(None)


@dataclass(frozen=True)
class Case:
    person: str
    id: int
    scope: str
    origin: Origin
    question: str
    must: list[str]
    must_not: list[str]
    until: date | None
    created_at: datetime
    memory_ids: list[str]
    """These memories have answered it. A change to one tells that a person has changed the fact."""
    retired_because: str | None
    run_id: int | None
    """This run retired it."""

    def is_answered_by(self, texts: Sequence[str]) -> bool:
        """Tells whether the texts hold its phrases. Those that dreamd drew from a memory must stand in one text."""
        if self.origin == "user":
            return all(any(has_phrase(text, phrase) for text in texts) for phrase in self.must)
        return not self.must or any(all(has_phrase(text, phrase) for phrase in self.must) for text in texts)

    def is_spoilt_by(self, texts: Iterable[str]) -> bool:
        return any(has_phrase(text, phrase) for text in texts for phrase in self.must_not)


@dataclass(frozen=True)
class Trial:
    case_id: int
    wording: str
    """It is "old" or "new" in an experiment."""
    prompt: str
    reply: str
    passed: bool


def has_phrase(text: str, phrase: str) -> bool:
    """Tells whether the text has the phrase as whole words, whatever their case or ending: 5 is not in 50."""
    wanted = _stems(phrase)
    return wanted in _stems(text) if wanted.strip() and wanted.isascii() else phrase.casefold() in text.casefold()


def load_cases(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Case]:
    """Returns the user's own first, then the newest, but none that was drawn from a memory now forgotten."""
    forgotten = exists().where(
        memories.c.person == cases.c.person, memories.c.id == any_(cases.c.memory_ids), memories.c.status == "forgotten"
    )
    query = (
        select(cases)
        .where(*conditions, (cases.c.origin == "user") | ~forgotten)
        .order_by(cases.c.origin != "user", cases.c.id.desc())
        .limit(limit)
    )
    return [Case(**row._asdict()) for row in connection.execute(query)]


def add_case(
    connection: Connection,
    scope: str,
    origin: Origin,
    question: str,
    must: Sequence[str],
    must_not: Sequence[str],
    now: datetime,
    *,
    memory_ids: Sequence[str] = (),
    until: date | None = None,
) -> Case:
    """Adds the case, unless the scope has the same one."""
    values = {"question": question, "must": list(must), "must_not": list(must_not)}
    same = (cases.c[name] == value for name, value in values.items())
    if found := load_cases(connection, in_scope(cases, scope), is_active, *same):
        return found[0]
    statement = insert(cases).values(person=person_of(scope), scope=scope, origin=origin, created_at=now, **values)
    statement = statement.values(memory_ids=list(memory_ids), until=until)
    return Case(**connection.execute(statement.returning(cases)).one()._asdict())


def add_case_for(connection: Connection, memory: Memory, now: datetime, wrong: Memory | None = None) -> None:
    """Adds a case that asks in the memory's words, less those that are the answer."""
    answer = (
        content_terms(memory.statement) - content_terms(wrong.statement) if wrong else particulars(memory.statement)
    )
    asked = " ".join(word for word in words(memory.text) if stem(word) not in answer)
    question = asked if content_terms(asked) and memory.text.isascii() else memory.text
    must_not = [wrong.statement] if wrong and not has_phrase(memory.text, wrong.statement) else []
    origin: Origin = "corrected" if wrong else "affirmed"
    add_case(
        connection, memory.scope, origin, question, key_words(memory.statement), must_not, now, memory_ids=[memory.id]
    )


def key_words(text: str) -> list[str]:
    terms = content_terms(text)
    return list(dict.fromkeys(word for word in words(text) if stem(word) in terms)) or [text]


def update_case(connection: Connection, case: Case, **values: object) -> None:
    connection.execute(update(cases).where(cases.c.person == case.person, cases.c.id == case.id).values(values))


@cached(4096)
def _stems(text: str) -> str:
    return " " + " ".join(stem(word) for word in words(text)) + " "


def retire_cases_for(connection: Connection, memory: Memory, reason: str) -> None:
    """Retires the cases that dreamd drew from the memory."""
    drawn = (cases.c.origin != "user") & cases.c.memory_ids.contains([memory.id])
    connection.execute(
        update(cases).where(in_scope(cases, memory.scope), is_active, drawn).values(retired_because=reason)
    )


def reword_cases(connection: Connection, memory: Memory, now: datetime) -> None:
    """Cases drawn from a memory's old words give way to one from its new."""
    retire_cases_for(connection, memory, "its memory was reworded")
    if memory.explicit:
        add_case_for(connection, memory, now)


def add_thumbed(connection: Connection, scope: str, now: datetime, *, up: bool) -> Case | None:
    """Adds a case that the scope's last recall must go on giving its first result, or must not give it again."""
    recent = in_scope(last_recalls, scope) & last_recalls.c.time.between(now - _THUMB_WITHIN, now)
    if not (row := connection.execute(delete(last_recalls).where(recent).returning(last_recalls)).first()):
        return None
    must, must_not = (key_words(row.text), []) if up else ([], [row.text])
    linked = [row.memory_id] if up and row.memory_id else []
    return add_case(connection, scope, "thumb", row.question, must, must_not, now, memory_ids=linked)


def active_cases(connection: Connection, scope: str, reach: Reach = "own", *, limit: int | None = None) -> list[Case]:
    return load_cases(connection, within(cases, scope, reach), is_active, limit=limit)


def cases_in(connection: Connection, scope: str) -> list[Case]:
    return load_cases(connection, in_scope(cases, scope))


def cases_retired_by(connection: Connection, run: Run) -> list[Case]:
    return load_cases(connection, of_run(cases, run))


def revive_cases_of_run(connection: Connection, run: Run) -> bool:
    """Brings back the cases that the run retired, and tells whether there were any."""
    return bool(connection.execute(update(cases).where(of_run(cases, run)).values(_ACTIVE)).rowcount)


def revive_cases_of_memories(connection: Connection, scope: str, memory_ids: list[str]) -> None:
    retired_by_a_run = cases.c.memory_ids.overlap(memory_ids) & cases.c.run_id.is_not(None)
    connection.execute(update(cases).where(within(cases, scope, "person"), retired_by_a_run).values(_ACTIVE))


def record_answers(connection: Connection, run: Run, case: Case, before: Side, after: Side) -> None:
    answers = {"passed": before[0], "old": before[1], "passes": after[0], "new": after[1]}
    connection.execute(insert(replays).values(person=run.person, run_id=run.id, case_id=case.id, **answers))


def record_trials(connection: Connection, run: Run, done: Iterable[Trial]) -> None:
    for trial in done:
        connection.execute(insert(trials).values(person=run.person, run_id=run.id, **vars(trial)))


def trials_of_run(connection: Connection, run: Run) -> list[Trial]:
    rows = connection.execute(select(trials).where(of_run(trials, run)).order_by(trials.c.id))
    return [Trial(row.case_id, row.wording, row.prompt, row.reply, row.passed) for row in rows]


def retire_case(connection: Connection, scope: str, number: int) -> Case:
    its_row = (in_scope(cases, scope), cases.c.id == number)
    if not (found := load_cases(connection, *its_row)):
        raise UsageError(f"{scope} has no case {number}; `dreamd replay cases` lists them")
    update_case(connection, found[0], retired_because="a person retired it")
    return load_cases(connection, *its_row)[0]


def replayed(connection: Connection, runs: list[Run]) -> list[tuple[Case, list[Side | None]]]:
    """Returns each case before and after one run, or after each of two."""
    first, last = (
        {row.case_id: row for row in connection.execute(select(replays).where(of_run(replays, run)))}
        for run in (runs[0], runs[-1])
    )
    if not (first and last):
        raise UsageError(f"run {runs[-1 if first else 0].id} replayed no case")
    left = {key: (row.passes, row.new) if runs[1:] else (row.passed, row.old) for key, row in first.items()}
    right = {key: (row.passes, row.new) for key, row in last.items()}
    found = load_cases(connection, cases.c.person == runs[0].person, cases.c.id.in_({*left, *right}))
    return [(case, [left.get(case.id), right.get(case.id)]) for case in found]


def keep_last_recall(
    connection: Connection, scope: str, question: str, first: tuple[str, str | None] | None, now: datetime
) -> None:
    """Keeps the scope's latest query for a thumb to make a case of. `first` is its first result's text and memory."""
    connection.execute(delete(last_recalls).where(in_scope(last_recalls, scope)))
    if first:
        row = insert(last_recalls).values(person=person_of(scope), scope=scope, time=now, question=question)
        connection.execute(row.values(text=first[0], memory_id=first[1]).on_conflict_do_nothing())
