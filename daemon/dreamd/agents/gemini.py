"""Finds Gemini CLI, hooks it up, and runs it as a model."""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dreamd.agents.base import SYSTEM_PROMPT, Agent, Call, HookUp, Installation, path_in, put_file

_DENY_ALL_TOOLS = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
_MODEL_SETTINGS = {
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
    "ide": {"enabled": False},
    "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    "experimental": {"enableAgents": False, "autoMemory": False},
    "general": {"maxAttempts": 2},
    "tools": {"discoveryCommand": ""},
}


class Gemini(Agent):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    root_variables = ("GEMINI_CLI_HOME",)
    provider_variables = (
        r"GEMINI_\w*(?:KEY|TOKEN|URL|MODEL|HEADERS|PROJECT_ID)"
        r"|GOOGLE_(?:API_KEY|APPLICATION_CREDENTIALS|CLOUD_PROJECT|CLOUD_LOCATION|GENAI_USE_\w+|\w+_BASE_URL)"
    )

    def root(self) -> Path:
        return (path_in("GEMINI_CLI_HOME") or Path.home()) / ".gemini"

    def history(self) -> list[Path]:
        return [self.root() / "tmp"]

    def hook_ups(self, dreamd: Installation) -> list[HookUp]:
        settings = self.root() / "settings.json"
        return [
            HookUp("mcp", settings, dreamd.server(self.name, "mcpServers")),
            HookUp("hook", settings, dreamd.hook("SessionStart", "context", "--hook", "gemini")),
        ]

    @contextmanager
    def as_model(self, folder: Path) -> Iterator[Call]:
        # No flag turns hooks off, but the settings of a trusted working folder win over the user's.
        put_file(folder / ".gemini" / "settings.json", json.dumps(_MODEL_SETTINGS))
        policy, session = put_file(folder.parent / "deny.toml", _DENY_ALL_TOOLS), str(uuid.uuid4())
        arguments = [
            *("--skip-trust", "--policy", os.path.relpath(policy, folder), "--approval-mode", "default"),
            *("--allowed-mcp-server-names", session, "-e", "none", "--session-id", session, "-o", "text", "-p", ""),
        ]
        variables = {
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_SANDBOX": "false",
            "GEMINI_SYSTEM_MD": put_file(folder.parent / "system.md", SYSTEM_PROMPT),
            "NO_BROWSER": "true",
        }
        try:
            # It writes the whole prompt of a failed call into a report in the temporary folder.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                yield Call(arguments, variables | {"TMPDIR": scratch})
        finally:
            self._remove_transcript(session)

    def escape(self, prompt: str) -> str:
        """Keeps `@path` from attaching a file. The escape is JSON's, so JSON in the prompt means the same."""
        return prompt.replace("@", r"\u0040")

    def unescape(self, reply: str) -> str:
        # A model that quotes the escape may double its backslash. Other pairs of backslashes stay.
        return re.sub(r"\\\\?u0040|(\\\\)", lambda found: found[1] or "@", reply)

    def _remove_transcript(self, session: str) -> None:
        # The name has only the start of the id, so the first line must confirm it.
        for path in self.root().glob(f"tmp/*/chats/session-*-{session[:8]}.jsonl"):
            with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
                if json.loads(file.readline())["sessionId"] == session:
                    path.unlink()
