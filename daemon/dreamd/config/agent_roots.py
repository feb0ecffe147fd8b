"""Where each agent keeps its own files, which its variables can move."""

import os
from pathlib import Path

ROOT_VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"),
    *("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH", "OPENCLAW_HOME", "OPENCLAW_WORKSPACE_DIR"),
)


def moved_roots() -> dict[str, str]:
    """The variables that are set, as absolute paths, so that they mean the same in another working directory."""
    moved = {name: str(path) for name in ROOT_VARIABLES if (path := named_by(name))}
    if profile := _openclaw_profile():
        moved |= {"OPENCLAW_PROFILE": profile, "OPENCLAW_STATE_DIR": str(openclaw_root())}
    return moved


def codex_root() -> Path:
    return named_by("CODEX_HOME") or Path.home() / ".codex"


def gemini_root() -> Path:
    return (named_by("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


def openclaw_root() -> Path:
    # `openclaw --profile` keeps everything in the profile's folder. The variable alone moves only the workspace.
    folder = _openclaw_folder(_openclaw_profile())
    holds_state = any(os.path.lexists(folder / name) for name in ("openclaw.json", "agents"))
    return named_by("OPENCLAW_STATE_DIR") or (folder if holds_state else _openclaw_folder(None))


def openclaw_config() -> Path:
    return named_by("OPENCLAW_CONFIG_PATH") or openclaw_root() / "openclaw.json"


def openclaw_workspace() -> Path:
    """Unless its config names one."""
    root = named_by("OPENCLAW_STATE_DIR") or _openclaw_folder(_openclaw_profile())
    return named_by("OPENCLAW_WORKSPACE_DIR") or root / "workspace"


def openclaw_path(path: str) -> Path:
    """To OpenClaw, `~` is OPENCLAW_HOME."""
    home = named_by("OPENCLAW_HOME")
    return _absolute(f"{home}{path[1:]}" if home and path.partition("/")[0] == "~" else path)


def named_by(variable: str) -> Path | None:
    if not (value := os.environ.get(variable, "").strip()):
        return None
    return (
        openclaw_path(value) if variable.startswith("OPENCLAW_") and variable != "OPENCLAW_HOME" else _absolute(value)
    )


def _openclaw_profile() -> str | None:
    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    return None if profile.lower() in ("", "default") else profile


def _openclaw_folder(profile: str | None) -> Path:
    return openclaw_path(f"~/.openclaw-{profile}" if profile else "~/.openclaw")


def _absolute(path: str) -> Path:
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(path)))  # noqa: PTH111 (Path's raises on an unknown user)
