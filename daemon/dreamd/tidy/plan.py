"""Works out one pass over a folder, and gives the result as a diff or as a copy."""

import difflib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dreamd.errors import UsageError
from dreamd.files import real_path, write_file
from dreamd.tidy.draft import Draft, Edit
from dreamd.tidy.folder import Folder
from dreamd.tidy.links import add_pointers, drop_repeated_pointers, mend_links
from dreamd.tidy.overflow import shorten_index
from dreamd.tidy.sessions import Sessions, apply_corrections, make_dates_absolute
from dreamd.tidy.statements import merge, supersede

_LEAST_CAP = 10
_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Plan:
    folder: Folder
    files: dict[str, bytes]
    """These files change. They are in an order in which text is in its new place before it leaves the old."""
    receivers: set[str]
    edits: list[Edit]
    refusals: list[Edit]

    def diff(self) -> Iterator[str]:
        for name in sorted(self.files):
            old, new = (
                re.findall(r"[^\n]*\n|[^\n]+", data.decode())
                for data in (self.folder.data.get(name, b""), self.files[name])
            )
            before = f"a/{name}" if name in self.folder.data else "/dev/null"
            for line in difflib.unified_diff(old, new, before, f"b/{name}", n=1):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def plan(folder: Folder, sessions: Sessions, max_removals: int | None = None, declined: Collection[str] = ()) -> Plan:
    """Plans a pass. `declined` holds the keys of edits that a person has undone."""
    if max_removals is None:
        distinct = {each.claim for note in folder.notes.values() for each in note.statements}
        max_removals = max(_LEAST_CAP, len(distinct) // 4)
    draft = _tidied(Draft(folder, declined, may_remove=True), sessions)
    if draft.removals > max_removals:
        # None is removed, or else pass after pass would remove it all just the same.
        draft = _tidied(Draft(folder, declined, may_remove=False), sessions)
    names = sorted(draft.notes, key=lambda name: name not in draft.receivers)
    files = {name: data for name in names if (data := folder.encoded(draft.notes[name])) != folder.data.get(name)}
    unread = [Edit("skip", name, "", "", reason) for name, reason in folder.unread.items()]
    return Plan(folder, files, draft.receivers, draft.edits, [*unread, *draft.refusals])


def _tidied(draft: Draft, sessions: Sessions) -> Draft:
    """Repeats the steps until a round finds no edit, since one edit can make way for another."""
    steps: list[Callable[[Draft], None]] = [
        partial(make_dates_absolute, sessions=sessions),
        mend_links,
        supersede,
        partial(apply_corrections, sessions=sessions),
        merge,
        drop_repeated_pointers,
        add_pointers,
    ]
    for _ in range(_MOST_ROUNDS):
        made = len(draft.edits)
        draft.refusals.clear()
        for step in steps:
            step(draft)
            draft.settle()
        if len(draft.edits) == made:
            # This comes last, so that nothing is moved which was about to go.
            shorten_index(draft)
        if len(draft.edits) == made:
            break
    return draft


def require_usable(out: Path, folder: Path) -> None:
    """Refuses a place for the copy that is inside the folder, or not empty."""
    if out.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"--out {out} is inside {folder}; choose another place, or --in-place")
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"--out {out} exists and is not an empty folder")


def write_copy(plan: Plan, out: Path) -> None:
    """Copies the whole folder to `out`, with the planned changes."""
    source = plan.folder.path

    def copy(old: str, new: str) -> None:
        name = Path(old).relative_to(source).as_posix()
        if name in plan.files:
            write_file(Path(new), plan.files[name])
            shutil.copymode(old, new)
        elif Path(old).is_file():
            shutil.copy2(old, new)

    out.mkdir(parents=True, exist_ok=True)
    for name in plan.files.keys() - plan.folder.data.keys():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(plan.files[name])
    shutil.copytree(source, out, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    for name in plan.folder.symlinks:
        # A relative link that leaves the folder would lead nowhere from the copy.
        target = real_path(source / name)
        if not (source / name).readlink().is_absolute() and not target.is_relative_to(source):
            (out / name).unlink()
            (out / name).symlink_to(target)
