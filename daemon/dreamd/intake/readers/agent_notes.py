"""Tells the notes that Claude Code and OpenClaw keep for themselves from a person's."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

from dreamd.intake.records import Transcript
from dreamd.text.markdown import OPENCLAW_DREAM, slug_of

_AGENTS_FOLDERS = (".claude", ".codex", ".gemini", ".openclaw", ".clawdbot")
_SLUG = re.compile(r"(?:[A-Za-z]-)?-[\w-]*")
_DAILY = re.compile(r"\d{4}-\d\d-\d\d")
_CLAUDE_TYPE = re.compile(r"""^[ \t]*type:[ \t]*["']?(user|feedback|project|reference)\b""", re.M)
_CLAUDE_FIELDS = re.compile(r"^(name|description):", re.M)
_INDEX_LINE = re.compile(r"^[ \t]*[-*] \[[^\n\]]*\]\([^\n)]*\.md\).*", re.M)
_RECORDS_TO_FIND_A_DIRECTORY = 20


def is_agents_note(path: Path, front_matter: str) -> bool:
    return bool(claude_type(front_matter) or _claude_project(path)) or _is_daily_note(path)


def author_of(path: Path, front_matter: str) -> str | None:
    """The nearest folder that is an agent's decides, since the file's form can be copied."""
    if _claude_project(path):
        return "claude-code"
    if _is_daily_note(path):
        return "openclaw"
    for folder in path.parents:
        if folder.name == ".claude":
            return "claude-code"
        if folder.name in (".openclaw", ".clawdbot") or _has_soul(folder):
            return "openclaw"
        if folder.name in _AGENTS_FOLDERS:
            return None
    return "claude-code" if claude_type(front_matter) else None


def is_in_agents_folder(path: Path) -> bool:
    """Plans, skills, instructions and whatever else it wrote or downloaded."""
    return any(
        folder.name in _AGENTS_FOLDERS or folder.match("projects/-*") or _has_soul(folder) for folder in path.parents
    )


def claude_type(front_matter: str) -> str | None:
    found = _CLAUDE_TYPE.search(front_matter)
    return found[1] if found and len(set(_CLAUDE_FIELDS.findall(front_matter))) == 2 else None


def without_repeats(text: str) -> str:
    """An index repeats the notes, a session's summary its transcript, and OpenClaw's dreams both."""
    if text.lstrip().startswith("# Session:"):
        return ""
    return OPENCLAW_DREAM.sub(lambda dream: "\n" * dream[0].count("\n"), _INDEX_LINE.sub("", text))


def directory_of(transcript: Transcript) -> str | None:
    """A slug cannot be reversed, so the sessions beside the notes are asked. Without any, it stands for itself."""
    if not (project := _claude_project(transcript.path.absolute())):
        return None
    for path in sorted(filter(Path.is_file, project.glob("*.jsonl"))):
        session = replace(transcript, path=path, report=lambda _: None)
        for _, record in itertools.islice(session.records(), _RECORDS_TO_FIND_A_DIRECTORY):
            if slug_of(directory := str(record.get("cwd"))) == project.name:
                return directory
    return project.name


def claude_memory_folder(path: Path) -> Path | None:
    """Claude Code keeps the notes there up to date, so what it takes out of them no longer holds."""
    project = _claude_project(path) if path.suffix.lower() == ".md" else None
    return project and project / "memory"


def _is_daily_note(path: Path) -> bool:
    return path.parent.name == "memory" and bool(_DAILY.match(path.name)) and _is_workspace(path.parent.parent)


def _claude_project(path: Path) -> Path | None:
    return next((up.parent for up in path.parents if up.name == "memory" and _is_claude_project(up.parent)), None)


def _is_claude_project(folder: Path) -> bool:
    return bool(_SLUG.fullmatch(folder.name))


def _is_workspace(folder: Path) -> bool:
    return folder.name.partition("-")[0] in ("workspace", "clawd") or _has_soul(folder)


def _has_soul(folder: Path) -> bool:
    """OpenClaw's workspace can be anywhere, but has these two."""
    return all((folder / name).is_file() for name in ("SOUL.md", "AGENTS.md"))
