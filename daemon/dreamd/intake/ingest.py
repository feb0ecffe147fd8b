"""Copies new messages from files into the store."""

import hashlib
import itertools
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import structlog
from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from dreamd import __version__
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.intake.files import find_files, read_file
from dreamd.intake.message import Message, Problem
from dreamd.intake.projects import Projects
from dreamd.progress import progress
from dreamd.scopes import DEFAULT_SCOPE, person_of
from dreamd.store import tables
from dreamd.store.database import Store
from dreamd.store.erasures import load_erasures, without_erased
from dreamd.store.evidence import index_messages, queue_messages
from dreamd.store.scope_list import add_scope

_BATCH = 500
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

    def report(self, problem: Problem) -> None:
        if problem.unreadable:
            self.failures.append(problem)
            return
        self.skipped += 1
        if self.skipped <= _PROBLEMS_NAMED:
            self.problems.append(problem)


def read_sources(sources: Sequence[Source], settings: Settings, home: Home, intake: Intake) -> Iterator[Message]:
    """What `ingest` would take into an empty store."""
    projects = Projects(settings.project)
    seen = set()
    for path, scope in _files(sources, home, intake):
        for digest, message in _filed(path, scope, settings, projects, intake):
            if (message.scope, digest) not in seen:
                seen.add((message.scope, digest))
                yield message


def ingest(store: Store, sources: Sequence[Source], settings: Settings, home: Home, now: datetime) -> Intake:
    """Each file is one transaction. Vectors come later, so evidence is safe even while the embedder is down."""
    intake = Intake()
    found = _files(sources, home, intake)
    with store.transaction() as connection:
        projects = Projects.load(connection, settings.project)
        known = {row.path_digest: row.fingerprint for row in connection.execute(select(tables.files))}
    with progress("Reading", len(found)) as advance:
        for path, scope in found:
            advance(1)
            try:
                status = path.stat()
            except OSError as error:
                intake.report(Problem.from_error(path, error))
                continue
            key = hashlib.sha256(f"{socket.gethostname()} {scope} ".encode() + bytes(path.resolve())).hexdigest()
            # Taken before reading, so that what is written meanwhile is read next time. A new version may read more.
            fingerprint = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {__version__}"
            if known.get(key) == fingerprint:
                continue
            failures, messages, skipped = len(intake.failures), intake.messages_found, intake.skipped
            with store.transaction() as connection:
                filed = _filed(path, scope, settings, projects, intake)
                while batch := list(itertools.islice(filed, _BATCH)):
                    intake.messages_new += store_messages(connection, batch, now)
                projects.save(connection)
                # A file that gave only trouble is not marked as read, so it never passes for "nothing new".
                if len(intake.failures) == failures and (intake.messages_found > messages or intake.skipped == skipped):
                    row = insert(tables.files).values(person=DEFAULT_SCOPE, path_digest=key, fingerprint=fingerprint)
                    update = {"fingerprint": fingerprint}
                    connection.execute(row.on_conflict_do_update(constraint=tables.files.primary_key, set_=update))
    structlog.get_logger().info("ingested", files=intake.files_read, new=intake.messages_new, skipped=intake.skipped)
    return intake


def store_messages(connection: Connection, batch: Sequence[tuple[str, Message]], now: datetime) -> int:
    """Returns how many were new. What a person has renamed, forgotten or purged stays so."""
    renamed = {row.old: row.new for row in connection.execute(select(tables.renames))}
    people = {person_of(message.scope or DEFAULT_SCOPE) for _, message in batch}
    erased = {person: load_erasures(connection, person) for person in people}
    named = tables.hidden.c.person.in_(people) & tables.hidden.c.session.in_({each.session for _, each in batch})
    purged = {(row.scope, row.session): row.purged for row in connection.execute(select(tables.hidden).where(named))}
    rows = []
    for digest, message in batch:
        scope = renamed.get(message.scope, message.scope or DEFAULT_SCOPE)
        person = person_of(scope)
        if digest not in erased[person] and not purged.get((scope, message.session)):
            rows.append(
                {name: getattr(message, name) for name in ("session", "time", "role", "origin", "speaker", "kind")}
                | {"person": person, "scope": scope, "digest": digest, "given_id": message.id, "seen_at": now}
                | {
                    "tags": list(message.tags),
                    "text": without_erased(message.text, message.speaker, message.time, erased[person]),
                }
            )
    if not rows:
        return 0
    new = connection.execute(insert(tables.messages).on_conflict_do_nothing().returning(tables.messages), rows).all()
    for scope in sorted({row.scope for row in new}):
        add_scope(connection, scope)
    visible = [row for row in new if (row.scope, row.session) not in purged]
    queue_messages(connection, visible)
    index_messages(connection, visible)
    return len(new)


def _files(sources: Iterable[Source], home: Home, intake: Intake) -> list[tuple[Path, str | None]]:
    """A file that two sources hold belongs to the first."""
    found: dict[Path, tuple[Path, str | None]] = {}
    for source in sources:
        for path in find_files(source.path, (home.postgres, home.scope_folder("")), intake.report):
            found.setdefault(path.resolve(), (path, source.scope))
    intake.files_found = len(found)
    return list(found.values())


def _filed(
    path: Path, scope: str | None, settings: Settings, projects: Projects, intake: Intake
) -> Iterator[tuple[str, Message]]:
    intake.files_read += 1
    for digest, message in read_file(path, settings.zone, intake.report):
        intake.messages_found += 1
        chosen = scope or message.scope or (message.directory and projects.assign(message.directory)) or DEFAULT_SCOPE
        yield digest, replace(message, scope=chosen)
