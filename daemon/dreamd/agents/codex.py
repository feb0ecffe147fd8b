"""Finds Codex, hooks it up, and runs it as a model."""

import errno
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import tomlkit

from dreamd.agents.base import SYSTEM_PROMPT, Agent, Call, HookUp, Installation, path_in, put_file

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_FEATURES = (
    "apps browser_use code_mode_host computer_use goals hooks image_generation memories multi_agent plugins "
    "shell_snapshot shell_tool sleep_tool tool_suggest unbounded_connection_retries unified_exec view_image"
).split()
_MODEL_SETTINGS = {
    # --disable would fail on a feature that this version lacks.
    **{f"features.{feature}": "false" for feature in _FEATURES},
    "notify": "[]",
    "approval_policy": '"never"',
    "web_search": '"disabled"',
    "agents.enabled": "false",
    "tools.experimental_request_user_input.enabled": "false",
    "history.persistence": '"none"',
    "project_root_markers": "[]",
    "project_doc_max_bytes": "0",
    "developer_instructions": '""',
    "skills.include_instructions": "false",
    "include_environment_context": "false",
    "include_permissions_instructions": "false",
    "include_collaboration_mode_instructions": "false",
}


class Codex(Agent):
    name = "codex"
    title = "Codex"
    program = "codex"
    root_variables = ("CODEX_HOME",)
    provider_variables = r"(?:OPENAI|CODEX)_\w*(?:KEY|TOKEN|URL|MODEL|HEADERS|PROJECT_ID)"

    def root(self) -> Path:
        return path_in("CODEX_HOME") or Path.home() / ".codex"

    def history(self) -> list[Path]:
        return [self.root() / "sessions", self.root() / "archived_sessions"]

    def hook_ups(self, dreamd: Installation) -> list[HookUp]:
        # Codex passes on only the variables that an entry names.
        server = replace(dreamd.server(self.name, "mcp_servers"), forwarded=dreamd.variables)
        return [
            HookUp("mcp", self.root() / "config.toml", server),
            HookUp("hook", self.root() / "hooks.json", dreamd.hook("SessionStart", "context")),
        ]

    def notes(self, dreamd: Installation) -> list[str]:
        return ["Codex runs the hook only after you have trusted it: type /hooks there."]

    @contextmanager
    def as_model(self, folder: Path) -> Iterator[Call]:
        # They go in one table, since a dotted key cannot hold a name with a dot.
        servers = ",".join(f"{tomlkit.string(name).as_string()}={{enabled=false}}" for name in self._servers())
        instructions = tomlkit.string(put_file(folder.parent / "system.md", SYSTEM_PROMPT)).as_string()
        settings = _MODEL_SETTINGS | {"mcp_servers": f"{{{servers}}}", "model_instructions_file": instructions}
        overrides = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        yield Call(["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only", *overrides])

    def _servers(self) -> list[str]:
        """Lists its MCP servers. No flag turns them all off, and naming one that is not configured is an error."""
        names: set[str] = set()
        for path in (_SYSTEM_CONFIG, self.root() / "config.toml"):
            try:
                servers = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("mcp_servers")
            except FileNotFoundError:
                continue
            except ValueError:
                raise OSError(errno.EINVAL, "not valid TOML, so its MCP servers cannot be turned off", path) from None
            names.update(servers if isinstance(servers, dict) else ())
        return sorted(names)
