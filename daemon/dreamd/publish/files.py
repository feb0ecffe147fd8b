"""Writes MEMORY.md and DREAMS.md, whole or not at all, and only when they are out of date."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.publish.context import context_for
from dreamd.publish.diary import diary_text
from dreamd.publish.edits import line_digest, queue_edits
from dreamd.publish.prepare import prepare_contexts
from dreamd.publish.targets import places_of, write_targets
from dreamd.scopes import lineage, person_of
from dreamd.store.database import Store
from dreamd.store.inbox import Skill, items_in
from dreamd.store.runs import diary_runs
from dreamd.store.scopes import scopes_from
from dreamd.text.markdown import plain

_MEMORY, _PREVIOUS, _WRITTEN = "MEMORY.md", "MEMORY.md.previous", ".written.json"
_LARGEST_EDITED = 200_000
MARK = 'written-by: "dreamd"'


def publish(app: App, scope: str) -> list[str]:
    """The scope's files, and the MEMORY.md and targets of each scope below it, which show its memories too.

    Returns what went wrong with targets. They are other programs' files, and must hold up nothing of dreamd's.
    A file of dreamd's own that cannot be written is an error, once all the others are written.
    """
    store, settings, home, now = app.store, app.settings, app.home, app.now
    if not settings.keeps_files:
        return []
    prepare_contexts(store, settings, home, scope)
    # Reading under the lock keeps a slow writer from putting older memory over newer.
    with FileLock(home.private_folder("locks") / f"publish+{person_of(scope)}.lock"):
        with store.transaction() as connection:
            scopes = scopes_from(connection, scope)
            places = [each for each in places_of(connection, settings) if person_of(each.scope) == person_of(scope)]
        steps = [partial(_publish_scope, store, settings, home, each, now) for each in sorted({scope, *scopes})]
        failures = []
        for step in (*steps, partial(_publish_diary, store, settings, home, scope)):
            try:
                step()
            except DreamdError as error:
                failures.append(str(error))
        # One in a repository may still hold the block of a project that dreamd no longer knows.
        due = [place for place in places if scope in lineage(place.scope) or place.shared_only]
        unwritten = write_targets(store, settings, home, due)
    if failures:
        raise DreamdError("; ".join(dict.fromkeys([*failures, *unwritten])))
    return unwritten


def was_edited(home: Home, scope: str) -> bool:
    folder = home.scope_folder(scope)
    return any(version["digest"] != _digest(_read(folder / _MEMORY) or b"") for version in _versions(folder)[:1])


def drop_kept_copies(home: Home, scope: str) -> None:
    (home.scope_folder(scope) / _PREVIOUS).unlink(missing_ok=True)


def unpublish(home: Home, scope: str) -> None:
    folder = home.scope_folder(scope)
    for name in (_MEMORY, _PREVIOUS, _WRITTEN, "DREAMS.md", ".last-dream"):
        (folder / name).unlink(missing_ok=True)
    _drop_skills(home, scope)
    if folder.exists() and not any(folder.iterdir()):
        folder.rmdir()


def _publish_scope(store: Store, settings: Settings, home: Home, scope: str, now: datetime) -> None:
    with _writing(home, scope, _MEMORY) as path:
        _publish_skills(store, settings, home, scope)
        _publish_memory(store, settings, path, scope, now)


def _publish_diary(store: Store, settings: Settings, home: Home, scope: str) -> None:
    with store.transaction() as connection:
        most = settings.retention.diary_entries
        runs = diary_runs(connection, scope, limit=most + 1)
        diary = diary_text(connection, scope, runs[:most], settings.zone)
        diary += "\n`dreamd diary` has the older entries.\n" if runs[most:] else ""
    with _writing(home, scope, "DREAMS.md") as path:
        if _read(path) != diary.encode():
            _replace(path, diary.encode())


def _publish_memory(store: Store, settings: Settings, path: Path, scope: str, now: datetime) -> None:
    """An edit is in the inbox before the file that holds it is replaced."""
    while True:
        found, versions = _read(path), _versions(path.parent)
        with store.transaction() as connection:
            context = context_for(connection, settings, scope)
            content = context.text.encode()
            if found and versions and _digest(found) not in [version["digest"] for version in versions]:
                queue_edits(connection, scope, _edited_text(path, found), versions[-1]["lines"], now)
        version = {"digest": _digest(content), "lines": {line_digest(each.text): each.id for each in context.memories}}
        if found == content and versions == [version]:
            return
        if found and found != content:
            _replace(path.with_name(_PREVIOUS), found)
        # Both versions count until the file is replaced, so that a crash in between does not look like an edit.
        _replace(path.with_name(_WRITTEN), json.dumps([version, *versions[-1:]]).encode())
        done = found == content or _replace(path, content, unless=lambda: _read(path) != found)  # noqa: B023
        _replace(path.with_name(_WRITTEN), json.dumps([version] if done else versions).encode())
        if done:
            return


def _publish_skills(store: Store, settings: Settings, home: Home, scope: str) -> None:
    """Of two with one name the later wins."""
    with store.transaction() as connection:
        applied = items_in(connection, scope, status="applied")
    texts = {item.skill.name: skill_text(item.skill, settings.zone).encode() for item in applied if item.skill}
    _drop_skills(home, scope, keep=texts)
    for name, content in texts.items():
        path = home.private_folder("skills", home.skills_folder(scope).name, name) / "SKILL.md"
        if _read(path) != content:
            _replace(path, content)


def _drop_skills(home: Home, scope: str, keep: Collection[str] = ()) -> None:
    for path in home.skills_folder(scope).glob("*/SKILL.md"):
        if path.parent.name not in keep and MARK.encode() in path.read_bytes():
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def _edited_text(path: Path, content: bytes) -> str:
    if len(content) > _LARGEST_EDITED:
        raise DreamdError(f"{path} has grown past {_LARGEST_EDITED:,} bytes; move your text elsewhere, or delete it")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DreamdError(f"{path} is not UTF-8, so it was left as it is; save it as that, or delete it") from None


def _versions(folder: Path) -> list[dict[str, Any]]:
    """Digests of what dreamd wrote, and of its lines. Without them no edit can be told."""
    try:
        return list(json.loads(_read(folder / _WRITTEN) or "[]"))
    except ValueError:
        return []


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@contextmanager
def _writing(home: Home, scope: str, name: str) -> Iterator[Path]:
    path = home.scope_folder(scope) / name
    try:
        home.private_folder("memory", *scope.split("/"))
        yield path
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error


def _replace(path: Path, content: bytes, unless: Callable[[], bool] = bool) -> bool:
    """`unless` is asked at the last moment, after the slow part."""
    temporary = path.with_name(f".{path.name}.new")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return not unless() and bool(temporary.replace(path))
    finally:
        temporary.unlink(missing_ok=True)


def skill_text(skill: Skill, zone: tzinfo) -> str:
    confirmations = [source for source in skill.sources if source.origin == "person"]
    lines = [
        "---",
        f"name: {_quoted(skill.name)}",
        f"description: {_quoted(skill.description)}",
        "metadata:",
        f"  {MARK}",
    ]
    lines += [
        f"  sessions: {_quoted(', '.join(source.session for source in confirmations))}",
        "---",
        "",
        f"# {skill.name}",
        "",
    ]
    lines += [f"{number}. {_inert(plain(step))}" for number, step in enumerate(skill.steps, 1)]
    lines += ["", "## Sources", ""]
    for source in confirmations:
        place = f"{source.speaker}, {source.said_at.astimezone(zone).date()}, session {source.session}"
        lines.append(f"- “{_inert(plain(source.quote))}” ({_inert(plain(place))})")
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """JSON is YAML. The reference parser ends the front matter at any three hyphens, even inside a string."""
    return json.dumps(text, ensure_ascii=False).replace("---", "--\\u002d")


def _inert(line: str) -> str:
    """Claude Code runs a command in backticks after an exclamation mark as it loads the skill."""
    return line.replace("!`", "! `")
