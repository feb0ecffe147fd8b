"""Reads journals and notes, a person's or an agent's. Each paragraph is a message, so an edit repeats no other."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt

from dreamd.intake.message import Message
from dreamd.intake.readers.content import OWN_MEMORY, named_scope
from dreamd.intake.transcript import BadFileError, BadRecordError, Transcript
from dreamd.store.records import AUTHORED_KINDS, SPECULATIVE_KINDS
from dreamd.text.clean import OPENCLAW_DREAM, slug_of
from dreamd.text.redact import has_private, redact

SUFFIXES = (".md", ".markdown")
LARGEST_NOTE = 8 * 2**20
_HEAD = 2**14
_KINDS = (*AUTHORED_KINDS, *SPECULATIVE_KINDS)
_DECLARED = re.compile(rf"""^["']?type["']?\s*:[\s"'\[-]*(?:{"|".join(_KINDS)})[ \t"'\]]*(?:#.*)?$""", re.M | re.I)
_NOT_NOTES = ("readme", "changelog", "license", "contributing", "agents", "claude", "gemini", "skill")
_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")
_DATED_HEADING = re.compile(rf"#+ +(?:[^\W\d]+day,? )?({_DAY.pattern})[\s:,–—-]*(.*)")
# dreamd's own files are known by what they say, so that a copy under another name is known too.
_OWN_MEMORY_FILE = re.compile(r"^# Memory of \S+$(?:\n(?:## .*|- .*|))*\n`dreamd recall` can find .*", re.M)
_OWN_DIARY = re.compile(r"^## \d{4}-\d\d-\d\d \d\d:\d\d, (?:dream|[\w ]+ by hand, run) \d+$", re.M)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.S)

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*?\n)??)[ \t]*(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
_ANY_FIELD = re.compile(r"""^["']?\w[\w -]*["']?:""", re.M)
# This matches a field with its lines. The others are not parsed, as models and templates write bad YAML there.
_WANTED_FIELD = re.compile(
    r"""^["']?(type|tags?|date|created|draft|scope)["']?[ \t]*:(.*(?:\n(?:[ \t\]-].*|(?=\n)))*)""", re.M | re.I
)

_PARSER = MarkdownIt().disable(["inline", "reference"])
_LISTS = ("bullet_list_open", "ordered_list_open")
_LONGEST_LEAD_IN = 100

# These tell the notes that Claude Code and OpenClaw keep for themselves from a person's.
_AGENTS_FOLDERS = (".claude", ".codex", ".gemini", ".openclaw", ".clawdbot")
_SLUG = re.compile(r"(?:[A-Za-z]-)?-[\w-]*")
_DAILY = re.compile(r"\d{4}-\d\d-\d\d")
_CLAUDE_TYPE = re.compile(r"""^[ \t]*type:[ \t]*["']?(user|feedback|project|reference)\b""", re.M)
_CLAUDE_FIELDS = re.compile(r"^(name|description):", re.M)
_INDEX_LINE = re.compile(r"^[ \t]*[-*] \[[^\n\]]*\]\([^\n)]*\.md\).*", re.M)
_RECORDS_TO_FIND_A_DIRECTORY = 20


def is_note(path: Path, source: Path, all_markdown: bool) -> bool:
    """Tells whether a file found in a folder is a note. Most Markdown is not, so it or its source must say so."""
    head = ""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        head = split_front_matter(file.read(_HEAD))[0]
    if _is_agents_note(path.absolute(), head):
        return True
    if any(part.startswith(".") for part in path.relative_to(source).parts):
        return False
    declared = _DECLARED.search(head) or (all_markdown and path.stem.lower() not in _NOT_NOTES)
    return bool(declared) and not _is_in_agents_folder(path.absolute())


def read(transcript: Transcript, default_kind: str | None) -> Iterator[Message]:
    head, body = split_front_matter(_text(transcript))
    if _is_dream_output(transcript.path.resolve(), body):
        return
    with transcript.parsing(1):
        note = _note(transcript, head, default_kind)
        for pattern in (OWN_MEMORY, _OWN_MEMORY_FILE):
            body = pattern.sub(_blank, body)
        if note.origin == "agent":
            body = _without_repeats(body)
        # The body is redacted whole, because a key can span paragraphs.
        yield from _entries(transcript, note, redact(_COMMENT.sub(_blank, body)))
        if claude_memory_folder(transcript.path.absolute()) or has_private(body):
            transcript.saw_whole(note.session)


def _entries(transcript: Transcript, note: Message, body: str) -> Iterator[Message]:
    entry = note
    for line, text in _paragraphs(body):
        with transcript.parsing(line):
            if note.kind == "journal" and (heading := _DATED_HEADING.fullmatch(text)):
                day, text = heading[1], heading[2]
                if day != note.identity:
                    entry = replace(note, session=f"{note.session}:{day}", time=transcript.time(day), identity=day)
                else:
                    entry = note
            yield replace(entry, id=f"{note.session}:{line}", text=text)


def _note(transcript: Transcript, head: str, default_kind: str | None) -> Message:
    """Returns a message without text that holds what the paragraphs of the file share."""
    path = transcript.path.absolute()
    named_day = found[0] if (found := _DAY.search(path.stem)) else None
    session = f"{path.stem}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:6]}"
    fields = _fields_of(head)
    tags = _words_of(fields.get("tags") or fields.get("tag"))
    kind = " ".join(_words_of(fields.get("type"))).lower()
    by_agent = _is_agents_note(path, head) or _is_in_agents_folder(path)
    if by_agent:
        tags += tuple(filter(None, [_claude_type(head)]))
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
        directory=_directory_of(transcript),
        # A rename changes the path, so that is no part of it. The same words are said again only on another day.
        identity=named_day or day or "note",
        reflows=True,
        agent=_author_of(path, head),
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


def _is_dream_output(path: Path, body: str) -> bool:
    """Tells whether a dream of dreamd's or of OpenClaw's wrote the file."""
    if path.name == "DREAMS.md" or "/memory/dreaming/" in path.as_posix():
        return True
    return bool(_OWN_DIARY.search(body)) or (path.name == "MEMORY.md" and body.lstrip().startswith("# Memory of "))


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


class _LoaderWithoutAliases(yaml.BaseLoader):
    """Refuses aliases, with which a few lines expand to gigabytes."""

    def fetch_alias(self) -> None:
        raise yaml.YAMLError


def split_front_matter(text: str) -> tuple[str, str]:
    """Returns the front matter, and the body with its lines where they were."""
    found = _FRONT_MATTER.match(text)
    # Two rules around a paragraph are no front matter.
    if not found or not _ANY_FIELD.search(found[1]):
        return "", text
    return found[1], "\n" * found[0].count("\n") + text[found.end() :]


def _fields_of(front_matter: str) -> dict[str, Any]:
    """Parses the fields that dreamd uses. Each is text or a list, so that the tags `no` and `2026` stay text."""
    fields = {}
    for name, value in _WANTED_FIELD.findall(front_matter):
        # Tags are often written as hashtags, which YAML takes for comments.
        value = re.sub(r"#(?=\w)", "", value) if name.lower().startswith("tag") else value
        try:
            fields[name.lower()] = yaml.load(f"value: {value.expandtabs(2)}", _LoaderWithoutAliases)["value"]
        except (yaml.YAMLError, RecursionError):
            raise BadRecordError(f"the {name.lower()} in the front matter is not valid YAML") from None
    return fields


def _words_of(value: object) -> tuple[str, ...]:
    """Returns the words of a list, or of one line with commas or else spaces between them."""
    if isinstance(value, str):
        value = value.split("," if "," in value else None)
    listed = value if isinstance(value, list) else []
    return tuple(word.strip() for word in listed if isinstance(word, str) and word.strip())


def _paragraphs(text: str) -> Iterator[tuple[int, str]]:
    """Yields the blocks and the items of lists, each with its line. Code and quotations keep their marks."""
    lines = [line.rstrip() for line in text.split("\n")]
    blocks = [
        (token.type, token.map[0] + 1, "\n".join(lines[token.map[0] : token.map[1]]).strip())
        for token in _PARSER.parse(text)
        if token.map and token.level == (token.type == "list_item_open") and token.type != "hr"
    ]
    lead_in = ""
    for place, (kind, line, block) in enumerate(blocks):
        if kind == "list_item_open":
            # The number is dropped, since an insertion above changes it.
            item = "- " + block[len(block.split(maxsplit=1)[0]) :].strip()
            if item != "- ":
                yield line, lead_in + item
        elif kind not in _LISTS:
            # "Things I never do:" belongs to each item below it.
            leads = place + 1 < len(blocks) and blocks[place + 1][0] in _LISTS and _is_lead_in(block)
            lead_in = f"{block}\n" if leads else ""
            if not leads:
                yield line, block


def _is_lead_in(block: str) -> bool:
    return block.rstrip("*_").endswith(":") and len(block) <= _LONGEST_LEAD_IN and "\n" not in block


def _is_agents_note(path: Path, front_matter: str) -> bool:
    return bool(_claude_type(front_matter) or _claude_project(path)) or _is_daily_note(path)


def _author_of(path: Path, front_matter: str) -> str | None:
    """Returns the agent that wrote the note. The nearest agent's folder decides, since a form can be copied."""
    if _claude_project(path):
        return "claude-code"
    if _is_daily_note(path):
        return "openclaw"
    for folder in path.parents:
        if folder.name == ".claude":
            return "claude-code"
        if folder.name in (".openclaw", ".clawdbot") or _has_workspace_files(folder):
            return "openclaw"
        if folder.name in _AGENTS_FOLDERS:
            return None
    return "claude-code" if _claude_type(front_matter) else None


def _is_in_agents_folder(path: Path) -> bool:
    """Tells whether the file lies among an agent's plans, skills, instructions and downloads."""
    return any(
        folder.name in _AGENTS_FOLDERS or folder.match("projects/-*") or _has_workspace_files(folder)
        for folder in path.parents
    )


def _claude_type(front_matter: str) -> str | None:
    found = _CLAUDE_TYPE.search(front_matter)
    return found[1] if found and len(set(_CLAUDE_FIELDS.findall(front_matter))) == 2 else None


def _without_repeats(text: str) -> str:
    """Drops what an agent repeats from elsewhere: its index of notes, session summaries and dreams."""
    if text.lstrip().startswith("# Session:"):
        return ""
    return OPENCLAW_DREAM.sub(lambda dream: "\n" * dream[0].count("\n"), _INDEX_LINE.sub("", text))


def _directory_of(transcript: Transcript) -> str | None:
    """Returns the working directory of a note of Claude Code's.

    A slug cannot be reversed, so the sessions beside the notes are asked. Without any, the slug stands for itself.
    """
    if not (project := _claude_project(transcript.path.absolute())):
        return None
    for path in sorted(filter(Path.is_file, project.glob("*.jsonl"))):
        session = replace(transcript, path=path, report=lambda _: None)
        for _, record in itertools.islice(session.records(), _RECORDS_TO_FIND_A_DIRECTORY):
            if slug_of(directory := str(record.get("cwd"))) == project.name:
                return directory
    return project.name


def claude_memory_folder(path: Path) -> Path | None:
    """Returns Claude Code's memory folder if the note is in one. What leaves such a note no longer holds."""
    project = _claude_project(path) if path.suffix.lower() == ".md" else None
    return project and project / "memory"


def _is_daily_note(path: Path) -> bool:
    return path.parent.name == "memory" and bool(_DAILY.match(path.name)) and _is_workspace(path.parent.parent)


def _claude_project(path: Path) -> Path | None:
    return next((up.parent for up in path.parents if up.name == "memory" and _is_claude_project(up.parent)), None)


def _is_claude_project(folder: Path) -> bool:
    return bool(_SLUG.fullmatch(folder.name))


def _is_workspace(folder: Path) -> bool:
    return folder.name.partition("-")[0] in ("workspace", "clawd") or _has_workspace_files(folder)


def _has_workspace_files(folder: Path) -> bool:
    """Recognises OpenClaw's workspace, which can be anywhere, by two of its files."""
    return all((folder / name).is_file() for name in ("SOUL.md", "AGENTS.md"))
