"""How the commands that change memory by hand end."""

import click

from dreamd.actions.act import Act
from dreamd.actions.inbox import refresh
from dreamd.api import views
from dreamd.app import App
from dreamd.cli.output import print_json
from dreamd.errors import DreamdError
from dreamd.store.records import PURGED

_MOST_LINES = 20


def finish(app: App, act: Act, as_json: bool) -> None:
    if app.settings.trust_edits:
        refresh(app, act.run.scope)
    if as_json:
        print_json(views.act(act))
    else:
        print_act(act)
    require_written(act)


def require_written(*acts: Act) -> None:
    if problems := {problem for act in acts for problem in act.unwritten}:
        raise DreamdError(f"that is done, but {'; '.join(sorted(problems))}")


def print_act(act: Act) -> None:
    final = list({change.new.id: change.new for change in act.changes}.values())
    for memory in final[:_MOST_LINES]:
        state = memory.tier if memory.status == "current" else memory.status
        click.echo(f"{memory.id}  {state:10}  {'' if memory.text == PURGED else memory.text}".rstrip())
    if final[_MOST_LINES:]:
        click.echo(f"And {len(final) - _MOST_LINES:,} more: see `dreamd diff {act.run.id}`.")
    undoable = final and act.run.kind not in ("purge", "rename")
    click.echo(
        f"Run {act.run.id} in {act.run.scope}: {act.run.reason}."
        + (f" `dreamd undo {act.run.id}` takes it back." if undoable else "")
    )
    for note in act.notes:
        click.echo(note)
