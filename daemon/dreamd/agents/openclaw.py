"""Finds OpenClaw, hooks it up, and runs it as a model."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dreamd.agents.base import Agent, Call, HookUp, Installation, absolute, path_in, put_file
from dreamd.agents.entries import ConfigRow

# Its config may be JSON5, which has no parser here. As OpenClaw writes it, the first match is in `agents.defaults`.
_WORKSPACE = re.compile(r"""^(?:(?!//).)*?\bworkspace["']?\s*:\s*["']([^"'\n]+)["']""", re.M)
_MODEL_SETTINGS = {
    "tools": {"deny": ["*", "bundle-mcp"]},
    "hooks": {"internal": {"enabled": False}},
    "plugins": {"slots": {"memory": "none"}},
    "skills": {"limits": {"maxSkillsInPrompt": 0}},
}


class OpenClaw(Agent):
    name = "openclaw"
    title = "OpenClaw"
    program = "openclaw"
    root_variables = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH", "OPENCLAW_HOME", "OPENCLAW_WORKSPACE_DIR")

    def root(self) -> Path:
        # `openclaw --profile` keeps everything in the profile's folder. The variable alone moves only the workspace.
        folder = _folder_of(_profile())
        holds_state = any(os.path.lexists(folder / name) for name in ("openclaw.json", "agents"))
        return _path_in("OPENCLAW_STATE_DIR") or (folder if holds_state else _folder_of(None))

    def moved_roots(self) -> dict[str, str]:
        moved = {name: str(path) for name in self.root_variables if (path := _path_in(name))}
        if profile := _profile():
            moved |= {"OPENCLAW_PROFILE": profile, "OPENCLAW_STATE_DIR": str(self.root())}
        return moved

    def history(self) -> list[Path]:
        return [self.root() / "agents", self._workspace() / "memory"]

    def hook_ups(self, dreamd: Installation) -> list[HookUp]:
        target = ConfigRow("target", self._workspace() / "MEMORY.md", dreamd.config.parent)
        return [
            HookUp("mcp", self._config(), dreamd.server(self.name, "mcp", "servers")),
            HookUp("target", dreamd.config, target),
        ]

    @contextmanager
    def as_model(self, folder: Path) -> Iterator[Call]:
        # The user's config is included and not copied, so its keys stay where they are.
        theirs = self._config()
        included = {"$include": str(theirs)} if theirs.exists() else {}
        config = put_file(folder.parent / "openclaw.json", json.dumps(included | _MODEL_SETTINGS))
        roots = [str(theirs.parent), str(theirs.resolve().parent), os.environ.get("OPENCLAW_INCLUDE_ROOTS")]
        # A run that is killed leaves its state, with the transcript, in the temporary folder.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            yield Call(
                ["agent", "exec", "--config", config, "--message-file", "-"],
                {"OPENCLAW_INCLUDE_ROOTS": os.pathsep.join(filter(None, roots)), "TMPDIR": scratch},
            )

    def _config(self) -> Path:
        return _path_in("OPENCLAW_CONFIG_PATH") or self.root() / "openclaw.json"

    def _workspace(self) -> Path:
        state = _path_in("OPENCLAW_STATE_DIR") or _folder_of(_profile())
        return _workspace_in(self._config()) or _path_in("OPENCLAW_WORKSPACE_DIR") or state / "workspace"


def _workspace_in(config: Path) -> Path | None:
    try:
        text = config.read_text(encoding="utf-8-sig", errors="replace")
        return _expanded(json.loads(text)["agents"]["defaults"]["workspace"])
    except (OSError, KeyError, TypeError):
        return None
    except ValueError:
        return _expanded(found[1]) if (found := _WORKSPACE.search(text)) else None


def _profile() -> str | None:
    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    return None if profile.lower() in ("", "default") else profile


def _folder_of(profile: str | None) -> Path:
    return _expanded(f"~/.openclaw-{profile}" if profile else "~/.openclaw")


def _path_in(variable: str) -> Path | None:
    value = os.environ.get(variable, "").strip()
    return _expanded(value) if value and variable != "OPENCLAW_HOME" else path_in(variable)


def _expanded(path: str) -> Path:
    """Makes the path absolute. To OpenClaw, `~` is OPENCLAW_HOME."""
    home = path_in("OPENCLAW_HOME")
    return absolute(f"{home}{path[1:]}" if home and path.partition("/")[0] == "~" else path)
