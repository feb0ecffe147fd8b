"""The closed set of things that a phase may ask for."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from dreamd.store.records import Memory, Source


@dataclass(frozen=True)
class Add:
    memory: Memory
    distilled: bool = False


@dataclass(frozen=True)
class Reinforce:
    """The same thing was said again."""

    memory_id: str
    evidence: tuple[Source, ...]
    worth: float
    explicit: bool
    corrective: bool = False


@dataclass(frozen=True)
class Revise:
    """The same fact in fuller words."""

    memory_id: str
    text: str
    evidence: tuple[Source, ...]
    distilled: bool = False


@dataclass(frozen=True)
class Supersede:
    memory_id: str
    successor_id: str
    by_model: bool = False
    doubt: str | None = None
    """Why a person should look at it first."""


@dataclass(frozen=True)
class Remove:
    """A person said so in a conversation."""

    memory_id: str
    status: Literal["disputed", "forgotten"]
    evidence: tuple[Source, ...]
    doubt: str | None = None


@dataclass(frozen=True)
class Relate:
    memory_id: str
    other_id: str


@dataclass(frozen=True)
class Promote:
    memory_id: str
    reason: str


@dataclass(frozen=True)
class Demote:
    memory_id: str
    reason: str


@dataclass(frozen=True)
class Fade:
    memory_id: str
    reason: str


@dataclass(frozen=True)
class Expire:
    """The date that it looked ahead to has gone."""

    memory_id: str
    ended_at: datetime


@dataclass(frozen=True)
class Merge:
    """The model says that two memories are one. Without a text, the first keeps its own."""

    memory_id: str
    other_id: str
    text: str


@dataclass(frozen=True)
class Rewrite:
    """Hindsight: the model amends a memory by a later one."""

    memory_id: str
    text: str
    evidence_id: str


@dataclass(frozen=True)
class Infer:
    """An insight, which rests on the memories that it is related to."""

    memory: Memory
    repeats: str | None
    """A memory whose vector is as near as a paraphrase's."""


@dataclass(frozen=True)
class Name:
    memory_id: str
    entities: tuple[str, ...]


Proposal = (
    Add
    | Reinforce
    | Revise
    | Supersede
    | Remove
    | Relate
    | Promote
    | Demote
    | Fade
    | Expire
    | Merge
    | Rewrite
    | Infer
    | Name
)
