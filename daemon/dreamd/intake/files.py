"""Finds the transcripts and notes in a folder, and gives the messages of each, clean and redacted."""

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from dreamd.intake.message import Message, Problem
from dreamd.intake.readers import markdown, messages_in, plugin_for
from dreamd.intake.readers.content import without_foreign_blocks, without_own_memory
from dreamd.intake.rules import NO_RULES, Rules
from dreamd.intake.transcript import UNPACKING_ERRORS, BadFileError, Transcript
from dreamd.models.backends import OWN_PROMPT_MARK
from dreamd.store.records import EVERY_TURN, FIX
from dreamd.text.clean import clean, one_line
from dreamd.text.redact import REDACTED, has_private, redact, safe_line

_TRANSCRIPT = re.compile(
    r"\.(?:ndjson|json|zip|jsonl(?:\.(?:reset|deleted)\.[^/]+|\.zst)?)$"
    r"|/openclaw-agent\.sqlite$|/opencode(?:-[\w.-]+)?\.db$",
    re.I,
)
# Claude Code and OpenClaw keep these beside their sessions.
_NOT_A_TRANSCRIPT = re.compile(
    r"(?:sessions-index|\.meta|/sessions/sessions|\.trajectory-path)\.json$"
    r"|\.(?:trajectory|checkpoint\.[\w-]+)\.jsonl[^/]*$"
)
_SKIPPED_FOLDERS = (".git", "node_modules", "subagents", "tool-results", ".dreams")

Report = Callable[[Problem], None]

LONGEST_MESSAGE = 2_000_000
LONGEST_LABEL = 500
MOST_BAD_RECORDS = 100_000


def find_files(path: Path, own_folders: Iterable[Path], report: Report, *, all_markdown: bool = False) -> list[Path]:
    """Returns the files in name order, which for dated names puts a session before its forks."""

    def unreadable(error: OSError) -> None:
        report(Problem.from_error(error.filename, error))

    def is_wanted(file: Path) -> bool:
        is_markdown = file.suffix.lower() in markdown.SUFFIXES
        if not (is_markdown or _is_named_as_a_transcript(file)):
            return False
        if _is_special(file):
            report(Problem(str(file), "not a regular file, or a link that leads nowhere"))
            return False
        return not is_markdown or bool(plugin_for(file)) or markdown.is_note(file, path, all_markdown)

    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where a parent is closed)
        return [path]
    if _is_special(path) and _is_named_as_a_transcript(path):
        return list(filter(is_wanted, [path]))
    found: list[Path] = []
    seen = {folder.resolve() for folder in own_folders}
    for folder, subfolders, names in os.walk(path, onerror=unreadable, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        if "chats" in subfolders and (".project_root" in names or real.parent.match(".gemini/tmp")):
            # Gemini CLI's logs and checkpoints repeat its chats.
            subfolders[:] = ["chats"]
            continue
        if real.match("share/opencode") or (real.name == "opencode" and "opencode.db" in names):
            # OpenCode keeps its logins, worktrees and an older copy of its history beside the database.
            subfolders.clear()
            names = [name for name in names if name.endswith(".db")]
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
        found += filter(is_wanted, (Path(folder, name) for name in names))
    return sorted(found)


def _is_named_as_a_transcript(file: Path) -> bool:
    name = file.absolute().as_posix()
    return bool(plugin_for(file) or (_TRANSCRIPT.search(name) and not _NOT_A_TRANSCRIPT.search(name)))


def _is_special(path: Path) -> bool:
    """Recognises pipes, on which reading would hang, and dead links. A closed file is left for reading to report."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        return not isinstance(error, PermissionError) and os.path.lexists(path)
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def holds_files(path: Path) -> bool:
    return any(names for _, _, names in os.walk(path))


def read_file(
    path: Path, zone: tzinfo, report: Report, rules: Rules = NO_RULES, left_out: set[tuple[str, str]] | None = None
) -> Iterator[tuple[str, Message]]:
    """Yields each message with a digest that its copies share.

    If the file is read to its end, `left_out` gets the session and id of the turns that it holds but does not give.
    """
    seen: set[tuple[str, str]] = set()
    try:
        said = _allowed_messages(Transcript(path, zone, _with_limit(report), seen=seen), rules)
        yield from digested(said, lambda reason: report(Problem(str(path), reason)))
    except BadFileError as error:
        report(Problem(str(path), str(error)))
    except UNPACKING_ERRORS:
        report(Problem(str(path), "damaged or incomplete, so it cannot be unpacked"))
    except OSError as error:
        report(Problem.from_error(path, error))
    else:
        if left_out is not None:
            left_out.update((clean(session), clean(turn)) for session, turn in seen)


def digested(messages: Iterable[Message], skip: Callable[[str], None]) -> Iterator[tuple[str, Message]]:
    """Redacts the messages, drops dreamd's own prompts and words, and yields each with its digest."""
    history: dict[str, str] = {}
    own_sessions = set()
    # In these sessions the latest prompt has private words.
    private_sessions: set[str] = set()
    for raw in messages:
        if raw.text.lstrip().startswith(OWN_PROMPT_MARK) or (
            raw.session not in history and OWN_PROMPT_MARK in raw.text
        ):
            own_sessions.add(raw.session)
        if raw.session in own_sessions:
            continue
        if len(raw.text) > LONGEST_MESSAGE:
            skip(f"message {_label(raw.id)} is longer than {LONGEST_MESSAGE:,} characters")
            continue
        if raw.role == "user" and raw.origin != "machine":
            (private_sessions.add if has_private(clean(raw.text)) else private_sessions.discard)(raw.session)
        elif raw.session in private_sessions and raw.kind == "conversation" and raw.text:
            # The reply to private words is likely to repeat them.
            raw = replace(raw, text=REDACTED)
        if (message := _redacted(raw)).text:
            identity = message.identity or history.get(message.session, "")
            words = one_line(message.text) if message.reflows else message.text
            parts = (identity, message.role, message.speaker or "", message.kind, words)
            digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]
            if message.kind != FIX:
                history[message.session] = digest
            # This comes after the digest, which must stay what it was for messages that are already stored.
            if text := without_own_memory(message.text).strip():
                yield digest, _with_own_words(message, text)


def _with_own_words(message: Message, text: str) -> Message:
    if message.origin != "person" or message.kind != "conversation":
        return replace(message, text=text)
    own = without_foreign_blocks(text)
    return replace(message, text=own) if own else replace(message, text=text, origin="machine")


def _with_limit(report: Report) -> Report:
    count = itertools.count(1)

    def limited(problem: Problem) -> None:
        if next(count) > MOST_BAD_RECORDS:
            raise BadFileError(f"more than {MOST_BAD_RECORDS:,} bad records, so the rest is not read")
        report(problem)

    return limited


def _allowed_messages(transcript: Transcript, rules: Rules) -> Iterator[Message]:
    external: set[str] = set()
    if rules.exclude_external:
        transcript = replace(transcript, external=external)
        # This takes a pass of its own, because the fetch may come after the messages that it rules out.
        for _ in messages_in(replace(transcript, report=lambda _: None), rules.markdown):
            pass
    excluded = set()
    for message in messages_in(transcript, rules.markdown):
        if message.session not in external and not rules.excludes(message):
            yield message
        else:
            excluded.add(message.session)
        if message.kind != FIX:
            transcript.seen.discard((message.session, message.id))
    transcript.seen.difference_update((session, EVERY_TURN) for session in excluded)


def _redacted(message: Message) -> Message:
    text = clean(message.text)
    return replace(
        message,
        # A message that is all private still has to take the place of what may be stored of it.
        text=redact(text) or (text and REDACTED),
        session=_label(message.session),
        id=_label(message.id),
        speaker=(message.speaker and _label(message.speaker)) or None,
        tags=tuple(map(_label, message.tags)),
        directory=(message.directory and clean(message.directory)[:LONGEST_LABEL]) or None,
    )


def _label(text: str) -> str:
    return safe_line(text)[:LONGEST_LABEL]
