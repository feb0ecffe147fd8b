"""Keeps purged text from being stored again. Only digests remain of it."""

import hashlib
from datetime import datetime

from sqlalchemy import Connection, select

from dreamd.store.records import PURGED
from dreamd.store.tables import erasures
from dreamd.text.compare import content_terms, is_first_person
from dreamd.text.statements import statements


def fingerprint(statement: str, speaker: str | None) -> str | None:
    """The same for the same content words in any order. No single word can be looked up in it."""
    terms = sorted(content_terms(statement))
    whose = [speaker.casefold()] if speaker and is_first_person(statement) else []
    return hashlib.sha256(" ".join([*whose, *terms]).encode()).hexdigest() if terms else None


def load_erasures(connection: Connection, person: str) -> dict[str, datetime]:
    return {row.digest: row.time for row in connection.execute(select(erasures).where(erasures.c.person == person))}


def without_erased(text: str, speaker: str | None, time: datetime | None, erased: dict[str, datetime]) -> str:
    """Only a request made after the purge may bring a statement back."""
    for statement in statements(text) if erased else ():
        when = erased.get(fingerprint(statement.text, speaker) or "") or erased.get(
            fingerprint(statement.quote, speaker) or ""
        )
        if when and not (statement.explicit and time and time > when):
            text = text.replace(statement.quote, PURGED)
    return text
