import sys
from datetime import datetime, tzinfo

import click

from dreamd.cli import Time
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import Json, print_json, source_json, source_line
from dreamd.models.embedder import embedder_for
from dreamd.recall.results import Result
from dreamd.recall.search import Query, recall, record_use
from dreamd.text.clean import one_line


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True, help="Most results.")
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
    embedder = embedder_for(cli.settings.embedding)
    with cli.open_store(writes=not peek and not as_of) as store:
        scope = cli.scope(store, scope)
        for text in sys.stdin if batch else [" ".join(words)]:
            query = Query(text, scope, limit, budget, as_of and cli.zoned(as_of))
            results = recall(store, embedder, cli.settings, query, cli.now)
            if not peek and not as_of:
                record_use(store, query, results, cli.now)
            if as_json or batch:
                print_json([_as_json(result) for result in results])
            elif results:
                click.echo("\n".join(_as_text(result, cli.settings.zone) for result in results))
            else:
                click.echo(f"Nothing relevant in {scope}.", err=True)


def _as_json(result: Result) -> Json:
    memory = {name: getattr(result.memory, name) for name in ("id", "kind", "tier", "status")} if result.memory else {}
    return (
        {
            "type": "memory" if result.memory or result.day else "message",
            "text": result.text,
            "score": round(result.score, 4),
            "superseded": result.superseded,
            "sources": [source_json(source) for source in result.sources],
        }
        | memory
        | ({"day": str(result.day)} if result.day else {})
    )


def _as_text(result: Result, zone: tzinfo) -> str:
    what = f"memory {result.memory.id}" if result.memory else "reflection" if result.day else "message"
    mark = f"[{result.memory.status if result.memory else 'superseded'}] " if result.superseded else ""
    return f"{mark}{one_line(result.text)}\n    {what}; {source_line(result.sources[0], zone)}"
