"""Takes a person's own replay cases, given as words or in a TOML file."""

import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from sqlalchemy import Connection

from dreamd.errors import UsageError
from dreamd.store.cases import Case, add_case
from dreamd.store.scopes import add_scope
from dreamd.text.redact import safe_line

LARGEST_FILE = 1_000_000


def _tidy(text: str) -> str:
    if not (tidied := safe_line(text)):
        raise ValueError("it is empty")
    return tidied


Text = Annotated[str, Field(max_length=2000), AfterValidator(_tidy)]
Phrases = Annotated[
    list[Text], Field(max_length=50), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class GivenCase(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    question: Text
    must: Phrases = []
    must_not: Phrases = []
    until: date | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.must or self.must_not):
            raise ValueError("it needs something that the answer must, or must not, contain")
        return self


def parse_case(fields: Any, place: str = "the case") -> GivenCase:
    try:
        return GivenCase.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            ": ".join([place, *map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
        ) from None


def read_cases(path: Path) -> list[GivenCase]:
    if path.stat().st_size > LARGEST_FILE:
        raise UsageError(f"{path} is larger than {LARGEST_FILE:,} bytes")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from None
    if list(tables) != ["case"] or not isinstance(tables["case"], list):
        raise UsageError(f"{path} must hold [[case]] tables and nothing else")
    return [parse_case(fields, f"{path}, case {number}") for number, fields in enumerate(tables["case"], 1)]


def add_given(connection: Connection, scope: str, given: GivenCase, now: datetime) -> Case:
    add_scope(connection, scope)
    return add_case(connection, scope, "user", given.question, given.must, given.must_not, now, until=given.until)
