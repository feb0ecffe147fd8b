"""Tries what a dream needs."""

import tempfile
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import select

from dreamd.config.home import Home
from dreamd.config.schema import Diary, Settings
from dreamd.dream.prompt import reading_prompt
from dreamd.dream.skeptic import find_quote
from dreamd.dream.turns import as_json_line
from dreamd.errors import DreamdError
from dreamd.intake.files import find_files, read_file
from dreamd.intake.message import Problem
from dreamd.intake.projects import Projects
from dreamd.intake.rules import Rulebook, unmatched_exclusions
from dreamd.models.budget import Meter
from dreamd.models.embedder import EndpointEmbedder, embedder_for, local_embedder
from dreamd.models.routing import CONFIGURED, ChatModels, title_of
from dreamd.recall.vectors import require_model
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.service.finding import Finding
from dreamd.service.status import read_status
from dreamd.service.status_checks import examine_status
from dreamd.service.target_checks import check_targets
from dreamd.store.database import Store, open_store
from dreamd.store.tables import memories
from dreamd.store.writers import require_newest
from dreamd.text.clean import counted
from dreamd.tidy.rewrites import is_boilerplate

_FILES_TRIED = 20
_TRIAL = "I am allergic to walnuts, so keep them out of every recipe. What is the time in Lima?"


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
            yield from _exclusions(store, settings)
            yield _models(store, settings)
            models = ChatModels(
                settings.chat, home, store, Meter(store, settings.budget, DEFAULT_SCOPE, now), DEFAULT_SCOPE
            )
            for name in dict.fromkeys(each.model for each in status.readers):
                yield from [_chat(models, name)] if name else ()
            yield from _boilerplate(store)
            yield from check_targets(store, settings, home) if settings.keeps_files else ()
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
