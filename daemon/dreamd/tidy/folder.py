"""Reads a folder of memory, and tells the agent's notes from whatever else is in it."""

import codecs
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from dreamd.errors import UsageError
from dreamd.tidy.notes import INDEX, Note, modified_on

MOST_FILES, MOST_BYTES, MOST_STATEMENTS, LONGEST_LINE = 5_000, 2 * 2**20, 20_000, 20_000
_NOT_MEMORY = (
    "agents claude gemini soul identity tools heartbeat bootstrap skill readme license changelog dreams".split()
)


@dataclass
class Folder:
    path: Path
    notes: dict[str, Note] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    """This holds the bytes of each note as it was read."""
    names: set[str] = field(default_factory=set)
    """Every file, folder and symlink is named here."""
    symlinks: set[str] = field(default_factory=set)
    unread: dict[str, str] = field(default_factory=dict)
    """This maps each Markdown file that is left alone to the reason."""

    @property
    def is_workspace(self) -> bool:
        """Tells whether it is OpenClaw's workspace, where only MEMORY.md and memory/ are memory."""
        return {"SOUL.md", "AGENTS.md"} <= self.names

    def has(self, name: str) -> bool:
        """Tells whether the name exists, or may exist behind a symlink."""
        return name in self.names or any(str(up) in self.symlinks for up in PurePosixPath(name).parents)

    def encoded(self, note: Note) -> bytes:
        """Returns the note's bytes, with a byte order mark if its file had one."""
        bom = codecs.BOM_UTF8 if self.data.get(note.name, b"").startswith(codecs.BOM_UTF8) else b""
        return bom + note.text.encode()


def read_folder(path: Path) -> Folder:
    """Reads the notes of a folder, and refuses one that is too large."""
    if not path.is_dir():
        raise UsageError(f"{path}: no such folder")
    folder = Folder(path.resolve())
    for above, folders, files in os.walk(folder.path, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for entry in (Path(above, name) for name in (*folders, *files)):
            folder.names.add(name := entry.relative_to(folder.path).as_posix())
            folder.symlinks |= {name} if entry.is_symlink() else set()
        if len(folder.names) > MOST_FILES:
            raise UsageError(f"{path} holds more than {MOST_FILES:,} files; give the memory folder itself")
    names = sorted(name for name in folder.names if _is_memory(PurePosixPath(name), folder.is_workspace))
    folder.unread = dict.fromkeys(sorted(folder.symlinks.intersection(names)), "it is a symlink")
    names = [name for name in names if name not in folder.symlinks and (folder.path / name).is_file()]
    if sum((folder.path / name).stat().st_size for name in names) > MOST_BYTES:
        raise UsageError(f"{path} holds more than {MOST_BYTES // 2**20} MiB of notes; tidy a part of it")
    for name in names:
        _read(folder, name)
    lines = sum(bool(line.strip()) for note in folder.notes.values() for line in note.lines)
    if lines > MOST_STATEMENTS or sum(len(note.statements) for note in folder.notes.values()) > MOST_STATEMENTS:
        raise UsageError(f"{path} holds more than {MOST_STATEMENTS:,} lines or sentences; tidy a part of it")
    return folder


def _read(folder: Folder, name: str) -> None:
    data = (folder.path / name).read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        folder.unread[name] = "it is not UTF-8"
    elif re.search("\r(?!\n)", text):
        folder.unread[name] = "its lines end in CR alone"
    elif max(map(len, text.split("\n"))) > LONGEST_LINE:
        folder.unread[name] = f"it has a line of more than {LONGEST_LINE:,} characters"
    elif re.match(r"# Memory of \S+\r?\n", text) and (folder.path / name).with_name(".last-dream").exists():
        folder.unread[name] = "dreamd publishes it"
    elif not (re.match(r"\d{4}-\d\d-\d\d", PurePosixPath(name).name) and text.lstrip().startswith("# Session:")):
        folder.data[name], folder.notes[name] = data, Note(name, text, modified_on(folder.path / name))


def _is_memory(path: PurePosixPath, workspace: bool) -> bool:
    if workspace and str(path) != INDEX and path.parts[0] != "memory":
        return False
    instructs = path.stem.isupper() and path.stem.lower() in _NOT_MEMORY
    return path.suffix.lower() == ".md" and path.name[0] != "." and not instructs and "dreaming" not in path.parts


def _raise(error: OSError) -> None:
    raise error
