from dataclasses import asdict
from pathlib import Path
from typing import TextIO

import click
from pydantic import BaseModel, ValidationError

from dreamd.cli.invocation import Invocation, json_option, path_type
from dreamd.cli.output import print_json
from dreamd.errors import UsageError
from dreamd.logs import progress
from dreamd.models.cross_encoder import entailment
from dreamd.text.clean import clean, one_line
from dreamd.tidy.compare import Comparison, compare_folders
from dreamd.tidy.rewrites import damage


class _Pair(BaseModel):
    old: str
    new: str
    evidence: list[str] | str | None = None


@click.command()
@click.argument("folders", metavar="[OLD NEW]", nargs=-1, type=path_type)
@click.option("--pairs", type=click.File(encoding="utf-8-sig"), help="JSON Lines of {old, new, evidence?: [text]}.")
@json_option
@click.pass_obj
def command(cli: Invocation, folders: tuple[Path, ...], pairs: TextIO | None, as_json: bool) -> None:
    """OLD and NEW are folders or files of Markdown. Exits with 1 if anything is damaged. Needs no database."""
    if len(folders) != (0 if pairs else 2):
        raise UsageError("give OLD and NEW, or --pairs FILE")
    entails = entailment if cli.settings.skeptic.nli else None
    found = [] if pairs else list(compare_folders(folders[0], folders[1], entails))
    given = _read(pairs) if pairs else []
    with progress("Comparing", len(given)) as advance:
        for pair in given:
            evidence = [pair.evidence] if isinstance(pair.evidence, str) else pair.evidence or []
            old, new = clean(pair.old), clean(pair.new)
            found.append(Comparison(old, new, damage(old, new, list(map(clean, evidence)), entails)))
            advance(1)
    damaged = [each for each in found if each.reasons]
    if as_json:
        print_json([{"verdict": "damaged" if each.reasons else "faithful"} | asdict(each) for each in found])
    else:
        for each in damaged:
            click.echo(f"- {one_line(each.old)}\n+ {one_line(each.new)}\n  {'; '.join(each.reasons)}\n")
        click.echo(f"{len(damaged)} of {len(found)} changes are damaged.")
    click.get_current_context().exit(1 if damaged else 0)


def _read(file: TextIO) -> list[_Pair]:
    pairs = []
    try:
        for number, line in enumerate(file, 1):
            try:
                pairs += [_Pair.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise UsageError(f"{file.name}:{number}: not a JSON object with the texts old and new") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file.name} is not UTF-8; save it in that encoding") from None
    return pairs
