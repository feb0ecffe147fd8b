"""Writes files whole or not at all, also those that another program may be writing at the same moment."""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600
_PREFIX, _SUFFIX = ".dreamd-", ".tmp"
_MOST_TRIES = 10
_GRACE_SECONDS, _SAVING_SECONDS = 0.02, 1


class _ChangedError(Exception):
    """The file changed while its replacement was being written."""


def real_path(path: Path) -> Path:
    """Follows links. Unlike `Path.resolve`, it leaves a loop of links for the first read to report."""
    return Path(os.path.realpath(path))


def read_if_there(path: Path) -> bytes | None:
    """Returns the file's content, or None if there is no file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        return path.read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def atomic_write(path: Path, mode: int = PRIVATE, check: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """Yields a temporary file, which takes the place of `path` unless the block or `check` raises an error.

    `check` is called at the last moment, once the content is on disk.
    """
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=_PREFIX, suffix=_SUFFIX)
    os.close(descriptor)
    temporary = Path(name)
    try:
        with temporary.open("wb") as file:
            temporary.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if check:
            check()
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Writes a file that only its owner can read, whole or not at all."""
    with atomic_write(path) as file:
        file.write(content)


def remove_unfinished(folder: Path) -> None:
    """Deletes what killed writes left in a folder. The caller must be the only writer there."""
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        path.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes the folder's new and renamed entries survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_replaceable(path: Path) -> None:
    """Refuses a file where a rename would get past a read-only mode, change the owner or cut hard links."""
    if not path.exists():
        return
    status = path.stat()
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only")
    if os.geteuid() not in (0, status.st_uid):
        raise OSError(errno.EPERM, "it belongs to another user")
    if status.st_nlink > 1:
        raise OSError(errno.EMLINK, "it has hard links, which a rewrite would cut; use symbolic links")


def rewrite(path: Path, change: Callable[[bytes], bytes]) -> None:
    """Applies `change` to another program's file, following links. A missing file counts as empty."""
    path = real_path(path)

    def checked(found: bytes | None) -> bytes | None:
        if (content := change(found or b"")) == (found or b""):
            return found
        require_replaceable(path)
        return content

    _edit(path, checked, PRIVATE)


def replace_if_unchanged(path: Path, expected: bytes | None, content: bytes | None, mode: int = PRIVATE) -> bool:
    """Replaces the file if it holds what is expected, and tells whether it did.

    None stands for no file, and `mode` is for a new one.
    """
    return _edit(path, lambda found: content if found == expected else found, mode) == expected


def _edit(path: Path, change: Callable[[bytes | None], bytes | None], mode: int) -> bytes | None:
    """Applies `change` to the file, and returns the content that it was applied to.

    Editors and agents take no lock, so `change` is asked again whenever the file has changed under it. It is always
    given the other program's version, without the effect of an earlier try.
    """
    last_seen = theirs = read_if_there(path)
    missed: tuple[bytes, bytes] | None = None
    try:
        for _ in range(_MOST_TRIES):
            found = read_if_there(path)
            theirs, last_seen = _carry_over(last_seen, found, onto=theirs), found
            content = change(theirs)
            try:
                late = found if content == found else _swap(path, found, content, mode)
            except _ChangedError:
                continue
            if late == found:
                missed = None
                return theirs
            theirs, last_seen = _carry_over(found, late, onto=theirs), content
            missed = found or b"", late or b""
        raise OSError(errno.EBUSY, "another program keeps changing it")
    finally:
        if missed:
            _put_back(path, *missed)


def _swap(path: Path, expected: bytes | None, content: bytes | None, mode: int) -> bytes | None:
    """Replaces or deletes the file, and returns what the old one held a moment later."""
    with ExitStack() as stack:
        try:
            old = None if expected is None else stack.enter_context(path.open("rb"))
        except FileNotFoundError:
            raise _ChangedError from None
        if content is None:
            _require_unchanged(path, expected)
            path.unlink()
        else:
            with atomic_write(path, mode, check=lambda: _require_unchanged(path, expected)) as file:
                if old:
                    _copy_attributes(path, file)
                file.write(content)
        if not old:
            return None
        # Whoever opened the file just before the rename writes to the old one, which is still open here.
        time.sleep(_GRACE_SECONDS)
        if expected and not os.fstat(old.fileno()).st_size:
            time.sleep(_SAVING_SECONDS)  # An editor has emptied it, and is about to write the new text.
        return old.read()


def _require_unchanged(path: Path, expected: bytes | None) -> None:
    if read_if_there(path) != expected:
        raise _ChangedError


def _copy_attributes(path: Path, file: BinaryIO) -> None:
    status = path.stat()
    with suppress(PermissionError):
        os.fchown(file.fileno(), status.st_uid, status.st_gid)
    shutil.copystat(path, file.name)


def _carry_over(before: bytes | None, after: bytes | None, *, onto: bytes | None) -> bytes | None:
    """Repeats an edit on another version. Appended text is appended there too, and any other edit wins."""
    if after == before:
        return onto
    if after is not None and after.startswith(before or b""):
        return (onto or b"") + after.removeprefix(before or b"")
    return after


def _put_back(path: Path, before: bytes, edited: bytes) -> None:
    """Saves an edit that went to a replaced file. Text is appended in place, as a rename could miss another edit."""
    if edited.startswith(before):
        with path.open("ab") as file:
            file.write(edited.removeprefix(before))
    else:
        with suppress(_ChangedError):  # Of two rewrites, the later wins.
            _swap(path, read_if_there(path), edited, PRIVATE)
