"""Defines the types of value that settings take."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from string import Template
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import tzlocal
from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from dreamd.agents import AGENTS
from dreamd.errors import UsageError
from dreamd.scopes import parse_scope

_CRON_NAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return Path(os.path.normpath(folder / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)


def _expanded(path: Path) -> Path:
    try:
        # An empty variable would turn "$CLIENTS/acme" into another path, so it counts as unset.
        text = Template(str(path)).substitute({name: value for name, value in os.environ.items() if value})
    except KeyError as error:
        raise ValueError(f"the variable {error.args[0]} in {path} is not set") from None
    except ValueError:
        raise ValueError(f"{path} has a $ that starts no variable; write $$ for the sign itself") from None
    return Path("/**", text) if text.startswith("*") else Path(text)


def _cron(text: str) -> str:
    expression = _CRON_NAMES.get(text.lower(), text)
    if len(expression.split()) != 5:
        raise ValueError(f"{text!r} is not a cron line of five fields, such as '0 3 * * *'")
    try:
        next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{text!r} names no time: {error or 'it never comes'}") from None
    return expression


def _zone_name(name: str) -> str:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name).key
    for zone in available_timezones():
        if zone.lower() == name.lower():
            return zone
    raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin")


def _agent_choice(name: str) -> str:
    if name.lower() not in ("same", *AGENTS):
        raise ValueError(f"must be one of same, {', '.join(AGENTS)}")
    return name.lower()


AgentChoice = Annotated[str, AfterValidator(_agent_choice)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]
Cron = Annotated[str, AfterValidator(_cron)]
ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
PathPattern = Annotated[Path, AfterValidator(_expanded), AfterValidator(_beside_config)]
Scope = Annotated[str, AfterValidator(parse_scope)]
HttpAddress = Annotated[str, Field(pattern=r"^https?://\S+$")]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, str_strip_whitespace=True)


def host_zone() -> ZoneInfo:
    try:
        return tzlocal.get_localzone()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"the host's time zone is not understood (TZ={os.environ.get('TZ', '')}); "
            'set one, as in timezone = "Europe/Berlin"'
        ) from None
