"""Finds Claude Code, hooks it up, and runs it as a model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dreamd.agents.base import SYSTEM_PROMPT, Agent, Call, HookUp, Installation, path_in
from dreamd.agents.entries import as_written


class ClaudeCode(Agent):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    root_variables = ("CLAUDE_CONFIG_DIR",)
    provider_variables = (
        r"ANTHROPIC_\w*(?:KEY|TOKEN|URL|MODEL|HEADERS|PROJECT_ID)"
        r"|CLAUDE_CODE_(?:USE_\w+|OAUTH_TOKEN)|AWS_(?:PROFILE|REGION)|CLOUD_ML_REGION"
    )

    def root(self) -> Path:
        return path_in("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"

    def history(self) -> list[Path]:
        return [self.root() / "projects"]

    def hook_ups(self, dreamd: Installation) -> list[HookUp]:
        servers = (path_in("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
        return [
            HookUp("mcp", servers, dreamd.server(self.name, "mcpServers")),
            HookUp("hook", self.root() / "settings.json", dreamd.hook("SessionStart", "context")),
        ]

    def notes(self, dreamd: Installation) -> list[str]:
        file, memory = self.root() / "CLAUDE.md", as_written(dreamd.memory_file).replace(" ", "\\ ")
        return [f"Instead of the hook, this line in {file} loads your own memories, but no project's: @{memory}"]

    @contextmanager
    def as_model(self, folder: Path) -> Iterator[Call]:
        # These go in as settings, since the `env` of the user's own settings would win over the environment.
        settings = json.dumps({"env": {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_MAX_RETRIES": "2"}})
        flags = ["-p", "--tools", "", "--strict-mcp-config", "--safe-mode", "--no-session-persistence"]
        yield Call([*flags, "--system-prompt", SYSTEM_PROMPT, "--settings", settings])
