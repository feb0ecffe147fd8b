"""Writes a copy of a folder, or one file in place while its agent may be writing too."""

import ctypes
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from dreamd.errors import UsageError
from dreamd.tidy.plan import Plan

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def require_usable(out: Path, folder: Path) -> None:
    if out.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"--out {out} is inside {folder}; choose another place, or --in-place")
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"--out {out} exists and is not an empty folder")


def write_copy(plan: Plan, out: Path) -> None:
    source = plan.folder.path

    def copy(old: str, new: str) -> None:
        name = Path(old).relative_to(source).as_posix()
        if name in plan.files:
            Path(new).touch(0o600)
            Path(new).write_bytes(plan.files[name])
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
        target = Path(os.path.realpath(source / name))
        if not (source / name).readlink().is_absolute() and not target.is_relative_to(source):
            (out / name).unlink()
            (out / name).symlink_to(target)


def content_of(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def write_durably(path: Path, data: bytes, mode: int = 0o600) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_if_unchanged(path: Path, expected: bytes | None, data: bytes | None, mode: int = 0o600) -> bool:
    """None stands for no file, and `mode` is for a new one. The old file is checked again once it is out of reach."""
    if path.resolve() != path or content_of(path) != expected:
        return False
    if expected is None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
    spare = path.with_name(f".dreamd-{os.urandom(6).hex()}.tmp")
    try:
        if data is None:
            path.rename(spare)
            if not (unchanged := content_of(spare) == expected):
                spare.rename(path)
            return unchanged
        write_durably(spare, data, mode if expected is None else stat.S_IMODE(path.stat().st_mode))
        if expected is None:
            os.link(spare, path)
            return True
        with suppress(PermissionError):
            os.chown(spare, path.stat().st_uid, path.stat().st_gid)
        _exchange(spare, path)
        if not (unchanged := content_of(spare) == expected):
            _exchange(spare, path)
        return unchanged
    except (FileExistsError, FileNotFoundError):
        return False
    finally:
        spare.unlink(missing_ok=True)
        sync(path.parent)


def _exchange(spare: Path, path: Path) -> None:
    """In one step where the system can. Python has no call for it."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if not renameat2 or renameat2(_AT_FDCWD, bytes(spare), _AT_FDCWD, bytes(path), _RENAME_EXCHANGE):
        os.link(path, held := spare.with_suffix(".old"))
        spare.replace(path)
        held.replace(spare)
