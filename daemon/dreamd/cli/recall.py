import sys
from datetime import datetime, tzinfo

import click

from dreamd.api.client import MOST_RESULTS, Client
from dreamd.api.records import Result
from dreamd.cli import Time
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json, source_line
from dreamd.text.clean import one_line


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, MOST_RESULTS), default=10, show_default=True, help="Most results.")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Most tokens in the results' texts.")
@click.option("--as-of", type=Time(), help="Only what had been said and remembered by then.")
@click.option("--peek", is_flag=True, help="Do not count this as a use of the memories found.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation,
    words: tuple[str, ...],
    limit: int,
    budget: int | None,
    as_of: datetime | None,
    peek: bool,
    scope: str | None,
    as_json: bool,
) -> None:
    """With - for QUERY, reads one query a line and prints one JSON array a line."""
    batch = words == ("-",)
    with cli.open_store(writes=not peek and not as_of) as store:
        scope = cli.scope(store, scope)
        memory = Client(store, cli.settings, cli.home, scope, clock=lambda: cli.now)
        for text in sys.stdin if batch else [" ".join(words)]:
            results = memory.recall(text, limit=limit, budget=budget, as_of=as_of, peek=peek)
            if as_json or batch:
                print_json(results)
            elif results:
                click.echo("\n".join(_as_text(result, cli.settings.zone) for result in results))
            else:
                click.echo(f"Nothing relevant in {scope}.", err=True)


def _as_text(result: Result, zone: tzinfo) -> str:
    what = f"memory {result.id}" if result.id else "reflection" if result.day else "message"
    mark = f"[{result.status or 'superseded'}] " if result.superseded else ""
    return f"{mark}{one_line(result.text)}\n    {what}; {source_line(result.sources[0], zone)}"
