"""What makes each agent a plain chat model. Each function gets the working folder, and keeps its files beside it."""

import json
import os
import re
import tempfile
import tomllib
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from dreamd.config.agent_roots import codex_root, gemini_root, openclaw_config
from dreamd.models.backends import UnavailableError

# It replaces thousands of tokens about coding, which every call would pay for.
_SYSTEM_PROMPT = "Follow the instructions at the start of the message. You have no tools. Print only the reply."
_CODEX_FEATURES = (
    "apps browser_use code_mode_host computer_use goals hooks image_generation memories multi_agent plugins "
    "shell_snapshot shell_tool sleep_tool tool_suggest unbounded_connection_retries unified_exec view_image"
).split()
_CODEX_SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_GEMINI_POLICY = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'
_GEMINI_SETTINGS = {
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
    "ide": {"enabled": False},
    "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    "experimental": {"enableAgents": False, "autoMemory": False},
    "general": {"maxAttempts": 2},
    "tools": {"discoveryCommand": ""},
}
_OPENCLAW_SETTINGS = {
    "tools": {"deny": ["*", "bundle-mcp"]},
    "hooks": {"internal": {"enabled": False}},
    "plugins": {"slots": {"memory": "none"}},
    "skills": {"limits": {"maxSkillsInPrompt": 0}},
}


@dataclass(frozen=True)
class Call:
    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    escapes_at_signs: bool = False
    """For a program that has no other way to keep `@path` from attaching a file."""

    def escape(self, text: str) -> str:
        """As JSON would, so that the JSON in a prompt stays valid and means the same."""
        return text.replace("@", r"\u0040") if self.escapes_at_signs else text

    def unescape(self, reply: str) -> str:
        """A model that quotes the escape may double its backslash. Other pairs of backslashes stay."""
        if not self.escapes_at_signs:
            return reply
        return re.sub(r"\\\\?u0040|(\\\\)", lambda found: found[1] or "@", reply)


@contextmanager
def _claude_code(folder: Path) -> Iterator[Call]:
    # As settings, since the `env` of the user's own settings would win over the environment.
    variables = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", "CLAUDE_CODE_MAX_RETRIES": "2"}
    yield Call(
        [
            *("-p", "--tools", "", "--strict-mcp-config", "--safe-mode", "--no-session-persistence"),
            *("--system-prompt", _SYSTEM_PROMPT, "--settings", json.dumps({"env": variables})),
        ]
    )


@contextmanager
def _codex(folder: Path) -> Iterator[Call]:
    # One table, since a dotted key cannot hold a name with a dot.
    servers = ",".join(f"{tomlkit.string(name).as_string()}={{enabled=false}}" for name in _codex_servers())
    settings = {
        # Not --disable, which fails on a feature that this version lacks.
        **{f"features.{feature}": "false" for feature in _CODEX_FEATURES},
        "mcp_servers": f"{{{servers}}}",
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
        "model_instructions_file": tomlkit.string(_put(folder.parent / "system.md", _SYSTEM_PROMPT)).as_string(),
    }
    overrides = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    yield Call(["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only", *overrides])


def _codex_servers() -> list[str]:
    """No flag turns them all off but keeps the provider, and naming one that is not configured is an error."""
    names: set[str] = set()
    for path in (_CODEX_SYSTEM_CONFIG, codex_root() / "config.toml"):
        try:
            servers = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("mcp_servers")
        except FileNotFoundError:
            continue
        except ValueError:
            raise UnavailableError(f"cannot turn off Codex's MCP servers: {path} is not valid TOML") from None
        names.update(servers if isinstance(servers, dict) else ())
    return sorted(names)


@contextmanager
def _gemini(folder: Path) -> Iterator[Call]:
    # No flag turns hooks off, but the settings of a trusted working folder win over the user's.
    _put(folder / ".gemini" / "settings.json", json.dumps(_GEMINI_SETTINGS))
    policy, session = _put(folder.parent / "deny.toml", _GEMINI_POLICY), str(uuid.uuid4())
    arguments = [
        *("--skip-trust", "--policy", os.path.relpath(policy, folder), "--approval-mode", "default"),
        *("--allowed-mcp-server-names", session, "-e", "none", "--session-id", session, "-o", "text", "-p", ""),
    ]
    variables = {
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GEMINI_SANDBOX": "false",
        "GEMINI_SYSTEM_MD": _put(folder.parent / "system.md", _SYSTEM_PROMPT),
        "NO_BROWSER": "true",
    }
    try:
        # It writes the whole prompt of a failed call into a report in the temporary folder.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            yield Call(arguments, variables | {"TMPDIR": scratch}, escapes_at_signs=True)
    finally:
        _remove_gemini_transcript(session)


def _remove_gemini_transcript(session: str) -> None:
    """The name has only the start of the id, so the first line must confirm it."""
    for path in gemini_root().glob(f"tmp/*/chats/session-*-{session[:8]}.jsonl"):
        with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
            if json.loads(file.readline())["sessionId"] == session:
                path.unlink()


@contextmanager
def _openclaw(folder: Path) -> Iterator[Call]:
    # The user's config is included and not copied, so its keys stay where they are.
    theirs = openclaw_config()
    included = {"$include": str(theirs)} if theirs.exists() else {}
    config = _put(folder.parent / "openclaw.json", json.dumps(included | _OPENCLAW_SETTINGS))
    roots = [str(theirs.parent), str(theirs.resolve().parent), os.environ.get("OPENCLAW_INCLUDE_ROOTS")]
    # A run that is killed leaves its state, with the transcript, in the temporary folder.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield Call(
            ["agent", "exec", "--config", config, "--message-file", "-"],
            {"OPENCLAW_INCLUDE_ROOTS": os.pathsep.join(filter(None, roots)), "TMPDIR": scratch},
        )


def _put(path: Path, text: str) -> str:
    """In one step, since another dream's call may be reading the file."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)
    return str(path)


ISOLATIONS: dict[str, Callable[[Path], AbstractContextManager[Call]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini": _gemini,
    "openclaw": _openclaw,
}
