"""Tries what a dream needs, and looks in the status for the quiet ways in which dreaming stops."""

import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from dreamd import __version__
from dreamd.config.home import Home
from dreamd.config.schema import Diary, Settings
from dreamd.dream.material import as_json_line
from dreamd.dream.prompt import reading_prompt
from dreamd.dream.skeptic import find_quote
from dreamd.errors import DreamdError
from dreamd.files import read_if_there, real_path, require_replaceable
from dreamd.intake.files import find_files, read_file
from dreamd.intake.message import Problem
from dreamd.intake.projects import Projects
from dreamd.intake.rules import Rulebook, unmatched_exclusions
from dreamd.models.chat import Meter
from dreamd.models.embedder import EndpointEmbedder, embedder_for, local_embedder
from dreamd.models.routing import CONFIGURED, ChatModels, title_of
from dreamd.publish.targets import Place, cause_of, draft, places_of, require_usable
from dreamd.recall.vectors import require_model
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.service.schedule import trigger_of
from dreamd.service.status import Status, read_status
from dreamd.store.database import Store, open_store
from dreamd.store.migrate import require_newest
from dreamd.store.queue import QueueStatus
from dreamd.store.scopes import known_scopes
from dreamd.store.statistics import current_texts
from dreamd.text.clean import counted
from dreamd.tidy.rewrites import is_boilerplate

_FILES_TRIED = 20
_FIND_THE_CAUSE = "Check that the models answer and that the files can be read and written."
_TRIAL = "I am allergic to walnuts, so keep them out of every recipe. What is the time in Lima?"
_WRITER_IS_ACTIVE = timedelta(days=7)
_LONGEST_WAIT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "error"]
    detail: str
    remedy: str | None = None


def examine(settings: Settings, home: Home, now: datetime) -> Iterator[Finding]:
    """Runs every check of `dreamd doctor`."""
    yield from _sources(settings, home)
    try:
        with open_store(settings.database, home) as store:
            with store.transaction() as connection:
                require_newest(connection)
                status = read_status(connection, settings, home, now)
            yield Finding(
                "database", "ok", "the external server answers" if settings.database.url else "embedded, and it answers"
            )
            yield from _exclusions(store, settings)
            yield _models(store, settings)
            models = ChatModels(
                settings.chat, home, store, Meter(store, settings.budget, DEFAULT_SCOPE, now), DEFAULT_SCOPE
            )
            for name in dict.fromkeys(each.model for each in status.readers):
                yield from [_chat(models, name)] if name else ()
            yield from _boilerplate(store)
            yield from _targets(store, settings, home) if settings.keeps_files else ()
    except (DreamdError, OSError) as error:
        remedy = "Check [database] and that the server is up." if settings.database.url else f"Check {home.postgres}."
        yield Finding("database", "error", str(error), remedy)
        return
    if settings.keeps_files:
        yield from _output(home, [each.scope for each in status.scopes])
    yield from examine_status(status, settings, now)


def _sources(settings: Settings, home: Home) -> Iterator[Finding]:
    if not settings.source:
        yield Finding(
            "sources", "warning", "none is configured", "Add a [[source]], or the service has nothing to read."
        )
    for source in settings.source:
        problems: list[Problem] = []
        rules = Rulebook(settings.source, Projects(settings.project)).rules_for(source.path)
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


def _exclusions(store: Store, settings: Settings) -> Iterator[Finding]:
    for pattern in unmatched_exclusions(settings.source, Projects(settings.project, store)):
        detail = f"the exclusion {pattern} matches no folder and no session read so far"
        yield Finding("sources", "warning", detail, "Correct it in `exclude`, or remove it.")


def _models(store: Store, settings: Settings) -> Finding:
    embedder = embedder_for(settings.embedding)
    try:
        local_embedder().embed(["dreamd"])
        vectors = embedder.embed(["dreamd"])
        with store.dry_run() as dry_run, dry_run.transaction() as connection:
            require_model(connection, embedder, vectors)
        if isinstance(embedder, EndpointEmbedder) and (too_high := embedder.setting_too_high()):
            setting, answer = too_high
            return Finding("models", "warning", answer, f"Lower embedding.{setting}: the server takes less.")
    except DreamdError as error:
        return Finding("models", "error", str(error), "Check [embedding].")
    return Finding("models", "ok", f"{embedder.name} answers, and the store's vectors are its own")


def _chat(models: ChatModels, name: str) -> Finding:
    title = title_of(models.settings, name)
    try:
        edits = (
            models.get(name)
            .ask(reading_prompt(Diary(), (), files=False), as_json_line("T1", "person", _TRIAL), fresh=True)
            .edits
        )
    except DreamdError as error:
        return Finding(
            "chat", "error", str(error), "Check [chat]." if name == CONFIGURED else f"Start {title} by hand."
        )
    if any("walnut" in edit.text and find_quote(source.quote, _TRIAL) for edit in edits for source in edit.sources):
        return Finding("chat", "ok", f"{title} found the fact in a trial message")
    return Finding("chat", "error", f"{title} missed the fact in a trial message", "Use a stronger model.")


def _boilerplate(store: Store) -> Iterator[Finding]:
    with store.transaction() as connection:
        ids = [key for key, text in current_texts(connection) if is_boilerplate(text)]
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


def _targets(store: Store, settings: Settings, home: Home) -> Iterator[Finding]:
    with store.transaction() as connection:
        places, scopes = places_of(connection, settings), known_scopes(connection)
    for place in places:
        try:
            yield _target(store, settings, home, place, scopes)
        except (DreamdError, OSError) as error:
            yield Finding(
                "targets", "error", f"{place.path}: {cause_of(error)}", "Mend that, or remove its [[target]]."
            )


def _target(store: Store, settings: Settings, home: Home, place: Place, scopes: list[str]) -> Finding:
    def warning(detail: str, remedy: str) -> Finding:
        return Finding("targets", "warning", f"{place.path}: {detail}", remedy)

    require_usable(home, place)
    found = read_if_there(place.path) or b""
    require_replaceable(place.path)
    tempfile.TemporaryFile(dir=next(up for up in real_path(place.path).parents if up.exists())).close()
    wanted = draft(store, settings, place, found)
    if place.shared_only and not (wanted.shown or wanted.crowded_out):
        return warning(
            f"it is in a repository, and no memory of {place.scope} is shared",
            "Choose lines with `dreamd share ID`, or set personal = true if the file is never committed.",
        )
    if wanted.crowded_out and not wanted.shown:
        return warning("its size cap leaves no room for memory", "Shorten the other text, or raise the target's cap.")
    if wanted.content != found:
        return warning("its block is out of date", "`dreamd dream` writes it.")
    if scopes and not wanted.shown and place.scope not in scopes:
        return warning(f"the scope {place.scope} holds nothing", "`dreamd status` lists the scopes.")
    detail = f"{place.path}: {counted(wanted.shown, 'memory', 'memories')} of {place.scope}"
    detail += " that you have shared" if place.shared_only else ""
    detail += f"; no room for {wanted.crowded_out} more" if wanted.crowded_out else ""
    return Finding("targets", "ok", detail)


def examine_status(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    """Runs the checks that need only the status, and try nothing."""
    yield from _intake(status, settings, now)
    yield from _writers(status, settings, now)
    if status.queue:
        yield _queue(status.queue)
    yield from list(_stalls(status, settings, now)) or [Finding("dreams", "ok", "none has failed or is overdue")]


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


def _queue(queue: QueueStatus) -> Finding:
    if not queue.workers:
        return Finding(
            "queue", "error" if queue.waiting or queue.running else "warning", str(queue), "Start `dreamd worker`."
        )
    if (waited := queue.longest_wait_seconds or 0) > _LONGEST_WAIT_SECONDS:
        detail = f"{queue}; the oldest has waited {waited // 3600} hours"
        return Finding("queue", "warning", detail, "Add workers, unless dreaming is paused.")
    return Finding("queue", "ok", str(queue))


def _stalls(status: Status, settings: Settings, now: datetime) -> Iterator[Finding]:
    if is_off := status.paused or not settings.enabled:
        remedy = "Run `dreamd pause --end`." if settings.enabled else "Set enabled = true."
        yield Finding("dreams", "warning", "dreaming is paused", remedy)
    for name, phase in status.phases.items():
        if phase.problem:
            yield Finding(
                "dreams",
                "error",
                f"the last {name} failed: {phase.problem}",
                f"{_FIND_THE_CAUSE} The service tries again.",
            )
    if status.embedding_problem:
        detail = f"embedding failed, with {counted(status.unembedded, 'passage')} left: {status.embedding_problem}"
        yield Finding("recall", "error", detail, f"{_FIND_THE_CAUSE} The service tries again.")
    light = status.phases["light"]
    if not is_off and now - light.next > timedelta(seconds=settings.budget.deadline_seconds + 600):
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
        again = f"`dreamd dream --scope {each.scope}` tries again."
        if each.last_run and each.last_run.outcome == "running" and not each.dreaming:
            yield Finding("dreams", "error", f"the last dream over {each.scope} died before it ended", again)
        elif each.last_run and each.last_run.outcome == "failed":
            detail = f"the last dream over {each.scope} failed: {each.last_run.reason}"
            yield Finding("dreams", "error", detail, f"{_FIND_THE_CAUSE} {again}")
        elif not is_off and each.waiting_since and each.gates.sessions:
            longest = max(timedelta(days=settings.gates.max_wait_days), timedelta(hours=settings.gates.min_hours))
            if now > trigger_of(settings, "deep").after(each.waiting_since + longest) + timedelta(days=1):
                detail = f"{each.scope} has waited {(now - each.waiting_since).days} days for a dream"
                remedy = f"Held by: {each.gates.closed_because}." if each.gates.closed_because else "Start the service."
                yield Finding("dreams", "error", detail, f"{remedy} `dreamd dream` dreams now.")
