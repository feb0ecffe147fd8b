"""The shell's variables that a dreamd needs to act the same when another program starts it."""

import os
import re

from dreamd.config.overrides import setting_variables
from dreamd.config.schema import Settings

_OF_THE_HOST = re.compile(
    r"TZ|HF_HOME|HF_HUB_(?:CACHE|OFFLINE)|XDG_CACHE_HOME|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS"
)
_PROXY = re.compile(r"(?:https?|all|no)_proxy", re.I)
_OF_LIBPQ = re.compile(r"PG[A-Z_]+")
_OF_A_PROVIDER = re.compile(
    r"(?:ANTHROPIC|OPENAI|CODEX|GEMINI)_\w*(?:KEY|TOKEN|URL|MODEL|HEADERS|PROJECT_ID)"
    r"|GOOGLE_(?:API_KEY|APPLICATION_CREDENTIALS|CLOUD_PROJECT|CLOUD_LOCATION|GENAI_USE_\w+|\w+_BASE_URL)"
    r"|CLAUDE_CODE_(?:USE_\w+|OAUTH_TOKEN)|AWS_(?:PROFILE|REGION)|CLOUD_ML_REGION"
)


def plain_variables() -> dict[str, str]:
    """Those that anybody may read."""
    return _matching(_OF_THE_HOST) | setting_variables(secret=False)


def secret_variables(settings: Settings) -> dict[str, str]:
    """Those that can hold a key or a password."""
    return _matching(_PROXY) | (_matching(_OF_LIBPQ) if settings.database.url else {}) | setting_variables(secret=True)


def provider_variables(settings: Settings) -> dict[str, str]:
    """Those that choose an agent's provider and log in to it. Without them it might send sessions to another."""
    return _matching(_OF_A_PROVIDER) if settings.chat.agent or settings.chat.command else {}


def _matching(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in sorted(os.environ.items()) if value and names.fullmatch(name)}
