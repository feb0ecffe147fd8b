"""The OpenAI client, set up by dreamd's settings and by nothing else."""

import json
import logging
import re
import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from pydantic import SecretStr

from dreamd.text.clean import one_line
from dreamd.text.redact import REDACTED, redact, safe_line

_LONGEST_READ, _LONGEST_SHOWN = 1000, 240
# About three English words, or six Chinese characters. Shorter runs are shared by chance.
_ECHO_BYTES = 16
_QUOTED = re.compile(r"""(?<!\w)['"`“‘「]([^'"`”’」]{3,})['"`”’」]""")
_PARAMETERS = ("temperature", "max_tokens", "max_completion_tokens", "response_format", "json_schema", "json_object")


if TYPE_CHECKING:
    from openai import OpenAI


def openai_client(base_url: str | None, key: SecretStr | None, timeout: float, retries: int = 2) -> "OpenAI":
    from openai import Omit, OpenAI

    # The client would put its path after the query. Azure's portal gives the URL with that path already in it.
    address, _, query = (base_url or "").partition("?")
    parameters, secret = dict(parse_qsl(query)), (key and key.get_secret_value()) or "none"
    azure = {"api-key": secret} if "api-version" in parameters else {}

    class Client(OpenAI):
        @property
        def default_headers(self) -> dict[str, str | Omit]:
            """The inherited ones come from OPENAI_* variables, which are meant for another server."""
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
    """The query is left out, because some gateways take their key there."""
    return redact((base_url or "").partition("?")[0])


def reason_in(body: object, sent: Sequence[str], key: SecretStr | None) -> str:
    """One short line, or none. Servers repeat the key and what they were sent, so both are taken out."""
    message = _message(body)
    if key and key.get_secret_value():
        message = message.replace(key.get_secret_value(), REDACTED)
    line = _without_echoes(safe_line(message)[:_LONGEST_READ], sent)
    return (textwrap.wrap(line, _LONGEST_SHOWN) or [""])[0].rstrip(".")


def _message(body: object) -> str:
    """Servers nest it in several ways. A proxy's error page holds none."""
    if isinstance(body, list):
        return _message(body[0]) if body else ""
    if isinstance(body, dict):
        found = (_message(body.get(name)) for name in ("error", "message", "detail", "msg", "code"))
        return next(filter(None, found), "")
    return body if isinstance(body, str) and not body.lstrip().startswith("<") else ""


def _without_echoes(line: str, sent: Sequence[str]) -> str:
    forms = {form for text in sent for form in (one_line(text), json.dumps(text)[1:-1], repr(text)[1:-1])}
    known = "\n".join(forms).lower()
    echoes = [match.span(1) for match in _QUOTED.finditer(line) if match[1].lower() in known]
    for form in forms:
        if len(form.encode()) < _ECHO_BYTES:
            echoes += [match.span() for match in re.finditer(rf"(?<![a-z]){re.escape(form)}(?![a-z])", line, re.I)]
    for start in range(len(line)):
        run = line[start : start + _ECHO_BYTES].encode()[: _ECHO_BYTES + 2]
        if len(run) >= _ECHO_BYTES and (text := run.decode(errors="ignore")).lower() in known:
            echoes.append((start, start + len(text)))
    hidden = {place for span in echoes for place in range(*span)}
    parts = []
    for is_echo, places in groupby(range(len(line)), hidden.__contains__):
        part = "".join(line[place] for place in places)
        # A transcript may mention a parameter too, and its name alone says which setting is wrong.
        parts.append("…" if is_echo and part.strip(" '\"`.,:") not in _PARAMETERS else part)
    return "".join(parts)
