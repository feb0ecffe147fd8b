"""Asks the chat model for a typed reply: within budget, validated, and paid for only once."""

import hashlib
import json
import re
import time
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from dreamd.config.schema import Chat
from dreamd.models.backends import Completion, ModelError, OutageError, Request, SlowReplyError
from dreamd.models.budget import CapReachedError, Meter
from dreamd.models.command import Command
from dreamd.models.endpoint import Endpoint
from dreamd.scopes import person_of
from dreamd.store.database import Store
from dreamd.store.tables import in_scope, replies
from dreamd.text.clean import one_line
from dreamd.text.redact import safe_line

RETRY_WAITS = (1.0, 4.0)
_LONGEST_REPLY = 200_000
_STARTS_TRIED = 50
# No tokenizer packs prose tighter, so a server that reports fewer tokens has cut the prompt.
_MOST_CHARACTERS_A_TOKEN = 6.5

ModelText = Annotated[str, AfterValidator(safe_line)]


class Reply(BaseModel):
    # Strict schemas must forbid other fields. A reply that has some anyway is still usable.
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


R = TypeVar("R", bound=Reply)


@dataclass(frozen=True)
class Prompt(Generic[R]):
    phase: str
    instructions: str
    """They describe the reply's shape too: some servers ignore the schema, or never show it to the model."""
    reply: type[R]


def estimate_tokens(text: str) -> int:
    """On the high side for English, and about right for code and for scripts without spaces."""
    return len(text.encode()) // 3 + 1


def room_for_material(settings: Chat, instructions: str) -> int:
    """In tokens. A quarter of the window is left for the reply."""
    return max(200, settings.context_tokens * 3 // 4 - estimate_tokens(instructions))


class ChatModel:
    """For one dream over one scope."""

    def __init__(self, settings: Chat, store: Store, meter: Meter, scope: str) -> None:
        self.settings, self.meter = settings, meter
        self._store, self._scope = store, scope
        self._backend = Command(settings.command) if settings.command else Endpoint(settings)

    def ask(self, prompt: Prompt[R], material: str, *, fresh: bool = False) -> R:
        model = (self.settings.rem_model if prompt.phase == "rem" else None) or self.settings.model or ""
        digest = hashlib.sha256(
            json.dumps([model, self.settings.command, prompt.instructions, material]).encode()
        ).hexdigest()
        with self._store.transaction() as connection:
            stored = connection.scalar(
                select(replies.c.reply).where(in_scope(replies, self._scope), replies.c.digest == digest)
            )
        if stored is not None and not fresh:
            return prompt.reply.model_validate(stored)
        reply = self._with_retries(prompt, model, material)
        if not fresh:
            row = {
                "person": person_of(self._scope),
                "scope": self._scope,
                "digest": digest,
                "reply": reply.model_dump(mode="json"),
            }
            with self._store.transaction() as connection:
                connection.execute(insert(replies).on_conflict_do_nothing(), row)
        return reply

    def _with_retries(self, prompt: Prompt[R], model: str, material: str) -> R:
        """An outage is tried three times, a bad reply twice, and a slow one once."""
        failures: list[ModelError] = []
        while True:
            try:
                return self._call(prompt, model, material)
            except CapReachedError as cap:
                raise CapReachedError(f"{cap} after {failures[-1]}" if failures else str(cap)) from None
            except SlowReplyError as error:
                if self.meter.seconds_left > 0.5:
                    raise
                raise CapReachedError(f"budget.deadline_seconds was reached: {error}") from None
            except ModelError as error:
                failures.append(error)
                if len(failures) > (len(RETRY_WAITS) if isinstance(error, OutageError) else 1):
                    raise
                if isinstance(error, OutageError):
                    time.sleep(max(0, min(RETRY_WAITS[len(failures) - 1], self.meter.seconds_left)))

    def _call(self, prompt: Prompt[R], model: str, material: str) -> R:
        tokens = estimate_tokens(prompt.instructions + material)
        call_id = self.meter.book(prompt.phase, tokens)
        started, usable = time.monotonic(), False
        try:
            timeout = max(0.05, min(self.settings.timeout_seconds, self.meter.seconds_left))
            completion = self._backend.complete(
                Request(model, prompt.instructions, material, prompt.reply.model_json_schema(), timeout)
            )
            tokens = (completion.prompt_tokens or tokens) + (
                completion.reply_tokens or estimate_tokens(completion.text)
            )
            _require_whole(completion, len(one_line(prompt.instructions + material)))
            reply = _parse(completion.text, prompt.reply)
            usable = True
            return reply
        finally:
            self.meter.settle(call_id, tokens, time.monotonic() - started, usable=usable)


def _require_whole(completion: Completion, prompt_characters: int) -> None:
    if completion.prompt_tokens and completion.prompt_tokens * _MOST_CHARACTERS_A_TOKEN < prompt_characters:
        raise ModelError(
            f"the server read only {completion.prompt_tokens:,} tokens of {prompt_characters:,} characters; "
            "lower chat.context_tokens to its real window"
        )
    if not completion.finished:
        raise ModelError("the model's reply was cut off; raise chat.reply_tokens or the server's window")


def _parse(text: str, reply: type[R]) -> R:
    """The first JSON object of the right shape, after any thinking and inside any fence or prose."""
    answer = text[-_LONGEST_REPLY:]
    if not answer.lstrip().startswith("{"):
        answer = re.split(r"</think(?:ing)?>", answer)[-1].partition("<think")[0]
    for _, start in zip(range(_STARTS_TRIED), re.finditer(r"\{", answer), strict=False):
        try:
            return reply.model_validate(json.JSONDecoder(strict=False).raw_decode(answer, start.start())[0])
        except (ValueError, ValidationError, RecursionError):
            continue
    raise ModelError("the model's reply was not JSON of the shape asked for")
