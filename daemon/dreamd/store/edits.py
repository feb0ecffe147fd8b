"""Defines the closed set of changes that REM may propose, with a chat model or without one."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from dreamd.store.records import Kind, Source

Verdict = Literal["stands", "once", "wrong"]


@dataclass(frozen=True)
class Line:
    """A memory that does not exist yet. It names no scope, so it outlasts a renaming."""

    id: str
    text: str
    speaker: str | None
    kind: Kind
    worth: float
    sources: tuple[Source, ...]
    explicit: bool = False
    corrective: bool = False
    everywhere: bool = False
    """It is true if the person said that the line holds in all of their projects."""


@dataclass(frozen=True, kw_only=True)
class _Edit:
    by_model: bool = False
    seen: tuple[str, ...] = ()
    """These are the texts of the memories that it names, as the model saw them."""
    hold_reason: str | None = None
    """It says why the person should decide on the edit."""
    verdict: Verdict | None = "stands"
    """It is None while the edit waits for the second reading."""
    objection: str = ""
    """It is the second reading's reason."""


@dataclass(frozen=True)
class Add(_Edit):
    line: Line
    op: Literal["add"] = "add"


@dataclass(frozen=True)
class Again(_Edit):
    """An edit for a memory that was said again, perhaps in better words."""

    memory_id: str
    sources: tuple[Source, ...]
    worth: float
    text: str = ""
    explicit: bool = False
    corrective: bool = False
    kind: Kind | None = None
    op: Literal["again"] = "again"


@dataclass(frozen=True)
class Replace(_Edit):
    memory_id: str
    successor: Line | str
    """It is a new line, or the id of a memory."""
    op: Literal["replace"] = "replace"


@dataclass(frozen=True)
class Retire(_Edit):
    memory_id: str
    status: Literal["expired", "disputed", "forgotten"]
    reason: str
    sources: tuple[Source, ...]
    op: Literal["retire"] = "retire"


@dataclass(frozen=True)
class Merge(_Edit):
    """An edit for two memories that say one thing. The one that stays keeps its words, since nothing new was said."""

    memory_id: str
    into_id: str
    op: Literal["merge"] = "merge"


Edit = Annotated[Add | Again | Replace | Retire | Merge, Field(discriminator="op")]


def line_of(edit: Edit) -> Line | None:
    """Returns the new line that the edit brings, if it brings one."""
    if isinstance(edit, Add):
        return edit.line
    return edit.successor if isinstance(edit, Replace) and isinstance(edit.successor, Line) else None


def sources_of(edit: Edit) -> tuple[Source, ...]:
    if isinstance(edit, Again | Retire):
        return edit.sources
    return line.sources if (line := line_of(edit)) else ()
