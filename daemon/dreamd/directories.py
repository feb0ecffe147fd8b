"""Which project a directory belongs to. Hooks wait for this, so it imports nothing heavy."""

import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from dreamd.checkouts import Checkout, checkout_at, is_home, real_path, remote_in
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.text.markdown import slug_of

_CLAUDE_WORKTREE = re.compile(r"/\.claude/worktrees/[^/]+(.*)")


class ProjectMap:
    """The scopes of the checkouts seen so far, oldest first, and those that the [[project]] tables give to paths."""

    def __init__(self, known: Mapping[Checkout, str], overrides: Mapping[str, str]) -> None:
        self.known = dict(known)
        self.overrides = {real_path(path): scope for path, scope in overrides.items()} | dict(overrides)
        self._real = functools.cache(real_path)

    def scope_of(self, directory: str, remote: str = "") -> str | None:
        """None for a repository that is new. Any other folder has the scope of the nearest project above it."""
        directory = self.resolve(directory)
        checkout = self.locate(directory, remote)
        if scope := self.override(*paths_to(directory, checkout)) or self.find(checkout):
            return scope
        return None if checkout.is_repository else self.above(checkout)

    def locate(self, directory: str, remote: str = "") -> Checkout:
        """From the disk, else from what was seen there earlier, else from the `remote` that a transcript names."""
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
        """The known ones that hold it, newest first."""
        folders = {*_upwards(directory), *_upwards(real_path(directory))}
        return [each for each in reversed(self.known) if each.directory in folders]

    def find(self, checkout: Checkout) -> str | None:
        """The scope of its project, if that is known."""
        if checkout in self.known:
            return self.known[checkout]
        if same := next(self._same_project(checkout), None):
            return self.override(checkout.main, same.main) or self.known[same]
        return self.override(checkout.main)

    def above(self, checkout: Checkout) -> str:
        """The scope of the nearest folder above it that is a project, else the person's."""
        if is_home(checkout.directory):
            return DEFAULT_SCOPE
        scopes = {self._real(each.directory): scope for each, scope in self.known.items()}
        return _nearest(scopes, checkout.directory) or DEFAULT_SCOPE

    def override(self, *paths: str) -> str | None:
        return next(filter(None, (_nearest(self.overrides, path) for path in paths)), None)

    def resolve(self, name: str) -> str:
        """Some agents name a directory only by a slug or a hash. One that fits no directory stands for itself."""
        if "/" in name or Checkout(name) in self.known:
            return name
        seen = [*(each.directory for each in self.known), *self.overrides]
        return next((each for each in seen if name in aliases_of(each)), None) or _with_slug(Path("/"), name) or name

    def _same_project(self, checkout: Checkout) -> Iterator[Checkout]:
        """The surest first."""
        newest = list(reversed(self.known))
        yield from (each for each in newest if each.stamp and each.stamp == checkout.stamp)
        possible = [each for each in newest if not _differ(each, checkout)]
        yield from (each for each in possible if each.directory == checkout.main)
        yield from (each for each in self.known if each.is_copy_of(checkout))
        yield from (each for each in possible if self._real(each.directory) == checkout.main)
        aliases = aliases_of(checkout.main)
        yield from (each for each in newest if each.directory in aliases)


def project_root(directory: str) -> str:
    """The main checkout of the repository, where that can be seen from here."""
    return ProjectMap({}, {}).locate(directory).main


def paths_to(directory: str, checkout: Checkout) -> list[str]:
    """The directory as written, without links, and as the same folder of the main checkout."""
    real = real_path(directory)
    inner = PurePosixPath(_CLAUDE_WORKTREE.sub(r"\1", real))
    below = inner.relative_to(checkout.directory) if inner.is_relative_to(checkout.directory) else ""
    return list(dict.fromkeys([directory, real, str(PurePosixPath(checkout.main, below))]))


def aliases_of(directory: str) -> tuple[str, str]:
    """Claude Code's and Gemini CLI's names for it."""
    return slug_of(directory), hashlib.sha256(directory.encode(errors="replace")).hexdigest()


def _differ(earlier: Checkout, later: Checkout) -> bool:
    """Whether another repository has taken the place of the earlier one."""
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
