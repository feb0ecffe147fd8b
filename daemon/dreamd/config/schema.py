"""Declares every setting, once. The schema validates config.toml, and running it prints config.example.toml."""

import json
import textwrap
from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, StringConstraints, ValidationInfo, field_validator, model_validator

from dreamd.agents import AGENTS
from dreamd.config.fields import (
    AgentChoice,
    AnyCase,
    ConfigPath,
    Cron,
    HttpAddress,
    PathPattern,
    Scope,
    Table,
    ZoneName,
    host_zone,
)

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
Prefix = Annotated[str, StringConstraints(strip_whitespace=False, max_length=500)]
AGENT_TITLES = {name: agent.title for name, agent in AGENTS.items()}
_EXAMPLE_PREFACE = """To change one, remove the # in front of it. The environment overrides this file, as in
DREAMD_GATES__MIN_HOURS=12. For a secret, add _file to its name to read it from a file:
api_key_file = "/run/secrets/key"."""


class Source(Table):
    """Transcripts to read, one table for each place. Formats are detected by content."""

    path: ConfigPath = Field(examples=["~/.claude/projects"])
    """A file or a folder. Relative paths start at this file's folder."""
    scope: Scope | None = Field(None, examples=["me/shop"])
    """File everything here under one scope. Default: the scope that a message names, else its project's."""
    markdown: Annotated[Literal["journal", "note", "fiction", "experiment", "draft"] | None, AnyCase] = Field(
        None, examples=["note"]
    )
    """Read every Markdown file here as your own writing, of this type unless it names one. Default: only those whose
    front matter names a type, and agents' notes."""
    exclude: list[PathPattern] = Field([], examples=[["~/src/client-work", "~/src/*-private"]])
    """Projects and folders to leave out: sessions that worked in or below them or in their worktrees and clones, and
    files that lie there. Takes *, ?, ** and $VARIABLE."""
    exclude_external: bool = False
    """Leave out sessions in which the agent searched the web or fetched from it."""


class Project(Table):
    """Chooses the scope of a working directory and all below it, one table for each."""

    path: ConfigPath = Field(examples=["~/src/shop-v2"])
    scope: Scope = Field(examples=["me/shop"])


class Target(Table):
    """An agent's file that gets one marked block of memory, one table for each. See docs/agents.md."""

    path: ConfigPath = Field(examples=["~/.codex/AGENTS.md"])
    scope: Scope | None = Field(None, examples=["me/shop"])
    """Default: the project that the file lies in or belongs to, else me."""
    personal: bool = False
    """In a git repository, show all memories. Default: only those that you `dreamd share`."""
    max_bytes: int | None = Field(None, ge=1, examples=[32768])
    """These three cap the whole file, your text included. Default: what the agent that reads it loads."""
    max_characters: int | None = Field(None, ge=1, examples=[20000])
    max_lines: int | None = Field(None, ge=1, examples=[200])


class Tidy(Table):
    """An agent's own Markdown memory, which the service tidies in place. One table for each folder."""

    path: ConfigPath = Field(examples=["~/.claude/projects/-home-ana-shop/memory"])
    sessions: list[ConfigPath] = Field(default=[], examples=[["~/.claude/projects/-home-ana-shop"]])
    """Transcripts in which a person's words count as evidence."""
    max_removals: int | None = Field(default=None, ge=0, examples=[20])
    """The most statements that one pass may remove. Default: a quarter of them, or 10 if that is more."""


class Schedule(Table):
    """When the service runs each phase: standard cron lines, in your time zone."""

    light: Cron = "*/30 * * * *"
    """Copies new messages in and makes them searchable. It calls no chat model."""
    rem: Cron = "0 */4 * * *"
    """Has the chat model read idle sessions ahead of the night, once they fill a batch."""
    deep: Cron = "0 3 * * *"
    """The dream itself, for each scope whose gates pass."""
    lift: Cron = "0 4 * * 0"
    """Lifts what recurs across a person's projects into their own scope."""
    tidy: Cron = "30 4 * * *"
    """Tidies each [[tidy]] folder in place."""


class Gates(Table):
    """A scheduled dream over a scope needs both enough hours and enough sessions."""

    min_hours: float = Field(24, ge=0, le=100_000)
    """Hours since the last dream. Up to 5% less, at most 72 minutes, will do, so that a daily cron never misses."""
    min_sessions: int = Field(5, ge=0)
    """New idle sessions in which a person spoke. Each journal entry or note counts as one."""
    max_wait_days: float = Field(7, ge=0, le=36_500)
    """After this long without a dream, one new session is enough."""
    idle_minutes: float = Field(30, ge=0, le=100_000)
    """A session is idle this long after its last message. A dream by hand does not wait."""


class Budget(Table):
    """Limits, retries included. At a cap on the chat model the finished work is committed and the rest waits."""

    calls: int = Field(200, ge=1)
    """Calls to the chat model in one dream."""
    tokens: int = Field(1_000_000, ge=1)
    """Tokens of prompts and replies in one dream."""
    daily_calls: int = Field(1000, ge=1)
    """These three are for each person, over the last 24 hours."""
    daily_tokens: int = Field(3_000_000, ge=1)
    daily_seconds: float = Field(14_400, gt=0)
    deadline_seconds: float = Field(1800, gt=0, le=604_800)
    """The longest dream. Calls end at 85% of it. At 100% the dream fails, and the next resumes the work stored."""


class Chat(Table):
    """A chat model, reached through your agent, by base_url or by command. Default: none, and memories are people's
    own sentences. See docs/agents.md."""

    agent: AgentChoice | None = Field(None, examples=["same"])
    """With "same", each session is read by the program that recorded it, and other sources by base_url or command.
    With claude-code, codex, gemini, openclaw or opencode, that one reads everything."""
    agent_folders: list[ConfigPath] = Field([], examples=[["~/.local/bin"]])
    """Where the agents' programs are looked for after PATH, which in a service is not your shell's."""
    history_days: float = Field(30, gt=0, le=36_500)
    """An agent reads no message that was older than this when dreamd first saw it, except in `dream --again`."""
    base_url: HttpAddress | None = Field(None, examples=["http://127.0.0.1:11434/v1"])
    """An OpenAI-compatible endpoint. A query, such as Azure's ?api-version=, is kept."""
    model: str | None = Field(None, examples=["qwen3:14b"])
    rem_model: str | None = Field(None, examples=["qwen3:32b"])
    """A stronger model at the same endpoint, for REM. The second reading stays with model. Default: model."""
    api_key: SecretStr | None = Field(None, examples=["your-key"])
    """Sent to base_url only. OPENAI_API_KEY is never used."""
    command: list[str] = []
    """Instead of base_url: a program that takes the prompt on stdin and prints the reply. See docs/agents.md."""
    timeout_seconds: float = Field(120, gt=0, le=86_400)
    """The longest wait for one call. Unless you set it, an agent gets 600."""
    context_tokens: int = Field(8192, ge=2048)
    """The model's window as the server really runs it. Ollama's default can be 4096. An agent gets 100,000, unless you
    set this with neither base_url nor command."""
    temperature: float | None = Field(None, ge=0, le=2, examples=[0])
    """Default: the server's, since some models accept no other; but 0.2 on port 11434, where Ollama would force 1."""
    response_format: Annotated[Literal["json_schema", "json_object", "none"], AnyCase] = "json_schema"
    """How the endpoint is asked for JSON. For a server without json_schema, use json_object or none."""
    reply_tokens: int | None = Field(None, ge=1, examples=[4000])
    """The longest reply, thinking included. Default: the server's."""
    reply_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """OpenAI's reasoning models need max_completion_tokens."""

    @property
    def is_set(self) -> bool:
        return bool(self.agent or self.base_url or self.command)

    @property
    def temperature_sent(self) -> float | None:
        # It is above 0, so that a second try can differ from the first.
        return 0.2 if self.temperature is None and ":11434/" in f"{self.base_url}/" else self.temperature

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if self.command and (self.base_url or self.rem_model):
            raise ValueError("command cannot be combined with base_url or rem_model")
        if not self.command and bool(self.base_url) != bool(self.model):
            raise ValueError("base_url and model are both needed; there is no default endpoint")
        return self


class Skeptic(Table):
    """The checks on rewritten memories in `dreamd compare`."""

    nli: bool = False
    """Also test entailment with a local model. Needs the extra `nli`."""


class Diary(Table):
    """How the chat model writes its reflection on each day."""

    language: str | None = Field(None, max_length=50, examples=["German"])
    """Default: the language of the day's talk."""
    instructions: str | None = Field(None, max_length=1000, examples=["Mention open questions."])


class Database(Table):
    """Postgres with pgvector."""

    url: SecretStr | None = Field(None, examples=["postgresql://dreamd@localhost/dreamd"])
    """Default: an embedded server in dreamd's home."""
    password: SecretStr | None = Field(None, examples=["your-password"])
    """Replaces any password in the URL."""

    @field_validator("url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("must start with postgresql://")
        return url


class Cluster(Table):
    """Many hosts on one external database. See docs/cluster.md."""

    enabled: bool = False
    """`dreamd run` leaves light, REM, dreams and lifts to `dreamd worker`. A change needs a restart."""
    files: bool = True
    """Whether this host keeps MEMORY.md, DREAMS.md, skills and targets. A worker never does."""
    poll_seconds: float = Field(2, ge=0.05, le=60)
    """How often an idle worker or scheduler looks for work. This holds on one host too."""
    stalled_seconds: float = Field(60, ge=1, le=3600)
    """A worker that is silent for this long loses its job. Give every host the same value."""


class Embedding(Table):
    """The model that turns text into vectors. After changing it, run `dreamd reembed`."""

    base_url: HttpAddress | None = Field(None, examples=["http://127.0.0.1:11434/v1"])
    """An OpenAI-compatible endpoint. Default: the local model, downloaded on first use."""
    model: str = Field(LOCAL_MODEL, min_length=1)
    """The endpoint's name for the model."""
    api_key: SecretStr | None = Field(None, examples=["your-key"])
    """Sent to base_url only. OPENAI_API_KEY is never used."""
    timeout_seconds: float = Field(60, gt=0, le=3600)
    """The longest wait for one request."""
    batch_size: int = Field(32, ge=1, le=2048)
    """The most texts in one request."""
    longest_characters: int = Field(2000, ge=100)
    """The endpoint gets only this much of a text. 500 suits a model that takes 512 tokens."""
    query_prefix: Prefix = Field("", examples=["search_query: "])
    """Put before each question, for a model that was trained so. Default: none."""
    document_prefix: Prefix = Field("", examples=["search_document: "])
    """Put before every other text. Default: none. After changing it, run `dreamd reembed`."""
    same_above: float = Field(0.85, gt=0, le=1)
    """Cosine from which statements are joined if their words agree. For another model, run `dreamd calibrate`."""
    related_above: float = Field(0.55, gt=0, le=1)
    """Cosine from which two memories are linked."""
    insight_above: float = Field(0.6, gt=0, le=1)
    """Cosine from which a model's new line waits in the inbox, as a possible paraphrase of one that you took out."""
    relevant_above: float = Field(0.25, gt=0, le=1)
    """Cosine from which recall returns a text that shares no word with the query."""

    @model_validator(mode="after")
    def _names_a_model_that_exists(self) -> Self:
        if self.base_url is None and self.model != LOCAL_MODEL:
            raise ValueError(f"the only local model is {LOCAL_MODEL}; set base_url for any other")
        if self.base_url is not None and "model" not in self.model_fields_set:
            raise ValueError("base_url needs a model")
        if self.base_url is None and (self.query_prefix or self.document_prefix):
            raise ValueError("the local model takes no prefix; set base_url for one that does")
        return self


class Memory(Table):
    """What is kept, and how much of it goes into MEMORY.md."""

    slots: int = Field(40, ge=1, le=180)
    """Lines of memory in MEMORY.md and `dreamd context`."""
    rule_slots: int = Field(12, ge=0, le=180)
    """How many of the slots nothing can take from rules."""
    fade_days: float = Field(30, gt=0, le=36_500)
    """An episodic memory fades after this long without being said again or recalled."""


class Recall(Table):
    """How `dreamd recall` orders what it finds."""

    rerank: bool = False
    """Let a local cross-encoder read the best 30 again. It is far slower, and needs the extra `nli`."""


class Hooks(Table):
    """What the agents' hooks do, besides loading the memory when a session starts."""

    prompt: bool = False
    """Add to a prompt up to three memories that the session has not seen. About a third miss its subject."""


class Replay(Table):
    """The cases that every dream must not make worse."""

    most_cases: int = Field(200, ge=0, le=10_000)
    """The most cases that a dream replays in a scope: your own first, then the newest. 0 switches the gate off."""


class Tuning(Table):
    """Experiments on a rule's wording."""

    command: list[str] = Field([], examples=[["my-agent", "--no-tools"]])
    """Your agent, which only `dreamd tune` runs: it gets memory and a case's question on stdin, and prints its answer.
    See docs/correcting.md. Default: the chat model."""
    timeout_seconds: float = Field(300, gt=0, le=86_400)
    """The longest wait for one run of the command."""
    tries: int = Field(3, ge=2, le=100)
    """How often each case is asked with each wording."""
    least_cases: int = Field(3, ge=1)
    """With fewer of your own cases, no rule is changed."""
    most_cases: int = Field(10, ge=1)


class Affect(Table):
    """Named values from 0 to 1 that an agent reports. Corrections and thumbs down raise `frustration`."""

    half_life_hours: float = Field(6, gt=0, le=100_000)
    """How quickly REM lets them decay."""
    threshold: float = Field(0.8, gt=0, le=1)
    """REM runs early when a value reaches this."""
    thresholds: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    """Thresholds for single values, as in {frustration = 0.6}."""
    focus_hours: float = Field(12, gt=0, le=100_000)
    """REM clears the focus notes older than this, and all of them after a value has reached its threshold."""


class Retention(Table):
    """How long records are kept. Evidence, the ledger and runs that changed memory are never dropped."""

    run_days: float = Field(90, gt=0, le=36_500)
    """How long runs that changed nothing are kept."""
    diary_entries: int = Field(60, ge=1, le=100_000)
    """The newest entries in DREAMS.md. `dreamd diary` still has the rest."""
    backups: int = Field(7, ge=1)
    """The newest files that `dreamd backup` has put in dreamd's home."""


class Http(Table):
    """The service's pages, API, MCP, health checks and metrics. A change to the first three keys needs a restart."""

    enabled: bool = True
    host: str = "127.0.0.1"
    port: int = Field(8437, ge=1, le=65_535)
    names: list[Annotated[str, AnyCase]] = Field([], examples=[["dreamd.example.org"]])
    """Host names by which it is reached, besides localhost and IP addresses."""
    token: SecretStr | None = Field(None, min_length=32, examples=["a-secret-of-32-characters-or-more"])
    """Reaches every scope. Default: the one that dreamd writes to the file `token` in its home."""
    requests_per_minute: int = Field(1200, ge=1)
    """The most requests with each token."""


class Notify(Table):
    """Who is told, in JSON and without memory text, when a dream ends or something fails."""

    command: list[str] = Field([], examples=[["logger", "-t", "dreamd"]])
    """Run without a shell, with the JSON on its standard input."""
    webhook: SecretStr | None = Field(None, examples=["https://example.org/hook"])
    """Gets the JSON in a POST."""
    timeout_seconds: float = Field(10, gt=0, le=60)

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url


class Doctor(Table):
    """What `dreamd doctor` takes for normal."""

    known_hosts: list[str] = Field([], examples=[["laptop", "server"]])
    """Other hosts that are meant to write to this store."""
    starved_days: float = Field(7, gt=0, le=36_500)
    """Warn when the newest message read is older than this."""


class Log(Table):
    """Logs go to stderr. They hold no secrets and no memory text."""

    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] | None = Field(None, examples=["info"])
    """One of debug, info, warning and error. Default: info for the service, warning for other commands."""
    format: Annotated[Literal["text", "json"], AnyCase] = "text"
    """Either text or json."""


class Settings(Table):
    """dreamd's settings. All are optional; the values shown are the defaults unless a comment says otherwise."""

    enabled: bool = True
    """False pauses the service and `dream --if-due`. Nothing is read or dreamed, except by hand."""
    timezone: ZoneName | None = Field(None, examples=["Europe/Berlin"])
    """The zone for the schedule, the diary's dates and which day "yesterday" was. Default: the host's."""
    review: Annotated[Literal["risky", "all"], AnyCase] = "risky"
    """Which of a dream's proposals wait in `dreamd inbox`: risky or all."""
    trust_edits: bool = False
    """Apply edits to MEMORY.md without asking. Agents and stale editor buffers write there too."""
    source: list[Source] = []
    project: list[Project] = []
    target: list[Target] = []
    tidy: list[Tidy] = []
    schedule: Schedule = Schedule()
    gates: Gates = Gates()
    budget: Budget = Budget()
    chat: Chat = Chat()
    skeptic: Skeptic = Skeptic()
    diary: Diary = Diary()
    database: Database = Database()
    cluster: Cluster = Cluster()
    embedding: Embedding = Embedding()
    memory: Memory = Memory()
    recall: Recall = Recall()
    hooks: Hooks = Hooks()
    replay: Replay = Replay()
    tuning: Tuning = Tuning()
    affect: Affect = Affect()
    retention: Retention = Retention()
    http: Http = Http()
    notify: Notify = Notify()
    doctor: Doctor = Doctor()
    log: Log = Log()
    _fingerprint: str = "defaults"

    @field_validator("cluster")
    @classmethod
    def _has_a_shared_database(cls, cluster: Cluster, info: ValidationInfo) -> Cluster:
        if cluster.enabled and "database" in info.data and not info.data["database"].url:
            raise ValueError(
                "needs an external Postgres, since other hosts cannot reach the embedded one; set database.url"
            )
        return cluster

    def model_post_init(self, context: dict[str, str] | None, /) -> None:
        self._fingerprint = (context or {}).get("fingerprint", self._fingerprint)

    @property
    def fingerprint(self) -> str:
        """Identifies the file and the environment from which these settings were read."""
        return self._fingerprint

    @property
    def keeps_files(self) -> bool:
        return self.cluster.files or not self.cluster.enabled

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else host_zone()


def tables() -> dict[str, type[Table]]:
    """Returns the schema of each [table] and [[table]], by name."""
    return {
        name: kind
        for name, field in Settings.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, Table)
    }


def example_config() -> str:
    """Returns a config file with every setting, its docstring and its default."""
    lines = [*_comment(Settings.__doc__), *_comment(_EXAMPLE_PREFACE), "", *_keys(Settings)]
    for name, table in tables().items():
        repeated = get_origin(Settings.model_fields[name].annotation) is list
        lines += ["", *_comment(table.__doc__), f"#[[{name}]]" if repeated else f"[{name}]", *_keys(table)]
    return "\n".join(lines) + "\n"


def _keys(table: type[Table]) -> Iterator[str]:
    for name, field in table.model_fields.items():
        if table is not Settings or name not in tables():
            yield from _comment(field.description)
            yield f"#{name} = {json.dumps(field.examples[0] if field.examples else field.default)}"


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 110, initial_indent="# ", subsequent_indent="# ")


if __name__ == "__main__":
    print(example_config(), end="")
