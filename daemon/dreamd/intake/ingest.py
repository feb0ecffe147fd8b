"""Copies new messages from files into the store."""

import hashlib
import itertools
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import structlog
from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.intake.exclusions import unmatched_exclusions
from dreamd.intake.files import read_file
from dreamd.intake.folders import find_files, holds_files
from dreamd.intake.formats import is_database
from dreamd.intake.message import Message, Problem
from dreamd.intake.projects import Projects, as_first_filed
from dreamd.intake.readers.agent_notes import claude_memory_folder
from dreamd.intake.revisions import withdraw_file, withdraw_left_out
from dreamd.intake.rules import NO_RULES, Rulebook, Rules
from dreamd.intake.storing import Reading, store_messages
from dreamd.logs import progress
from dreamd.publish.files import prepare_contexts
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.store import tables
from dreamd.store.database import Store

_BATCH = 500
_PROBLEMS_NAMED = 100


@dataclass
class Intake:
    files_found: int = 0
    files_read: int = 0
    messages_found: int = 0
    messages_new: int = 0
    messages_withdrawn: int = 0
    skipped: int = 0
    problems: list[Problem] = field(default_factory=list)
    """The first of those skipped."""
    failures: list[Problem] = field(default_factory=list)
    """Sources and files that could not be read at all."""
    silent_sources: list[str] = field(default_factory=list)
    """Those that hold files, yet gave no message."""

    def report(self, problem: Problem) -> None:
        if problem.unreadable:
            self.failures.append(problem)
            return
        self.skipped += 1
        if self.skipped <= _PROBLEMS_NAMED:
            self.problems.append(problem)


@dataclass
class _File:
    path: Path
    source: Source
    rules: Rules
    silent: bool = False
    """It was read just now, and gave no message."""
    left_out: set[tuple[str, str]] = field(default_factory=set)


def read_sources(
    sources: Sequence[Source], settings: Settings, home: Home, intake: Intake, *, changed_since: datetime | None = None
) -> Iterator[Message]:
    """What `ingest` would take into an empty store, perhaps only from the files that have changed lately."""
    projects = Projects(settings.project)
    seen = set()
    found, held = _files(sources, settings, home, projects, intake)
    for file in found:
        if changed_since and _is_older(file.path, changed_since):
            continue
        for digest, message in _filed(file, settings, projects, intake):
            if (message.scope, digest) not in seen:
                seen.add((message.scope, digest))
                yield message
        file.left_out.clear()
    _report_silent(held, intake)


def ingest(store: Store, sources: Sequence[Source], settings: Settings, home: Home, now: datetime) -> Intake:
    """Each file is one transaction. Vectors come later, so evidence is safe even while the embedder is down."""
    intake = Intake()
    projects = Projects(settings.project, store)
    projects.catch_up(home)
    found, held = _files(sources, settings, home, projects, intake)
    with store.transaction() as connection:
        known = {row.path_digest: row.fingerprint for row in connection.execute(select(tables.files))}
    with progress("Reading", len(found)) as advance:
        for file in found:
            advance(1)
            try:
                # Taken before reading, so that what is written meanwhile is read next time.
                fingerprint = fingerprint_of(file.path, file.rules)
                modified = file.path.stat().st_mtime
            except OSError as error:
                intake.report(Problem.from_error(file.path, error))
                continue
            key = _key_of(file.path, file.source)
            if known.get(key) == fingerprint:
                continue
            failures, messages, skipped = len(intake.failures), intake.messages_found, intake.skipped
            reading = Reading(key, datetime.fromtimestamp(modified, UTC), keeps_scopes=not file.source.scope)
            with store.transaction() as connection:
                filed = _filed(file, settings, projects, intake)
                while batch := list(itertools.islice(filed, _BATCH)):
                    batch = batch if file.source.scope else as_first_filed(connection, batch)
                    intake.messages_new += store_messages(connection, batch, now, reading)
                intake.messages_withdrawn += withdraw_left_out(connection, key, file.left_out, reading.given)
                file.left_out.clear()
                # A file that gave only trouble is not marked as read, so it never passes for "nothing new".
                if len(intake.failures) == failures and (intake.messages_found > messages or intake.skipped == skipped):
                    note = bytes(file.path.absolute()) if claude_memory_folder(file.path.absolute()) else None
                    update = {"fingerprint": fingerprint, "note": note}
                    row = insert(tables.files).values(person=DEFAULT_SCOPE, path_digest=key, **update)
                    connection.execute(row.on_conflict_do_update(constraint=tables.files.primary_key, set_=update))
    with store.transaction() as connection:
        intake.messages_withdrawn += _withdraw_deleted_notes(connection, sources)
    _report_silent(held, intake)
    for pattern in unmatched_exclusions(settings.source, projects):
        structlog.get_logger().warning("an exclusion matches no folder and no session", exclude=pattern)
    prepare_contexts(store, settings, home)
    structlog.get_logger().info("ingested", files=intake.files_read, new=intake.messages_new, skipped=intake.skipped)
    return intake


def fingerprint_of(path: Path, rules: Rules = NO_RULES) -> str:
    """Changes when the file may have more to give: by an edit, a new version or other rules."""
    status = path.stat()
    parts = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, __version__]
    if is_database(path):
        with suppress(FileNotFoundError):
            # Commits wait in the log. A reader may leave an empty one behind, which is no change.
            if (log := Path(f"{path.resolve()}-wal").stat()).st_size:
                parts += [log.st_size, log.st_mtime_ns]
    if rules != NO_RULES:
        parts.append(hashlib.sha256(repr(rules).encode()).hexdigest()[:16])
    return " ".join(map(str, parts))


def _is_older(path: Path, time: datetime) -> bool:
    """A database's own date lags behind its log. A file that cannot be looked at is left for reading to report."""
    with suppress(OSError):
        return not is_database(path) and path.stat().st_mtime < time.timestamp()
    return False


def _key_of(path: Path, source: Source) -> str:
    return hashlib.sha256(f"{socket.gethostname()} {source.scope} ".encode() + bytes(path.resolve())).hexdigest()


def _withdraw_deleted_notes(connection: Connection, sources: Sequence[Source]) -> int:
    """Only where the folder is still there. One that is gone may be on a disk that is not mounted."""
    count, files = 0, tables.files
    for row in connection.execute(select(files).where(files.c.note.is_not(None))).all():
        path = Path(os.fsdecode(row.note))
        holders = [source for source in sources if path.is_relative_to(source.path.absolute())]
        if holders and _was_deleted(path) and any(_key_of(path, source) == row.path_digest for source in holders):
            count += withdraw_file(connection, row.path_digest)
            connection.execute(
                delete(files).where(files.c.person == row.person, files.c.path_digest == row.path_digest)
            )
    return count


def _was_deleted(note: Path) -> bool:
    with suppress(OSError):
        folder = claude_memory_folder(note)
        return bool(folder and folder.is_dir() and not note.exists() and not note.is_symlink())
    return False


def _files(
    sources: Sequence[Source], settings: Settings, home: Home, projects: Projects, intake: Intake
) -> tuple[list[_File], dict[Path, list[_File]]]:
    """All files, and those at each source's path. A file that two sources hold belongs to the first."""
    rulebook = Rulebook([*sources, *settings.source], projects)
    found: dict[Path, _File] = {}
    held: dict[Path, list[_File]] = {}
    for source in sources:
        held[source.path] = []
        all_markdown = rulebook.rules_for(source.path).markdown is not None
        for path in find_files(source.path, home.own_folders, intake.report, all_markdown=all_markdown):
            rules = rulebook.rules_for(path)
            if not rules.excludes_file(path):
                held[source.path].append(found.setdefault(path.resolve(), _File(path, source, rules)))
    intake.files_found = len(found)
    return list(found.values()), held


def _filed(file: _File, settings: Settings, projects: Projects, intake: Intake) -> Iterator[tuple[str, Message]]:
    intake.files_read += 1
    file.silent = True
    for digest, message in read_file(file.path, settings.zone, intake.report, file.rules, file.left_out):
        intake.messages_found += 1
        file.silent = False
        yield digest, message.but(scope=file.source.scope or message.scope or projects.scope_of(message))


def _report_silent(held: dict[Path, list[_File]], intake: Intake) -> None:
    """An agent that has changed its format would otherwise look like one that nobody talks to."""
    for path, files in held.items():
        if all(file.silent for file in files) and (files or holds_files(path)):
            intake.silent_sources.append(str(path))
            structlog.get_logger().warning("a source holds files but gave no message", source=str(path))
