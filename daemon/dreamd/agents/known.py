"""Where each agent keeps its history and its settings, and what dreamd puts there."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dreamd.agents.entries import Entry, McpServer, Row, StartHook, as_written
from dreamd.config.agent_roots import (
    codex_root,
    gemini_root,
    named_by,
    openclaw_config,
    openclaw_path,
    openclaw_root,
    openclaw_workspace,
)
from dreamd.config.home import Home
from dreamd.scopes import DEFAULT_SCOPE

# In JSON5, which has no parser here. The first is that of `agents.defaults`, as OpenClaw writes the file.
_WORKSPACE = re.compile(r"""^(?:(?!//).)*?\bworkspace["']?\s*:\s*["']([^"'\n]+)["']""", re.M)


@dataclass(frozen=True)
class Installation:
    """This dreamd, as an agent must start it."""

    argv: tuple[str, ...]
    environment: Mapping[str, str]
    home: Home
    config: Path
    variables: tuple[str, ...]
    """The names of those that it takes settings from."""

    def server(self, agent: str, *table: str) -> McpServer:
        command, *args = self.argv
        value: dict[str, Any] = {"command": command, "args": [*args, "mcp", "--agent", agent]}
        return McpServer(table, value | ({"env": dict(self.environment)} if self.environment else {}))

    def hook(self, *options: str) -> StartHook:
        return StartHook(shlex.join([*self.argv, "context", *options]))


@dataclass(frozen=True)
class HookUp:
    kind: str
    path: Path
    entry: Entry


@dataclass(frozen=True)
class Agent:
    title: str
    root: Path
    history: tuple[Path, ...]
    hook_ups: tuple[HookUp, ...]
    notes: tuple[str, ...] = ()


def installed_agents(dreamd: Installation) -> dict[str, Agent]:
    """By their folders alone. No agent's program is run."""
    agents = {name: describe(dreamd) for name, describe in AGENTS.items()}
    return {name: agent for name, agent in agents.items() if os.path.isdir(agent.root)}  # noqa: PTH112 (Path's raises)


def _claude_code(dreamd: Installation) -> Agent:
    moved = named_by("CLAUDE_CONFIG_DIR")
    root = moved or Path.home() / ".claude"
    hook_ups = (
        HookUp("mcp", (moved or Path.home()) / ".claude.json", dreamd.server("claude-code", "mcpServers")),
        HookUp("hook", root / "settings.json", dreamd.hook()),
    )
    memory = as_written(dreamd.home.scope_folder(DEFAULT_SCOPE) / "MEMORY.md").replace(" ", "\\ ")
    note = (
        f"Instead of the hook, this line in {root / 'CLAUDE.md'} loads your own memories, but no project's: @{memory}"
    )
    return Agent("Claude Code", root, (root / "projects",), hook_ups, (note,))


def _codex(dreamd: Installation) -> Agent:
    root = codex_root()
    # Codex passes on only the variables that an entry names.
    server = replace(dreamd.server("codex", "mcp_servers"), forwarded=dreamd.variables)
    hook_ups = (
        HookUp("mcp", root / "config.toml", server),
        HookUp("hook", root / "hooks.json", dreamd.hook()),
    )
    note = "Codex runs the hook only after you have trusted it: type /hooks there."
    return Agent("Codex", root, (root / "sessions", root / "archived_sessions"), hook_ups, (note,))


def _gemini(dreamd: Installation) -> Agent:
    root = gemini_root()
    hook_ups = (
        HookUp("mcp", root / "settings.json", dreamd.server("gemini", "mcpServers")),
        HookUp("hook", root / "settings.json", dreamd.hook("--hook", "gemini")),
    )
    return Agent("Gemini CLI", root, (root / "tmp",), hook_ups)


def _openclaw(dreamd: Installation) -> Agent:
    root, settings = openclaw_root(), openclaw_config()
    workspace = _configured_workspace(settings) or openclaw_workspace()
    hook_ups = (
        HookUp("mcp", settings, dreamd.server("openclaw", "mcp", "servers")),
        HookUp("target", dreamd.config, Row("target", workspace / "MEMORY.md", dreamd.config.parent)),
    )
    return Agent("OpenClaw", root, (root / "agents", workspace / "memory"), hook_ups)


def _configured_workspace(settings: Path) -> Path | None:
    try:
        text = settings.read_text(encoding="utf-8-sig", errors="replace")
        return openclaw_path(json.loads(text)["agents"]["defaults"]["workspace"])
    except (OSError, KeyError, TypeError):
        return None
    except ValueError:
        return openclaw_path(found[1]) if (found := _WORKSPACE.search(text)) else None


AGENTS: dict[str, Callable[[Installation], Agent]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini": _gemini,
    "openclaw": _openclaw,
}
