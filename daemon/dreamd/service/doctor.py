"""Tries what a dream needs, and looks for the quiet ways in which dreaming stops."""

import socket
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import select

from dreamd import __version__
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.dream.extraction import EXTRACT, TRIAL, TRIAL_MESSAGE
from dreamd.errors import DreamdError
from dreamd.intake.files import read_file
from dreamd.intake.folders import find_files
from dreamd.intake.message import Problem
from dreamd.intake.rules import Rulebook
from dreamd.models.budget import Meter
from dreamd.models.chat import ChatModel
from dreamd.models.embedder import embedder_for, local_embedder
from dreamd.recall.vectors import require_model
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.service.agenda import trigger_of
from dreamd.service.finding import Finding
from dreamd.service.queue_status import check_queue
from dreamd.service.status import Status, read_status
from dreamd.service.target_checks import check_targets
from dreamd.skeptic.rewrites import is_boilerplate
from dreamd.skeptic.support import doubt_about_support
from dreamd.store.database import Store, open_store
from dreamd.store.tables import memories
from dreamd.store.writers import require_newest
from dreamd.text.clean import counted

_FILES_TRIED = 20
_WRITER_IS_ACTIVE = timedelta(days=7)


def examine(settings: Settings, home: Home, now: datetime) -> Iterator[Finding]:
    yield from _sources(settings, home)
    try:
        with open_store(settings.database, home) as store:
            with store.transaction() as connection:
                require_newest(connection)
                status = read_status(connection, settings, home, now)
            yield Finding(
                "database", "ok", "the external server answers" if settings.database.url else "embedded, and it answers"
            )
            yield _models(store, settings)
            if settings.chat.is_set:
                yield _chat(store, settings, now)
            yield from _boilerplate(store)
            yield from check_targets(store, settings, home) if settings.keeps_files else ()
    except (DreamdError, OSError) as error:
        remedy = "Check [database] and that the server is up." if settings.database.url else f"Check {home.postgres}."
        yield Finding("database", "error", str(error), remedy)
        return
    if settings.keeps_files:
        yield from _output(home, [each.scope for each in status.scopes])
    yield from examine_status(status, settings, now)


def examine_status(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    """The findings that need nothing to be tried."""
    yield from _intake(status, settings, now)
    yield from _writers(status, settings, now)
    if status.queue:
        yield check_queue(status.queue)
    yield from list(_stalls(status, settings, now)) or [Finding("dreams", "ok", "none has failed or is overdue")]


def _sources(settings: Settings, home: Home) -> Iterator[Finding]:
    if not settings.source:
        yield Finding(
            "sources", "warning", "none is configured", "Add a [[source]], or the service has nothing to read."
        )
    for source in settings.source:
        problems: list[Problem] = []
        rules = Rulebook(settings.source).rules_for(source.path)
        files = find_files(source.path, home.own_folders, problems.append, all_markdown=rules.markdown is not None)
        tried = files[-_FILES_TRIED:]
        gives_messages = any(next(read_file(path, settings.zone, problems.append, rules), None) for path in tried)
        if unreadable := [problem for problem in problems if problem.unreadable]:
            yield Finding(
                "sources", "error", str(unreadable[0]), "Correct the [[source]] path, or let this user read it."
            )
        elif gives_messages:
            yield Finding("sources", "ok", f"{source.path}: {counted(len(files), 'file')}")
        else:
            detail = f"{source.path}: " + (
                f"no message in the {counted(len(tried), 'file')} tried" if files else "no transcripts"
            )
            yield Finding("sources", "warning", detail, "`dreamd read` on that path shows what is skipped and why.")


def _models(store: Store, settings: Settings) -> Finding:
    embedder = embedder_for(settings.embedding)
    try:
        local_embedder().embed(["dreamd"])
        vectors = embedder.embed(["dreamd"])
        with store.rehearsal() as rehearsal, rehearsal.transaction() as connection:
            require_model(connection, embedder, vectors)
    except DreamdError as error:
        return Finding("models", "error", str(error), "Check [embedding].")
    return Finding("models", "ok", f"{embedder.name} answers, and the store's vectors are its own")


def _chat(store: Store, settings: Settings, now: datetime) -> Finding:
    chat = ChatModel(settings.chat, store, Meter(store, settings.budget, DEFAULT_SCOPE, now), DEFAULT_SCOPE)
    try:
        found = chat.ask(EXTRACT, TRIAL, fresh=True).claims
    except DreamdError as error:
        return Finding("chat", "error", str(error), "Check [chat].")
    if any(
        "walnut" in claim.text and not doubt_about_support(claim.text, claim.quote, TRIAL_MESSAGE, "")
        for claim in found
    ):
        return Finding("chat", "ok", f"{settings.mode} found the fact in a trial message")
    return Finding("chat", "error", f"{settings.mode} missed the fact in a trial message", "Use a stronger model.")


def _boilerplate(store: Store) -> Iterator[Finding]:
    with store.transaction() as connection:
        rows = connection.execute(select(memories.c.id, memories.c.text).where(memories.c.status == "current"))
        ids = [row.id for row in rows if is_boilerplate(row.text)]
    if ids:
        yield Finding(
            "memories",
            "warning",
            f"boilerplate in {', '.join(ids[:10])}",
            "`dreamd why ID` shows where each came from.",
        )


def _output(home: Home, scopes: list[str]) -> Iterator[Finding]:
    try:
        for scope in ["", *scopes]:
            folder = home.scope_folder(scope)
            with tempfile.TemporaryFile(dir=home.private_folder("memory", *scope.split("/")), buffering=0) as probe:
                probe.write(b"\0" * 32_768)
            for path in (folder / "MEMORY.md", folder / "DREAMS.md"):
                if path.exists():
                    path.open("rb").close()
    except OSError as error:
        yield Finding(
            "output", "error", f"{folder}: {error}", "Free some space, or mend that path's type and permissions."
        )
    else:
        yield Finding("output", "ok", f"{home.scope_folder('')} is writable")


def _intake(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    remedy = "If you have used your agent since, check where it writes now, and that the service runs."
    if status.newest_message is None:
        yield Finding("intake", "warning", "no message has been read yet", "Run `dreamd dream`, or start the service.")
    elif (age := now - status.newest_message) > timedelta(days=settings.doctor.starved_days):
        yield Finding("intake", "warning", f"the newest message read is {age.days} days old", remedy)
    else:
        yield Finding("intake", "ok", f"{counted(status.intake_30_days.messages, 'message')} in the last 30 days")


def _writers(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    for writer in status.writers:
        if writer.host != socket.gethostname() and now - writer.last_seen < _WRITER_IS_ACTIVE:
            detail = f"dreamd {writer.version} on {writer.host} wrote on {writer.last_seen:%Y-%m-%d}"
            if writer.host not in settings.doctor.known_hosts and not settings.cluster.enabled:
                yield Finding("writers", "warning", detail, "Stop it, or add its host to doctor.known_hosts.")
            elif writer.version != __version__:
                yield Finding("writers", "warning", detail, f"Upgrade it to {__version__}.")


def _stalls(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    if status.paused or not settings.enabled:
        remedy = "Run `dreamd pause --end`." if settings.enabled else "Set enabled = true."
        yield Finding("dreams", "warning", "dreaming is paused", remedy)
        return
    for name, phase in status.phases.items():
        if phase.problem:
            yield Finding(
                "dreams", "error", f"the last {name} failed: {phase.problem}", "Mend that; the service tries again."
            )
    light = status.phases["light"]
    if now - light.next > timedelta(seconds=settings.budget.deadline_seconds + 600):
        cause = "has stalled" if status.service_pid else "is not running"
        remedy = (
            "Restart it and read its log."
            if status.service_pid
            else "Start it: `dreamd service install`, or `dreamd run`."
        )
        yield Finding(
            "dreams", "error" if status.service_pid else "warning", f"the service {cause}: light is overdue", remedy
        )
    for each in status.scopes:
        if each.set_aside:
            detail = f"{counted(len(each.set_aside), 'session')} of {each.scope} set aside"
            yield Finding("dreams", "warning", detail, "`dreamd status` says why; `dreamd retry` tries again.")
        for flag in each.last_run.audit if each.last_run else ():
            yield Finding(
                "dreams", "error", f"the audit of {each.scope}: {flag}", "Read that dream with `dreamd diff`."
            )
        if each.last_run and each.last_run.outcome == "failed":
            detail = f"the last dream over {each.scope} failed: {each.last_run.reason}"
            yield Finding("dreams", "error", detail, f"Mend that, then run `dreamd dream --scope {each.scope}`.")
        elif each.waiting_since and each.gates.sessions:
            longest = max(timedelta(days=settings.gates.max_wait_days), timedelta(hours=settings.gates.min_hours))
            if now > trigger_of(settings, "deep").after(each.waiting_since + longest) + timedelta(days=1):
                detail = f"{each.scope} has waited {(now - each.waiting_since).days} days for a dream"
                remedy = f"Held by: {each.gates.closed_because}." if each.gates.closed_because else "Start the service."
                yield Finding("dreams", "error", detail, f"{remedy} `dreamd dream` dreams now.")
