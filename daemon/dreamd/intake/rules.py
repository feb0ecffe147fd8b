"""Applies the settings of the sources to files and messages: `markdown`, `exclude` and `exclude_external`."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import structlog

from dreamd.checkouts import Checkout, aliases_of, checkout_at, family_of, paths_to, real_path
from dreamd.config.schema import Source
from dreamd.intake.message import Message
from dreamd.intake.projects import Projects, normalized_path

_LEVELS_SEARCHED = 3
_COPY_WARNING = "a copy of an excluded repository is left out too, unless a [[project]] names it"


class Exclusion:
    """One entry of `exclude`: a path or a pattern, which covers all that lies below it."""

    def __init__(self, pattern: Path, projects: Projects) -> None:
        self.pattern, self._projects = pattern, projects
        self.covers_session = functools.cache(self._covers_session)
        # What follows `**` is not expanded, since that could take a walk of the whole disk.
        start = Path(*itertools.takewhile(lambda part: part != "**", pattern.parts))
        self._folders = [real_path(each) for each in {str(start), *_glob(str(start))}]
        rest = pattern.parts[len(start.parts) :]
        self._patterns = {pattern.parts, *((*Path(folder).parts, *rest) for folder in self._folders)}

    def covers(self, path: str) -> bool:
        """Tells whether the path is excluded, as it is written or through links."""
        if "/" not in path:
            return self._covers_alias(path)
        spellings = {PurePosixPath(each).parts for each in (path, real_path(path))}
        return any(_starts_with(parts, pattern) for parts in spellings for pattern in self._patterns)

    def matches_anything(self, source: Source) -> bool:
        folders = [folder for folder in self._folders if os.path.lexists(folder)]
        seen = [each.directory for each in self._projects.map.known]
        files = map(str, source.path.rglob("*") if "**" in self.pattern.parts else ())
        return any(map(self.covers, itertools.chain(folders, seen, files))) or bool(self._repositories)

    def _covers_alias(self, name: str) -> bool:
        folders = [*self._folders, *(each.directory for each in self._repositories)]
        # A slug has "-" for "/" and for much else, so this errs on the side of leaving out.
        slug = re.sub(r"[^A-Za-z0-9*?[\]-]", "-", str(self.pattern).replace("/**", "*"))
        return fnmatchcase(f"{name}-", f"{slug}-*") or any(name in aliases_of(folder) for folder in folders)

    def _covers_session(self, directory: str, remote: str) -> bool:
        projects = self._projects
        directory = projects.map.resolve(normalized_path(directory))
        checkout = projects.map.locate(directory, remote)
        if not any(map(self.covers, paths_to(directory, checkout))):
            original = next(self._originals(directory, checkout), None)
            if original is None or checkout.main in projects.map.overrides:
                return False
            projects.learn(original)
            if checkout.root:
                structlog.get_logger().warning(_COPY_WARNING, folder=checkout.root, excluded=original.main)
        # This is how it stays out when the folders are gone.
        projects.assign(directory, remote)
        return True

    def _originals(self, directory: str, checkout: Checkout) -> Iterator[Checkout]:
        """Yields the excluded repositories of which the directory holds, or once held, a worktree or a clone."""
        # A folder may have been used again since, and nothing says which of its checkouts a session was in.
        held = [checkout, *self._projects.map.ever_at(directory)]
        yield from (each for each in held if any(map(self.covers, paths_to(directory, each))))
        for other in (*self._projects.map.known, *self._repositories):
            is_inside = f"{directory}/".startswith(f"{other.directory}/")
            if (is_inside or any(map(other.is_copy_of, held))) and self.covers(other.main):
                yield other

    @functools.cached_property
    def _repositories(self) -> list[Checkout]:
        """Returns the repositories in the excluded folders, with their worktrees, even those without a session."""
        folders = [glob.escape(str(Path.home()) if folder == "/" else folder) for folder in self._folders]
        patterns = [f"{folder}{'/*' * level}/.git" for folder in folders for level in range(_LEVELS_SEARCHED + 1)]
        found = [checkout_at(str(Path(git).parent)) for pattern in patterns for git in _glob(pattern)]
        return [each for checkout in found if checkout and self.covers(checkout.main) for each in family_of(checkout)]


def unmatched_exclusions(sources: Sequence[Source], projects: Projects) -> list[str]:
    """Returns the patterns that match nothing. A mistyped one would let in what it is meant to keep out."""
    pairs = [(pattern, source) for source in sources for pattern in source.exclude]
    matched = {pattern for pattern, source in pairs if Exclusion(pattern, projects).matches_anything(source)}
    return sorted({str(pattern) for pattern, _ in pairs if pattern not in matched})


def is_excluded(directory: str, sources: Sequence[Source], projects: Projects) -> bool:
    """Tells whether any source leaves out the sessions in this directory."""
    patterns = {pattern for source in sources for pattern in source.exclude}
    return any(Exclusion(pattern, projects).covers_session(directory, "") for pattern in patterns)


def _glob(pattern: str) -> list[str]:
    return glob.glob(pattern)  # noqa: PTH207 (Path's raises where a parent is closed)


def _starts_with(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_starts_with(parts[skipped:], pattern[1:]) for skipped in range(len(parts) + 1))
    # A folder may have brackets in its name.
    fits = bool(parts) and (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0]))
    return fits and _starts_with(parts[1:], pattern[1:])


@dataclass(frozen=True)
class Rules:
    """The settings that hold for one file."""

    markdown: str | None = None
    exclude: tuple[Path, ...] = ()
    exclude_external: bool = False
    _exclusions: tuple[Exclusion, ...] = field(default=(), repr=False, compare=False)

    def excludes_file(self, path: Path) -> bool:
        return any(each.covers(str(path.absolute())) for each in self._exclusions)

    def excludes(self, message: Message) -> bool:
        """Tells whether the message's session started, or the message was said, in an excluded place."""
        places = [(message.directory, message.remote), (message.moved_to, "")]
        return any(each.covers_session(*place) for each in self._exclusions for place in places if place[0])


NO_RULES = Rules()


class Rulebook:
    """Combines the settings of every source that holds a file, so that naming a path by hand lifts no exclusion."""

    def __init__(self, sources: Sequence[Source], projects: Projects) -> None:
        self._sources = [each for each in sources if each.markdown or each.exclude or each.exclude_external]
        self._exclusions = {pattern: Exclusion(pattern, projects) for each in sources for pattern in each.exclude}

    def rules_for(self, path: Path) -> Rules:
        holders = [source for source in self._sources if _is_in(path, source.path)]
        patterns = tuple(sorted({pattern for source in holders for pattern in source.exclude}))
        return Rules(
            markdown=next((source.markdown for source in holders if source.markdown), None),
            exclude=patterns,
            exclude_external=any(source.exclude_external for source in holders),
            _exclusions=tuple(self._exclusions[pattern] for pattern in patterns),
        )


def _is_in(path: Path, folder: Path) -> bool:
    """Tells whether the path lies in the folder, as they are written or through links."""
    path, folder = path.absolute(), folder.absolute()
    return path.is_relative_to(folder) or Path(real_path(path)).is_relative_to(real_path(folder))
