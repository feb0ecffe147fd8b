"""A chat model behind the user's own agent, with its login, provider and model."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from dreamd.config.home import Home
from dreamd.config.schema import AGENT_TITLES, Chat
from dreamd.models.backends import Completion, Request, UnavailableError
from dreamd.models.command import ask_program, child_environment
from dreamd.models.isolation import ISOLATIONS

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini", "openclaw": "openclaw"}


def find_program(name: str, settings: Chat) -> Path | None:
    """On PATH, then in `chat.agent_folders`. Links stay unresolved, since an update replaces what they point to."""
    return find_executable(PROGRAMS[name], settings)


def find_executable(file_name: str, settings: Chat) -> Path | None:
    found = shutil.which(file_name, path=os.pathsep.join([*path_folders(), *map(str, settings.agent_folders)]))
    return Path(found) if found else None


def path_folders() -> list[str]:
    """Without relative ones, which would let the working directory choose the program."""
    return [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if Path(folder).is_absolute()]


class AgentProgram:
    def __init__(self, name: str, settings: Chat, home: Home) -> None:
        self._name, self._settings, self._home = name, settings, home

    def complete(self, request: Request) -> Completion:
        title = AGENT_TITLES[self._name]
        if not (program := find_program(self._name, self._settings)):
            raise UnavailableError(
                f"{title}'s program `{PROGRAMS[self._name]}` is neither on PATH nor in chat.agent_folders; "
                "run `dreamd init --apply` in a shell that finds it"
            )
        try:
            # Always the same folder, since an agent keeps a record of each one that it has worked in.
            folder = self._home.private_folder(self._home.agents.name, self._name, "dreamd-chat")
            with ISOLATIONS[self._name](folder) as call:
                environment = child_environment() | {"PATH": self._path_for(program), "PWD": str(folder)}
                request = replace(
                    request, instructions=call.escape(request.instructions), material=call.escape(request.material)
                )
                reply = ask_program(
                    title, [str(program), *call.arguments], request, folder, environment | call.variables
                )
        except OSError as error:
            raise UnavailableError(f"could not prepare {title}: {error.filename}: {error.strerror}") from None
        return Completion(call.unescape(reply))

    def _path_for(self, program: Path) -> str:
        """A program from `agent_folders` gets the node that was recorded with it, since the system's may be older."""
        inherited, recorded = path_folders(), [str(folder) for folder in self._settings.agent_folders]
        on_path = program.parent in map(Path, inherited)
        return os.pathsep.join(dict.fromkeys(inherited + recorded if on_path else recorded + inherited))
