from dataclasses import dataclass
from pathlib import Path

import platformdirs

from dreamd.scopes import flat_name


@dataclass(frozen=True)
class Home:
    """The folder that holds the embedded database, the published files and the locks."""

    path: Path

    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def agents(self) -> Path:
        """Where the agents' programs run as the chat model."""
        return self.path / "agents"

    @property
    def address_file(self) -> Path:
        """Where the service listens, if it is running and got its port."""
        return self.path / "locks" / "service.address"

    @property
    def own_folders(self) -> tuple[Path, ...]:
        """What intake must never read."""
        return self.postgres, self.agents, self.scope_folder(""), self.skills_folder("")

    def scope_folder(self, scope: str) -> Path:
        return self.path / "memory" / scope

    def skills_folder(self, scope: str) -> Path:
        """Flat, since an agent takes each folder in it for a skill."""
        return self.path / "skills" / flat_name(scope)

    def private_folder(self, *parts: str) -> Path:
        """Creates it, closed to other users even where the home is not."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.path
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def locate(home: Path | None, config: Path | None) -> tuple[Home, Path]:
    """The home and the config file, from what the user gave or else the platform's usual folders."""
    config_folder = home or platformdirs.user_config_path("dreamd")
    return (
        Home((home or platformdirs.user_data_path("dreamd")).expanduser().absolute()),
        (config or config_folder / "config.toml").expanduser().absolute(),
    )
