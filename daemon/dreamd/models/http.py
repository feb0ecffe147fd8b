"""Posts JSON to an OpenAI-compatible server, and reads its errors. The chat model and the embedder share this."""

import json
import re
import textwrap
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import parse_qsl

from pydantic import SecretStr

from dreamd import __version__
from dreamd.models.backends import without_echoes
from dreamd.text.redact import REDACTED, redact, safe_line

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10.0
_LONGEST_READ, _LONGEST_SHOWN = 1000, 240
# This is about three English words, or six Chinese characters. Shorter runs are shared by chance.
_ECHO_BYTES = 16


class NoAnswerError(Exception):
    """The server hung up, or one of the subclasses applies."""


class NoConnectionError(NoAnswerError):
    """The request never reached the server. The message says why."""


class TimedOutError(NoAnswerError):
    """The server took the request, and did not answer in time."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: object
    """The parsed JSON, or else the text."""

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def error(self) -> object:
        """Returns the part of a failure's body that describes it."""
        return self.body.get("error", self.body) if isinstance(self.body, dict) else self.body


class Server:
    """Takes its address and key from dreamd's settings alone, and proxies and certificates from the environment."""

    def __init__(self, base_url: str | None, key: SecretStr | None) -> None:
        address, _, query = (base_url or "").partition("?")
        self._parameters = dict(parse_qsl(query))
        secret = (key and key.get_secret_value()) or "none"
        self._headers = {"Authorization": f"Bearer {secret}"}
        if "api-version" in self._parameters:
            self._headers["api-key"] = secret
            # Azure's portal gives the URL with the path already in it.
            address = re.sub(r"/(chat/completions|embeddings)/?$", "", address)
        self._address = address.rstrip("/")

    def post(self, path: Literal["chat/completions", "embeddings"], body: object, timeout: float) -> Answer:
        """Makes one request, and returns the answer whatever its status."""
        import httpx2

        try:
            response = self._client.post(
                f"{self._address}/{path}",
                params=self._parameters,
                headers=self._headers,
                json=body,
                # Connecting gets half of the time at most, so that a host that is away is not taken for a slow model.
                timeout=httpx2.Timeout(timeout, connect=min(timeout / 2, _CONNECT_SECONDS)),
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL) as error:
            raise NoConnectionError(str(error)) from None
        except (httpx2.LocalProtocolError, UnicodeError):
            # The error's own message would quote the key.
            raise NoConnectionError("the key or the address holds a character that HTTP does not allow") from None
        except httpx2.TimeoutException:
            raise TimedOutError from None
        except httpx2.RequestError:
            raise NoAnswerError from None
        try:
            return Answer(response.status_code, response.headers, json.loads(response.content))
        except (ValueError, RecursionError):
            return Answer(response.status_code, response.headers, response.text)

    @cached_property
    def _client(self) -> "httpx2.Client":
        import httpx2

        try:
            client = httpx2.Client(
                headers={"Accept": "application/json", "User-Agent": f"dreamd/{__version__}"},
                follow_redirects=True,
                event_hooks={"request": [_keep_keys_together]},
            )
        except (ImportError, OSError, ValueError) as error:
            raise NoConnectionError(f"check the proxy and certificate variables: {error}") from None
        weakref.finalize(self, client.close)
        return client


def _keep_keys_together(request: "httpx2.Request") -> None:
    """Drops Azure's header on a redirect to another server, as the library does with Authorization."""
    if "Authorization" not in request.headers:
        request.headers.pop("api-key", None)


def wait_in(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that the server asks to wait. Azure gives milliseconds, and others may give a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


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
