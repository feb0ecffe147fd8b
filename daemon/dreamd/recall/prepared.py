"""Answers to `dreamd context` that lie ready, since a hook cannot wait for Postgres to start.

Only the embedded store has them: nobody on another host can change it. This module imports nothing heavy.
"""

import json
from pathlib import Path

from dreamd.config.home import Home
from dreamd.directories import scope_of
from dreamd.scopes import flat_name


def tagged(text: str) -> str:
    """By these tags dreamd knows its own words when they come back in a transcript."""
    return f"<dreamd-memory>\n{text}</dreamd-memory>"


def prepared_folder(home: Home, fingerprint: str) -> Path:
    return home.postgres / "prepared" / fingerprint


def file_of(scope: str) -> str:
    return f"{flat_name(scope)}.txt"


def prepared_context(home: Home, fingerprint: str, scope: str | None) -> str | None:
    """None if nothing lies ready for this scope under these settings."""
    folder = prepared_folder(home, fingerprint)
    try:
        names = json.loads((folder / "scopes.json").read_bytes())
        scope = scope or scope_of(Path.cwd(), names["stored"], names["overrides"])
        return (folder / file_of(names["renamed"].get(scope, scope))).read_bytes().decode() or None
    except (OSError, ValueError):
        return None
