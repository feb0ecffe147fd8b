"""Finds the transcripts and notes in a folder."""

import os
import re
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
        if plugin_for(file):
            return True
        if file.suffix.lower() in markdown.SUFFIXES:
            return markdown.is_note(file, path, all_markdown)
        name = file.absolute().as_posix()
        return bool(_TRANSCRIPT.search(name)) and not _NOT_A_TRANSCRIPT.search(name)

    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where a parent is closed)
        return [path]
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


def holds_files(path: Path) -> bool:
    return any(names for _, _, names in os.walk(path))
