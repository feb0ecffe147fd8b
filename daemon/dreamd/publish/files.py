"""Writes dreamd's own files when they are out of date: MEMORY.md, DREAMS.md, skills and the prepared answers."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from datetime import datetime, tzinfo
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter
from sqlalchemy import Connection

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.errors import DreamdError
from dreamd.files import read_if_there, remove_unfinished, replace_if_unchanged, write_file
from dreamd.publish.context import HEADINGS, context_for, prompt_for
from dreamd.publish.diary import diary_text
from dreamd.publish.prepared import file_of, prepared_folder, read_answer
from dreamd.publish.targets import places_of, write_targets
from dreamd.scopes import DEFAULT_SCOPE, lineage, person_of
from dreamd.store.database import Store
from dreamd.store.erasures import load_erasures, loose_fingerprint
from dreamd.store.inbox import Edit, Skill, add_edit, drop_edits_of, items_in
from dreamd.store.memories import any_retired, memories_by_id
from dreamd.store.records import Memory
from dreamd.store.renames import renamed_scopes
from dreamd.store.runs import diary_runs
from dreamd.store.scopes import known_checkouts, known_scopes, scopes_from
from dreamd.text.clean import ANY_PREAMBLE, clean, one_line, plain, unescaped
from dreamd.text.redact import redact
from dreamd.text.words import words

_MEMORY, _PREVIOUS, _WRITTEN = "MEMORY.md", "MEMORY.md.previous", ".written.json"
_LARGEST_EDITED = 200_000
MARK = 'written-by: "dreamd"'
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])(?: +|$)")
_DATE = re.compile(r" *\(said \d{4}-\d\d-\d\d\)")
_OWN_LINE = re.compile(r"`dreamd recall` can find |</?dreamd-memory>")
_PREAMBLE = re.compile(rf"^ *{ANY_PREAMBLE}", re.M)
_LIKE_A_REWORDING = 0.5
_SECTIONS = {heading.lower(): section for section, heading in HEADINGS.items()}


@dataclass(frozen=True)
class _Version:
    """A MEMORY.md that dreamd wrote."""

    digest: str
    lines: dict[str, str]
    """This maps the digest of each line to the id of its memory."""


_VERSIONS = TypeAdapter(list[_Version])


def publish(app: App, scope: str) -> list[str]:
    """Writes the scope's files, and the MEMORY.md and targets of each scope below it, which show its memories too.

    Returns what went wrong with targets. They are other programs' files, and must hold up nothing of dreamd's.
    A file of dreamd's own that cannot be written is an error, once all the others are written.
    """
    store, settings, home, now = app.store, app.settings, app.home, app.now
    if not settings.keeps_files:
        return []
    prepare_contexts(app, scope)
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
        # A target in a repository may still hold the block of a project that dreamd no longer knows.
        due = [place for place in places if scope in lineage(place.scope) or place.shared_only]
        unwritten = write_targets(store, settings, home, due)
    if failures:
        raise DreamdError("; ".join(dict.fromkeys([*failures, *unwritten])))
    return unwritten


def was_edited(home: Home, scope: str) -> bool:
    """Tells whether somebody has changed the scope's MEMORY.md since dreamd wrote it."""
    folder = home.scope_folder(scope)
    return any(version.digest != _digest(read_if_there(folder / _MEMORY) or b"") for version in _versions(folder)[:1])


def drop_kept_copies(home: Home, scope: str) -> None:
    (home.scope_folder(scope) / _PREVIOUS).unlink(missing_ok=True)


def unpublish(home: Home, scope: str) -> None:
    """Deletes the scope's files."""
    folder = home.scope_folder(scope)
    for name in (_MEMORY, _PREVIOUS, _WRITTEN, "DREAMS.md", ".last-dream"):
        (folder / name).unlink(missing_ok=True)
    remove_unfinished(folder)
    _drop_skills(home, scope)
    if folder.exists() and not any(folder.iterdir()):
        folder.rmdir()


def prepare_contexts(app: App, changed: str | None = None) -> None:
    """Prepares the answers to `dreamd context` that are missing or expired, and those at or below `changed`."""
    store, settings, home = app.store, app.settings, app.home
    if settings.database.url or store.is_dry_run:
        return
    folder = prepared_folder(home, settings.fingerprint)
    with FileLock(home.private_folder("locks") / "prepare.lock"), store.transaction() as connection:
        for other in folder.parent.glob("*"):
            if other != folder:
                shutil.rmtree(other)
        overrides = {str(project.path): project.scope for project in settings.project}
        stored = known_checkouts(connection)
        scopes = (DEFAULT_SCOPE, *known_scopes(connection), *overrides.values(), *stored.values())
        wanted = {file_of(scope): scope for scope in scopes}
        # Old answers go first, so that a failure further on leaves a slow answer and not a stale one.
        for path in folder.glob("*"):
            if path.name not in wanted or changed in lineage(wanted[path.name]):
                path.unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        for name, scope in wanted.items():
            if not read_answer(folder / name, app.now.timestamp()):
                context = prompt_for(connection, settings, scope, app.now)
                answer = {"text": context.text, "until": context.until and context.until.timestamp()}
                write_file(folder / name, json.dumps(answer).encode())
        names = {
            "checkouts": [(astuple(checkout), scope) for checkout, scope in stored.items()],
            "overrides": overrides,
            "renamed": renamed_scopes(connection),
            "excludes": any(source.exclude for source in settings.source),
        }
        write_file(folder / "scopes.json", json.dumps(names).encode())


def drop_prepared(home: Home, scopes: Iterable[str]) -> None:
    """Deletes the prepared answers of the scopes and those below them. Call it before a commit that outdates them."""
    for name in map(file_of, scopes):
        for pattern in (name, name.removesuffix(".txt") + "+*"):
            for path in prepared_folder(home, "").glob(f"*/{pattern}"):
                path.unlink(missing_ok=True)


def _publish_scope(store: Store, settings: Settings, home: Home, scope: str, now: datetime) -> None:
    with _writing(home, scope, _MEMORY) as path:
        remove_unfinished(path.parent)
        _publish_skills(store, settings, home, scope)
        _publish_memory(store, settings, path, scope, now)


def _publish_diary(store: Store, settings: Settings, home: Home, scope: str) -> None:
    with store.transaction() as connection:
        most = settings.retention.diary_entries
        runs = diary_runs(connection, scope, limit=most + 1)
        diary = diary_text(connection, scope, runs[:most], settings.zone)
        diary += "\n`dreamd diary` has the older entries.\n" if runs[most:] else ""
    with _writing(home, scope, "DREAMS.md") as path:
        _write_if_changed(path, diary.encode())


def _publish_memory(store: Store, settings: Settings, path: Path, scope: str, now: datetime) -> None:
    """Writes MEMORY.md. Somebody's edit is in the inbox before the file that holds it is replaced."""
    record = path.with_name(_WRITTEN)
    while True:
        found, versions = read_if_there(path), _versions(path.parent)
        with store.transaction() as connection:
            context = context_for(connection, settings, scope)
            content = context.text.encode()
            if found and versions and _digest(found) not in [version.digest for version in versions]:
                queue_edits(connection, scope, _edited_text(path, found), versions[-1].lines, now)
        version = _Version(_digest(content), {line_digest(each.text): each.id for each in context.memories})
        if found == content and versions == [version]:
            return
        if found and found != content:
            write_file(path.with_name(_PREVIOUS), found)
        # Both versions count until the file is replaced, so that a crash in between does not look like an edit.
        write_file(record, _VERSIONS.dump_json([version, *versions[-1:]]))
        done = replace_if_unchanged(path, found, content)
        write_file(record, _VERSIONS.dump_json([version] if done else versions))
        if done:
            return


def _publish_skills(store: Store, settings: Settings, home: Home, scope: str) -> None:
    """Writes the accepted skills. If two have one name, the later wins."""
    with store.transaction() as connection:
        applied = items_in(connection, scope, status="applied")
    texts = {item.skill.name: skill_text(item.skill, settings.zone).encode() for item in applied if item.skill}
    _drop_skills(home, scope, keep=texts)
    for name, content in texts.items():
        path = home.private_folder("skills", home.skills_folder(scope).name, name) / "SKILL.md"
        remove_unfinished(path.parent)
        _write_if_changed(path, content)


def _drop_skills(home: Home, scope: str, keep: Collection[str] = ()) -> None:
    for path in home.skills_folder(scope).glob("*/SKILL.md"):
        if path.parent.name not in keep and MARK.encode() in path.read_bytes():
            path.unlink()
            remove_unfinished(path.parent)
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def _edited_text(path: Path, content: bytes) -> str:
    if len(content) > _LARGEST_EDITED:
        raise DreamdError(f"{path} has grown past {_LARGEST_EDITED:,} bytes; move your text elsewhere, or delete it")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DreamdError(f"{path} is not UTF-8, so it was left as it is; save it as that, or delete it") from None


def _versions(folder: Path) -> list[_Version]:
    """Returns the record of what dreamd wrote, newest first. Without it no edit can be told."""
    try:
        return _VERSIONS.validate_json(read_if_there(folder / _WRITTEN) or b"[]")
    except ValueError:
        return []


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _writing(home: Home, scope: str, name: str) -> Iterator[Path]:
    path = home.scope_folder(scope) / name
    try:
        home.private_folder("memory", *scope.split("/"))
        yield path
    except OSError as error:
        raise DreamdError(f"could not write {path}: {error.strerror}") from error


def _write_if_changed(path: Path, content: bytes) -> None:
    if read_if_there(path) != content:
        write_file(path, content)


def skill_text(skill: Skill, zone: tzinfo) -> str:
    """Returns the SKILL.md of a skill."""
    confirmations = [source for source in skill.sources if source.origin == "person"]
    lines = [
        "---",
        f"name: {_yaml_string(skill.name)}",
        f"description: {_yaml_string(skill.description)}",
        "metadata:",
        f"  {MARK}",
    ]
    lines += [
        f"  sessions: {_yaml_string(', '.join(source.session for source in confirmations))}",
        "---",
        "",
        f"# {skill.name}",
        "",
    ]
    lines += [f"{number}. {_without_commands(plain(step))}" for number, step in enumerate(skill.steps, 1)]
    lines += ["", "## Sources", ""]
    for source in confirmations:
        place = f"{source.speaker}, {source.said_at.astimezone(zone).date()}, session {source.session}"
        lines.append(f"- “{_without_commands(plain(source.quote))}” ({_without_commands(plain(place))})")
    return "\n".join(lines) + "\n"


def _yaml_string(text: str) -> str:
    """Quotes text for front matter, which the reference parser ends at any three hyphens, even inside a string."""
    return json.dumps(text, ensure_ascii=False).replace("---", "--\\u002d")


def _without_commands(line: str) -> str:
    """Parts "!" from a backtick, since Claude Code runs such a command as it loads the skill."""
    return line.replace("!`", "! `")


def line_digest(text: str) -> str:
    return hashlib.sha256(one_line(text).encode()).hexdigest()[:16]


def queue_edits(connection: Connection, scope: str, content: str, written: Mapping[str, str], now: datetime) -> None:
    """Puts each edit in the inbox. `written` maps the digest of each line that dreamd wrote to its memory's id."""
    erased = load_erasures(connection, person_of(scope))
    lines = {text: (section, dated) for text, section, dated in _lines(content)}
    if not lines and (len(written) > 1 or not content.strip()):
        return  # An emptied file is an accident, not a wish to forget everything.
    present = set(map(line_digest, lines))
    missing = [key for digest, key in written.items() if digest not in present]
    gone = memories_by_id(connection, scope, missing)
    gone = [memory for memory in gone if memory.status != "purged"]
    added = {text: dated for text, (_, dated) in lines.items() if line_digest(text) not in written}
    purged = {text for text in added if loose_fingerprint(text, None) in erased}
    stale = bool(purged) or any_retired(connection, scope, added)
    added = {text: dated for text, dated in added.items() if text not in purged}
    reworded = _rewordings(gone, added)
    edits = [Edit(memory.id, memory.text, reworded.get(memory.id)) for memory in gone]
    edits += [Edit(None, None, text, lines[text][0]) for text in added if text not in reworded.values()]
    deleted = len(gone) - len(reworded)
    # Of two edits of one line, the later is meant.
    drop_edits_of(connection, scope, "own", (memory.id for memory in gone))
    waiting = {item.edit for item in items_in(connection, scope, status="waiting")}
    for edit in edits:
        suspicion = ", perhaps from an old copy" if stale else ""
        if edit.new is None and deleted > max(5, len(written) // 4):
            suspicion = f", and lost {deleted} lines at once"
        if not waiting & {edit, replace(edit, is_suspect=True)}:
            add_edit(
                connection, scope, replace(edit, is_suspect=bool(suspicion)), f"MEMORY.md was edited{suspicion}", now
            )


def _lines(content: str) -> Iterator[tuple[str, str | None, bool]]:
    """Yields each statement with its section, and whether it still has the date that dreamd put after it."""
    section = None
    content = _PREAMBLE.sub("", re.sub(r"(?<!\\)<!--.*?(?:-->|\Z)", "", content, flags=re.S))
    # An editor may have wrapped a long line.
    for line in map(one_line, re.sub(r"(?<=\S) *\n {2,}(?![-*+\s])", " ", redact(clean(content))).split("\n")):
        if re.match(r"#+ ", line):
            section = _SECTIONS.get(line.lstrip("# ").lower())
        elif not _OWN_LINE.match(line):
            bullet = _BULLET.match(line)
            text, dates = _DATE.subn("", line[bullet.end() :] if bullet else line)
            if words(text):
                yield unescaped(text), section, bool(dates)


def _rewordings(gone: list[Memory], added: Mapping[str, bool]) -> dict[str, str]:
    """Maps the id of each reworded memory to its new line, pairing the likest first.

    A line that has kept its date was written over an old one, however unlike it is.
    """
    pairs = [
        (SequenceMatcher(None, words(memory.text.lower()), words(text.lower())).ratio() + dated / 2, memory.id, text)
        for memory in gone
        for text, dated in added.items()
    ]
    found: dict[str, str] = {}
    for likeness, key, text in sorted(pairs, reverse=True):
        if likeness >= _LIKE_A_REWORDING and key not in found and text not in found.values():
            found[key] = text
    return found
