"""`dreamd service` writes and starts the systemd user unit or the launchd agent."""

import click

from dreamd.cli.invocation import Invocation
from dreamd.service.install import definition_for, secrets_file, service_manager, write_service


@click.group()
def command() -> None:
    """It runs this installation with this home and config, and with this shell's PATH and settings."""


@command.command()
@click.pass_obj
def show(cli: Invocation) -> None:
    """Print the unit or agent, and write nothing."""
    click.echo(definition_for(cli.home, cli.config_path, cli.settings), nl=False)


@command.command()
@click.option("--no-start", is_flag=True, help="Only write the unit or agent.")
@click.pass_obj
def install(cli: Invocation, no_start: bool) -> None:
    """Write the unit or agent, enable it and start it."""
    if not cli.settings.source:
        click.echo(f"Add a [[source]] to {cli.config_path}, or the service has nothing to read.", err=True)
    if secrets := write_service(cli.home, cli.config_path, cli.settings):
        click.echo(f"Wrote {', '.join(secrets)} to {secrets_file(cli.home)}, which only you can read.")
    manager = service_manager()
    click.echo(f"Wrote {manager.path}")
    if not no_start:
        manager.start()
        click.echo(manager.after_start)
