"""Defines the values that pass between the store and the rest of dreamd."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from typing import Any, Literal

from dreamd.text.dates import first_day

Kind = Literal["fact", "preference", "decision", "rule", "event", "insight"]
Tier = Literal["episodic", "long-term", "core"]
Status = Literal["current", "superseded", "faded", "expired", "disputed", "undone", "forgotten", "rejected", "purged"]
Origin = Literal["person", "agent", "machine", "untrusted", "withdrawn"]
# Which scopes a query covers besides the one given: none, its ancestors, those below it, both, or all of its person's.
Reach = Literal["own", "seen", "below", "line", "person"]
Operation = Literal[
    "add",
    "reinforce",
    "merge",
    "revise",
    "supersede",
    "promote",
    "demote",
    "fade",
    "expire",
    "relate",
    "dispute",
    "forget",
    "purge",
    "undo",
    "share",
]

# These are a person's removals, by what it takes to bring the memory back.
REVIVED_BY_REPEATING: tuple[Status, ...] = ("disputed", "undone")
REVIVED_BY_REQUEST: tuple[Status, ...] = ("forgotten", "rejected")
REMOVED: tuple[Status, ...] = (*REVIVED_BY_REPEATING, *REVIVED_BY_REQUEST, "purged")
OUT_OF_DATE: tuple[Status, ...] = ("superseded", "disputed")
# The words of these are shown only to a person who asks for that very memory.
HIDDEN: tuple[Status, ...] = ("forgotten", "purged")
# These kinds tell an agent what to do, so having to repeat one is a failure.
WISHES: tuple[Kind, ...] = ("rule", "preference")
PURGED = "[purged]"
# In place of a turn's id, this stands for every turn of its session.
EVERY_TURN = "*"
# What a line is worth: noted in case it comes up again, kept, or insisted on as a chat model read it.
NOTED_WORTH, SURE_WORTH, FIRM_WORTH = 0.45, 0.9, 0.99
# The kind of message in which intake notes a command that failed and the one that worked.
FIX = "fix"

# How the sessions of notes that agents leave through the API begin.
LEFT_NOTES = "notes-by-"
ROLES = ("user", "assistant", "tool", "system")
AUTHORED_KINDS = ("journal", "note")
SPECULATIVE_KINDS = ("fiction", "experiment", "draft")
DOCUMENT_KINDS = ("conversation", *AUTHORED_KINDS, *SPECULATIVE_KINDS)


def is_evidence(origin: str, kind: str) -> bool:
    """Tells whether a message can be evidence for a memory: a person's words, or an agent's own journal or note."""
    return (origin == "person" and kind not in SPECULATIVE_KINDS) or (origin == "agent" and kind in AUTHORED_KINDS)


def is_searchable(origin: str, kind: str) -> bool:
    return origin in ("person", "agent") and kind not in SPECULATIVE_KINDS


@dataclass(frozen=True)
class Source:
    """A quote, and the stored message that holds it."""

    message_id: int
    session: str
    given_id: str
    speaker: str
    time: datetime | None
    seen_at: datetime
    kind: str
    quote: str
    origin: str = "person"

    @property
    def said_at(self) -> datetime:
        return self.time or self.seen_at

    @property
    def is_reply(self) -> bool:
        return self.origin == "agent" and self.kind == "conversation"


def person_said_since(cited: Iterable[Source], since: datetime) -> bool:
    """Tells whether a person has said it since. An undated message may be of any age, so it does not count."""
    return any(source.origin == "person" and source.time and source.time > since for source in cited)


def attributed(statement: str, speaker: str | None) -> str:
    """Returns a memory's text, which is the statement after any speaker's name."""
    return f"{speaker}: {statement}" if speaker else statement


def removed_as(status: Status, time: datetime) -> dict[str, Any]:
    """Returns the fields that change when a person removes a memory."""
    return {"status": status, "tier": "episodic", "ruled_at": time}


@dataclass(frozen=True)
class Memory:
    id: str
    scope: str
    text: str
    speaker: str | None
    kind: Kind
    tier: Tier
    status: Status
    worth: float
    explicit: bool
    said_at: datetime
    """It is the time of the newest source."""
    touched_at: datetime
    """It is when a dream last brought the memory evidence."""
    superseded_by: str | None = None
    related: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    version: int = 1
    ruled_at: datetime | None = None
    """It is when a person last decided on the memory themselves."""
    corrective: bool = False
    """It was said as a correction, or is the fix for a failed command."""
    true_until: datetime | None = None
    by_model: bool = False
    """It is true if a chat model wrote or confirmed the words, and they passed the second reading."""
    shared: bool = False
    """It is true if a person has let the memory into the files of a repository."""
    ignored_in: tuple[int, ...] = ()
    """In these messages a person had to say it again, though it was in their agent's prompt."""
    sources: tuple[Source, ...] = ()

    @property
    def ignored(self) -> list[Source]:
        """Returns the sources in which it had to be said again, newest first."""
        return [source for source in self.sources if source.message_id in self.ignored_in]

    @property
    def true_from(self) -> datetime:
        """Returns the day that it names as its beginning, or else when it was first said."""
        said = min((source.said_at for source in self.sources), default=self.said_at)
        day = first_day(self.statement, said.date())
        return datetime.combine(day, time(12), UTC) if day and day != said.date() else said

    def ended_by(self, successor: "Memory") -> dict[str, Any]:
        """Returns the fields that change when it is superseded."""
        until = successor.true_from if successor.true_from > self.true_from else successor.said_at
        return {"status": "superseded", "superseded_by": successor.id, "true_until": until}

    @property
    def statement(self) -> str:
        """Returns the text without the speaker's name."""
        return self.text.removeprefix(f"{self.speaker}: ") if self.speaker else self.text

    @property
    def is_guess(self) -> bool:
        """Tells whether it was picked out of the talk with no second reading, and no person asked for it or set it."""
        return not (self.by_model or self.explicit or self.ruled_at or self.sources[0].kind == FIX)

    @property
    def is_unfounded(self) -> bool:
        """Tells whether it was retired because its evidence was withdrawn, so that it was never true."""
        return self.status == "expired" and self.true_until is None

    @property
    def lasting(self) -> bool:
        return self.status == "current" and self.tier != "episodic"


@dataclass(frozen=True)
class Change:
    """One memory before and after one operation. `new.sources` holds all of its sources, `evidence` the cause."""

    operation: Operation
    old: Memory | None
    new: Memory
    reason: str
    evidence: tuple[Source, ...] = ()

    @classmethod
    def of(cls, operation: Operation, old: Memory, reason: str, evidence: Iterable[Source], **new: Any) -> "Change":
        return cls(operation, old, replace(old, version=old.version + 1, **new), reason, tuple(evidence))


@dataclass(frozen=True)
class Hold:
    """A group of changes that wait for a person, and stand or fall together."""

    reason: str
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Refusal:
    operation: Operation | Literal["reflect"]
    text: str
    reason: str
    evidence: tuple[Source, ...]


@dataclass(frozen=True)
class Use:
    """One recall of a memory."""

    query_digest: str
    relevance: float
    time: datetime
