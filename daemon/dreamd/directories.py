"""Which project a directory belongs to. Hooks wait for this, so it imports nothing heavy."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from dreamd.scopes import DEFAULT_SCOPE

_CLAUDE_WORKTREE = re.compile(r"/\.claude/worktrees/.*")


def scope_of(directory: Path, stored: Mapping[str, str], overrides: Mapping[str, str]) -> str:
    """Both maps take directories to scopes: the store's, and that of the [[project]] tables."""
    root = project_root(str(directory))
    # A repository is a project of its own, even inside a folder that is one.
    known = stored.get(root) if Path(root, ".git").exists() else nearest(stored, root)
    return nearest(overrides, str(directory)) or nearest(overrides, root) or known or DEFAULT_SCOPE


def nearest(scopes: Mapping[str, str], directory: str) -> str | None:
    path = PurePosixPath(directory)
    return next((scopes[str(folder)] for folder in (path, *path.parents) if str(folder) in scopes), None)


def project_root(directory: str) -> str:
    """The main checkout of the repository, where that can be seen from here."""
    path = Path(_CLAUDE_WORKTREE.sub("", directory))
    with suppress(OSError, ValueError):
        for folder in (path, *path.parents) if path.is_absolute() else ():
            if folder == Path.home():  # a repository of dotfiles does not make one project of everything
                break
            if (git := folder / ".git").is_file():
                own = folder / git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
                if (own / "commondir").exists():
                    common = (own / (own / "commondir").read_text(encoding="utf-8").strip()).resolve()
                    return str(common.parent if common.name == ".git" else common)
            if git.exists():
                return str(folder)
    return str(path)
