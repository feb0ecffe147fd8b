"""Reads the settings from the config file, the environment and files of secrets."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from dreamd.agents import AGENTS
from dreamd.config.fields import Table
from dreamd.config.home import fingerprint_of
from dreamd.config.schema import Settings, tables
from dreamd.errors import UsageError

_PREFIX = "DREAMD_"
_HOST_VARIABLES = re.compile(
    r"TZ|HF_HOME|HF_HUB_(?:CACHE|OFFLINE)|XDG_CACHE_HOME|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS"
)
_PROXY_VARIABLES = re.compile(r"(?:https?|all|no)_proxy", re.I)
_LIBPQ_VARIABLES = re.compile(r"PG[A-Z_]+")
_PROVIDER_VARIABLES = re.compile("|".join(agent.provider_variables for agent in AGENTS.values()))


def load_settings(path: Path, *, required: bool = False) -> Settings:
    values: dict[str, Any] = {}
    context = {"folder": path.parent, "fingerprint": fingerprint_of(path)}
    try:
        if required or path.exists():
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        values = _with_secret_files(_with_environment(values), path.parent)
        return Settings.model_validate(values, context=context)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        # Pydantic's own message repeats the value, which may be a key.
        raise UsageError(f"{path} or the environment: {'; '.join(map(_explain, error.errors()))}") from None


def _explain(error: ErrorDetails) -> str:
    names = [part for part in error["loc"] if isinstance(part, str)]
    setting = ".".join(names)
    if error["type"] == "list_type" and setting in tables():
        return f"write [[{setting}]] with double brackets"
    if error["type"] != "extra_forbidden":
        return f"{setting}: {error['msg'].removeprefix('Value error, ')}"
    known = [
        *Settings.model_fields,
        *(f"{name}.{key}" for name, table in tables().items() for key in table.model_fields),
    ]
    misplaced = [name for name in known if name.rpartition(".")[2] == names[-1]]
    close = misplaced or difflib.get_close_matches(setting.lower(), known, n=1, cutoff=0.75)
    return f"unknown setting {setting}" + (f" (did you mean {close[0]}?)" if close else "")


def _with_environment(values: dict[str, Any]) -> dict[str, Any]:
    """Applies variables such as DREAMD_GATES__MIN_HOURS, which is gates.min_hours. A list is written as in TOML."""
    for variable, table, key, text in _overrides():
        target = values.setdefault(table, {}) if table else values
        if not isinstance(target, dict):
            raise UsageError(f"{variable}: set the whole list, as in {_PREFIX}SOURCE='[{{path = \"/transcripts\"}}]'")
        for other_form in (key.removesuffix("_file"), f"{key}_file"):
            target.pop(other_form, None)
        try:
            target[key] = tomllib.loads(f"list = {text}")["list"] if key in _list_keys() else text
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{variable} is not a TOML list: {error}") from None
    return values


def _setting_variables(*, secret: bool) -> dict[str, str]:
    """Returns the overrides that can hold a secret, as an endpoint's address can, or else all the others."""
    secrets = {
        (name, key)
        for name, table in tables().items()
        for key, field in table.model_fields.items()
        if SecretStr in get_args(field.annotation) or key == "base_url"
    }
    return {variable: text for variable, table, key, text in _overrides() if ((table, key) in secrets) == secret}


def _with_secret_files(values: dict[str, Any], config_folder: Path) -> dict[str, Any]:
    """Reads each `KEY_file`. A relative path starts at systemd's credentials if there are any, else at the config."""
    folder = Path(os.environ.get("CREDENTIALS_DIRECTORY") or config_folder)
    for name, table in tables().items():
        given = values.get(name)
        for key, field in table.model_fields.items():
            if isinstance(given, dict) and f"{key}_file" in given and SecretStr in get_args(field.annotation):
                if key in given:
                    raise UsageError(f"set {name}.{key} or {name}.{key}_file, not both")
                path = folder / Path(str(given.pop(f"{key}_file"))).expanduser()
                try:
                    given[key] = path.read_text(encoding="utf-8-sig").strip()
                except (OSError, UnicodeDecodeError) as error:
                    cause = error.strerror if isinstance(error, OSError) else "not UTF-8"
                    raise UsageError(f"{name}.{key}_file: cannot read {path}: {cause}") from None
    return values


def _overrides() -> Iterator[tuple[str, str, str, str]]:
    """Yields each variable that is a setting, with its table, its key and its text."""
    for variable, text in sorted(os.environ.items()):
        table, _, key = variable.removeprefix(_PREFIX).lower().rpartition("__")
        # Other names with the prefix are not settings: DREAMD_HOME, or the DREAMD_PORT that Kubernetes adds.
        if variable.startswith(_PREFIX) and text and (table or key in Settings.model_fields):
            yield variable, table, key, text


def _list_keys() -> set[str]:
    models: list[type[Table]] = [Settings, *tables().values()]
    return {key for model in models for key, field in model.model_fields.items() if isinstance(field.default, list)}


def plain_variables() -> dict[str, str]:
    """Returns the variables that dreamd needs when another program starts it, and that anybody may read."""
    return _matching(_HOST_VARIABLES) | _setting_variables(secret=False)


def secret_variables(settings: Settings) -> dict[str, str]:
    """Returns the other variables that it needs, which can hold a key or a password."""
    libpq = _matching(_LIBPQ_VARIABLES) if settings.database.url else {}
    return _matching(_PROXY_VARIABLES) | libpq | _setting_variables(secret=True)


def provider_variables(settings: Settings) -> dict[str, str]:
    """Returns the variables that choose an agent's provider. Without them it might send sessions to another."""
    return _matching(_PROVIDER_VARIABLES) if settings.chat.agent or settings.chat.command else {}


def _matching(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in sorted(os.environ.items()) if value and names.fullmatch(name)}
