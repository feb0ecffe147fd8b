"""Says for each client how it is installed, and what it needs to run offline and without a login.

Nothing here tells a client about dreamd, except that its tools may run. All the rest is left to `dreamd init`.
"""

import json
from dataclasses import dataclass, field

from terminal import DOWN, ENTER


@dataclass(frozen=True)
class Setup:
    files: dict[str, dict | str]
    """These go into the home folder."""
    variables: dict[str, str]
    arguments: list[str] = field(default_factory=list)
    """The first prompt follows these."""
    dialogs: dict[str, list[str]] = field(default_factory=dict)


class Claude:
    program, package, npm_options = "claude", "@anthropic-ai/claude-code", ()
    history, quit = ".claude/projects/*/*.jsonl", "/exit"

    @staticmethod
    def setup(url, project):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["unused"]},
            "projects": {project: {"hasTrustDialogAccepted": True}},
        }
        variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "unused",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return Setup({".claude.json": state}, variables, ["--allowedTools=mcp__dreamd"])


class Codex:
    program, package, npm_options = "codex", "@openai/codex", ()
    history, quit = ".codex/sessions/*/*/*/*.jsonl", "/quit"

    @staticmethod
    def setup(url, project):
        config = f"""\
model = "scripted"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.local = {{ name = "local", base_url = "{url}/v1", wire_api = "responses" }}

[projects.{json.dumps(project)}]
trust_level = "trusted"
"""
        dialogs = {"Trust all and continue": [DOWN, ENTER], "Allow the dreamd MCP server": [ENTER]}
        # Otherwise a server would outlive the session.
        return Setup({".codex/config.toml": config}, {}, ["--no-daemon"], dialogs)


class Gemini:
    # Its optional packages would have to be compiled.
    program, package, npm_options = "gemini", "@google/gemini-cli", ("--omit=optional",)
    history, quit = ".gemini/tmp/*/chats/*.jsonl", "/quit"

    @staticmethod
    def setup(url, project):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"name": "gemini-2.5-flash"},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        files = {".gemini/settings.json": settings, ".gemini/trustedFolders.json": {project: "TRUST_FOLDER"}}
        variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "unused", "GEMINI_CLI_NO_RELAUNCH": "true"}
        return Setup(files, variables, ["--prompt-interactive"], {"Allow once": [ENTER]})


class OpenCode:
    program, package, npm_options = "opencode", "opencode-ai", ()
    history, quit = ".local/share/opencode/opencode.db*", "/exit"

    @staticmethod
    def setup(url, project):
        config = f"""\
{{
  // Its config may have comments, and a comma at the end.
  "autoupdate": false,
  "model": "local/scripted",
  "provider": {{
    "local": {{
      "npm": "@ai-sdk/openai-compatible",
      "models": {{"scripted": {{}}}},
      "options": {{"baseURL": "{url}/v1"}},
    }},
  }},
}}
"""
        # Before it loads any plugin, it tries to install its own library for plugins.
        variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        return Setup({".config/opencode/opencode.jsonc": config}, variables, ["--prompt"])


CLIENTS = {client.program: client for client in (Claude, Codex, Gemini, OpenCode)}
