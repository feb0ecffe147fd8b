from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from dreamd.api import Client, connect
from dreamd.cli.invocation import Invocation, scope_option
from dreamd.intake.projects import Projects
from dreamd.interrupts import stop_on_signals
from dreamd.mcp.tools import mcp_server
from dreamd.publish.files import prepare_contexts
from dreamd.store.tokens import checked_name


@click.command()
@click.option("--agent", metavar="NAME", default="agent", show_default=True, help="The name on what it writes.")
@scope_option
@click.pass_obj
def command(cli: Invocation, agent: str, scope: str | None) -> None:
    """For the working directory's project, unless a scope is given. The agent can never purge."""
    checked_name(agent)
    config = cli.config_path if cli.config_given or cli.config_path.exists() else None

    # Anew for each call: an idle agent keeps no database running, and an outage lasts no longer than its cause.
    @contextmanager
    def open_client(_: object) -> Iterator[Client]:
        with connect(cli.home.path, config, scope=scope, agent=agent) as client:
            yield client if scope else client.within(_project(client))

    # An orderly exit would wait for the SDK's thread, which reads stdin. Each write is one transaction.
    stop_on_signals(at_once=True)
    mcp_server(open_client).run("stdio")


def _project(client: Client) -> str:
    """A plain folder gets its scope now too, or the agent's notes on it would be shown in every other."""
    scope = Projects(client.settings.project, client.store).assign(str(Path.cwd()))
    if scope != client.scope:
        prepare_contexts(client.store, client.settings, client.home)
    return scope
