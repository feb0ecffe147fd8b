"""Checks what code can know of a model's edit, in any language. What the words mean is left to the second reading."""

import re
from collections.abc import Iterator, Sequence

from dreamd.text.analysis import Wording, particulars_of
from dreamd.text.clean import one_line
from dreamd.text.lexicon import NEGATION_IN_ANY_LANGUAGE
from dreamd.text.pasted import without_quotations
from dreamd.text.redact import REDACTED
from dreamd.text.words import SPACED_WORD, UNSPACED, search_terms

LONGEST_LINE = 300
LONGEST_QUOTE = 400
_SHORT_QUOTE = 8
_CLAUSE = re.compile(r"[^,;:()，；：。]+")
_TOKEN = re.compile(rf"[{UNSPACED}]|{SPACED_WORD}")
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")


def find_quote(quote: str, text: str) -> str | None:
    """Returns the words as the text has them. Models change spacing, letter case and the shape of quotation marks."""
    flat, wanted = one_line(text), one_line(quote).strip("… ")[:LONGEST_QUOTE].translate(_TYPOGRAPHY)
    if not wanted:
        return None
    # "B" is not quoted from "but".
    edges = ("(?<![a-z])", "(?![a-z])") if len(wanted) < _SHORT_QUOTE and wanted.isascii() else ("", "")
    found = re.search(re.escape(wanted).join(edges), flat.translate(_TYPOGRAPHY), re.I)
    return flat[found.start() : found.end()] if found else None


def is_pasted(quote: str, text: str) -> bool:
    """Tells whether the quote stands only in a code fence or a block quotation."""
    return not find_quote(without_quotations(quote), without_quotations(text))


def fault_of_text(text: str, known: Wording, old: str = "", longest: int = LONGEST_LINE) -> str | None:
    """Returns why a model's text is refused, if it is.

    `known` is all that the batch holds, and `old` the line that the text would take the place of.
    """
    if not search_terms(text):
        return "it says nothing"
    if len(text) > longest:
        return f"it is longer than {longest} characters"
    if REDACTED in text:
        return "it holds a secret"
    if invented := Wording(old).lacks(known.lacks(particulars_of(text))):
        return f"it has {invented[0]}, which nobody said"
    return None


def fault_of_rewording(old: str, new: str, quotes: Sequence[str]) -> str | None:
    """Returns why a line that is said again or merged no longer says what it did, if it does not."""
    if dropped := Wording(new, *quotes).lacks(particulars_of(old)):
        return f"it drops {dropped[0]}"
    for was, now in _matching_clauses(old, new):
        if _flips(was, now) and not (_denies(now) and any(map(_denies, quotes))):
            return "it flips a negation"
    return None


def is_shortening(text: str, shorter: str) -> bool:
    """Tells whether words were only struck out, and no negation with them that covered the rest."""
    remaining = iter(_TOKEN.findall(text.casefold()))
    kept = _TOKEN.findall(shorter.casefold())
    flips = any(_flips(was, now) for now, was in _matching_clauses(shorter, text))
    return len(kept) > 2 and all(token in remaining for token in kept) and not flips


def fault_of_replacing(old: str, new: str, said: Sequence[str]) -> str | None:
    """Returns why a replacement is refused.

    It may drop or deny anything, if what was `said` has a word of either line to show for it.
    """
    fault = fault_of_rewording(old, new, ())
    if fault and set(search_terms(f"{old} {new}")).isdisjoint(search_terms(" ".join(said))):
        return f"{fault}, and its quote is about neither line"
    return None


def bears_out_what_stays(quote: str, old: str, new: str) -> bool:
    """Tells whether an old line's quote is mainly about a clause that its replacement keeps."""
    clauses = _CLAUSE.findall(old)
    kept = [
        was
        for was, now in _matching_clauses(old, new)
        if not _flips(was, now) and not Wording(new).lacks(particulars_of(was))
    ]
    said = set(search_terms(quote))
    stays, goes = (set(search_terms(" ".join(part))) for part in (kept, set(clauses) - set(kept)))
    is_outdated = Wording(new).lacks([each for each in particulars_of(old) if not Wording(quote).lacks([each])])
    return len(clauses) > 1 and not is_outdated and len(said & stays) > len(said & goes - stays)


def _flips(was: str, now: str) -> bool:
    """Tells whether one clause denies the other. A negation of words that only one of them has is an addition."""
    if _denies(was) == _denies(now):
        return False
    denial, other = (was, now) if _denies(was) else (now, was)
    denied = search_terms(NEGATION_IN_ANY_LANGUAGE.split(denial, maxsplit=1)[-1])[:2]
    return not denied or not set(denied).isdisjoint(search_terms(other))


def _matching_clauses(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yields each clause of the old text with the clause of the new one that has most of its words."""
    for was in _CLAUSE.findall(old):
        terms = set(search_terms(NEGATION_IN_ANY_LANGUAGE.sub(" ", was)))
        shared, _, now = max(
            (len(terms.intersection(search_terms(each))), _denies(each) == _denies(was), each)
            for each in _CLAUSE.findall(new) or [""]
        )
        if 2 * shared > len(terms):
            yield was, now


def _denies(text: str) -> bool:
    # In a language that the lexicon lacks, only the second reading notices a flipped negation.
    return bool(NEGATION_IN_ANY_LANGUAGE.search(text))
