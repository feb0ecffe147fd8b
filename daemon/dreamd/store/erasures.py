"""Keeps purged text from being stored again. Only digests remain of it."""

import hashlib
from datetime import datetime

from sqlalchemy import Connection, select

from dreamd.store.records import PURGED
from dreamd.store.tables import erasures
from dreamd.text.changes import text_key
from dreamd.text.compare import content_terms, is_first_person
from dreamd.text.statements import statements


def fingerprint(statement: str, speaker: str | None) -> str:
    """Returns a digest that the statement's copies share."""
    return _digest(statement, speaker, ["=", text_key(statement)])


def loose_fingerprint(statement: str, speaker: str | None) -> str | None:
    """Returns a digest of its content words in any order. No single word can be looked up in it."""
    terms = sorted(content_terms(statement))
    return _digest(statement, speaker, terms) if terms else None


def load_erasures(connection: Connection, person: str) -> dict[str, datetime]:
    return {row.digest: row.time for row in connection.execute(select(erasures).where(erasures.c.person == person))}


def without_erased(text: str, speaker: str | None, time: datetime | None, erased: dict[str, datetime]) -> str:
    """Only a request made after the purge brings a copy back. What was said before it goes in any word order."""
    for statement in statements(text) if erased else ():
        wordings = (statement.text, statement.quote)
        copied = next(filter(None, (erased.get(fingerprint(each, speaker)) for each in wordings)), None)
        when = copied or next(
            filter(None, (erased.get(loose_fingerprint(each, speaker) or "") for each in wordings)), None
        )
        if when and (not (time and time > when) or (copied and statement.form != "request")):
            text = text.replace(statement.quote, PURGED)
    return text


def _digest(statement: str, speaker: str | None, parts: list[str]) -> str:
    whose = [speaker.casefold()] if speaker and is_first_person(statement) else []
    return hashlib.sha256(" ".join([*whose, *parts]).encode()).hexdigest()
