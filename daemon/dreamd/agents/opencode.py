"""Finds OpenCode, hooks it up, and runs it as a model."""

import errno
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from dreamd.agents.base import SYSTEM_PROMPT, Agent, Call, Installation, Plugin, path_in

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.S)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_MODEL_AGENT = "dreamd-chat"
_MODEL_SETTINGS = {
    # An agent's own rules come after the user's, and the last rule that matches wins.
    "agent": {_MODEL_AGENT: {"mode": "primary", "prompt": SYSTEM_PROMPT, "permission": {"*": "deny"}}},
    "share": "disabled",
    "snapshot": False,
}
_OFF_FOR_A_MODEL = ("AUTOCOMPACT", "AUTOUPDATE", "CLAUDE_CODE", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "PROJECT_CONFIG")


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"
    program = "opencode"
    root_variables = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
    provider_variables = r"OPENCODE_(?:API_KEY|AUTH_CONTENT|CONFIG_CONTENT)"

    def root(self) -> Path:
        return _folder("XDG_DATA_HOME", ".local/share")

    def history(self) -> list[Path]:
        return [self.root()]

    def hook_ups(self, dreamd: Installation) -> list[Plugin]:
        # The plugin adds the MCP server too, so the config, which may have comments, needs no edit.
        installation = json.dumps({"argv": dreamd.argv, "environment": dict(dreamd.environment)})
        source = files("dreamd.agents").joinpath("opencode.js").read_text(encoding="utf-8")
        path = _folder("XDG_CONFIG_HOME", ".config") / "plugins" / "dreamd.js"
        return [Plugin(path, source.replace("INSTALLATION", installation))]

    @contextmanager
    def as_model(self, folder: Path) -> Iterator[Call]:
        inline = _parsed(os.environ.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT")
        configs = [*_configs(), inline]
        servers = {name: {"enabled": False} for config in configs for name in _servers_in(config)}
        # Left to itself, it turns to any other provider if that of the model last used is not available.
        model = None if any("model" in config for config in configs) else _last_model()
        variables = {
            "OPENCODE_CONFIG_CONTENT": json.dumps(inline | _MODEL_SETTINGS | {"mcp": servers}),
            "OPENCODE_DB": ":memory:",
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in _OFF_FOR_A_MODEL},
        }
        # Without a title it would send the prompt a second time, to have one written.
        arguments = ["run", "--pure", "--agent", _MODEL_AGENT, "--title", "dreamd"]
        yield Call(arguments + (["--model", model] if model else []), variables)


def _folder(variable: str, usual: str) -> Path:
    """Returns one of OpenCode's folders, which follow XDG on macOS too."""
    return (path_in(variable) or Path.home() / usual) / "opencode"


def _configs() -> Iterator[dict[str, Any]]:
    """Yields the user's settings from each file that holds outside a project."""
    usual = _folder("XDG_CONFIG_HOME", ".config")
    folders = filter(None, [usual, Path.home() / ".opencode", path_in("OPENCODE_CONFIG_DIR")])
    paths = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
    for path in filter(None, [usual / "config.json", *paths, path_in("OPENCODE_CONFIG")]):
        if path.is_file():
            yield _parsed(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def _parsed(jsonc: str, place: str) -> dict[str, Any]:
    plain = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", jsonc))
    with suppress(ValueError):
        if isinstance(config := json.loads(plain.strip() or "{}"), dict):
            return config
    raise OSError(errno.EINVAL, "not a JSON object, so its MCP servers cannot be turned off", place)


def _servers_in(config: dict[str, Any]) -> list[str]:
    """Lists the MCP servers, which lie in `mcp` or in `mcp.servers`. No flag turns them all off."""
    tables = [mcp, mcp.get("servers")] if isinstance(mcp := config.get("mcp"), dict) else []
    entries = [entry for table in tables if isinstance(table, dict) for entry in table.items()]
    return [name for name, server in entries if isinstance(server, dict) and "type" in server]


def _last_model() -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        last = json.loads((_folder("XDG_STATE_HOME", ".local/state") / "model.json").read_bytes())["recent"][0]
        return f"{last['providerID']}/{last['modelID']}"
    return None
