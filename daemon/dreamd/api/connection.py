import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog

from dreamd.api.client import Client
from dreamd.config.home import locate
from dreamd.config.load import load_settings
from dreamd.intake.projects import Projects
from dreamd.logs import configure_logs
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.store.database import open_store
from dreamd.store.tokens import checked_name
from dreamd.store.writers import register_writer


@contextmanager
def connect(
    home: str | Path | None = None,
    config: str | Path | None = None,
    *,
    scope: str | None = None,
    agent: str | None = None,
) -> Iterator[Client]:
    """Opens the store that the command line would. The default scope is the working directory's project, else `me`.

    With `agent`, what is written is marked as that agent's, and nothing can be said or decided for the person.
    """
    home, config = home or os.environ.get("DREAMD_HOME"), config or os.environ.get("DREAMD_CONFIG")
    folders, path = locate(Path(home) if home else None, Path(config) if config else None)
    settings = load_settings(path, required=bool(config))
    if not structlog.is_configured():  # it would write to stdout
        configure_logs(settings.log.level or "warning", settings.log.format)
    with open_store(settings.database, folders) as store:
        client = Client(store, settings, folders, DEFAULT_SCOPE, None if agent is None else checked_name(agent))
        with store.transaction() as connection:
            register_writer(connection, client.clock())
        yield client.within(scope or Projects(settings.project, store).working_scope())
