"""Finds transcript files, tells their format by content, and gives their messages clean and redacted."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from dreamd.intake.message import Message, Problem
from dreamd.intake.readers import chat, claude_code, codex
from dreamd.intake.records import Transcript
from dreamd.models.backends import OWN_PROMPT_MARK
from dreamd.store.records import FIX
from dreamd.text.clean import clean, one_line
from dreamd.text.redact import redact

Report = Callable[[Problem], None]
Reader = Callable[[Transcript], Iterable[Message]]

LONGEST_MESSAGE = 2_000_000
LONGEST_LABEL = 500
_SUFFIXES = (".jsonl", ".ndjson", ".json")
# Claude Code keeps these beside its sessions.
_NOT_TRANSCRIPTS = ("sessions-index.json", ".meta.json")
_SKIPPED_FOLDERS = (".git", "node_modules", "subagents", "tool-results")
_READERS = (claude_code, codex, chat)
_RECORDS_TO_RECOGNISE = 50


def find_files(path: Path, own_folders: Iterable[Path], report: Report) -> list[Path]:
    """In name order, which for dated names puts a session before its forks."""

    def unreadable(error: OSError) -> None:
        report(Problem.from_error(error.filename, error))

    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where a parent is closed)
        return [path]
    found = []
    seen = {folder.resolve() for folder in own_folders}
    for folder, subfolders, names in os.walk(path, onerror=unreadable, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
        found += [
            Path(folder, name)
            for name in names
            if name.lower().endswith(_SUFFIXES) and not name.endswith(_NOT_TRANSCRIPTS)
        ]
    return sorted(found)


def read_file(path: Path, zone: tzinfo, report: Report) -> Iterator[tuple[str, Message]]:
    """Each message with a digest that its copies share."""
    history: dict[str, str] = {}
    own_sessions = set()
    try:
        reader = _reader_for(path, zone, report)
        for raw in reader(Transcript(path, zone, report)) if reader else ():
            if raw.text.lstrip().startswith(OWN_PROMPT_MARK) or (
                raw.session not in history and OWN_PROMPT_MARK in raw.text
            ):
                own_sessions.add(raw.session)
            if raw.session in own_sessions:
                continue
            if len(raw.text) > LONGEST_MESSAGE:
                report(Problem(str(path), f"message {_label(raw.id)} is longer than {LONGEST_MESSAGE:,} characters"))
            elif (message := _made_safe(raw)).text:
                identity = message.identity or history.get(message.session, "")
                parts = (identity, message.role, message.speaker or "", message.kind, message.text)
                digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]
                if message.kind != FIX:
                    history[message.session] = digest
                yield digest, message
    except OSError as error:
        report(Problem.from_error(path, error))


def _reader_for(path: Path, zone: tzinfo, report: Report) -> Reader | None:
    problems: list[Problem] = []
    count = 0
    for _, record in itertools.islice(Transcript(path, zone, problems.append).records(), _RECORDS_TO_RECOGNISE):
        count += 1
        for module in _READERS:
            if module.recognises(record):
                reader: Reader = module.read
                return reader
    if len(problems) == 1 and not count:
        report(problems[0])
    elif problems or count:
        report(Problem(str(path), "not a transcript in a format that dreamd reads"))
    return None


def _made_safe(message: Message) -> Message:
    return replace(
        message,
        text=redact(clean(message.text)),
        session=_label(message.session),
        id=_label(message.id),
        speaker=_label(message.speaker or "") or None,
        tags=tuple(map(_label, message.tags)),
        directory=clean(message.directory or "")[:LONGEST_LABEL] or None,
    )


def _label(text: str) -> str:
    return redact(one_line(clean(text)))[:LONGEST_LABEL]
