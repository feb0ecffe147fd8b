"""Where each agent keeps its own files, which its variables can move."""

import os
from pathlib import Path

ROOT_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")


def moved_roots() -> dict[str, str]:
    """The variables that are set, as absolute paths, so that they mean the same in another working directory."""
    return {name: str(path) for name in ROOT_VARIABLES if (path := named_by(name))}


def codex_root() -> Path:
    return named_by("CODEX_HOME") or Path.home() / ".codex"


def gemini_root() -> Path:
    return (named_by("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def openclaw_root() -> Path:
    return named_by("OPENCLAW_STATE_DIR") or Path.home() / ".openclaw"


def openclaw_config() -> Path:
    return named_by("OPENCLAW_CONFIG_PATH") or openclaw_root() / "openclaw.json"


def named_by(variable: str) -> Path | None:
    return absolute(value) if (value := os.environ.get(variable, "").strip()) else None


def absolute(path: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)
