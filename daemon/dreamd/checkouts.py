"""What git's own files say about a directory. Hooks wait for this, so it runs no program and imports nothing heavy."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

_REMOTE = re.compile(r'^[ \t]*\[remote "([^"\n]*)"\][^[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\n]*)', re.M | re.I)
_A_HOME = re.compile(r"(?:[A-Za-z]:)?(?:/(?:home|Users)/[^/]+|/root|(?:/private)?/tmp|/)?")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://")


@dataclass(frozen=True)
class Checkout:
    """The top folder of a working tree. With only a `directory`, it is a folder where no repository was seen."""

    directory: str
    root: str = ""
    """The main checkout, which for a worktree is another folder."""
    remote: str = ""
    """As `remote_key` gives it."""
    stamp: str = ""
    """Tells one copy of a repository from every other, and survives a move within its disk."""

    @property
    def main(self) -> str:
        return self.root or self.directory

    @property
    def is_repository(self) -> bool:
        return bool(self.root or self.remote)

    def is_copy_of(self, other: "Checkout") -> bool:
        """Whether they share a `.git` folder or a remote, or one was cloned from the other."""
        if self.stamp and self.stamp == other.stamp:
            return True
        return any(a.remote and a.remote in (b.remote, b.root) for a, b in ((self, other), (other, self)))


def checkout_at(directory: str) -> Checkout | None:
    """The one that holds the directory, with links resolved."""
    if not directory.startswith("/"):
        return None
    with suppress(OSError, ValueError):
        path = Path(os.path.realpath(directory))
        for folder in (path, *path.parents):
            if is_home(str(folder)):  # a repository of dotfiles does not make one project of everything
                break
            if (git := _git_folder(folder)).is_dir():
                common = _pointed_to(git / "commondir") if (git / "commondir").is_file() else git
                root = folder if common == git else common.parent if common.name == ".git" else common
                return Checkout(real_path(folder), real_path(root), remote_in(common), _stamp(common))
    return None


def family_of(checkout: Checkout) -> list[Checkout]:
    """Its main checkout, itself, and the worktrees that git lists, which may have been deleted since."""
    folders = [checkout.main, checkout.directory]
    with suppress(OSError, ValueError):
        # The root of a bare repository is its git folder.
        for git in (Path(checkout.main, ".git"), Path(checkout.main)):
            if checkout.stamp and checkout.stamp == _stamp(git):
                folders += [real_path(_pointed_to(each).parent) for each in sorted(git.glob("worktrees/*/gitdir"))]
    return [replace(checkout, directory=folder) for folder in dict.fromkeys(folders)]


def remote_in(git: Path) -> str:
    """That of `origin`, or else of the first remote."""
    with suppress(OSError):
        urls = dict(_REMOTE.findall((git / "config").read_text(encoding="utf-8", errors="replace")))
        url = urls.get("origin") or next(iter(urls.values()), "")
        return remote_key(str(git.parent / url) if url.startswith(".") else url)
    return ""


def remote_key(url: object) -> str:
    """The same for every spelling of a remote. It is a local path or `NAME@DIGEST`, so it holds no credentials."""
    if not isinstance(url, str) or not (url := url.strip()) or not url.isprintable():
        return ""
    if (path := url.removeprefix("file://")).startswith("/"):
        return real_path(path).removesuffix("/.git")
    url = url.lower()
    address = re.split("[?#]", _SCHEME.sub("", url, count=1).rpartition("@")[2])[0]
    # Only a URL has a port. In `host:path` the colon starts the path.
    address = re.sub(r":\d*(?=/)" if _SCHEME.match(url) else ":", "/", address, count=1)
    parts = [part for part in address.rstrip("/").removesuffix(".git").split("/") if part]
    if len(parts) < 2:
        return ""
    return f"{parts[-1][:80]}@{hashlib.sha256('/'.join(parts).encode()).hexdigest()[:16]}"


def is_home(directory: str) -> bool:
    """Whether it is where a person works when on no project."""
    return bool(_A_HOME.fullmatch(directory)) or directory == real_path(Path.home())


def real_path(path: str | Path) -> str:
    """Without links, and as text that can be stored. A path of another system stays as it is."""
    real = os.path.realpath(path) if str(path).startswith("/") else path
    return os.fsencode(real).decode(errors="replace")


def _git_folder(folder: Path) -> Path:
    git = folder / ".git"
    return _pointed_to(git) if git.is_file() else git


def _pointed_to(file: Path) -> Path:
    target = file.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
    return Path(os.path.realpath(file.parent / target))


def _stamp(git: Path) -> str:
    # Git writes this file once. An inode alone would not do, since a deleted one is soon used again.
    with suppress(OSError):
        status = (git / "description").stat()
        return f"{status.st_ino}-{status.st_mtime_ns}"
    return ""
