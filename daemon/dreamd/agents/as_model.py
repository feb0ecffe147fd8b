"""Works out, and on request makes, the `[chat]` table by which the user's agents become the chat model."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dreamd.agents.entries import AgentAsModel, UnsafeEditError, as_written
from dreamd.agents.settings_files import snippet
from dreamd.agents.setup import Setup
from dreamd.config.schema import AGENT_TITLES, Chat
from dreamd.models.agents import PROGRAMS, find_executable, find_program


@dataclass(frozen=True)
class ChatReport:
    status: Literal["present", "declined", "missing", "applied", "manual", "failed"]
    agent: str | None
    """`chat.agent` as it is after this run."""
    programs: dict[str, Path | None]
    """By agent, for those that would be asked."""
    warnings: list[str]
    snippet: str | None = None
    reason: str | None = None


def set_up_chat(setup: Setup, chat: Chat, with_history: Collection[str], *, declined: bool) -> ChatReport:
    written: Mapping[str, Any] | None = setup.configured().get("chat")
    is_new = written is None and not chat.is_set
    if is_new and declined:
        return ChatReport("declined", None, {}, [])
    agent = "same" if is_new else chat.agent
    names = list(PROGRAMS) if agent == "same" else [agent] if agent else []
    found = {name: find_program(name, chat) for name in names}
    programs = {name: path for name, path in found.items() if path or name in with_history or name == agent}
    warnings = [_not_found(name) for name, path in programs.items() if not path]
    # A later run records the folders of an agent that was installed or moved since.
    folders = [folder for folder in _folders(programs, chat) if folder not in chat.agent_folders]
    if not is_new and (declined or not folders or "agent" not in (written or {})):
        return ChatReport("present", chat.agent, programs, warnings)
    entry = AgentAsModel((written or {}).get("agent", "same"), tuple(map(as_written, folders)))
    shown = snippet(entry, toml=True)
    if setup.dry_run or not setup.apply:
        return ChatReport("missing", chat.agent, programs, warnings, shown)
    try:
        setup.add_to_config(entry)
    except UnsafeEditError as error:
        return ChatReport("manual", chat.agent, programs, warnings, shown, str(error))
    except OSError as error:
        return ChatReport("failed", chat.agent, programs, warnings, shown, error.strerror)
    return ChatReport("applied", agent, programs, warnings, shown)


def _folders(programs: Mapping[str, Path | None], chat: Chat) -> list[Path]:
    """Node's comes first, since a program's folder may hold another node."""
    found = [path for path in programs.values() if path]
    node = find_executable("node", chat) if found else None
    return list(dict.fromkeys(_lasting(path.parent) for path in filter(None, [node, *found])))


def _lasting(folder: Path) -> Path:
    """fnm gives each shell a link of its own, which goes away with it."""
    return folder.resolve() if "fnm_multishells" in folder.parts else Path(os.path.normpath(folder))


def _not_found(name: str) -> str:
    return (
        f"{AGENT_TITLES[name]}'s program `{PROGRAMS[name]}` was not found, so the sessions that it should read will "
        "wait. Put it on PATH and run `dreamd init --apply` again, or add its folder to chat.agent_folders."
    )
