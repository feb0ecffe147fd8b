"""What the settings of the sources say about a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dreamd.config.schema import Source
from dreamd.intake.exclusions import Exclusion
from dreamd.intake.message import Message
from dreamd.intake.projects import Projects


@dataclass(frozen=True)
class Rules:
    markdown: str | None = None
    exclude: tuple[Path, ...] = ()
    exclude_external: bool = False
    _exclusions: tuple[Exclusion, ...] = field(default=(), repr=False, compare=False)

    def excludes_file(self, path: Path) -> bool:
        return any(each.covers(str(path.absolute())) for each in self._exclusions)

    def excludes(self, message: Message) -> bool:
        """By where its session started, and by where it was said."""
        places = [(message.directory, message.remote), (message.moved_to, "")]
        return any(each.covers_session(*place) for each in self._exclusions for place in places if place[0])


NO_RULES = Rules()


class Rulebook:
    """Every source that holds a file has its say, so that naming a path by hand lifts no exclusion."""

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
    """As they are written, or through links."""
    real_path, real_folder = map(os.path.realpath, (path, folder))
    return path.absolute().is_relative_to(folder.absolute()) or Path(real_path).is_relative_to(real_folder)
