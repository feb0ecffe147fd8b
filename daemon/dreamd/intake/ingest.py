"""Copies new messages from files into the store."""

import hashlib
import itertools
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import structlog
from sqlalchemy import Connection, select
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
from dreamd.intake.rules import NO_RULES, Rulebook, Rules
from dreamd.progress import progress
from dreamd.recall.prepare import prepare_contexts
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store import tables
from dreamd.store.database import Store
from dreamd.store.erasures import load_erasures, without_erased
from dreamd.store.evidence import index_messages, queue_messages
from dreamd.store.scope_list import add_scope, renamed_scopes

_BATCH = 500
_COPIED = ("session", "time", "role", "origin", "speaker", "kind", "agent")
_PROBLEMS_NAMED = 100


@dataclass
class Intake:
    files_found: int = 0
    files_read: int = 0
    messages_found: int = 0
    messages_new: int = 0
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
            except OSError as error:
                intake.report(Problem.from_error(file.path, error))
                continue
            place = f"{socket.gethostname()} {file.source.scope} ".encode() + bytes(file.path.resolve())
            key = hashlib.sha256(place).hexdigest()
            if known.get(key) == fingerprint:
                continue
            failures, messages, skipped = len(intake.failures), intake.messages_found, intake.skipped
            with store.transaction() as connection:
                filed = _filed(file, settings, projects, intake)
                while batch := list(itertools.islice(filed, _BATCH)):
                    batch = batch if file.source.scope else as_first_filed(connection, batch)
                    intake.messages_new += store_messages(connection, batch, now)
                # A file that gave only trouble is not marked as read, so it never passes for "nothing new".
                if len(intake.failures) == failures and (intake.messages_found > messages or intake.skipped == skipped):
                    row = insert(tables.files).values(person=DEFAULT_SCOPE, path_digest=key, fingerprint=fingerprint)
                    update = {"fingerprint": fingerprint}
                    connection.execute(row.on_conflict_do_update(constraint=tables.files.primary_key, set_=update))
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


def store_messages(connection: Connection, batch: Sequence[tuple[str, Message]], now: datetime) -> int:
    """Returns how many were new. What a person has renamed, forgotten or purged stays so."""
    renamed = renamed_scopes(connection)
    people = {person_of(message.scope or DEFAULT_SCOPE) for _, message in batch}
    erased = {person: load_erasures(connection, person) for person in people}
    named = tables.hidden.c.person.in_(people) & tables.hidden.c.session.in_({each.session for _, each in batch})
    purged = {(row.scope, row.session): row.purged for row in connection.execute(select(tables.hidden).where(named))}
    rows = []
    for digest, message in batch:
        scope = renamed.get(message.scope or "", message.scope or DEFAULT_SCOPE)
        person = person_of(scope)
        if digest not in erased[person] and not purged.get((scope, message.session)):
            rows.append(
                {name: getattr(message, name) for name in _COPIED}
                | {"person": person, "scope": scope, "digest": digest, "given_id": message.id, "seen_at": now}
                | {
                    "tags": list(message.tags),
                    "text": without_erased(message.text, message.speaker, message.time, erased[person]),
                }
            )
    if not rows:
        return 0
    new = connection.execute(insert(tables.messages).on_conflict_do_nothing().returning(tables.messages), rows).all()
    if len(new) < len(rows):
        _name_agents(connection, rows)
    for scope in sorted({row.scope for row in new}):
        add_scope(connection, scope)
    visible = [row for row in new if (row.scope, row.session) not in purged]
    queue_messages(connection, visible)
    index_messages(connection, visible)
    return len(new)


def _is_older(path: Path, time: datetime) -> bool:
    """A database's own date lags behind its log. A file that cannot be looked at is left for reading to report."""
    with suppress(OSError):
        return not is_database(path) and path.stat().st_mtime < time.timestamp()
    return False


def _name_agents(connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
    """A message that was stored without its agent gets it when its transcript is read again."""
    digests = defaultdict(list)
    for row in (row for row in rows if row["agent"]):
        digests[row["scope"], row["agent"]].append(row["digest"])
    messages = tables.messages
    for (scope, agent), known in digests.items():
        unnamed = tables.in_scope(messages, scope) & tables.among(messages.c.digest, known) & messages.c.agent.is_(None)
        connection.execute(messages.update().where(unnamed).values(agent=agent))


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
    for digest, message in read_file(file.path, settings.zone, intake.report, file.rules):
        intake.messages_found += 1
        file.silent = False
        yield digest, message.but(scope=file.source.scope or message.scope or projects.scope_of(message))


def _report_silent(held: dict[Path, list[_File]], intake: Intake) -> None:
    """An agent that has changed its format would otherwise look like one that nobody talks to."""
    for path, files in held.items():
        if all(file.silent for file in files) and (files or holds_files(path)):
            intake.silent_sources.append(str(path))
            structlog.get_logger().warning("a source holds files but gave no message", source=str(path))
