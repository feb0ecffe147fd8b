"""`dreamd context` prints the memory for an agent's prompt. Hooks wait for it, so it imports little."""

import json
import os

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.config.home import fingerprint_of
from dreamd.publish.prepared import prepared_context


@click.command()
@click.option("--hook", type=click.Choice(["gemini"]), help="Print the JSON that this agent's hooks must give.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, hook: str | None, scope: str | None, as_json: bool) -> None:
    """As much of MEMORY.md as fits a hook, in tags by which dreamd knows its own words in a transcript."""
    # This is set for the programs that dreamd asks as its model, whose hooks must not put the memory into the prompt.
    if os.environ.get("DREAMD_OFF", "") not in ("", "0"):
        click.echo("{}\n" if hook or as_json else "", nl=False)
        return
    text = None if as_json else prepared_context(cli.home, fingerprint_of(cli.config_path), scope)
    if text is None:
        # These take longer to import than a hook may wait, so only a miss pays for them.
        from dreamd.cli.output import print_json
        from dreamd.publish.files import prepare_contexts

        with cli.client(scope, warn_if_empty=True) as client:
            context = client.context()
            prepare_contexts(client.store, cli.settings, cli.home)
        if as_json:
            print_json(context)
            return
        text = context.text
    answer = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    click.echo(json.dumps(answer) if hook else text)
