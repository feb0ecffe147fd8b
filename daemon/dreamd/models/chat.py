"""Asks the chat model for a typed reply: within budget, validated, and paid for only once."""

import hashlib
import json
import re
import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Any, Generic, TypeVar
from unicodedata import east_asian_width

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from dreamd.config.schema import Budget, Chat
from dreamd.errors import DreamdError
from dreamd.models.backends import (
    Backend,
    Completion,
    ModelError,
    OutageError,
    RateLimitError,
    RefusedError,
    Request,
    SlowReplyError,
    UnavailableError,
    UnreachableError,
)
from dreamd.models.command import Command
from dreamd.models.endpoint import Endpoint
from dreamd.store.calls import Spend, book_call, cancel_call, load_reply, save_reply, settle_call, spend_since
from dreamd.store.database import Store
from dreamd.text.clean import one_line
from dreamd.text.redact import safe_line

# The rest of the deadline is for committing what the calls brought.
_SHARE_OF_DEADLINE = 0.85
RETRY_WAITS = (1.0, 4.0)
_LONGEST_REPLY = 200_000
_STARTS_TRIED = 50
_PROMPT_PADDING = "\nReply with the JSON object and with nothing else."

ModelText = Annotated[str, AfterValidator(safe_line)]
# Tokenizers seldom pack more characters into a token. The wide ones are Chinese, Japanese and Korean.
_MOST_NARROW, _MOST_WIDE = 6.5, 2.2
# Ollama cuts to its window or to half of it, give or take a few tokens: 4,095, 4,096 and 2,050 are usual.
_WINDOW_STEP, _AROUND_A_WINDOW = 1024, range(-1, 4)


class CapReachedError(DreamdError):
    pass


class Meter:
    """Counts what one dream over one scope spends. The daily caps are a person's, over the last 24 hours."""

    def __init__(self, store: Store, caps: Budget, scope: str, now: datetime) -> None:
        self.spend = Spend()
        self._store, self._caps, self._scope, self._now = store, caps, scope, now
        self._ends = time.monotonic() + caps.deadline_seconds * _SHARE_OF_DEADLINE

    @property
    def seconds_left(self) -> float:
        return self._ends - time.monotonic()

    def require_room(self, calls_needed: int, tokens: int, seconds: float) -> None:
        """Raises if so much more work would run into a cap."""
        caps, spend = self._caps, self.spend
        with self._store.transaction() as connection:
            day = spend_since(connection, self._now - timedelta(days=1), self._scope, "person")
        reached = {
            "calls": spend.calls + calls_needed > caps.calls,
            "tokens": spend.tokens + tokens > caps.tokens,
            "deadline_seconds": self.seconds_left <= seconds + 0.05,
            "daily_calls": day.calls + calls_needed > caps.daily_calls,
            "daily_tokens": day.tokens + tokens > caps.daily_tokens,
            "daily_seconds": day.seconds + seconds >= caps.daily_seconds,
        }
        for name in filter(reached.get, reached):
            raise CapReachedError(f"budget.{name} = {getattr(caps, name):g} was reached")

    def book(self, phase: str, tokens: int) -> int:
        self.require_room(1, tokens, 0)
        with self._store.transaction() as connection:
            call_id = book_call(connection, self._scope, phase, tokens, self._now)
        self.spend.calls += 1
        return call_id

    def settle(self, call_id: int, tokens: int, seconds: float, *, usable: bool) -> None:
        self.spend.answered += usable
        self.spend.tokens += tokens
        self.spend.seconds += seconds
        with self._store.transaction() as connection:
            settle_call(connection, self._scope, call_id, tokens, seconds, usable=usable)

    def cancel(self, call_id: int) -> None:
        """Takes back the booking of a call that never reached the model."""
        self.spend.calls -= 1
        with self._store.transaction() as connection:
            cancel_call(connection, self._scope, call_id)


class Reply(BaseModel):
    # Strict schemas must forbid other fields. A reply that has some anyway is still usable.
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


R = TypeVar("R", bound=Reply)


@dataclass(frozen=True)
class Prompt(Generic[R]):
    phase: str
    instructions: str
    """The instructions describe the reply's shape too: some servers ignore the schema, or hide it from the model."""
    reply: type[R]


def estimate_tokens(text: str) -> int:
    """Returns a count that is high for English, and about right for code and for scripts without spaces."""
    return len(text.encode()) // 3 + 1


def room_for_material(settings: Chat, instructions: str) -> int:
    """Returns the tokens that a prompt has for its material. A quarter of the window is left for the reply."""
    return max(200, settings.context_tokens * 3 // 4 - estimate_tokens(instructions))


class _SuspectCountError(Exception):
    """The server's count of the prompt's tokens suggests that it cut the prompt."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens


class ChatModel:
    """Asks one model, for one dream over one scope."""

    def __init__(self, settings: Chat, store: Store, meter: Meter, scope: str, backend: Backend | None = None) -> None:
        self.settings, self.meter = settings, meter
        self._store, self._scope = store, scope
        self._backend = backend or (Command(settings.command) if settings.command else Endpoint(settings))

    def ask(self, prompt: Prompt[R], material: str, *, fresh: bool = False) -> R:
        """Returns the reply, which is stored and used again for the same prompt unless `fresh` is set."""
        model = (self.settings.rem_model if prompt.phase == "rem" else None) or self.settings.model or ""
        digest = hashlib.sha256(
            json.dumps([model, self.settings.command, prompt.instructions, material]).encode()
        ).hexdigest()
        with self._store.transaction() as connection:
            stored = load_reply(connection, self._scope, digest)
        if stored is not None and not fresh:
            return prompt.reply.model_validate(stored)
        return self._with_retries(prompt, model, material, None if fresh else digest)

    def _with_retries(self, prompt: Prompt[R], model: str, material: str, digest: str | None) -> R:
        """Tries three times in an outage, twice after a bad reply, and once if the model is slow or refuses."""
        failures: list[ModelError] = []
        suspect_count = None
        while True:
            try:
                return self._call(prompt, model, material, digest, suspect_count)
            except _SuspectCountError as count:
                # Only a server that cuts gives a longer prompt no more tokens.
                prompt = replace(prompt, instructions=prompt.instructions + _PROMPT_PADDING)
                suspect_count = count.tokens
            except CapReachedError as cap:
                raise CapReachedError(f"{cap} after {failures[-1]}" if failures else str(cap)) from None
            except SlowReplyError as error:
                if self.meter.seconds_left > 0.5:
                    raise
                raise CapReachedError(f"budget.deadline_seconds was reached: {error}") from None
            except (RefusedError, UnavailableError):
                raise
            except OutageError as error:
                failures.append(error)
                time.sleep(self._wait_after(error, len(failures)))
            except ModelError as error:
                failures.append(error)
                if len(failures) > 1:
                    raise

    def _wait_after(self, outage: OutageError, tries: int) -> float:
        """Returns the seconds until the next try, or raises if there is to be none."""
        if outage.wait is not None and outage.wait > self.meter.seconds_left:
            raise UnavailableError(f"{outage}; it asks for a wait of {outage.wait:,.0f} s, which is past the deadline")
        if tries > len(RETRY_WAITS):
            raise UnavailableError(str(outage)) if isinstance(outage, UnreachableError | RateLimitError) else outage
        return max(0, min(RETRY_WAITS[tries - 1], self.meter.seconds_left)) if outage.wait is None else outage.wait

    def _call(self, prompt: Prompt[R], model: str, material: str, digest: str | None, suspect_count: int | None) -> R:
        """Makes one call. A usable reply is stored under the digest first of all, since until then a kill loses it."""
        tokens = estimate_tokens(prompt.instructions + material)
        call_id = self.meter.book(prompt.phase, tokens)
        started, reached, usable = time.monotonic(), True, False
        try:
            timeout = max(0.05, min(self.settings.timeout_seconds, self.meter.seconds_left))
            completion = self._backend.complete(
                Request(model, prompt.instructions, material, prompt.reply.model_json_schema(), timeout)
            )
            tokens = (completion.prompt_tokens or tokens) + (
                completion.reply_tokens or estimate_tokens(completion.text)
            )
            self._require_whole(completion, prompt.instructions + material, suspect_count)
            reply = _parse(completion.text, prompt.reply)
            usable = True
            if digest:
                with self._store.transaction() as connection:
                    save_reply(connection, self._scope, digest, reply.model_dump(mode="json"))
            return reply
        except ModelError as error:
            tokens = tokens if error.tokens is None else error.tokens
            reached = not isinstance(error, UnreachableError)
            raise
        finally:
            if reached:
                self.meter.settle(call_id, tokens, time.monotonic() - started, usable=usable)
            else:
                self.meter.cancel(call_id)

    def _require_whole(self, completion: Completion, prompt: str, suspect_count: int | None) -> None:
        """Raises if the prompt or the reply was cut. `suspect_count` is that of a shorter form of the prompt."""
        # A program's count may leave out what it had cached.
        if isinstance(self._backend, Endpoint) and (read := completion.prompt_tokens):
            if suspect_count is None and may_be_cut(prompt, read):
                raise _SuspectCountError(read)
            if suspect_count is not None and read <= suspect_count:
                raise RefusedError(
                    f"the server read only {read:,} tokens of {len(prompt):,} characters; "
                    "lower chat.context_tokens to its real window"
                )
        if not completion.finished:
            raise ModelError("the model's reply was cut off; raise chat.reply_tokens or the server's window")


def _parse(text: str, reply: type[R]) -> R:
    """Returns the first JSON object of the right shape, after any thinking and inside any fence or prose."""
    answer = text[-_LONGEST_REPLY:]
    if not answer.lstrip().startswith("{"):
        answer = re.split(r"</think(?:ing)?>", answer)[-1].partition("<think")[0]
    for _, start in zip(range(_STARTS_TRIED), re.finditer(r"\{", answer), strict=False):
        try:
            return reply.model_validate(json.JSONDecoder(strict=False).raw_decode(answer, start.start())[0])
        except (ValueError, ValidationError, RecursionError):
            continue
    raise ModelError("the model's reply was not JSON of the shape asked for")


def _strict(schema: dict[str, Any]) -> None:
    schema |= {"additionalProperties": False, "required": list(schema["properties"])}
    for field in schema["properties"].values():
        field.pop("default", None)


class SparseReply(Reply):
    """A reply that may leave out its empty fields."""

    # A strict schema must require every field, while a model that is held to no schema leaves the empty ones out.
    model_config = ConfigDict(json_schema_extra=_strict, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _is_of_this_shape(cls, given: Any) -> Any:
        """Refuses an answer of another shape, which would pass for one that has nothing to say."""
        if not isinstance(given, dict):
            return given
        first = next(iter(cls.model_fields))
        foreign = any(value for name, value in given.items() if name not in cls.model_fields)
        if first not in given and (foreign or given.keys().isdisjoint(cls.model_fields)):
            raise ValueError(f"it has no {first}")
        return {name: value for name, value in given.items() if value is not None}


def may_be_cut(prompt: str, tokens: int) -> bool:
    """Tells whether the server's count is that of a usual window, or too low for the prompt.

    Tokenizers differ twofold on other scripts than Latin, so the ratio alone would miss a cut to half.
    """
    if tokens > _WINDOW_STEP / 2 and any((tokens - off) % _WINDOW_STEP == 0 for off in _AROUND_A_WINDOW):
        return True
    text = one_line(prompt)
    wide = sum(east_asian_width(character) in "WF" for character in text)
    return tokens < wide / _MOST_WIDE + (len(text) - wide) / _MOST_NARROW
