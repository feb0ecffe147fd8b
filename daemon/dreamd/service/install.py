"""Installs `dreamd run` as a systemd user unit, or on macOS as a launchd agent, and removes it."""

import os
import plistlib
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from platform import system

import platformdirs

from dreamd.agents import moved_roots
from dreamd.agents.entries import MODULE_ARGS
from dreamd.config.home import Home
from dreamd.config.load import plain_variables, provider_variables, secret_variables
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.files import write_file
from dreamd.models.command import path_folders
from dreamd.service.systemd import environment_file, user_unit


class ServiceManager(ABC):
    name: str
    after_start: str
    """What the user is told once the service runs."""

    @property
    @abstractmethod
    def path(self) -> Path:
        """Returns the file that defines the service."""

    @abstractmethod
    def definition(self, argv: Sequence[str], variables: Mapping[str, str], secrets: Path | None) -> str: ...

    @abstractmethod
    def start(self) -> None:
        """Starts the service anew, and at every login."""

    @abstractmethod
    def remove(self) -> None:
        """Stops the service and deletes its file, which may never have been loaded."""

    def _run(self, *argv: str) -> None:
        try:
            subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.stderr.strip() or "no reason given"
            advice = f"without {self.name}, start `dreamd run` another way"
            raise DreamdError(f"`{shlex.join(argv)}` failed ({cause}); {advice}") from None


class Systemd(ServiceManager):
    name = "systemd"
    after_start = "Started. To keep it running after you log out: loginctl enable-linger"

    @property
    def path(self) -> Path:
        return platformdirs.user_config_path("systemd") / "user" / "dreamd.service"

    def definition(self, argv: Sequence[str], variables: Mapping[str, str], secrets: Path | None) -> str:
        return user_unit(argv, variables, secrets)

    def start(self) -> None:
        self._run("systemctl", "--user", "daemon-reload")
        self._run("systemctl", "--user", "enable", self.path.name)
        self._run("systemctl", "--user", "restart", self.path.name)

    def remove(self) -> None:
        with suppress(DreamdError):
            self._run("systemctl", "--user", "disable", "--now", self.path.name)
        self.path.unlink()
        with suppress(DreamdError):
            self._run("systemctl", "--user", "daemon-reload")


class Launchd(ServiceManager):
    name = "launchd"
    after_start = "Started. It runs while you are logged in, and logs to ~/Library/Logs/dreamd.log."
    _LABEL = "local.dreamd"

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self._LABEL}.plist"

    def definition(self, argv: Sequence[str], variables: Mapping[str, str], secrets: Path | None) -> str:
        # launchd cannot read variables from a file, so a shell does.
        shell = ["/bin/sh", "-c", 'set -a; . "$0"; exec "$@"', str(secrets)] if secrets else []
        agent = {
            "Label": self._LABEL,
            "ProgramArguments": [*shell, *argv],
            "EnvironmentVariables": dict(variables),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "ExitTimeOut": 30,
            "Nice": 10,
            "LowPriorityIO": True,
            "Umask": 0o077,
            "StandardErrorPath": str(Path.home() / "Library" / "Logs" / "dreamd.log"),
        }
        return plistlib.dumps(agent).decode()

    def start(self) -> None:
        self._stop()
        self._run("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.path))

    def remove(self) -> None:
        self._stop()
        self.path.unlink()

    def _stop(self) -> None:
        # This fails if the agent is not loaded.
        with suppress(DreamdError):
            self._run("launchctl", "bootout", f"gui/{os.getuid()}", str(self.path))


def service_manager() -> ServiceManager:
    return Launchd() if system() == "Darwin" else Systemd()


def definition_for(home: Home, config: Path, settings: Settings) -> str:
    """Returns the unit or agent that runs this installation, with this shell's PATH and settings."""
    argv = [sys.executable, *MODULE_ARGS, "--home", str(home.path), "--config", str(config), "run"]
    path = os.pathsep.join(dict.fromkeys(path_folders()))
    variables = ({"PATH": path} if path else {}) | plain_variables() | moved_roots()
    return service_manager().definition(argv, variables, secrets_file(home) if _secrets(settings) else None)


def write_service(home: Home, config: Path, settings: Settings) -> list[str]:
    """Writes the service's files, and returns the names of the variables that went into the private one."""
    if not config.exists():
        # The service names the file, so that it is found whatever the manager's environment is.
        config.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        config.touch(mode=0o600)
    secrets_file(home).unlink(missing_ok=True)
    if secrets := _secrets(settings):
        home.private_folder()
        write_file(secrets_file(home), os.fsencode(environment_file(secrets)))
    path = service_manager().path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(definition_for(home, config, settings), encoding="utf-8")
    # launchd refuses a file that others can write to.
    path.chmod(0o644)
    return list(secrets)


def secrets_file(home: Home) -> Path:
    return home.path / "service.env"


def _secrets(settings: Settings) -> dict[str, str]:
    """Returns the variables for a private file, since anyone who can ask the manager can read a service's own."""
    return secret_variables(settings) | provider_variables(settings)
