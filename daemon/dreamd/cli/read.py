import textwrap
from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, given_sources, json_option, path_type, scope_option
from dreamd.cli.output import minute, print_json_array, report_problems, require_complete
from dreamd.intake.ingest import Intake, read_sources

_FIELDS = ("session", "id", "time", "role", "origin", "speaker", "scope", "kind", "tags", "text")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=path_type)
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, paths: tuple[Path, ...], scope: str | None, as_json: bool) -> None:
    """Secrets are redacted and copies removed, as they are before anything is stored."""
    intake = Intake()
    messages = read_sources(given_sources(paths, scope), cli.settings, cli.home, intake)
    if as_json:
        print_json_array({name: getattr(message, name) for name in _FIELDS} for message in messages)
    else:
        for message in messages:
            who = f"{message.speaker or message.role} ({message.origin})"
            click.echo(f"{minute(message.time, cli.settings.zone)}  {who}  {message.scope}  {message.kind}")
            click.echo(textwrap.indent(message.text, "    "))
    report_problems(intake)
    require_complete(intake)
