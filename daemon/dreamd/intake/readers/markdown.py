"""Journals and notes, a person's or an agent's. Each paragraph is a message, so that an edit repeats no other."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dreamd.intake.message import Message
from dreamd.intake.readers import agent_notes, front_matter
from dreamd.intake.readers.content import OWN_MEMORY, named_scope
from dreamd.intake.readers.paragraphs import paragraphs
from dreamd.intake.records import EVERY_TURN, BadRecordError, Transcript
from dreamd.intake.streams import BadFileError
from dreamd.store.records import AUTHORED_KINDS, SPECULATIVE_KINDS
from dreamd.text.redact import has_private, redact

SUFFIXES = (".md", ".markdown")
LARGEST_NOTE = 8 * 2**20
_HEAD = 2**14
_KINDS = (*AUTHORED_KINDS, *SPECULATIVE_KINDS)
_DECLARED = re.compile(rf"""^["']?type["']?\s*:[\s"'\[-]*(?:{"|".join(_KINDS)})[ \t"'\]]*(?:#.*)?$""", re.M | re.I)
_NOT_NOTES = ("readme", "changelog", "license", "contributing", "agents", "claude", "gemini", "skill")
_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")
_DATED_HEADING = re.compile(rf"#+ +(?:[^\W\d]+day,? )?({_DAY.pattern})[\s:,–—-]*(.*)")
# By what they say, so that a copy under another name is known too.
_OWN_MEMORY_FILE = re.compile(r"^# Memory of \S+$(?:\n(?:## .*|- .*|))*\n`dreamd recall` can find .*", re.M)
_OWN_DIARY = re.compile(r"^## \d{4}-\d\d-\d\d \d\d:\d\d, (?:dream|[\w ]+ by hand, run) \d+$", re.M)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.S)


def is_note(path: Path, source: Path, all_markdown: bool) -> bool:
    """For a file found in a folder. Most Markdown is nobody's note, so it or its source must say that it is one."""
    head = ""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        head = front_matter.split(file.read(_HEAD))[0]
    if agent_notes.is_agents_note(path.absolute(), head):
        return True
    if any(part.startswith(".") for part in path.relative_to(source).parts):
        return False
    declared = _DECLARED.search(head) or (all_markdown and path.stem.lower() not in _NOT_NOTES)
    return bool(declared) and not agent_notes.is_in_agents_folder(path.absolute())


def read(transcript: Transcript, default_kind: str | None) -> Iterator[Message]:
    head, body = front_matter.split(_text(transcript))
    if _is_dreamt(transcript.path.resolve(), body):
        return
    with transcript.parsing(1):
        note = _note(transcript, head, default_kind)
        for pattern in (OWN_MEMORY, _OWN_MEMORY_FILE):
            body = pattern.sub(_blank, body)
        if note.origin == "agent":
            body = agent_notes.without_repeats(body)
        # Redacted whole, because a key can span paragraphs.
        yield from _entries(transcript, note, redact(_COMMENT.sub(_blank, body)))
        if agent_notes.claude_memory_folder(transcript.path.absolute()) or has_private(body):
            transcript.saw(note.session, EVERY_TURN)


def _entries(transcript: Transcript, note: Message, body: str) -> Iterator[Message]:
    entry = note
    for line, text in paragraphs(body):
        with transcript.parsing(line):
            if note.kind == "journal" and (heading := _DATED_HEADING.fullmatch(text)):
                day, text = heading[1], heading[2]
                if day != note.identity:
                    entry = note.but(session=f"{note.session}:{day}", time=transcript.time(day), identity=day)
                else:
                    entry = note
            yield entry.but(id=f"{note.session}:{line}", text=text)


def _note(transcript: Transcript, head: str, default_kind: str | None) -> Message:
    """What the paragraphs of a file share."""
    path = transcript.path.absolute()
    named_day = found[0] if (found := _DAY.search(path.stem)) else None
    session = f"{path.stem}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:6]}"
    fields = front_matter.fields_of(head)
    tags = front_matter.words_of(fields.get("tags") or fields.get("tag"))
    kind = " ".join(front_matter.words_of(fields.get("type"))).lower()
    by_agent = agent_notes.is_agents_note(path, head) or agent_notes.is_in_agents_folder(path)
    if by_agent:
        tags += tuple(filter(None, [agent_notes.claude_type(head)]))
        kind = kind if kind in _KINDS else "journal" if named_day else "note"
    elif kind and kind not in _KINDS and not default_kind:
        raise BadRecordError(f"the type is not one of {', '.join(_KINDS)}")
    elif kind not in _KINDS:
        marked = [tag.lower() for tag in tags if tag.lower() in SPECULATIVE_KINDS]
        kind = marked[0] if marked else default_kind or ("journal" if named_day else "note")
    if kind in AUTHORED_KINDS and str(fields.get("draft")).lower() in ("true", "yes"):
        kind = "draft"
    time = transcript.time(fields.get("date") or fields.get("created") or named_day)
    day = str(time.astimezone(transcript.zone).date()) if time and kind == "journal" else None
    scope = None if by_agent else fields.get("scope")
    return Message(
        session=session,
        id=session,
        role="assistant" if by_agent else "user",
        origin="agent" if by_agent else "person",
        text="",
        time=time,
        scope=named_scope(scope) if scope and isinstance(scope, str) else None,
        kind=kind,
        tags=tags,
        directory=agent_notes.directory_of(transcript),
        # Not the path, which a rename changes. The same words are said again only on another day.
        identity=named_day or day or "note",
        reflows=True,
        agent=agent_notes.author_of(path, head),
    )


def _text(transcript: Transcript) -> str:
    if transcript.path.stat().st_size > LARGEST_NOTE:
        raise BadFileError(f"larger than {LARGEST_NOTE // 2**20} MiB; split it")
    try:
        text = transcript.path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadFileError("not UTF-8; save it in that encoding") from None
    if "\0" in text:
        raise BadFileError("not UTF-8; save it in that encoding")
    return text


def _is_dreamt(path: Path, body: str) -> bool:
    """By dreamd or by OpenClaw."""
    if path.name == "DREAMS.md" or "/memory/dreaming/" in path.as_posix():
        return True
    return bool(_OWN_DIARY.search(body)) or (path.name == "MEMORY.md" and body.lstrip().startswith("# Memory of "))


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")
