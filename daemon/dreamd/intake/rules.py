"""What the settings of the sources say about a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dreamd.config.schema import Source
from dreamd.directories import project_root
from dreamd.text.marks import slug_of


@dataclass(frozen=True)
class Rules:
    markdown: str | None = None
    exclude: tuple[Path, ...] = ()
    exclude_external: bool = False
    _verdicts: dict[str, bool] = field(default_factory=dict, repr=False, compare=False)

    def excludes_file(self, path: Path) -> bool:
        return any(_is_in(path, folder) for folder in self.exclude)

    def excludes(self, directory: str) -> bool:
        """A session's working directory. A worktree goes with its repository."""
        if not self.exclude:
            return False
        if directory not in self._verdicts:
            places = (Path(directory), Path(project_root(directory)))
            # Where Claude Code has deleted a project's sessions, its notes have only the name of their folder.
            by_name = any(f"{directory}-".startswith(f"{slug_of(str(folder))}-") for folder in self.exclude)
            self._verdicts[directory] = by_name or any(self.excludes_file(each) for each in places if each.anchor)
        return self._verdicts[directory]


NO_RULES = Rules()


class Rulebook:
    """Every source that holds a file has its say, so that naming a path by hand lifts no exclusion."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = [each for each in sources if each.markdown or each.exclude or each.exclude_external]

    def rules_for(self, path: Path) -> Rules:
        holders = [source for source in self._sources if _is_in(path, source.path)]
        return Rules(
            markdown=next((source.markdown for source in holders if source.markdown), None),
            exclude=tuple(sorted({folder for source in holders for folder in source.exclude})),
            exclude_external=any(source.exclude_external for source in holders),
        )


def _is_in(path: Path, folder: Path) -> bool:
    """As they are written, or through links."""
    real_path, real_folder = (os.path.realpath(str(each).replace("\0", "")) for each in (path, folder))
    return path.absolute().is_relative_to(folder.absolute()) or Path(real_path).is_relative_to(real_folder)
