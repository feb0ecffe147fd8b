"""Copies new messages from files into the store."""

import hashlib
import itertools
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import structlog
from sqlalchemy import Connection

from dreamd import __version__
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.intake.files import find_files, holds_files, read_file
from dreamd.intake.message import Message, Problem
from dreamd.intake.projects import Projects
from dreamd.intake.readers import is_database
from dreamd.intake.readers.markdown import claude_memory_folder
from dreamd.intake.rules import NO_RULES, Rulebook, Rules, unmatched_exclusions
from dreamd.intake.storing import Reading, store_messages
from dreamd.logs import progress
from dreamd.publish.prepare import prepare_contexts
from dreamd.store.database import Store
from dreamd.store.intake import drop_file, file_fingerprints, mark_file_read, watched_notes
from dreamd.store.withdrawals import withdraw_file, withdraw_left_out

_BATCH = 500
_PROBLEMS_NAMED = 100


@dataclass
class Intake:
    """Counts what one pass over the sources found, stored and skipped."""

    files_found: int = 0
    files_read: int = 0
    messages_found: int = 0
    messages_new: int = 0
    messages_withdrawn: int = 0
    skipped: int = 0
    problems: list[Problem] = field(default_factory=list)
    """The first hundred things that were skipped."""
    failures: list[Problem] = field(default_factory=list)
    """Sources and files that could not be read at all."""
    silent_sources: list[str] = field(default_factory=list)
    """The sources that hold files, yet gave no message."""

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
    """True if it was read just now, and gave no message."""
    left_out: set[tuple[str, str]] = field(default_factory=set)


def read_sources(
    sources: Sequence[Source], settings: Settings, home: Home, intake: Intake, *, changed_since: datetime | None = None
) -> Iterator[Message]:
    """Yields what `ingest` would take into an empty store, perhaps only from files that have changed lately."""
    projects = Projects(settings.project)
    seen = set()
    found, held = _find_all(sources, settings, home, projects, intake)
    for file in found:
        if changed_since and _is_older(file.path, changed_since):
            continue
        for digest, message in _scoped_messages(file, settings, projects, intake):
            if (message.scope, digest) not in seen:
                seen.add((message.scope, digest))
                yield message
        file.left_out.clear()
    _report_silent(held, intake)


def ingest(store: Store, sources: Sequence[Source], settings: Settings, home: Home, now: datetime) -> Intake:
    """Stores each changed file in one transaction. Vectors come later, so this works while the embedder is down."""
    intake = Intake()
    projects = Projects(settings.project, store)
    projects.catch_up(home)
    found, held = _find_all(sources, settings, home, projects, intake)
    with store.transaction() as connection:
        known = file_fingerprints(connection)
    with progress("Reading", len(found)) as advance:
        for file in found:
            advance(1)
            try:
                # This is taken before reading, so that what is written meanwhile is read next time.
                fingerprint = fingerprint_of(file.path, file.rules)
                modified = file.path.stat().st_mtime
            except OSError as error:
                intake.report(Problem.from_error(file.path, error))
                continue
            key = _key_of(file.path, file.source)
            if known.get(key) != fingerprint:
                reading = Reading(key, datetime.fromtimestamp(modified, UTC), keeps_scopes=not file.source.scope)
                with store.transaction() as connection:
                    if _store_file(connection, file, reading, settings, projects, intake, now):
                        path = file.path.absolute()
                        mark_file_read(connection, key, fingerprint, path if claude_memory_folder(path) else None)
    with store.transaction() as connection:
        intake.messages_withdrawn += _withdraw_deleted_notes(connection, sources)
    _report_silent(held, intake)
    for pattern in unmatched_exclusions(settings.source, projects):
        structlog.get_logger().warning("an exclusion matches no folder and no session", exclude=pattern)
    prepare_contexts(store, settings, home)
    structlog.get_logger().info("ingested", files=intake.files_read, new=intake.messages_new, skipped=intake.skipped)
    return intake


def _store_file(
    connection: Connection,
    file: _File,
    reading: Reading,
    settings: Settings,
    projects: Projects,
    intake: Intake,
    now: datetime,
) -> bool:
    """Tells whether the file counts as read. One that gave only trouble must never pass for having nothing new."""
    failures, skipped = len(intake.failures), intake.skipped
    messages = _scoped_messages(file, settings, projects, intake)
    while batch := list(itertools.islice(messages, _BATCH)):
        intake.messages_new += store_messages(connection, batch, now, reading)
    intake.messages_withdrawn += withdraw_left_out(connection, reading.file, file.left_out, reading.given)
    file.left_out.clear()
    return len(intake.failures) == failures and (not file.silent or intake.skipped == skipped)


def fingerprint_of(path: Path, rules: Rules = NO_RULES) -> str:
    """Returns a value that changes when the file may have more to give: by an edit, a new version or other rules."""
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
    """Tells whether the file is surely unchanged since then. A database's own date lags behind its log."""
    with suppress(OSError):
        return not is_database(path) and path.stat().st_mtime < time.timestamp()
    return False


def _key_of(path: Path, source: Source) -> str:
    return hashlib.sha256(f"{socket.gethostname()} {source.scope} ".encode() + bytes(path.resolve())).hexdigest()


def _withdraw_deleted_notes(connection: Connection, sources: Sequence[Source]) -> int:
    """Withdraws deleted notes whose folder is still there. A missing folder may only be unmounted."""
    count = 0
    for key, path in watched_notes(connection).items():
        holders = [source for source in sources if path.is_relative_to(source.path.absolute())]
        if any(_key_of(path, source) == key for source in holders) and _was_deleted(path):
            count += withdraw_file(connection, key)
            drop_file(connection, key)
    return count


def _was_deleted(note: Path) -> bool:
    with suppress(OSError):
        folder = claude_memory_folder(note)
        return bool(folder and folder.is_dir() and not note.exists() and not note.is_symlink())
    return False


def _find_all(
    sources: Sequence[Source], settings: Settings, home: Home, projects: Projects, intake: Intake
) -> tuple[list[_File], dict[Path, list[_File]]]:
    """Returns all files, and those at each source's path. A file that two sources hold belongs to the first."""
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


def _scoped_messages(
    file: _File, settings: Settings, projects: Projects, intake: Intake
) -> Iterator[tuple[str, Message]]:
    intake.files_read += 1
    file.silent = True
    for digest, message in read_file(file.path, settings.zone, intake.report, file.rules, file.left_out):
        intake.messages_found += 1
        file.silent = False
        yield digest, replace(message, scope=file.source.scope or message.scope or projects.scope_of(message))


def _report_silent(held: dict[Path, list[_File]], intake: Intake) -> None:
    """Warns of sources that gave nothing. An agent that has changed its format would otherwise look unused."""
    for path, files in held.items():
        if all(file.silent for file in files) and (files or holds_files(path)):
            intake.silent_sources.append(str(path))
            structlog.get_logger().warning("a source holds files but gave no message", source=str(path))
