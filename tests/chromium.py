"""Starts the Chromium that this machine has: one on PATH, or else Playwright's own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

from playwright.sync_api import Browser, Error, Playwright, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Playwright finds its download by HOME and XDG_CACHE_HOME, so they are read before a test replaces them.
_REAL_ENVIRONMENT = dict(os.environ)


class NoChromiumError(Exception):
    pass


@contextmanager
def chromium() -> Iterator[Browser]:
    with ExitStack() as stack:
        with patch.dict(os.environ, _REAL_ENVIRONMENT):
            playwright = stack.enter_context(sync_playwright())
        yield stack.enter_context(closing(_launch(playwright)))


def _launch(playwright: Playwright) -> Browser:
    """One on PATH may not start: Ubuntu's is a stub where there is no snapd."""
    failures = []
    for path in (*filter(None, map(shutil.which, _NAMES)), None):
        try:
            return playwright.chromium.launch(executable_path=path, env={**os.environ})
        except Error as error:
            failures.append(f"{path or 'Playwright'}: {error.message.splitlines()[0]}")
    raise NoChromiumError("\n".join(["No Chromium starts.", *failures]))
