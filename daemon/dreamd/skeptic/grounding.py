"""Is there a stored quote, from someone who may testify, that says what the memory says?"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from sqlalchemy import Connection, select

from dreamd.store.records import FIX, Source, can_testify
from dreamd.store.tables import among, messages
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms
from dreamd.text.dates import dated_if_known
from dreamd.text.redact import REDACTED
from dreamd.text.words import search_terms

LONGEST_MEMORY = 400
LONGEST_REQUESTED = 1000
_SECRET_WORDS = frozenset(search_terms("secret password passphrase key token pin api access"))


@dataclass(frozen=True)
class Testimony:
    origin: str
    kind: str
    text: str


def load_testimony(connection: Connection, person: str, cited: Iterable[Source]) -> dict[int, Testimony]:
    ids = {source.message_id for source in cited}
    query = select(messages).where(messages.c.person == person, among(messages.c.id, ids))
    return {row.id: Testimony(row.origin, row.kind, one_line(row.text)) for row in connection.execute(query)}


def doubt_about_evidence(evidence: Sequence[Source], testimony: Mapping[int, Testimony]) -> str | None:
    if not evidence:
        return "it has no source"
    for source in evidence:
        message = testimony.get(source.message_id)
        if message is None or one_line(source.quote) not in message.text:
            return "its quote is not in the message that it cites"
        if not can_testify(message.origin, message.kind) and message.kind != FIX:
            return "it rests on something other than a person's words or an agent's own journal"
    return None


def doubt_about_wording(
    statement: str, evidence: Sequence[Source], zone: tzinfo, *, explicit: bool, verbatim: bool
) -> str | None:
    longest = LONGEST_REQUESTED if explicit else LONGEST_MEMORY
    if len(statement) > longest:
        return f"it is longer than the {longest:,} characters that one memory may have"
    terms = set(search_terms(statement))
    if re.search(rf"{re.escape(REDACTED)}\W*$", statement) and len(terms - _SECRET_WORDS) < 3:
        return "it says nothing but a secret"
    if verbatim and not any(terms <= _sayable(source, zone) for source in evidence):
        return "it has words that its quote does not"
    if not explicit and all(term.isdigit() for term in content_terms(statement)):
        return "it does not stand alone"
    return None


def _sayable(source: Source, zone: tzinfo) -> set[str]:
    quote = one_line(source.quote)
    return set(search_terms(f"{quote} {dated_if_known(quote, source.time, zone)}"))
