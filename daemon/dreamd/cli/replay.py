"""These commands test memory against cases: replay and tune."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from dreamd.api import records
from dreamd.cli.invocation import Invocation, command, number_type
from dreamd.cli.output import show, show_act
from dreamd.errors import UsageError
from dreamd.replay.cases import parse_case, read_cases


@command()
@click.argument("words", metavar="[RUN [RUN] | add [QUESTION] | cases | retire CASE]", nargs=-1)
@click.option("--must", multiple=True, metavar="PHRASE", help="For add: what a good answer contains.")
@click.option("--must-not", multiple=True, metavar="PHRASE", help="For add: what it does not.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="For add: the last day on which the case holds.")
@click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="For add: [[case]] tables.")
def replay(
    cli: Invocation,
    words: tuple[str, ...],
    must: tuple[str, ...],
    must_not: tuple[str, ...],
    until: datetime | None,
    file: Path | None,
    scope: str | None,
    as_json: bool,
) -> None:
    """Alone, it puts the cases to memory now. With a run it shows them before and after; with two, after each."""
    action, rest = (words[0].lower(), words[1:]) if words else ("", ())
    if action != "add" and (must or must_not or until or file):
        raise UsageError("--must, --must-not, --until and --file go with `dreamd replay add`")
    if action == "add":
        if bool(file) == bool(rest or must or must_not or until):
            raise UsageError("give either a question with --must or --must-not, or --file")
        fields = {"question": " ".join(rest), "must": must, "must_not": must_not, "until": until and until.date()}
        given = read_cases(file) if file else [parse_case(fields)]
        with cli.client(scope, writes=True) as client:
            _print_cases(client.add_cases(given), as_json)
    elif action == "cases":
        with cli.client(scope, warn_if_empty=True) as client:
            _print_cases(client.cases(), as_json)
    elif action == "retire":
        with cli.client(scope, writes=True, warn_if_empty=True) as client:
            _print_cases(client.retire_cases(_numbers(rest, 1000)), as_json)
    elif words:
        with cli.store_client(scope) as client:
            _print_replayed(client.replayed(_numbers(words, 2)), as_json)
    else:
        with cli.client(scope, warn_if_empty=True) as client:
            _print_replayed(client.replay(), as_json)


def _numbers(words: tuple[str, ...], most: int) -> list[int]:
    if not 0 < len(words) <= most or not all(word.isdecimal() and len(word) < 18 for word in words):
        raise UsageError("give one or two runs by number, add, cases, or retire with a case's number")
    return list(map(int, words))


def _case_line(case: records.Case) -> str:
    wishes = [
        f"{label} {', '.join(each)}" for label, each in (("must:", case.must), ("must not:", case.must_not)) if each
    ]
    retired = f"; retired, as {case.retired_because}" if case.retired_because else ""
    return f"{case.id}  {case.question}  ({'; '.join([case.origin, *wishes])}{retired})"


def _print_cases(cases: list[records.Case], as_json: bool) -> None:
    show(cases, as_json, map(_case_line, cases), if_empty="No cases yet.")


def _print_replayed(cases: list[records.ReplayedCase], as_json: bool) -> None:
    lines = []
    for case in cases:
        lines.append(_case_line(case))
        for answer in case.answers:
            lines.append(f"    {'pass' if answer.passes else 'FAIL'}  {answer.text}" if answer else "    not asked")
    columns = [list(filter(None, column)) for column in zip(*(case.answers for case in cases), strict=True)]
    if scores := [f"{sum(answer.passes for answer in column)} of {len(column)}" for column in columns]:
        lines.append(f"Passing: {', then '.join(scores)}.")
    show(cases, as_json, lines, if_empty="No cases yet; see `dreamd replay add`.")


@command()
@click.argument("rule_id", metavar="[RULE]", required=False)
@click.option("--wording", metavar="TEXT", help="Try this instead of the chat model's proposal.")
@click.option("--show", "run_id", type=number_type, metavar="RUN", help="Print an experiment's transcripts.")
def tune(
    cli: Invocation, rule_id: str | None, wording: str | None, run_id: int | None, scope: str | None, as_json: bool
) -> None:
    """The old and one new wording each answer your replay cases several times. Only a clear win changes the rule."""
    if (rule_id is None) == (run_id is None):
        raise UsageError("give a rule's id, or --show RUN")
    with cli.store_client(scope, writes=not run_id) as client:
        if run_id:
            experiment = client.experiment(run_id)
            show(experiment.trials, as_json, _experiment_lines(experiment))
        else:
            show_act(client.tune(rule_id or "", wording), as_json)


def _experiment_lines(experiment: records.Experiment) -> Iterator[str]:
    yield f"Run {experiment.id}: {experiment.reason}"
    for trial in experiment.trials:
        verdict = "pass" if trial.passed else "FAIL"
        yield click.style(f"\nCase {trial.case}, {trial.wording} wording: {verdict}", bold=True)
        yield f"{trial.prompt}\n\n{trial.reply}"
