"""Reaches a chat model at an OpenAI-compatible endpoint."""

import re
from collections.abc import Mapping

from pydantic import BaseModel

from dreamd.config.schema import Chat
from dreamd.models.backends import (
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
from dreamd.models.http import (
    NoAnswerError,
    NoConnectionError,
    Server,
    TimedOutError,
    reason_in,
    shown_address,
    wait_in,
)

_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.I)
_FILTERED = re.compile(r"content_filter|content_policy|(input|prompt) was flagged", re.I)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|request too large|`inputs` tokens", re.I)
# Not every server answers these with 401 and 404.
_WRONG_KEY = re.compile(r"(invalid|incorrect|valid)[ _]api[ _]key|api key (not valid|expired)", re.I)
_WRONG_MODEL = re.compile(r"model[ _]not[ _](found|exist)|(invalid|not a valid|unknown) model", re.I)
# Each parameter has the words by which a server rejects it, and the remedy.
_PARAMETERS = {
    "response_format": (
        r"response[_ ]format|json[_ ](schema|object|mode)|structured output",
        'set chat.response_format to one that it takes: "json_schema", "json_object" or "none"',
    ),
    "max_tokens": ("max_tokens", "check chat.reply_tokens_field and chat.reply_tokens"),
    "max_completion_tokens": ("max_(completion_)?tokens", "check chat.reply_tokens_field and chat.reply_tokens"),
    "temperature": ("temperature", "check chat.temperature"),
}


class _Message(BaseModel):
    content: object = None
    refusal: object = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: object = None
    error: object = None


class _Usage(BaseModel):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None


class _ChatReply(BaseModel):
    """Holds the fields that dreamd reads. Servers leave out any of them."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: object = None


class Endpoint:
    """Makes one request a call. `ChatModel` does the retries, so that each counts against the budget."""

    def __init__(self, settings: Chat) -> None:
        self._settings = settings
        self._server = Server(settings.base_url, settings.api_key)
        self._name = f"the chat endpoint {shown_address(settings.base_url)}"

    def complete(self, request: Request) -> Completion:
        # OpenAI and DeepSeek refuse json_object unless the prompt has the word.
        demand = "\nReply in JSON." if self._settings.response_format == "json_object" else ""
        messages = [
            {"role": "system", "content": request.instructions + demand},
            {"role": "user", "content": request.material},
        ]
        body = {"model": request.model, "messages": messages, **self._parameters(request)}
        try:
            answer = self._server.post("chat/completions", body, request.timeout)
        except NoConnectionError as error:
            raise UnreachableError(f"{self._name} cannot be reached{self._reason(str(error), request)}") from None
        except TimedOutError:
            raise SlowReplyError(f"{self._name} did not answer within {request.timeout:.0f} s") from None
        except NoAnswerError:
            raise OutageError(f"{self._name} hung up without an answer") from None
        if not answer.succeeded:
            raise self._failure(answer.status, answer.error, answer.headers, request)
        try:
            return self._read(_ChatReply.model_validate(answer.body), request)
        except (ValueError, OverflowError):
            raise OutageError(f"{self._name} answered with something other than a completion") from None

    def _parameters(self, request: Request) -> dict[str, object]:
        settings = self._settings
        formats = {
            "json_schema": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": request.schema},
            },
            "json_object": {"type": "json_object"},
        }
        parameters = {
            "response_format": formats.get(settings.response_format),
            "temperature": settings.temperature_sent,
            settings.reply_tokens_field: settings.reply_tokens,
        }
        return {name: value for name, value in parameters.items() if value is not None}

    def _read(self, reply: _ChatReply, request: Request) -> Completion:
        # A gateway that has already sent its 200 can only put the error in the body.
        for error in filter(None, [reply.error, *(choice.error for choice in reply.choices or ())]):
            raise self._failure(200, error, {}, request)
        if not reply.choices:
            raise ValueError("no choices")
        choice, usage = reply.choices[0], reply.usage or _Usage()
        counts = int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)
        if choice.finish_reason == "content_filter":
            raise RefusedError(f"{self._name} withheld the reply: content_filter", tokens=sum(counts) or None)
        if not choice.message:
            raise ValueError("no message")
        if choice.message.refusal:
            reason = self._reason(choice.message.refusal, request)
            raise RefusedError(f"the model refused{reason}", tokens=sum(counts) or None)
        finished = choice.finish_reason != "length"
        return Completion(str(choice.message.content or ""), counts[0] or None, counts[1] or None, finished)

    def _failure(self, status: int, body: object, headers: Mapping[str, str], request: Request) -> ModelError:
        fields = body if isinstance(body, dict) else {}
        reason = self._reason(body, request)
        message = f"{self._name} answered {'with an error' if status == 200 else status}{reason}"
        # The reason no longer holds the prompt, whose own words could be taken for any of these.
        clues = " ".join([reason, *(str(fields.get(name)) for name in ("code", "type", "param"))])
        code = fields.get("code") if status == 200 else status
        if code == 402 or _NO_CREDIT.search(clues):
            return UnavailableError(message)
        if _FILTERED.search(clues):
            return RefusedError(message, tokens=0)
        if code == 413 or _TOO_LONG.search(clues):
            return RefusedError(f"{message}; lower chat.context_tokens", tokens=0)
        if code in (401, 403) or _WRONG_KEY.search(clues):
            return UnavailableError(f"{message}; check chat.api_key")
        if code in (404, 405, 410) or _WRONG_MODEL.search(clues):
            return UnavailableError(f"{message}; check chat.base_url and chat.model")
        if status == 429:
            return RateLimitError(message, tokens=0, wait=wait_in(headers))
        if code == 429:
            return UnavailableError(message)
        for name in self._parameters(request):
            pattern, remedy = _PARAMETERS[name]
            if re.search(pattern, clues, re.I):
                return UnavailableError(f"{message}; {remedy}")
        if status >= 500 or status in (408, 409):
            return OutageError(message, tokens=0, wait=wait_in(headers))
        return RefusedError(message, tokens=0)

    def _reason(self, body: object, request: Request) -> str:
        reason = reason_in(body, [request.instructions, request.material], self._settings.api_key)
        return f": {reason}" if reason else ""
