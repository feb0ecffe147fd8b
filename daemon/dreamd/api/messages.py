"""Checks the messages that a program hands over, and prepares them as intake prepares those of a file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dreamd.errors import UsageError
from dreamd.intake import message as intake
from dreamd.intake.files import LONGEST_LABEL, LONGEST_MESSAGE, digested
from dreamd.intake.readers.chat import origin_of, without_wrappers
from dreamd.store.records import Origin

Label = Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)]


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
