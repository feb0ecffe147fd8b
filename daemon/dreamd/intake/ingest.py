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
from dreamd.app import App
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
from dreamd.publish.files import prepare_contexts
from dreamd.store.database import Store
from dreamd.store.intake import drop_file, file_fingerprints, mark_file_read, refresh_plans, watched_notes
from dreamd.store.passages import refresh_statistics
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


class _Scan:
    """The files that the sources hold. A file that two sources hold belongs to the first."""

    def __init__(self, sources: Sequence[Source], settings: Settings, home: Home, projects: Projects, intake: Intake):
        self._settings, self._projects, self._intake = settings, projects, intake
        self._by_source: dict[Path, list[_File]] = {}
        self._new_when_planned = 0
        rulebook = Rulebook([*sources, *settings.source], projects)
        found: dict[Path, _File] = {}
        for source in sources:
            held = self._by_source[source.path] = []
            all_markdown = rulebook.rules_for(source.path).markdown is not None
            for path in find_files(source.path, home.own_folders, intake.report, all_markdown=all_markdown):
                rules = rulebook.rules_for(path)
                if not rules.excludes_file(path):
                    held.append(found.setdefault(path.resolve(), _File(path, source, rules)))
        self.files = list(found.values())
        intake.files_found = len(found)

    def read(self, file: _File, left_out: set[tuple[str, str]] | None = None) -> Iterator[tuple[str, Message]]:
        """Yields the file's messages, each with its digest and its scope."""
        self._intake.files_read += 1
        file.silent = True
        for digest, message in read_file(file.path, self._settings.zone, self._intake.report, file.rules, left_out):
            self._intake.messages_found += 1
            file.silent = False
            yield digest, replace(message, scope=file.source.scope or message.scope or self._projects.scope_of(message))

    def store(self, connection: Connection, file: _File, reading: Reading, now: datetime) -> bool:
        """Stores the file, and tells whether it counts as read. One that gave only trouble does not."""
        intake = self._intake
        failures, skipped = len(intake.failures), intake.skipped
        left_out: set[tuple[str, str]] = set()
        messages = self.read(file, left_out)
        while batch := list(itertools.islice(messages, _BATCH)):
            intake.messages_new += store_messages(connection, batch, now, reading)
            if refresh_plans(connection, intake.messages_new - self._new_when_planned):
                self._new_when_planned = intake.messages_new
        intake.messages_withdrawn += withdraw_left_out(connection, reading.file, left_out, reading.given)
        return len(intake.failures) == failures and (not file.silent or intake.skipped == skipped)

    def report_silent_sources(self) -> None:
        """Warns of sources that gave nothing. An agent that has changed its format would otherwise look unused."""
        for path, files in self._by_source.items():
            if all(file.silent for file in files) and (files or holds_files(path)):
                self._intake.silent_sources.append(str(path))
                structlog.get_logger().warning("a source holds files but gave no message", source=str(path))


def read_sources(
    sources: Sequence[Source], settings: Settings, home: Home, intake: Intake, *, changed_since: datetime | None = None
) -> Iterator[Message]:
    """Yields what `ingest` would take into an empty store, perhaps only from files that have changed lately."""
    scan = _Scan(sources, settings, home, Projects(settings.project), intake)
    seen = set()
    for file in scan.files:
        if changed_since and _is_older(file.path, changed_since):
            continue
        for digest, message in scan.read(file):
            if (message.scope, digest) not in seen:
                seen.add((message.scope, digest))
                yield message
    scan.report_silent_sources()


def ingest(store: Store, sources: Sequence[Source], settings: Settings, home: Home, now: datetime) -> Intake:
    """Stores each changed file in one transaction. Vectors come later, so this works while the embedder is down."""
    intake = Intake()
    projects = Projects(settings.project, store)
    projects.catch_up(home)
    scan = _Scan(sources, settings, home, projects, intake)
    with store.transaction() as connection:
        known = file_fingerprints(connection)
    with progress("Reading", len(scan.files)) as advance:
        for file in scan.files:
            advance(1)
            try:
                # This is taken before reading, so that what is written meanwhile is read next time.
                fingerprint = fingerprint_of(file.path, file.rules)
                modified = datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
            except OSError as error:
                intake.report(Problem.from_error(file.path, error))
                continue
            key, path = _key_of(file.path, file.source), file.path.absolute()
            if known.get(key) == fingerprint:
                continue
            with store.transaction() as connection:
                if scan.store(connection, file, Reading(key, modified, keeps_scopes=not file.source.scope), now):
                    mark_file_read(connection, key, fingerprint, path if claude_memory_folder(path) else None)
    with store.transaction() as connection:
        intake.messages_withdrawn += _withdraw_deleted_notes(connection, sources)
        refresh_statistics(connection, intake.messages_new)
    scan.report_silent_sources()
    for pattern in unmatched_exclusions(settings.source, projects):
        structlog.get_logger().warning("an exclusion matches no folder and no session", exclude=pattern)
    prepare_contexts(App(store, settings, home, now))
    structlog.get_logger().info("ingested", files=intake.files_read, new=intake.messages_new, skipped=intake.skipped)
    return intake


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
