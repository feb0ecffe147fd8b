"""Checks a memory that is made of a person's own words against the quote that it came from."""

import re
from collections.abc import Sequence
from datetime import tzinfo

from dreamd.store.records import Source
from dreamd.text.clean import one_line
from dreamd.text.compare import content_terms
from dreamd.text.dates import dated_if_known
from dreamd.text.redact import REDACTED
from dreamd.text.words import search_terms

LONGEST_MEMORY = 400
LONGEST_REQUESTED = 1000
_SECRET_WORDS = frozenset(search_terms("secret password passphrase key token pin api access"))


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
