"""The closed set of things that a phase may ask for."""

from dataclasses import dataclass

from dreamd.store.records import Memory, Source


@dataclass(frozen=True)
class Add:
    memory: Memory


@dataclass(frozen=True)
class Reinforce:
    """The same thing was said again."""

    memory_id: str
    evidence: tuple[Source, ...]
    worth: float
    explicit: bool


@dataclass(frozen=True)
class Revise:
    """The same fact in fuller words."""

    memory_id: str
    text: str
    evidence: tuple[Source, ...]


@dataclass(frozen=True)
class Supersede:
    memory_id: str
    successor_id: str


@dataclass(frozen=True)
class Relate:
    memory_id: str
    other_id: str


@dataclass(frozen=True)
class Promote:
    memory_id: str
    reason: str


@dataclass(frozen=True)
class Fade:
    memory_id: str
    reason: str


Proposal = Add | Reinforce | Revise | Supersede | Relate | Promote | Fade
