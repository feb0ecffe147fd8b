"""Settings from the environment, and secrets from files."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import SecretStr

from dreamd.config.fields import Table
from dreamd.config.schema import Settings, tables
from dreamd.errors import UsageError

_PREFIX = "DREAMD_"


def with_environment(values: dict[str, Any]) -> dict[str, Any]:
    """DREAMD_GATES__MIN_HOURS is gates.min_hours. A list is written as in TOML."""
    for variable, table, key, text in _overrides():
        target = values.setdefault(table, {}) if table else values
        if not isinstance(target, dict):
            raise UsageError(f"{variable}: set the whole list, as in {_PREFIX}SOURCE='[{{path = \"/transcripts\"}}]'")
        for other_form in (key.removesuffix("_file"), f"{key}_file"):
            target.pop(other_form, None)
        try:
            target[key] = tomllib.loads(f"list = {text}")["list"] if key in _lists() else text
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{variable} is not a TOML list: {error}") from None
    return values


def setting_variables(*, secret: bool) -> dict[str, str]:
    """Those that can hold a secret, as an endpoint's address can, or else all the others."""
    secrets = {
        (name, key)
        for name, table in tables().items()
        for key, field in table.model_fields.items()
        if SecretStr in get_args(field.annotation) or key == "base_url"
    }
    return {variable: text for variable, table, key, text in _overrides() if ((table, key) in secrets) == secret}


def with_secret_files(values: dict[str, Any], config_folder: Path) -> dict[str, Any]:
    """A relative path starts at systemd's credentials if there are any, else at the config file."""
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
    """Each variable with its table, its key and its text."""
    for variable, text in sorted(os.environ.items()):
        table, _, key = variable.removeprefix(_PREFIX).lower().rpartition("__")
        # Other names with the prefix are not settings: DREAMD_HOME, or the DREAMD_PORT that Kubernetes adds.
        if variable.startswith(_PREFIX) and text and (table or key in Settings.model_fields):
            yield variable, table, key, text


def _lists() -> set[str]:
    models: list[type[Table]] = [Settings, *tables().values()]
    return {key for model in models for key, field in model.model_fields.items() if isinstance(field.default, list)}
