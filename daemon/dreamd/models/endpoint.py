"""Reaches a chat model at an OpenAI-compatible endpoint. The embedder shares the client and its error messages."""

import logging
import re
import textwrap
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from pydantic import SecretStr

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
    without_echoes,
)
from dreamd.text.redact import REDACTED, redact, safe_line

if TYPE_CHECKING:
    from openai import OpenAI
    from openai.types.chat import ChatCompletion

_CONNECT_SECONDS = 10.0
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

_LONGEST_READ, _LONGEST_SHOWN = 1000, 240
# This is about three English words, or six Chinese characters. Shorter runs are shared by chance.
_ECHO_BYTES = 16


class Endpoint:
    def __init__(self, settings: Chat) -> None:
        self._settings = settings
        self._name = f"the chat endpoint {shown_address(settings.base_url)}"

    def complete(self, request: Request) -> Completion:
        import httpx2
        import openai

        # OpenAI and DeepSeek refuse json_object unless the prompt has the word.
        demand = "\nReply in JSON." if self._settings.response_format == "json_object" else ""
        try:
            reply = self._client.chat.completions.create(
                model=request.model,
                messages=[
                    {"role": "system", "content": request.instructions + demand},
                    {"role": "user", "content": request.material},
                ],
                # Connecting gets half of the time at most, so that a host that is away is not taken for a slow model.
                timeout=openai.Timeout(request.timeout, connect=min(request.timeout / 2, _CONNECT_SECONDS)),
                extra_body=self._parameters(request),
            )
            return self._read(reply, request)
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                cause = self._reason(str(error.__cause__), request)
                raise UnreachableError(f"{self._name} cannot be reached{cause}") from None
            if isinstance(error, openai.APITimeoutError):
                raise SlowReplyError(f"{self._name} did not answer within {request.timeout:.0f} s") from None
            raise OutageError(f"{self._name} hung up without an answer") from None
        except openai.APIStatusError as error:
            raise self._failure(error.status_code, error.body, error.response.headers, request) from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError, LookupError):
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

    def _read(self, reply: "ChatCompletion", request: Request) -> Completion:
        # A gateway that has already sent its 200 can only put the error in the body.
        for part in (reply, *(reply.choices or ())):
            if error := getattr(part, "error", None):
                raise self._failure(200, error, {}, request)
        choice, usage = reply.choices[0], reply.usage
        counts = (int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)) if usage else (0, 0)
        if choice.finish_reason == "content_filter":
            raise RefusedError(f"{self._name} withheld the reply: content_filter", tokens=sum(counts) or None)
        if choice.message.refusal:
            reason = self._reason(choice.message.refusal, request)
            raise RefusedError(f"the model refused{reason}", tokens=sum(counts) or None)
        finished = choice.finish_reason != "length"
        return Completion(str(choice.message.content or ""), counts[0] or None, counts[1] or None, finished)

    def _failure(self, status: int, body: object, headers: Mapping[str, str], request: Request) -> ModelError:
        fields: dict[str, Any] = body if isinstance(body, dict) else {}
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
            return RateLimitError(message, tokens=0, wait=_wait_in(headers))
        if code == 429:
            return UnavailableError(message)
        for name in self._parameters(request):
            pattern, remedy = _PARAMETERS[name]
            if re.search(pattern, clues, re.I):
                return UnavailableError(f"{message}; {remedy}")
        if status >= 500 or status in (408, 409):
            return OutageError(message, tokens=0, wait=_wait_in(headers))
        return RefusedError(message, tokens=0)

    def _reason(self, body: object, request: Request) -> str:
        reason = reason_in(body, [request.instructions, request.material], self._settings.api_key)
        return f": {reason}" if reason else ""

    @cached_property
    def _client(self) -> "OpenAI":
        # Retries are dreamd's own, so that each counts against the budget.
        return openai_client(self._settings.base_url, self._settings.api_key, self._settings.timeout_seconds, retries=0)


def _wait_in(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that the server asks to wait. Azure gives milliseconds, and others may give a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def openai_client(base_url: str | None, key: SecretStr | None, timeout: float, retries: int = 2) -> "OpenAI":
    """Returns a client that is set up by dreamd's settings and by nothing else."""
    from openai import Omit, OpenAI

    # The client would put its path after the query. Azure's portal gives the URL with that path already in it.
    address, _, query = (base_url or "").partition("?")
    parameters, secret = dict(parse_qsl(query)), (key and key.get_secret_value()) or "none"
    azure = {"api-key": secret} if "api-version" in parameters else {}

    class Client(OpenAI):
        @property
        def default_headers(self) -> dict[str, str | Omit]:
            """Replaces the inherited headers, which come from OPENAI_* variables meant for another server."""
            kind = "application/json"
            return {"Accept": kind, "Content-Type": kind, "User-Agent": self.user_agent, **azure}

    # The import obeys OPENAI_LOG.
    logging.getLogger("openai").setLevel(logging.WARNING)
    return Client(
        base_url=re.sub(r"/(chat/completions|embeddings)/?$", "", address) if azure else address,
        api_key=secret,
        default_query=parameters,
        timeout=timeout,
        max_retries=retries,
    )


def shown_address(base_url: str | None) -> str:
    """Returns the address without its query, in which some gateways take their key."""
    return redact((base_url or "").partition("?")[0])


def reason_in(body: object, sent: Sequence[str], key: SecretStr | None) -> str:
    """Returns the server's reason as one short line, without the key and the texts sent, which servers repeat."""
    message = _message(body)
    if key and key.get_secret_value():
        message = message.replace(key.get_secret_value(), REDACTED)
    line = without_echoes(safe_line(message)[:_LONGEST_READ], sent, _ECHO_BYTES)
    return (textwrap.wrap(line, _LONGEST_SHOWN) or [""])[0].rstrip(".")


def _message(body: object) -> str:
    """Finds the message in an error's body, where servers nest it in several ways. An HTML page holds none."""
    if isinstance(body, list):
        return _message(body[0]) if body else ""
    if isinstance(body, dict):
        found = (_message(body.get(name)) for name in ("error", "message", "detail", "msg", "code"))
        return next(filter(None, found), "")
    return body if isinstance(body, str) and not body.lstrip().startswith("<") else ""
