import os
import re
import shlex
import subprocess
import sys

import click
import platformdirs

from dreamd.agents.entries import MODULE_ARGS
from dreamd.cli.invocation import Invocation
from dreamd.config.agent_roots import moved_roots
from dreamd.errors import DreamdError
from dreamd.models.agents import path_folders
from dreamd.service.systemd import user_unit

_COMMANDS = ("daemon-reload", "enable dreamd.service", "restart dreamd.service")
_PROVIDER_VARIABLE = re.compile(
    r"(?:ANTHROPIC|OPENAI|CODEX|GEMINI|GOOGLE)_\w*(?:KEY|TOKEN|URL|MODEL|PROJECT)$|CLAUDE_CODE_(?:USE_|OAUTH_TOKEN)"
)


@click.group()
def command() -> None:
    """The unit runs this installation with this home and config, and with this shell's PATH."""


@command.command()
@click.pass_obj
def show(cli: Invocation) -> None:
    """Print the unit."""
    click.echo(_unit(cli), nl=False)


@command.command()
@click.option("--no-start", is_flag=True, help="Only write the unit.")
@click.pass_obj
def install(cli: Invocation, no_start: bool) -> None:
    """Write the unit, enable it and start it."""
    if not cli.settings.source:
        click.echo(f"Add a [[source]] to {cli.config_path}, or the service has nothing to read.", err=True)
    if cli.settings.chat.agent and (names := sorted(filter(_PROVIDER_VARIABLE.match, os.environ))):
        click.echo(
            f"The unit does not get {', '.join(names)}. If an agent needs one, put it in that agent's own settings.",
            err=True,
        )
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
    if not cli.config_path.exists():
        # The unit names the file, so that the service finds it whatever systemd's environment is.
        cli.config_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        cli.config_path.touch(mode=0o600)
    argv = [sys.executable, *MODULE_ARGS, "--home", str(cli.home.path), "--config", str(cli.config_path), "run"]
    # Only places, never keys: anyone who can ask systemd can read a unit's environment.
    places = {"PATH": os.pathsep.join(dict.fromkeys(path_folders())), "HF_HOME": os.environ.get("HF_HOME", "")}
    return user_unit(argv, {name: value for name, value in places.items() if value} | moved_roots())
