"""Defines the records that the client returns. Programs rely on their fields: add to them, never rename."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from dreamd.errors import UsageError
from dreamd.intake import message as intake
from dreamd.intake.files import LONGEST_LABEL, LONGEST_MESSAGE, digested
from dreamd.intake.readers.chat import origin_of, without_wrappers
from dreamd.recall import results
from dreamd.store import ledger
from dreamd.store.records import Kind, Operation, Origin, Status, Tier
from dreamd.store.runs import Outcome

Label = Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)]
Time = Annotated[datetime, AfterValidator(lambda time: time.astimezone(UTC))]


class Message(BaseModel):
    """One turn of a conversation, or one entry of a journal."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True)

    session: Label
    role: Literal["user", "assistant", "tool", "system"]
    text: str = Field(max_length=LONGEST_MESSAGE)
    id: Label | None = None
    """With an id, a message that is sent again is stored once."""
    time: datetime | None = None
    """The default is now. A time without an offset is in the configured zone."""
    speaker: Label | None = None
    kind: Literal["conversation", "journal", "note", "fiction", "experiment", "draft"] = "conversation"
    tags: list[Label] = Field([], max_length=50)


def for_intake(
    given: Iterable[Message | Mapping[str, Any]], scope: str, now: datetime, zone: tzinfo
) -> list[tuple[str, intake.Message]]:
    """Returns the messages cleaned and redacted, each with its digest."""
    found = []
    repeats: Counter[object] = Counter()
    for place, fields in enumerate(given, 1):
        try:
            each = Message.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"message {place}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        time = zoned(each.time, zone) if each.time else now
        text = without_wrappers(each.text)
        origin: Origin = origin_of(each.role, text)
        given_id = each.id or f"{now:%Y%m%dT%H%M%S.%f}-{place}"
        # A person may well say "yes" twice in one batch.
        repeats[key := (each.session, time, each.role, text)] += 1
        identity = f"{each.session}:{each.id}" if each.id else f"{each.session}@{time}#{repeats[key]}"
        found.append(
            intake.Message(
                each.session,
                given_id,
                each.role,
                origin,
                text,
                time,
                each.speaker,
                scope,
                each.kind,
                tuple(each.tags),
                identity=identity,
            )
        )
    return list(digested(found, lambda _: None))


def zoned(time: datetime, zone: tzinfo) -> datetime:
    """Returns the time in UTC. A time without an offset is taken to be in the zone."""
    if not 1900 <= time.year <= 2999:
        raise UsageError("a time must be between the years 1900 and 2999")
    return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)


class Record(BaseModel):
    model_config = ConfigDict(from_attributes=True, frozen=True, use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def of(cls, stored: object, **more: object) -> Self:
        """Makes the record from one of the store's own, leaving out what is not public."""
        return cls.model_validate({**vars(stored), **more} if more else stored)


def _from(*names: str) -> Any:
    return Field(validation_alias=AliasChoices(*names))


def _if_set() -> Any:
    return Field(None, exclude_if=lambda value: value is None)


class Source(Record):
    """A quote, and where it was said."""

    session: str
    message: str = _from("message", "given_id")
    """The id that the input gave it."""
    speaker: str
    origin: str
    """It is `person` or `agent`."""
    time: Time | None
    kind: str
    quote: str


class State(Record):
    """A memory at one moment."""

    id: str
    scope: str
    text: str
    kind: Kind
    tier: Tier
    status: Status
    speaker: str | None
    said_at: Time
    superseded_by: str | None
    related: list[str]
    entities: list[str]
    ruled_at: Time | None
    """A person last decided on it at this time."""
    true_until: Time | None
    shared: bool
    """A person has let it into the files of a repository."""

    @property
    def statement(self) -> str:
        """Returns the text without the speaker's name."""
        return self.text.removeprefix(f"{self.speaker}: ") if self.speaker else self.text


class Memory(State):
    true_from: Time
    sources: list[Source]


class Change(Record):
    operation: Operation
    memory: str
    old: State | None
    new: State
    reason: str
    evidence: list[Source]

    @classmethod
    def of(cls, stored: Any, **more: object) -> Self:
        return super().of(stored, memory=stored.new.id, **more)


class Entry(Change):
    """A change as the ledger has it."""

    actor: str
    run: int | None
    version: str
    time: Time

    @classmethod
    def of_ledger(cls, entry: ledger.Entry) -> Self:
        return cls.of(entry.change, actor=entry.actor, run=entry.run_id, version=entry.version, time=entry.time)


class Scores(Record):
    """Where a memory stands on the two routes to long-term memory."""

    worth: float
    days: int
    use: float
    recalls: int
    queries: int
    signals: dict[str, float]
    promotion: str | None
    needs_a_slot: bool
    shortfall: str
    """This sets the scores against their thresholds, in words."""


class Explanation(Memory):
    history: list[Entry]
    scores: Scores
    held_back: str | None
    """This says why an episodic memory is not long-term."""
    linked: list[State]
    """These are related to it, replaced it or were replaced by it. None of them is forgotten."""


class Result(Record):
    type: Literal["memory", "message"]
    text: str
    score: float
    """Scores can be compared within one search only."""
    superseded: bool
    """It is no longer current, for whatever reason."""
    sources: list[Source]
    """The best match comes first."""
    id: str | None = _if_set()
    kind: Kind | None = _if_set()
    tier: Tier | None = _if_set()
    status: Status | None = _if_set()
    day: date | None = _if_set()
    """Only a reflection has a day."""
    scope: str | None = _if_set()

    @classmethod
    def of_search(cls, result: results.Result) -> Self:
        memory = result.memory
        own = {name: getattr(memory, name) for name in ("id", "kind", "tier", "status")} if memory else {}
        return cls.of(result, type="memory" if memory or result.day else "message", score=round(result.score, 4), **own)


class Context(Record):
    scope: str
    text: str
    """This is the block for a prompt."""
    memories: list[Memory]
    more: int
    """So many more memories are found only by recall."""


class Run(Record):
    """A dream, or an act of a person."""

    id: int
    scope: str
    kind: str
    outcome: Outcome
    reason: str
    mode: str
    started_at: Time
    seconds: float | None
    host: str
    version: str
    read: dict[str, Any]
    themes: list[dict[str, Any]]
    spend: dict[str, int | float]
    audit: list[str]
    replay: dict[str, int]
    phases: dict[str, dict[str, int | float]]
    """This holds the seconds, calls and tokens of light, rem and deep."""


class Act(Run):
    changes: list[Change]
    memories: list[State]
    """Each memory that it changed is here once, as it was left."""
    notes: list[str]
    """These say what else the person should know."""
    unwritten: list[str]
    """These say why targets do not show the act yet."""


class Refusal(Record):
    operation: str
    text: str
    reason: str
    evidence: list[Source]


class Diff(Run):
    changes: list[Entry]
    refusals: list[Refusal]


class DiaryEntry(Run):
    text: str
    """The text is Markdown."""


class Reflection(Record):
    kind: Literal["reflection"] = "reflection"
    day: date
    text: str


class Edit(Record):
    memory: str | None = _from("memory", "memory_id")
    old: str | None
    new: str | None


class Skill(Record):
    name: str
    description: str
    steps: list[str]
    sources: list[Source]


class Item(Record):
    """Something in the inbox: changes, an edit or a skill."""

    id: int
    scope: str
    run: int | None = _from("run", "run_id")
    reason: str
    time: Time
    changes: list[Change]
    edit: Edit | None
    skill: Skill | None

    @classmethod
    def of(cls, stored: Any, **more: object) -> Self:
        return super().of(stored, changes=list(map(Change.of, stored.changes)), **more)


class Decisions(Record):
    """The outcome of deciding on several items at once."""

    acts: list[Act]
    problems: list[str]
    """Each says why an item no longer applies."""


class Stored(Record):
    new: int
    """So many of the messages were not there already."""


class Busy(Record):
    scope: str
    until: Time


class FocusNote(Record):
    text: str
    time: Time


class Job(Record):
    """A dream that was asked for."""

    id: int
    scope: str
    state: Literal["queued", "running", "done", "failed"]
    problem: str | None
    runs: list[Run]
    """There is one for each scope that has been started."""


class Passage(Record):
    """Words of a stored message."""

    session: str
    message: str
    text: str


class Erasure(Record):
    """What a purge would erase, and what it would leave."""

    memories: list[Memory]
    words: list[str]
    """These go wherever they stand."""
    passages: list[Passage]
    """These sentences go, or lose one of those words or a name."""
    lookalikes: list[Memory]
    """These stay."""
    daily_words: list[str]
    """These stay, since you use them in many sessions."""
    copies: list[str]
    """These files in dreamd's home stay as they are."""


class Case(Record):
    """A question for replay, and what a good answer must or must not contain."""

    id: int
    scope: str
    origin: str
    question: str
    must: list[str]
    must_not: list[str]
    created_at: Time
    retired_because: str | None
    until: date | None


class Answer(Record):
    passes: bool
    text: str


class ReplayedCase(Case):
    answers: list[Answer | None]
    """An answer is None where that run did not ask the case."""


class Trial(Record):
    """One answer to one case, under the old or the new wording of a rule."""

    case: int = _from("case", "case_id")
    wording: str
    prompt: str
    reply: str
    passed: bool


class Experiment(Run):
    trials: list[Trial]


class Token(Record):
    person: str
    name: str
    agent: bool
    created_at: Time
    token: str | None = _if_set()
    """The secret is given only once, when the token is added."""
