from datetime import datetime
from pathlib import Path

import click

from dreamd.cli.invocation import Invocation, json_option, scope_option
from dreamd.cli.output import Json, print_json
from dreamd.errors import UsageError
from dreamd.models.embedder import embedder_for
from dreamd.replay.answers import Replayer
from dreamd.replay.cases import GivenCase, add_given, parse_case, read_cases
from dreamd.store.cases import Case, Side, is_active, load_cases, replayed, retire_case
from dreamd.store.runs import find_run
from dreamd.store.tables import cases, in_scope


@click.command()
@click.argument("words", metavar="[RUN [RUN] | add [QUESTION] | cases | retire CASE]", nargs=-1)
@click.option("--must", multiple=True, metavar="PHRASE", help="For add: what a good answer contains.")
@click.option("--must-not", multiple=True, metavar="PHRASE", help="For add: what it does not.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="For add: the last day on which the case holds.")
@click.option("--file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="For add: [[case]] tables.")
@scope_option
@json_option
@click.pass_obj
def command(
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
    if action == "add":
        if bool(file) == bool(rest or must or must_not or until):
            raise UsageError("give either a question with --must or --must-not, or --file")
        fields = {"question": " ".join(rest), "must": must, "must_not": must_not, "until": until and until.date()}
        _add(cli, read_cases(file) if file else [parse_case(fields)], scope, as_json)
        return
    if must or must_not or until or file:
        raise UsageError("--must, --must-not, --until and --file go with `dreamd replay add`")
    with cli.open_store(writes=action == "retire") as store:
        seen = cli.scope(store, scope)
        with store.transaction() as connection:
            if action == "cases":
                _print_cases(load_cases(connection, in_scope(cases, seen)), as_json)
            elif action == "retire":
                _print_cases([retire_case(connection, seen, number) for number in _numbers(rest, 1000)], as_json)
            elif words:
                _print_pairs(
                    replayed(connection, [find_run(connection, each, scope) for each in _numbers(words, 2)]), as_json
                )
            else:
                found = load_cases(connection, in_scope(cases, seen), is_active)
                replayer = Replayer(connection, embedder_for(cli.settings.embedding), cli.settings, seen, cli.now)
                answers = replayer.answers(found)
                _print_pairs([(case, [(answers[case.id].passes, answers[case.id].text)]) for case in found], as_json)


def _numbers(words: tuple[str, ...], most: int) -> list[int]:
    if not 0 < len(words) <= most or not all(word.isdecimal() and len(word) < 18 for word in words):
        raise UsageError("give one or two runs by number, add, cases, or retire with a case's number")
    return list(map(int, words))


def _add(cli: Invocation, given: list[GivenCase], scope: str | None, as_json: bool) -> None:
    with cli.open_store(writes=True) as store:
        scope = cli.scope_to_write(store, scope)
        with store.transaction() as connection:
            _print_cases([add_given(connection, scope, each, cli.now) for each in given], as_json)


def _case_json(case: Case) -> Json:
    names = ("id", "scope", "origin", "question", "must", "must_not", "created_at", "retired_because")
    return {name: getattr(case, name) for name in names} | {"until": case.until and str(case.until)}


def _case_line(case: Case) -> str:
    wishes = [
        f"{label} {', '.join(each)}" for label, each in (("must:", case.must), ("must not:", case.must_not)) if each
    ]
    retired = f"; retired, as {case.retired_because}" if case.retired_because else ""
    return f"{case.id}  {case.question}  ({'; '.join([case.origin, *wishes])}{retired})"


def _print_cases(found: list[Case], as_json: bool) -> None:
    if as_json:
        print_json(list(map(_case_json, found)))
    else:
        click.echo("\n".join(map(_case_line, found)) or "No cases yet.", err=not found)


def _print_pairs(pairs: list[tuple[Case, list[Side | None]]], as_json: bool) -> None:
    if as_json:
        print_json(
            [
                _case_json(case) | {"answers": [side and {"passes": side[0], "text": side[1]} for side in sides]}
                for case, sides in pairs
            ]
        )
        return
    for case, sides in pairs:
        click.echo(_case_line(case))
        for side in sides:
            click.echo(f"    {'pass' if side[0] else 'FAIL'}  {side[1]}" if side else "    not asked")
    columns = zip(*(sides for _, sides in pairs), strict=True)
    scores = [f"{sum(side[0] for side in column if side)} of {sum(map(bool, column))}" for column in columns]
    click.echo(
        f"Passing: {', then '.join(scores)}." if pairs else "No cases yet; see `dreamd replay add`.", err=not pairs
    )
