"""The OpenAI client, set up by dreamd's settings and by nothing else."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from pydantic import SecretStr

from dreamd.text.redact import redact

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
