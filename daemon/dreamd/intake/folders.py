"""Finds the transcripts and notes in a folder."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from dreamd.intake.formats import plugin_for
from dreamd.intake.message import Problem
from dreamd.intake.readers import markdown

_TRANSCRIPT = re.compile(
    r"\.(?:ndjson|json|zip|jsonl(?:\.(?:reset|deleted)\.[^/]+|\.zst)?)$|/openclaw-agent\.sqlite$", re.I
)
# What Claude Code and OpenClaw keep beside their sessions.
_NOT_A_TRANSCRIPT = re.compile(
    r"(?:sessions-index|\.meta|/sessions/sessions|\.trajectory-path)\.json$"
    r"|\.(?:trajectory|checkpoint\.[\w-]+)\.jsonl[^/]*$"
)
_SKIPPED_FOLDERS = (".git", "node_modules", "subagents", "tool-results", ".dreams")


def find_files(
    path: Path, own_folders: Iterable[Path], report: Callable[[Problem], None], *, all_markdown: bool = False
) -> list[Path]:
    """In name order, which for dated names puts a session before its forks."""

    def unreadable(error: OSError) -> None:
        report(Problem.from_error(error.filename, error))

    def is_wanted(file: Path) -> bool:
        is_markdown = file.suffix.lower() in markdown.SUFFIXES
        if not (is_markdown or _is_named_as_a_transcript(file)):
            return False
        if _is_special(file):
            report(Problem(str(file), "not a regular file, or a link that leads nowhere"))
            return False
        return not is_markdown or bool(plugin_for(file)) or markdown.is_note(file, path, all_markdown)

    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where a parent is closed)
        return [path]
    if _is_special(path) and _is_named_as_a_transcript(path):
        return list(filter(is_wanted, [path]))
    found: list[Path] = []
    seen = {folder.resolve() for folder in own_folders}
    for folder, subfolders, names in os.walk(path, onerror=unreadable, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        if "chats" in subfolders and (".project_root" in names or real.parent.match(".gemini/tmp")):
            # Gemini CLI's logs and checkpoints repeat its chats.
            subfolders[:] = ["chats"]
            continue
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
        found += filter(is_wanted, (Path(folder, name) for name in names))
    return sorted(found)


def _is_named_as_a_transcript(file: Path) -> bool:
    name = file.absolute().as_posix()
    return bool(plugin_for(file) or (_TRANSCRIPT.search(name) and not _NOT_A_TRANSCRIPT.search(name)))


def _is_special(path: Path) -> bool:
    """Opening a pipe would wait for ever. A file that is closed to us is left for reading to report."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        return not isinstance(error, PermissionError) and os.path.lexists(path)
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def holds_files(path: Path) -> bool:
    return any(names for _, _, names in os.walk(path))
