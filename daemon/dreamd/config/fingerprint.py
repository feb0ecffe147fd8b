"""Tells whether the settings are still the same, without the time that it takes to validate them."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from dreamd import __version__

# Those that bear on a context. The service and a shell differ in others.
_VARIABLES = ("DREAMD_TIMEZONE", "DREAMD_MEMORY", "DREAMD_PROJECT", "DREAMD_DATABASE", "TZ")


def fingerprint_of(config: Path) -> str:
    content = None
    with suppress(OSError):
        content = config.read_bytes()
    variables = [each for each in os.environ.items() if each[0].startswith(_VARIABLES)]
    facts = (__version__, config, content, sorted(variables))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
