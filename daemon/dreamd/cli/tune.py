import click
from sqlalchemy import select

from dreamd.cli.acts import finish
from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import print_json
from dreamd.errors import UsageError
from dreamd.models.budget import Meter
from dreamd.models.routing import ChatModels
from dreamd.replay.tuning import Executor, model_of, tune
from dreamd.store.memories import find_memory
from dreamd.store.runs import find_run, of_run
from dreamd.store.tables import trials
from dreamd.text.redact import safe_line


@click.command()
@click.argument("rule_id", metavar="[RULE]", required=False)
@click.option("--wording", metavar="TEXT", help="Try this instead of the chat model's proposal.")
@click.option("--show", type=click.IntRange(1, 10**18), metavar="RUN", help="Print an experiment's transcripts.")
@scope_option
@json_option
@click.pass_obj
def command(
    cli: Invocation, rule_id: str | None, wording: str | None, show: int | None, scope: str | None, as_json: bool
) -> None:
    """The old and one new wording each answer your replay cases several times. Only a clear win changes the rule."""
    settings = cli.settings
    if (rule_id is None) == (show is None):
        raise UsageError("give a rule's id, or --show RUN")
    if show:
        _show(cli, show, scope, as_json)
        return
    with cli.open_app() as app:
        with app.store.transaction() as connection:
            rule = find_memory(connection, rule_id or "", scope)
        meter = Meter(app.store, settings.budget, rule.scope, cli.now)
        if not (name := model_of(app, rule)) and not (settings.tuning.command and wording):
            raise UsageError("no [chat] model reads this rule's sessions, so tuning needs tuning.command and --wording")
        chat = ChatModels(settings.chat, app.home, app.store, meter, rule.scope).get(name) if name else None
        given = wording and safe_line(wording)
        act = tune(app, rule, Executor(settings, meter, chat), chat, given)
        if meter.spend.calls:
            act.notes.append(f"`dreamd tune --show {act.run.id}` has the transcripts.")
        finish(app, act, as_json)


def _show(cli: Invocation, run_id: int, scope: str | None, as_json: bool) -> None:
    with cli.open_store() as store, store.transaction() as connection:
        run = find_run(connection, run_id, scope)
        columns = (trials.c.case_id.label("case"), trials.c.wording, trials.c.prompt, trials.c.reply, trials.c.passed)
        rows = connection.execute(select(*columns).where(of_run(trials, run)).order_by(trials.c.id)).all()
    if as_json:
        print_json([row._asdict() for row in rows])
        return
    click.echo(f"Run {run.id}: {run.reason}")
    for row in rows:
        click.secho(f"\nCase {row.case}, {row.wording} wording: {'pass' if row.passed else 'FAIL'}", bold=True)
        click.echo(f"{row.prompt}\n\n{row.reply}")
