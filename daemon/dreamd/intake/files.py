"""Gives the messages of a file, clean and redacted."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from dreamd.intake.blocks import without_foreign_blocks
from dreamd.intake.formats import messages_in
from dreamd.intake.message import Message, Problem
from dreamd.intake.readers.content import without_own_memory
from dreamd.intake.records import EVERY_TURN, Transcript
from dreamd.intake.rules import NO_RULES, Rules
from dreamd.intake.streams import DAMAGE, BadFileError
from dreamd.models.backends import OWN_PROMPT_MARK
from dreamd.store.records import FIX
from dreamd.text.clean import clean, one_line
from dreamd.text.redact import REDACTED, has_private, redact, safe_line

Report = Callable[[Problem], None]

LONGEST_MESSAGE = 2_000_000
LONGEST_LABEL = 500
MOST_BAD_RECORDS = 100_000


def read_file(
    path: Path, zone: tzinfo, report: Report, rules: Rules = NO_RULES, left_out: set[tuple[str, str]] | None = None
) -> Iterator[tuple[str, Message]]:
    """Each message with a digest that its copies share.

    If the file is read to its end, `left_out` gets the session and id of the turns that it holds but does not give.
    """
    seen: set[tuple[str, str]] = set()
    try:
        said = _wanted(Transcript(path, zone, _limited(report), seen=seen), rules)
        yield from digested(said, lambda reason: report(Problem(str(path), reason)))
    except BadFileError as error:
        report(Problem(str(path), str(error)))
    except DAMAGE:
        report(Problem(str(path), "damaged or incomplete, so it cannot be unpacked"))
    except OSError as error:
        report(Problem.from_error(path, error))
    else:
        if left_out is not None:
            left_out.update((clean(session), clean(turn)) for session, turn in seen)


def digested(messages: Iterable[Message], skip: Callable[[str], None]) -> Iterator[tuple[str, Message]]:
    history: dict[str, str] = {}
    sessions: dict[str, str] = {}
    own_sessions = set()
    # The sessions whose latest prompt has private words.
    confiding: set[str] = set()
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
        if raw.session not in sessions:
            sessions[raw.session] = _label(raw.session)
        if raw.role == "user" and raw.origin != "machine":
            (confiding.add if has_private(clean(raw.text)) else confiding.discard)(raw.session)
        elif raw.session in confiding and raw.kind == "conversation" and raw.text:
            # The reply to private words is likely to repeat them.
            raw = raw.but(text=REDACTED)
        if (message := _made_safe(raw, sessions[raw.session])).text:
            identity = message.identity or history.get(message.session, "")
            words = one_line(message.text) if message.reflows else message.text
            parts = (identity, message.role, message.speaker or "", message.kind, words)
            digest = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]
            if message.kind != FIX:
                history[message.session] = digest
            # After the digest, which must stay what it was for messages that are already stored.
            if text := without_own_memory(message.text).strip():
                yield digest, _with_own_words(message, text)


def _with_own_words(message: Message, text: str) -> Message:
    if message.origin != "person" or message.kind != "conversation":
        return message.but(text=text)
    own = without_foreign_blocks(text)
    return message.but(text=own) if own else message.but(text=text, origin="machine")


def _limited(report: Report) -> Report:
    count = itertools.count(1)

    def limited(problem: Problem) -> None:
        if next(count) > MOST_BAD_RECORDS:
            raise BadFileError(f"more than {MOST_BAD_RECORDS:,} bad records, so the rest is not read")
        report(problem)

    return limited


def _wanted(transcript: Transcript, rules: Rules) -> Iterator[Message]:
    external: set[str] = set()
    if rules.exclude_external:
        transcript = replace(transcript, external=external)
        # A pass of its own, because the fetch may come after the messages that it rules out.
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


def _made_safe(message: Message, session: str) -> Message:
    text = clean(message.text)
    return message.but(
        # A message that is all private still has to take the place of what may be stored of it.
        text=redact(text) or (text and REDACTED),
        session=session,
        id=_label(message.id),
        speaker=(message.speaker and _label(message.speaker)) or None,
        tags=tuple(map(_label, message.tags)),
        directory=(message.directory and clean(message.directory)[:LONGEST_LABEL]) or None,
    )


def _label(text: str) -> str:
    return safe_line(text)[:LONGEST_LABEL]
