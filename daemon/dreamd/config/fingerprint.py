"""Tells whether the settings are still the same, without the time that it takes to validate them."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from dreamd import __version__

_ONLY_LOCATE = ("DREAMD_HOME", "DREAMD_CONFIG")


def fingerprint_of(config: Path) -> str:
    content = None
    with suppress(OSError):
        content = config.read_bytes()
    variables = [each for each in os.environ.items() if each[0].startswith("DREAMD_") and each[0] not in _ONLY_LOCATE]
    facts = (__version__, config, content, sorted(variables), os.environ.get("TZ"))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
