"""Reads a folder of memory, works out one pass over it, and gives the result as a diff or as a copy."""

import codecs
import difflib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from dreamd.errors import UsageError
from dreamd.files import real_path, write_file
from dreamd.tidy.draft import Draft, Edit
from dreamd.tidy.links import add_pointers, drop_repeated_pointers, mend_links
from dreamd.tidy.notes import INDEX, Note, modified_on
from dreamd.tidy.overflow import shorten_index
from dreamd.tidy.sessions import Sessions, apply_corrections, make_dates_absolute
from dreamd.tidy.statements import merge, supersede

MOST_FILES, MOST_BYTES, MOST_STATEMENTS, LONGEST_LINE = 5_000, 2 * 2**20, 20_000, 20_000
_NOT_MEMORY = (
    "agents claude gemini soul identity tools heartbeat bootstrap skill readme license changelog dreams".split()
)
_LEAST_CAP = 10
_MOST_ROUNDS = 30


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


@dataclass(frozen=True)
class Plan:
    folder: Folder
    files: dict[str, bytes]
    """These files change. They are in an order in which text is in its new place before it leaves the old."""
    receivers: set[str]
    edits: list[Edit]
    refusals: list[Edit]

    def diff(self) -> Iterator[str]:
        for name in sorted(self.files):
            old, new = (
                re.findall(r"[^\n]*\n|[^\n]+", data.decode())
                for data in (self.folder.data.get(name, b""), self.files[name])
            )
            before = f"a/{name}" if name in self.folder.data else "/dev/null"
            for line in difflib.unified_diff(old, new, before, f"b/{name}", n=1):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def plan(folder: Folder, sessions: Sessions, max_removals: int | None = None, declined: Collection[str] = ()) -> Plan:
    """Plans a pass. `declined` holds the keys of edits that a person has undone."""
    if max_removals is None:
        distinct = {each.claim for note in folder.notes.values() for each in note.statements}
        max_removals = max(_LEAST_CAP, len(distinct) // 4)
    draft = _tidied(Draft(folder, declined, may_remove=True), sessions)
    if draft.removals > max_removals:
        # None is removed, or else pass after pass would remove it all just the same.
        draft = _tidied(Draft(folder, declined, may_remove=False), sessions)
    names = sorted(draft.notes, key=lambda name: name not in draft.receivers)
    files = {name: data for name in names if (data := folder.encoded(draft.notes[name])) != folder.data.get(name)}
    unread = [Edit("skip", name, "", "", reason) for name, reason in folder.unread.items()]
    return Plan(folder, files, draft.receivers, draft.edits, [*unread, *draft.refusals])


def _tidied(draft: Draft, sessions: Sessions) -> Draft:
    """Repeats the steps until a round finds no edit, since one edit can make way for another."""
    steps: list[Callable[[Draft], None]] = [
        partial(make_dates_absolute, sessions=sessions),
        mend_links,
        supersede,
        partial(apply_corrections, sessions=sessions),
        merge,
        drop_repeated_pointers,
        add_pointers,
    ]
    for _ in range(_MOST_ROUNDS):
        made = len(draft.edits)
        draft.refusals.clear()
        for step in steps:
            step(draft)
            draft.settle()
        if len(draft.edits) == made:
            # This comes last, so that nothing is moved which was about to go.
            shorten_index(draft)
        if len(draft.edits) == made:
            break
    return draft


def require_usable(out: Path, folder: Path) -> None:
    """Refuses a place for the copy that is inside the folder, or not empty."""
    if out.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"--out {out} is inside {folder}; choose another place, or --in-place")
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"--out {out} exists and is not an empty folder")


def write_copy(plan: Plan, out: Path) -> None:
    """Copies the whole folder to `out`, with the planned changes."""
    source = plan.folder.path

    def copy(old: str, new: str) -> None:
        name = Path(old).relative_to(source).as_posix()
        if name in plan.files:
            write_file(Path(new), plan.files[name])
            shutil.copymode(old, new)
        elif Path(old).is_file():
            shutil.copy2(old, new)

    out.mkdir(parents=True, exist_ok=True)
    for name in plan.files.keys() - plan.folder.data.keys():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(plan.files[name])
    shutil.copytree(source, out, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    for name in plan.folder.symlinks:
        # A relative link that leaves the folder would lead nowhere from the copy.
        target = real_path(source / name)
        if not (source / name).readlink().is_absolute() and not target.is_relative_to(source):
            (out / name).unlink()
            (out / name).symlink_to(target)
