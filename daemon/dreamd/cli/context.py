import json
import os

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.config.fingerprint import fingerprint_of
from dreamd.publish.prepared import prepared_context


@click.command()
@click.option("--hook", type=click.Choice(["gemini"]), help="Print the JSON that this agent's hooks must give.")
@scope_option
@json_option
@click.pass_obj
def command(cli: Invocation, hook: str | None, scope: str | None, as_json: bool) -> None:
    """As much of MEMORY.md as fits a hook, in tags by which dreamd knows its own words in a transcript."""
    # Set for the programs that dreamd asks as its model, whose hooks must not put the memory into the prompt.
    if os.environ.get("DREAMD_OFF", "") not in ("", "0"):
        click.echo("{}\n" if hook or as_json else "", nl=False)
        return
    text = None if as_json else prepared_context(cli.home, fingerprint_of(cli.config_path), scope)
    if text is None:
        # These take longer to import than a hook may wait, so only a miss pays for them.
        from dreamd.api import views
        from dreamd.cli.output import print_json
        from dreamd.publish.files import prepare_contexts

        with cli.open_store() as store:
            scope = cli.scope(store, scope)
            with store.transaction() as connection:
                context = views.context(connection, cli.settings, scope)
            prepare_contexts(store, cli.settings, cli.home)
        if as_json:
            print_json(context)
            return
        text = context.text
    answer = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
    click.echo(json.dumps(answer) if hook else text)
