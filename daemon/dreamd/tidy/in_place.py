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
from dreamd.files import PRIVATE, read_if_there, replace_if_unchanged, sync_folder, write_file
from dreamd.store.locks import pid_lock
from dreamd.tidy.folder import read_folder
from dreamd.tidy.notes import INDEX
from dreamd.tidy.plan import Plan, plan
from dreamd.tidy.sessions import Sessions

_BACKUPS_KEPT = 10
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
    """These were edited after the pass, and so are left as they are."""


def tidy_in_place(
    home: Home, path: Path, sessions: Sessions, max_removals: int | None = None, *, scheduled: bool = False
) -> tuple[Plan, Path | None]:
    """Returns the plan that was carried out, and its backup if it changed anything."""
    with _locked_backups(home, path) as backups_folder:
        declined = (read_if_there(backups_folder / _UNDONE) or b"").decode().split() if scheduled else []
        planned = plan(read_folder(path), sessions, max_removals, set(declined))
        if not planned.files:
            return planned, None
        backup = _back_up(planned, backups_folder)
        _write(planned, backup)
        if not scheduled:
            (backups_folder / _UNDONE).unlink(missing_ok=True)
        for old in _backups(backups_folder)[:-_BACKUPS_KEPT]:
            shutil.rmtree(old)
        return planned, backup


def undo(home: Home, path: Path) -> Undone:
    """Takes back the latest pass, also one that a crash cut short."""
    with _locked_backups(home, path) as backups_folder:
        if not (backups := [each for each in _backups(backups_folder) if (each / _RECORD).exists()]):
            return Undone(None, [], [])
        backup, folder = backups[-1], path.resolve()
        record = _Record.model_validate_json((backup / _RECORD).read_bytes())
        with (backups_folder / _UNDONE).open("a") as declined:
            declined.writelines(f"{key}\n" for key in record.edits)
        restored: list[str] = []
        changed: list[str] = []
        for name in reversed(record.files):
            old, new = read_if_there(backup / "old" / name), read_if_there(backup / "new" / name)
            # Moved text stays in its new place for as long as it may be missing from its old one.
            if read_if_there(folder / name) != old and not (changed and name in record.receivers):
                (restored if _replace(folder / name, new, old) else changed).append(name)
        if not changed:
            shutil.rmtree(backup)
        return Undone(backup, sorted(restored), sorted(changed))


@contextmanager
def _locked_backups(home: Home, path: Path) -> Iterator[Path]:
    """Locks the folder against other passes, and yields the place of its backups."""
    if not path.is_dir():
        raise UsageError(f"{path}: no such folder")
    real = path.resolve()
    if home.path.resolve().is_relative_to(real) or real.is_relative_to(home.scope_folder("").resolve()):
        raise UsageError(f"{path} holds dreamd's own files; give an agent's memory folder")
    key = hashlib.sha256(bytes(real)).hexdigest()[:16]
    with pid_lock(home.private_folder("locks"), f"tidy+{key}", f"a tidy of {path}"):
        yield home.path / "tidy" / key


def _backups(backups_folder: Path) -> list[Path]:
    return sorted(backups_folder.glob("[0-9]*"))


def _back_up(planned: Plan, backups_folder: Path) -> Path:
    number = max((int(each.name) for each in _backups(backups_folder)), default=0) + 1
    backups_folder.parent.mkdir(mode=0o700, exist_ok=True)
    backup = backups_folder / f"{number:06}"
    for side, files in (("old", planned.folder.data), ("new", planned.files)):
        for name in planned.files.keys() & files.keys():
            (backup / side / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(backup / side / name, files[name])
    record = _Record(
        files=list(planned.files), receivers=sorted(planned.receivers), edits=[edit.key for edit in planned.edits]
    )
    # The record comes last: without it, the pass never began.
    write_file(backup / _RECORD, record.model_dump_json().encode())
    for folder in (*filter(Path.is_dir, backup.rglob("*")), backup, backups_folder, backups_folder.parent):
        sync_folder(folder)
    return backup


def _write(planned: Plan, backup: Path) -> None:
    """Writes the planned files, and takes them back if the agent has edited a note meanwhile."""
    folder, written = planned.folder, []
    mode = stat.S_IMODE((folder.path / INDEX).stat().st_mode) if INDEX in folder.data else PRIVATE
    # Every note is checked, since a line may go only because another file holds it.
    edited = next((name for name, data in folder.data.items() if read_if_there(folder.path / name) != data), None)
    for name, data in planned.files.items():
        if edited or not _replace(folder.path / name, folder.data.get(name), data, mode):
            edited = edited or name
            break
        written.append(name)
    if not edited:
        return
    if all(_replace(folder.path / name, planned.files[name], folder.data.get(name)) for name in written[::-1]):
        shutil.rmtree(backup)
        raise EditedMeanwhileError(f"{edited} was edited during the pass, so nothing was changed; try again")
    raise EditedMeanwhileError(f"{edited} was edited during the pass, which stopped half way; its backup is {backup}")


def _replace(path: Path, expected: bytes | None, content: bytes | None, mode: int = PRIVATE) -> bool:
    """Replaces a note unless it was edited or has become a link. The change is on disk before the next one starts."""
    if path.resolve() != path:
        return False
    if expected is None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
    if replaced := replace_if_unchanged(path, expected, content, mode):
        sync_folder(path.parent)
    return replaced
