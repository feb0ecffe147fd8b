"""Tells which project a directory belongs to, from git's own files and the checkouts seen so far.

Hooks wait for this, so it runs no program and imports nothing heavy.
"""

import functools
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from dreamd.scopes import DEFAULT_SCOPE
from dreamd.text.clean import slug_of

_REMOTE = re.compile(r'^[ \t]*\[remote "([^"\n]*)"\][^[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\n]*)', re.M | re.I)
_A_HOME = re.compile(r"(?:[A-Za-z]:)?(?:/(?:home|Users)/[^/]+|/root|(?:/private)?/tmp|/)?")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://")
_CLAUDE_WORKTREE = re.compile(r"/\.claude/worktrees/[^/]+(.*)")


@dataclass(frozen=True)
class Checkout:
    """The top folder of a working tree. With only a `directory`, it is a folder where no repository was seen."""

    directory: str
    root: str = ""
    """The main checkout, which for a worktree is another folder."""
    remote: str = ""
    """The remote, as `remote_key` gives it."""
    stamp: str = ""
    """Tells one copy of a repository from every other, and survives a move within its disk."""

    @property
    def main(self) -> str:
        return self.root or self.directory

    @property
    def is_repository(self) -> bool:
        return bool(self.root or self.remote)

    def is_copy_of(self, other: "Checkout") -> bool:
        """Tells whether they share a `.git` folder or a remote, or one was cloned from the other."""
        if self.stamp and self.stamp == other.stamp:
            return True
        return any(a.remote and a.remote in (b.remote, b.root) for a, b in ((self, other), (other, self)))


def checkout_at(directory: str) -> Checkout | None:
    """Returns the checkout that holds the directory, with links resolved."""
    if not directory.startswith("/"):
        return None
    with suppress(OSError, ValueError):
        path = Path(os.path.realpath(directory))
        for folder in (path, *path.parents):
            if is_home(str(folder)):  # a repository of dotfiles does not make one project of everything
                break
            if (git := _git_folder(folder)).is_dir():
                common = _pointed_to(git / "commondir") if (git / "commondir").is_file() else git
                shared_root = common.parent if common.name == ".git" else common
                root = folder if common == git else shared_root
                return Checkout(real_path(folder), real_path(root), remote_in(common), _stamp(common))
    return None


def family_of(checkout: Checkout) -> list[Checkout]:
    """Returns its main checkout, itself, and the worktrees that git lists, which may have been deleted since."""
    folders = [checkout.main, checkout.directory]
    with suppress(OSError, ValueError):
        # The root of a bare repository is its git folder.
        for git in (Path(checkout.main, ".git"), Path(checkout.main)):
            if checkout.stamp and checkout.stamp == _stamp(git):
                folders += [real_path(_pointed_to(each).parent) for each in sorted(git.glob("worktrees/*/gitdir"))]
    return [replace(checkout, directory=folder) for folder in dict.fromkeys(folders)]


def remote_in(git: Path) -> str:
    """Returns the key of `origin`, or else of the first remote."""
    with suppress(OSError):
        urls = dict(_REMOTE.findall((git / "config").read_text(encoding="utf-8", errors="replace")))
        url = urls.get("origin") or next(iter(urls.values()), "")
        return remote_key(str(git.parent / url) if url.startswith(".") else url)
    return ""


def remote_key(url: object) -> str:
    """Returns what all spellings of a remote share: a local path or `NAME@DIGEST`, which holds no credentials."""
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
    """Tells whether the directory is where a person works when on no project."""
    return bool(_A_HOME.fullmatch(directory)) or directory == real_path(Path.home())


def real_path(path: str | Path) -> str:
    """Returns the path without links, as text that can be stored. A path of another system stays as it is."""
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


class ProjectMap:
    """The scopes of the checkouts seen so far, oldest first, and those that the [[project]] tables give to paths."""

    def __init__(self, known: Mapping[Checkout, str], overrides: Mapping[str, str]) -> None:
        self.known = dict(known)
        self.overrides = {real_path(path): scope for path, scope in overrides.items()} | dict(overrides)
        self._real = functools.cache(real_path)

    def scope_of(self, directory: str, remote: str = "") -> str | None:
        """Returns the directory's scope, or None for a new repository. A plain folder has that of the project above."""
        directory = self.resolve(directory)
        checkout = self.locate(directory, remote)
        if scope := self.override(*paths_to(directory, checkout)) or self.find(checkout):
            return scope
        return None if checkout.is_repository else self.above(checkout)

    def locate(self, directory: str, remote: str = "") -> Checkout:
        """Finds its checkout on the disk, else among those seen there earlier, else by a transcript's `remote`."""
        directory = _CLAUDE_WORKTREE.sub("", self.resolve(directory))
        real = real_path(directory)
        seen = checkout_at(directory)
        earlier = [each for each in self.ever_at(directory) if each.is_repository]
        if seen:
            # A checkout that was deleted may have lain inside this one.
            earlier = [seen, *(each for each in earlier if len(each.directory) >= len(seen.directory))]
        if remote and (is_home(real) or remote == remote_in(Path.home() / ".git")):
            remote = ""
        if named := [each for each in earlier if remote and each.remote == remote]:
            return named[0]
        if earlier and (seen or not remote):
            return max(earlier, key=lambda each: len(each.directory))
        return Checkout(real, remote=remote)

    def ever_at(self, directory: str) -> list[Checkout]:
        """Returns the known checkouts that hold the directory, newest first."""
        folders = {*_upwards(directory), *_upwards(real_path(directory))}
        return [each for each in reversed(self.known) if each.directory in folders]

    def find(self, checkout: Checkout) -> str | None:
        """Returns the scope of the checkout's project, if that is known."""
        if checkout in self.known:
            return self.known[checkout]
        if same := next(self._same_project(checkout), None):
            return self.override(checkout.main, same.main) or self.known[same]
        return self.override(checkout.main)

    def above(self, checkout: Checkout) -> str:
        """Returns the scope of the nearest folder above it that is a project, else the person's."""
        if is_home(checkout.directory):
            return DEFAULT_SCOPE
        scopes = {self._real(each.directory): scope for each, scope in self.known.items()}
        return _nearest(scopes, checkout.directory) or DEFAULT_SCOPE

    def override(self, *paths: str) -> str | None:
        return next(filter(None, (_nearest(self.overrides, path) for path in paths)), None)

    def resolve(self, name: str) -> str:
        """Returns the directory that an agent means by a slug or a hash. A name that fits none stands for itself."""
        if "/" in name or Checkout(name) in self.known:
            return name
        seen = [*(each.directory for each in self.known), *self.overrides]
        return next((each for each in seen if name in aliases_of(each)), None) or _with_slug(Path("/"), name) or name

    def _same_project(self, checkout: Checkout) -> Iterator[Checkout]:
        """Yields the known checkouts of the same project, the surest first."""
        newest = list(reversed(self.known))
        yield from (each for each in newest if each.stamp and each.stamp == checkout.stamp)
        possible = [each for each in newest if not _is_replaced(each, checkout)]
        yield from (each for each in possible if each.directory == checkout.main)
        yield from (each for each in self.known if each.is_copy_of(checkout))
        yield from (each for each in possible if self._real(each.directory) == checkout.main)
        aliases = aliases_of(checkout.main)
        yield from (each for each in newest if each.directory in aliases)


def project_root(directory: str) -> str:
    """Returns the main checkout of the repository, where that can be seen from here."""
    return ProjectMap({}, {}).locate(directory).main


def paths_to(directory: str, checkout: Checkout) -> list[str]:
    """Returns the directory as written, without links, and as the same folder of the main checkout."""
    real = real_path(directory)
    inner = PurePosixPath(_CLAUDE_WORKTREE.sub(r"\1", real))
    below = inner.relative_to(checkout.directory) if inner.is_relative_to(checkout.directory) else ""
    return list(dict.fromkeys([directory, real, str(PurePosixPath(checkout.main, below))]))


def aliases_of(directory: str) -> tuple[str, str]:
    """Returns Claude Code's and Gemini CLI's names for the directory."""
    return slug_of(directory), hashlib.sha256(directory.encode(errors="replace")).hexdigest()


def _is_replaced(earlier: Checkout, later: Checkout) -> bool:
    """Tells whether another repository has taken the place of the earlier one."""
    if not earlier.remote or not later.remote or earlier.remote == later.remote:
        return False
    # A transcript cannot show that a remote was only renamed. A folder that is called after it does.
    names = [each.remote.partition("@")[0] for each in (earlier, later)]
    return bool(later.root) or PurePosixPath(later.directory).name.lower() not in names


def _upwards(directory: str) -> list[str]:
    return [directory, *map(str, PurePosixPath(directory).parents)]


def _nearest(scopes: Mapping[str, str], directory: str) -> str | None:
    return next((scopes[folder] for folder in _upwards(directory) if folder in scopes), None)


def _with_slug(folder: Path, slug: str) -> str | None:
    with suppress(OSError):
        for child in sorted(folder.iterdir()):
            start = slug_of(str(child))
            if start == slug and child.is_dir():
                return str(child)
            if slug.startswith(f"{start}-") and (found := _with_slug(child, slug)):
                return found
    return None
