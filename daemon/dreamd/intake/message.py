"""Defines the records that readers give. Plug-ins import `Message` from here."""

from dataclasses import dataclass
from datetime import datetime

from dreamd.store.records import Origin


@dataclass(frozen=True)
class Message:
    session: str
    id: str
    role: str
    origin: Origin
    text: str
    time: datetime | None = None
    speaker: str | None = None
    scope: str | None = None
    kind: str = "conversation"
    tags: tuple[str, ...] = ()
    directory: str | None = None
    """The agent's working directory, which gives the scope when the message names none."""
    identity: str | None = None
    """What copies of this message share. Without one, a copy is the same words after the same history."""
    reflows: bool = False
    """Whether a copy may have its lines wrapped in other places."""
    agent: str | None = None
    """The program that recorded it, by its name in `chat.agent`."""
    moved_to: str | None = None
    """The working directory when it was said, which may no longer be the one that the session started in."""
    remote: str = ""
    """The git remote of `directory`, as `checkouts.remote_key` gives it."""


@dataclass(frozen=True)
class Problem:
    """Something that was skipped. The reason never quotes it."""

    place: str
    reason: str
    unreadable: bool = False
    """It could not be opened at all, so there may be evidence in it."""

    @classmethod
    def from_error(cls, place: object, error: OSError) -> "Problem":
        return cls(str(place), error.strerror or "cannot be read", unreadable=True)

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"
