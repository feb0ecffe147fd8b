"""Changes a file that belongs to somebody else, who may be writing to it at the same moment."""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

_MOST_TRIES = 10
_GRACE_SECONDS = 0.02


@dataclass(frozen=True)
class _Missed:
    """An edit that went to a file as it was being replaced."""

    before: bytes
    edited: bytes
    replacement: bytes

    def put_into(self, current: bytes) -> bytes:
        """The replacement may have been edited too by now. Of two that rewrote the file, the later wins."""
        if self.edited.startswith(self.before):
            return current + self.edited.removeprefix(self.before)
        return self.edited + current.removeprefix(self.replacement) if current.startswith(self.replacement) else current

    def restore(self, path: Path) -> None:
        """On giving up. In place where it can be, since one more rename could miss one more edit."""
        if self.edited.startswith(self.before):
            with path.open("ab") as file:
                file.write(self.edited.removeprefix(self.before))
        else:
            found = read_if_there(path)
            _swap(path, found, self.put_into(found or b""))


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, it leaves a loop of links for the first read to report."""
    return Path(os.path.realpath(path))


def read_if_there(path: Path) -> bytes | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        return path.read_bytes()
    except FileNotFoundError:
        return None


def require_replaceable(path: Path) -> None:
    """A rename would get past a read-only mode, and would part the file from its other names."""
    if path.exists():
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise OSError(errno.EACCES, "it is read-only")
        if path.stat().st_nlink > 1:
            raise OSError(errno.EMLINK, "it has hard links, which a rewrite would cut; use symbolic links")


def rewrite(path: Path, change: Callable[[bytes], bytes]) -> bool:
    """Whole or not at all, and says whether anything changed. A missing file counts as empty; a new one is private.

    Editors and agents take no lock, so `change` is asked again whenever the file has changed under it.
    """
    path = real_path(path)
    missed: _Missed | None = None
    for _ in range(_MOST_TRIES):
        found = read_if_there(path)
        content = change(missed.put_into(found or b"") if missed else found or b"")
        if content == (found or b""):
            return missed is not None
        require_replaceable(path)
        with ExitStack() as stack:
            old = None if found is None else stack.enter_context(path.open("rb"))
            if not _swap(path, found, content):
                continue
            # Whoever opened the file just before the rename writes to the old one, which is still open here.
            time.sleep(_GRACE_SECONDS if old else 0)
            late = old.read() if old else b""
        if late == (found or b""):
            return True
        missed = _Missed(found or b"", late, content)
    if missed:
        missed.restore(path)
    raise OSError(errno.EBUSY, "another program keeps changing it")


def _swap(path: Path, expected: bytes | None, content: bytes) -> bool:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".dreamd")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if expected is not None:
                old, new = path.stat(), temporary.stat()
                if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                    os.chown(temporary, old.st_uid, old.st_gid)
                shutil.copystat(path, temporary)  # before the write, which then sets the time
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        return read_if_there(path) == expected and bool(temporary.replace(path))
    finally:
        temporary.unlink(missing_ok=True)
