"""The host's time zone."""

import io
import os
import struct
from contextlib import suppress
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal

from dreamd.errors import UsageError

# A header and a body with one empty time type and no transitions, as in RFC 8536.
_EMPTY_TZIF = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7)


def host_zone() -> ZoneInfo:
    try:
        return tzlocal.get_localzone()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return _posix_zone(os.environ.get("TZ", ""))


@cache
def _posix_zone(rule: str) -> ZoneInfo:
    """zoneinfo reads a rule such as JST-9 only as the last line of a file."""
    if any(map(str.isdigit, rule)):
        with suppress(ValueError):
            return ZoneInfo.from_file(io.BytesIO(2 * _EMPTY_TZIF + f"\n{rule}\n".encode()))
    raise UsageError(f'the host\'s time zone is not understood (TZ={rule}); set one, as in timezone = "Europe/Berlin"')
