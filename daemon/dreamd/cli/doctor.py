from dataclasses import asdict

import click

from dreamd.cli.invocation import Invocation, json_option
from dreamd.cli.output import print_json
from dreamd.errors import DreamdError
from dreamd.service.doctor import examine
from dreamd.text.clean import counted


@click.command()
@json_option
@click.pass_obj
def command(cli: Invocation, as_json: bool) -> None:
    """Exits with 1 if it finds an error or has a warning."""
    findings = list(examine(cli.settings, cli.home, cli.now))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            click.echo(f"{finding.level:9}{finding.check:10}{finding.detail}")
            if finding.remedy:
                click.echo(f"{'':19}{finding.remedy}")
    if troubles := [finding for finding in findings if finding.level != "ok"]:
        raise DreamdError(f"{counted(len(troubles), 'thing')} to mend")
