"""What keeps a person's own words from being a memory."""

import re

from dreamd.text.compare import content_terms
from dreamd.text.redact import REDACTED
from dreamd.text.words import search_terms

LONGEST_MEMORY = 400
LONGEST_REQUESTED = 1000
_SECRET_WORDS = frozenset(search_terms("secret password passphrase key token pin api access"))


def fault_of_statement(statement: str, *, explicit: bool) -> str | None:
    longest = LONGEST_REQUESTED if explicit else LONGEST_MEMORY
    if len(statement) > longest:
        return f"it is longer than the {longest:,} characters that one memory may have"
    if re.search(rf"{re.escape(REDACTED)}\W*$", statement) and len(set(search_terms(statement)) - _SECRET_WORDS) < 3:
        return "it says nothing but a secret"
    if not explicit and all(term.isdigit() for term in content_terms(statement)):
        return "it does not stand alone"
    return None
