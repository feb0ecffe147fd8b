"""Every setting, once. This schema validates config.toml and generates config.example.toml."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dreamd.scopes import parse_scope

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return Path(os.path.normpath(folder / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
Scope = Annotated[str, AfterValidator(parse_scope)]
HttpAddress = Annotated[str, Field(pattern=r"^https?://\S+$")]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, str_strip_whitespace=True)


class Source(Table):
    """Transcripts to read, one table for each place. Formats are detected by content."""

    path: ConfigPath = Field(examples=["~/.claude/projects"])
    """A file or a folder. Relative paths start at this file's folder."""
    scope: Scope | None = Field(None, examples=["me/shop"])
    """File everything here under one scope. Default: the scope that a message names, else its project's."""


class Project(Table):
    """Chooses the scope of a working directory and all below it, one table for each."""

    path: ConfigPath = Field(examples=["~/src/shop-v2"])
    scope: Scope = Field(examples=["me/shop"])


class Gates(Table):
    """When dreams may start."""

    idle_minutes: float = Field(30, ge=0, le=100_000)
    """A session is idle this long after its last message. A dream by hand does not wait."""


class Database(Table):
    """Postgres with pgvector."""

    url: SecretStr | None = Field(None, examples=["postgresql://dreamd@localhost/dreamd"])
    """Default: an embedded server in dreamd's home."""

    @field_validator("url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("must start with postgresql://")
        return url


class Embedding(Table):
    """The model that turns text into vectors. After changing it, run `dreamd reembed`."""

    base_url: HttpAddress | None = Field(None, examples=["http://127.0.0.1:11434/v1"])
    """An OpenAI-compatible endpoint. Default: the local model, downloaded on first use."""
    model: str = Field(LOCAL_MODEL, min_length=1)
    """The endpoint's name for the model."""
    api_key: SecretStr | None = Field(None, examples=["your-key"])
    """Sent to base_url only. OPENAI_API_KEY is never used."""
    timeout_seconds: float = Field(60, gt=0, le=3600)
    """For one request."""
    same_above: float = Field(0.85, gt=0, le=1)
    """Cosine from which two statements may be joined, if their words agree too. These three suit the local model."""
    related_above: float = Field(0.55, gt=0, le=1)
    """Cosine from which two memories are linked."""
    relevant_above: float = Field(0.25, gt=0, le=1)
    """Cosine from which recall returns a text that shares no word with the query."""

    @model_validator(mode="after")
    def _names_a_model_that_exists(self) -> Self:
        if self.base_url is None and self.model != LOCAL_MODEL:
            raise ValueError(f"the only local model is {LOCAL_MODEL}; set base_url for any other")
        if self.base_url is not None and "model" not in self.model_fields_set:
            raise ValueError("base_url needs a model")
        return self


class Memory(Table):
    """What is kept, and how much of it goes into MEMORY.md."""

    slots: int = Field(40, ge=1, le=180)
    """Lines of memory in MEMORY.md and `dreamd context`."""
    rule_slots: int = Field(12, ge=0, le=180)
    """How many of the slots nothing can take from rules."""
    fade_days: float = Field(30, gt=0, le=36_500)
    """An episodic memory fades after this long without being said again or recalled."""


class Log(Table):
    """Logs go to stderr. They hold no secrets and no memory text."""

    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "warning"
    """One of debug, info, warning and error."""
    format: Annotated[Literal["text", "json"], AnyCase] = "text"
    """Either text or json."""


class Settings(Table):
    """dreamd's settings. All are optional; the values shown are the defaults unless a comment says otherwise."""

    timezone: str | None = Field(None, examples=["Europe/Berlin"])
    """Decides which day "yesterday" was, and the diary's dates. Default: the host's."""
    source: list[Source] = []
    project: list[Project] = []
    gates: Gates = Gates()
    database: Database = Database()
    embedding: Embedding = Embedding()
    memory: Memory = Memory()
    log: Log = Log()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        for zone in available_timezones():
            if zone.lower() == name.lower():
                return zone
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin")

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else tzlocal.get_localzone()
