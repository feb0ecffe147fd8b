"""Finds dreamd's home and config file. Hooks wait for this, so it imports nothing heavy."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from dreamd import __version__
from dreamd.scopes import flat_name

# These variables bear on a context. The service and a shell differ in others.
_CONTEXT_VARIABLES = ("DREAMD_TIMEZONE", "DREAMD_MEMORY", "DREAMD_PROJECT", "DREAMD_DATABASE", "TZ")


@dataclass(frozen=True)
class Home:
    """The folder that holds the embedded database, the published files and the locks."""

    path: Path

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def agents(self) -> Path:
        """The agents' programs run here as the chat model."""
        return self.path / "agents"

    @property
    def address_file(self) -> Path:
        """This file says where the service listens, if it is running and got its port."""
        return self.path / "locks" / "service.address"

    @property
    def socket(self) -> Path:
        """The running service answers this user's commands and hooks here."""
        return self.path / "locks" / "socket"

    @property
    def own_folders(self) -> tuple[Path, ...]:
        """Intake must never read these."""
        return self.postgres, self.agents, self.scope_folder(""), self.skills_folder("")

    def scope_folder(self, scope: str) -> Path:
        return self.path / "memory" / scope

    def skills_folder(self, scope: str) -> Path:
        # Scopes are not nested here, since an agent takes each subfolder for a skill.
        return self.path / "skills" / flat_name(scope)

    def private_folder(self, *parts: str) -> Path:
        """Creates a folder in the home that is closed to other users even where the home is not."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.path
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def locate(home: Path | None, config: Path | None) -> tuple[Home, Path]:
    """Returns the home and the config file, from what the user gave or else the platform's usual folders."""
    config_folder = home or platformdirs.user_config_path("dreamd")
    return (
        Home((home or platformdirs.user_data_path("dreamd")).expanduser().absolute()),
        (config or config_folder / "config.toml").expanduser().absolute(),
    )


def fingerprint_of(config: Path) -> str:
    """Returns a digest that changes with the settings, without the time that it takes to validate them."""
    content = None
    with suppress(OSError):
        content = config.read_bytes()
    variables = [each for each in os.environ.items() if each[0].startswith(_CONTEXT_VARIABLES)]
    facts = (__version__, config, content, sorted(variables))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
