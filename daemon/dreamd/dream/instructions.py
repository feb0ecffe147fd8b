"""The files of standing instructions that a project's agents already load."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, select

from dreamd.config.schema import Settings
from dreamd.directories import project_root
from dreamd.intake.readers.content import without_own_memory
from dreamd.scopes import person_of
from dreamd.store.tables import projects
from dreamd.text.clean import clean
from dreamd.text.redact import redact

_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "GEMINI.md")
_LONGEST = 40_000


def load_instructions(connection: Connection, settings: Settings, scope: str) -> dict[str, str]:
    """Their texts by name, redacted and without dreamd's own block."""
    if scope == person_of(scope):
        return {}
    stored = connection.scalars(select(projects.c.directory).where(projects.c.scope == scope))
    directories = {*stored, *(str(project.path) for project in settings.project if project.scope == scope)}
    found: dict[str, str] = {}
    for root in sorted(Path(root) for root in set(map(project_root, directories))):
        for name in _NAMES if root.is_absolute() else ():
            if name not in found and (text := _read(root, name)) and text not in found.values():
                found[name] = text
    return found


def _read(root: Path, name: str) -> str:
    with suppress(OSError, RuntimeError):
        path = (root / name).resolve()
        # A link in a cloned repository must not send any other file of this machine to a model.
        if path.is_file() and path.is_relative_to(root.resolve()) and path.suffix.lower() == ".md":
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return redact(clean(without_own_memory(file.read(_LONGEST))))
    return ""
