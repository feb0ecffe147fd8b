"""`dreamd service` writes and starts the systemd user unit."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import platformdirs

from dreamd.agents import moved_roots
from dreamd.agents.entries import MODULE_ARGS
from dreamd.cli.invocation import Invocation
from dreamd.config.load import plain_variables, provider_variables, secret_variables
from dreamd.errors import DreamdError
from dreamd.files import write_file
from dreamd.models.command import path_folders
from dreamd.service.systemd import environment_file, user_unit

_COMMANDS = ("daemon-reload", "enable dreamd.service", "restart dreamd.service")


@click.group()
def command() -> None:
    """The unit runs this installation with this home and config, and with this shell's PATH and settings."""


@command.command()
@click.pass_obj
def show(cli: Invocation) -> None:
    """Print the unit, and write nothing."""
    click.echo(_unit(cli), nl=False)


@command.command()
@click.option("--no-start", is_flag=True, help="Only write the unit.")
@click.pass_obj
def install(cli: Invocation, no_start: bool) -> None:
    """Write the unit, enable it and start it."""
    if not cli.settings.source:
        click.echo(f"Add a [[source]] to {cli.config_path}, or the service has nothing to read.", err=True)
    if not cli.config_path.exists():
        # The unit names the file, so that the service finds it whatever systemd's environment is.
        cli.config_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        cli.config_path.touch(mode=0o600)
    _secrets_file(cli).unlink(missing_ok=True)
    if secrets := _secrets(cli):
        cli.home.private_folder()
        write_file(_secrets_file(cli), os.fsencode(environment_file(secrets)))
        click.echo(f"Wrote {', '.join(secrets)} to {_secrets_file(cli)}, which only you can read.")
    path = platformdirs.user_config_path("systemd") / "user" / "dreamd.service"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_unit(cli), encoding="utf-8")
    click.echo(f"Wrote {path}")
    if no_start:
        return
    for words in _COMMANDS:
        argv = ["systemctl", "--user", *words.split()]
        try:
            subprocess.run(argv, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise DreamdError(f"`{shlex.join(argv)}` failed; without systemd, start `dreamd run` another way") from None
    click.echo("Started. To keep it running after you log out: loginctl enable-linger")


def _unit(cli: Invocation) -> str:
    argv = [sys.executable, *MODULE_ARGS, "--home", str(cli.home.path), "--config", str(cli.config_path), "run"]
    path = os.pathsep.join(dict.fromkeys(path_folders()))
    variables = ({"PATH": path} if path else {}) | plain_variables() | moved_roots()
    return user_unit(argv, variables, _secrets_file(cli) if _secrets(cli) else None)


def _secrets(cli: Invocation) -> dict[str, str]:
    """Returns the variables for a private file, since anyone who can ask systemd can read a unit's own."""
    return secret_variables(cli.settings) | provider_variables(cli.settings)


def _secrets_file(cli: Invocation) -> Path:
    return cli.home.path / "service.env"
