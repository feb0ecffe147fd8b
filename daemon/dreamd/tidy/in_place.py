"""Tidies a folder where it is, with a backup in dreamd's home, and takes that back."""

import hashlib
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from dreamd.config.home import Home
from dreamd.errors import DreamdError, UsageError
from dreamd.store.locks import pid_lock
from dreamd.tidy.folder import INDEX, read_folder
from dreamd.tidy.plan import Plan, plan
from dreamd.tidy.sessions import Sessions
from dreamd.tidy.writing import content_of, replace_if_unchanged, sync, write_durably

BACKUPS_KEPT = 10
_RECORD, _UNDONE = "pass.json", "undone"


class EditedMeanwhileError(DreamdError):
    """The agent wrote while the pass ran."""


class _Record(BaseModel):
    files: list[str]
    receivers: list[str]
    edits: list[str]


@dataclass(frozen=True)
class Undone:
    backup: Path | None
    restored: list[str]
    changed: list[str]
    """Since the pass, and so left as they are."""


def tidy_in_place(
    home: Home, path: Path, sessions: Sessions, max_removals: int | None = None, *, scheduled: bool = False
) -> tuple[Plan, Path | None]:
    """The plan that was carried out, and its backup if it changed anything."""
    with _shelf(home, path) as shelf:
        declined = (content_of(shelf / _UNDONE) or b"").decode().split() if scheduled else []
        planned = plan(read_folder(path), sessions, max_removals, set(declined))
        if not planned.files:
            return planned, None
        backup = _back_up(planned, shelf)
        _write(planned, backup)
        if not scheduled:
            (shelf / _UNDONE).unlink(missing_ok=True)
        for old in _backups(shelf)[:-BACKUPS_KEPT]:
            shutil.rmtree(old)
        return planned, backup


def undo(home: Home, path: Path) -> Undone:
    """Takes back the latest pass, also one that a crash cut short."""
    with _shelf(home, path) as shelf:
        if not (backups := [each for each in _backups(shelf) if (each / _RECORD).exists()]):
            return Undone(None, [], [])
        backup, folder = backups[-1], path.resolve()
        record = _Record.model_validate_json((backup / _RECORD).read_bytes())
        with (shelf / _UNDONE).open("a") as declined:
            declined.writelines(f"{key}\n" for key in record.edits)
        restored: list[str] = []
        changed: list[str] = []
        for name in reversed(record.files):
            old, new = content_of(backup / "old" / name), content_of(backup / "new" / name)
            # Moved text stays in its new place for as long as it may be missing from its old one.
            if content_of(folder / name) != old and not (changed and name in record.receivers):
                (restored if replace_if_unchanged(folder / name, new, old) else changed).append(name)
        if not changed:
            shutil.rmtree(backup)
        return Undone(backup, sorted(restored), sorted(changed))


@contextmanager
def _shelf(home: Home, path: Path) -> Iterator[Path]:
    """Where this folder's backups are, locked."""
    if not path.is_dir():
        raise UsageError(f"{path}: no such folder")
    if home.path.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(
        home.scope_folder("").resolve()
    ):
        raise UsageError(f"{path} holds dreamd's own files; give an agent's memory folder")
    key = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with pid_lock(home.private_folder("locks"), f"tidy+{key}", f"a tidy of {path}"):
        yield home.path / "tidy" / key


def _backups(shelf: Path) -> list[Path]:
    return sorted(shelf.glob("[0-9]*"))


def _back_up(planned: Plan, shelf: Path) -> Path:
    number = max((int(each.name) for each in _backups(shelf)), default=0) + 1
    shelf.parent.mkdir(mode=0o700, exist_ok=True)
    backup = shelf / f"{number:06}"
    for side, files in (("old", planned.folder.data), ("new", planned.files)):
        for name in planned.files.keys() & files.keys():
            (backup / side / name).parent.mkdir(parents=True, exist_ok=True)
            write_durably(backup / side / name, files[name])
    record = _Record(
        files=list(planned.files), receivers=sorted(planned.receivers), edits=[edit.key for edit in planned.edits]
    )
    # The record comes last: without it, the pass never began.
    write_durably(backup / "pass.tmp", record.model_dump_json().encode())
    (backup / "pass.tmp").rename(backup / _RECORD)
    for folder in (*filter(Path.is_dir, backup.rglob("*")), backup, shelf, shelf.parent):
        sync(folder)
    return backup


def _write(planned: Plan, backup: Path) -> None:
    folder, written = planned.folder, []
    mode = stat.S_IMODE((folder.path / INDEX).stat().st_mode) if INDEX in folder.data else 0o600
    # Every note, since a line may go only because another file holds it.
    edited = next((name for name, data in folder.data.items() if content_of(folder.path / name) != data), None)
    for name, data in planned.files.items():
        if edited or not replace_if_unchanged(folder.path / name, folder.data.get(name), data, mode):
            edited = edited or name
            break
        written.append(name)
    if not edited:
        return
    if all(
        replace_if_unchanged(folder.path / name, planned.files[name], folder.data.get(name)) for name in written[::-1]
    ):
        shutil.rmtree(backup)
        raise EditedMeanwhileError(f"{edited} was edited during the pass, so nothing was changed; try again")
    raise EditedMeanwhileError(f"{edited} was edited during the pass, which stopped half way; its backup is {backup}")
