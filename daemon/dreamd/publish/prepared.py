"""Reads the prepared answers to `dreamd context`, since a hook cannot wait for Postgres to start.

Only the embedded store has them, as nobody on another host can change it. This module must import nothing heavy.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from dreamd.checkouts import Checkout, ProjectMap
from dreamd.config.home import Home
from dreamd.scopes import flat_name


def tagged(text: str) -> str:
    """Wraps text in the tags by which dreamd knows its own words when they come back in a transcript."""
    inside = re.sub(r"<(?=/?dreamd-memory)", "‹", text, flags=re.I)  # A quoted tag must not end the block.
    return f"<dreamd-memory>\n{inside}</dreamd-memory>"


def prepared_folder(home: Home, fingerprint: str) -> Path:
    return home.postgres / "prepared" / fingerprint


def file_of(scope: str) -> str:
    return f"{flat_name(scope)}.txt"


def prepared_context(home: Home, fingerprint: str, scope: str | None, now: float) -> str | None:
    """Returns the answer that is prepared for this scope under these settings, if there is one."""
    folder = prepared_folder(home, fingerprint)
    try:
        names = json.loads((folder / "scopes.json").read_bytes())
        if not scope:
            known = {Checkout(*fields): scope for fields, scope in names["checkouts"]}
            scope = _working_scope(home, ProjectMap(known, names["overrides"]))
            # Only the whole of the settings can tell whether this folder is excluded.
            if not scope or names["excludes"]:
                return None
        return read_answer(folder / file_of(names["renamed"].get(scope, scope)), now)
    except (OSError, ValueError, KeyError):
        return None


def read_answer(path: Path, now: float) -> str | None:
    """Returns a prepared answer, unless it is missing, damaged, or its hand-over has grown too old."""
    try:
        answer = json.loads(path.read_bytes())
        return None if answer["until"] and answer["until"] < now else str(answer["text"])
    except (OSError, ValueError, KeyError):
        return None


def noted_checkouts(home: Home) -> Iterator[tuple[Path, Checkout]]:
    """Yields the checkouts that only a hook has seen, each with the file that records it."""
    for note in sorted(_notes_folder(home).glob("*.json")):
        with suppress(OSError, ValueError):
            yield note, Checkout(*json.loads(note.read_bytes()))


def _working_scope(home: Home, projects: ProjectMap) -> str | None:
    directory = str(Path.cwd())
    checkout = projects.locate(directory)
    if checkout.is_repository and checkout not in projects.known:
        # A worktree may be removed before its session is read, and then nothing else tells whose it was.
        note = json.dumps(astuple(checkout)).encode()
        with suppress(OSError):
            _notes_folder(home).mkdir(exist_ok=True)
            (_notes_folder(home) / f"{hashlib.sha256(note).hexdigest()[:16]}.json").write_bytes(note)
    return projects.scope_of(directory)


def _notes_folder(home: Home) -> Path:
    return home.postgres / "checkouts"
