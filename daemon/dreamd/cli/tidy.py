"""These commands work on another tool's memory files, and need no store: tidy and compare."""

from dataclasses import asdict
from pathlib import Path
from typing import TextIO

import click
from pydantic import BaseModel, ValidationError

from dreamd.cli.invocation import Invocation, command, given_sources, path_type
from dreamd.cli.output import print_json, report_problems, require_complete
from dreamd.errors import DreamdError, UsageError
from dreamd.intake.ingest import Intake, read_sources
from dreamd.logs import progress
from dreamd.models.cross_encoder import entailment
from dreamd.text.clean import clean, counted, one_line
from dreamd.tidy.compare import Comparison, compare_folders
from dreamd.tidy.draft import Edit
from dreamd.tidy.folder import read_folder
from dreamd.tidy.in_place import tidy_in_place, undo
from dreamd.tidy.plan import Plan, plan, require_usable, write_copy
from dreamd.tidy.rewrites import damage
from dreamd.tidy.sessions import Sessions


@command(scope=False)
@click.argument("folder", type=path_type)
@click.option("--out", type=path_type, help="Write the result to this new or empty folder.")
@click.option("--in-place", is_flag=True, help="Change FOLDER itself, and keep a backup.")
@click.option("--undo", "take_back", is_flag=True, help="Take back the latest pass in place.")
@click.option("--sessions", multiple=True, type=path_type, help="Transcripts to take as evidence. Repeatable.")
@click.option(
    "--max-removals",
    type=click.IntRange(min=0),
    help="The most statements that may go. Default: a quarter of them, or 10 if that is more.",
)
def tidy(
    cli: Invocation,
    folder: Path,
    out: Path | None,
    in_place: bool,
    take_back: bool,
    sessions: tuple[Path, ...],
    max_removals: int | None,
    as_json: bool,
) -> None:
    """Prints a diff and a report. Needs no database and no chat model."""
    if (out is not None) + in_place + take_back != 1:
        raise UsageError("give one of --out NEW, --in-place and --undo")
    if take_back:
        _undo(cli, folder, as_json)
        return
    if out:
        require_usable(out, folder)
    intake = Intake()
    evidence = Sessions(read_sources(given_sources(sessions, None), cli.settings, cli.home, intake), cli.settings.zone)
    report_problems(intake)
    require_complete(intake)
    if out:
        planned, backup = plan(read_folder(folder), evidence, max_removals), None
        write_copy(planned, out)
    else:
        planned, backup = tidy_in_place(cli.home, folder, evidence, max_removals)
    if as_json:
        print_json(
            {
                "files": sorted(planned.files),
                "edits": list(map(asdict, planned.edits)),
                "refusals": list(map(asdict, planned.refusals)),
                "diff": "".join(planned.diff()),
                "backup": backup and str(backup),
            }
        )
        return
    _report(planned)
    if backup:
        click.echo(f"The backup is in {backup}. --undo takes the pass back.")


def _report(planned: Plan) -> None:
    for line in planned.diff():
        click.secho(clean(f"|{line}")[1:], fg={"-": "red", "+": "green"}.get(line[0]))
    for title, edits in (("Changed", planned.edits), ("Left as it is", planned.refusals)):
        if edits:
            click.echo(f"\n{title}:\n" + "\n".join(map(_described, edits)))
    changes = f"{counted(len(planned.edits), 'edit')} in {counted(len(planned.files), 'file')}."
    gap = "\n" if planned.edits or planned.refusals else ""
    click.echo(gap + (changes if planned.files else f"No change in {counted(len(planned.folder.notes), 'note')}."))


def _described(edit: Edit) -> str:
    texts = [f"    {sign} {one_line(text)}" for sign, text in (("-", edit.old), ("+", edit.new)) if text]
    return "  " + clean("\n".join([f"{edit.operation} in {edit.file}: {edit.reason}", *texts]))


def _undo(cli: Invocation, folder: Path, as_json: bool) -> None:
    undone = undo(cli.home, folder)
    if as_json:
        print_json({"restored": undone.restored, "changed": undone.changed})
    elif undone.backup:
        click.echo(f"Restored {', '.join(undone.restored) or 'nothing'}.")
    else:
        click.echo(f"No pass over {folder} is left to undo.")
    if undone.changed and undone.backup:
        raise DreamdError(
            f"changed since the pass, and so not restored: {', '.join(undone.changed)}. "
            f"The earlier text is in {undone.backup / 'old'}"
        )


class _Pair(BaseModel):
    old: str
    new: str
    evidence: list[str] | str | None = None


@command(scope=False)
@click.argument("folders", metavar="[OLD NEW]", nargs=-1, type=path_type)
@click.option("--pairs", type=click.File(encoding="utf-8-sig"), help="JSON Lines of {old, new, evidence?: [text]}.")
def compare(cli: Invocation, folders: tuple[Path, ...], pairs: TextIO | None, as_json: bool) -> None:
    """OLD and NEW are folders or files of Markdown. Exits with 1 if anything is damaged. Needs no database."""
    if len(folders) != (0 if pairs else 2):
        raise UsageError("give OLD and NEW, or --pairs FILE")
    entails = entailment if cli.settings.skeptic.nli else None
    found = [] if pairs else list(compare_folders(folders[0], folders[1], entails))
    given = _read_pairs(pairs) if pairs else []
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


def _read_pairs(file: TextIO) -> list[_Pair]:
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
