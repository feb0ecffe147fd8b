"""Does a quote support what a model made of it? A claim may say less than its quote, but nothing else."""

import re

from dreamd.models.entailment import Entailment
from dreamd.skeptic.features import features, holds_opposites
from dreamd.skeptic.rewrites import ENTAILED, malformed, swaps_roles
from dreamd.text.clean import one_line
from dreamd.text.compare import read
from dreamd.text.pasted import without_quotations
from dreamd.text.sentences import sentences
from dreamd.text.words import stem

# Words that a claim needs in order to stand alone.
_GLUE = frozenset(
    map(stem, "use prefer want choose decide always need project repo keep default instead rather only".split())
)
_SUPPOSES = re.compile(r"^\W*(?:suppose|imagine|pretend|what if|if\b.*\bwould)\b|\b(?:might|maybe|perhaps)\b", re.I)
# Words that the speaker puts in another's mouth, up to the end of their clause.
_REPORTS = re.compile(
    r"\b(?:you(?:'re| are| keep| still| always| just)* (?:saying|said|telling me|told me|claim\w*|insist\w*)"
    r"|(?:why (?:do|did|would)|what makes) you (?:still |keep )?(?:think|say|believ|assum)\w*"
    r"|who (?:said|says|told you)|stop (?:saying|telling me)|is it true|(?:not|isn't) true that)\b"
    r"(?P<reported>.*?)(?=[,;:.?!](?: |$)| but | because | since | when | so |$)",
    re.I,
)


def doubt_about_quote(quote: str, message: str) -> str | None:
    if len(quote) < 3 or quote not in one_line(message):
        return "its quote is not in the message that it cites"
    return None if quote in one_line(without_quotations(message)) else "its quote is pasted text, not the speaker's own"


def doubt_about_particulars(claim: str, surroundings: str) -> str | None:
    """All that can be checked of a text in another language."""
    said, around = features(claim), features(surroundings)
    if invented := said.numbers - around.numbers - {"1"}:
        return f"it invents the number {min(invented)}"
    return malformed(claim)


def doubt_about_support(
    claim: str, quote: str, message: str, context: str, entails: Entailment | None = None, *, summary: bool = False
) -> str | None:
    """`context` is what was said just before, from which a claim may take the subject that its quote leaves out.

    A summary tells of the talk, so it may use more words of its own and need not follow from one quote.
    """
    if doubt := doubt_about_quote(quote, message) or doubt_about_particulars(claim, f"{message}\n{context}"):
        return doubt
    whole = _sentences_around(quote, message)
    said, quoted, sentence, around = (
        features(claim),
        features(quote),
        features(whole),
        features(f"{message}\n{context}"),
    )
    if names := [name for root, name in said.names.items() if root not in around.stems]:
        return f"it invents the name {names[0]}"
    terms = set(said.terms)
    if not terms & set(quoted.terms) or (
        not summary and 4 * len(terms & set(features(message).terms)) < len(terms - _GLUE)
    ):
        return "its quote is about something else"
    starts = {term[:5] for term in around.terms}
    if (2 if summary else 4) * len({term for term in terms - _GLUE if term[:5] not in starts}) > len(terms):
        return "it says more than its quote"
    if claim.endswith("?"):
        return "it is a question"
    if _flips(terms & set(quoted.terms), said.denied, sentence.denied, said.negations, sentence.negations):
        return "it flips a negation"
    # However few words the negation covers. "Instead of" and "stopped" keep it in other words.
    if terms & sentence.negated and not said.negations and not read(claim).denied:
        return "it flips a negation"
    gone, come = quoted.stems - said.stems, said.stems - around.stems
    if swaps_roles(quote, claim) or holds_opposites(gone, come):
        return "it turns its quote round"
    if _SUPPOSES.search(whole[: whole.find(quote) + len(quote)]) and not said.markers & {"a hedge", "a condition"}:
        return "it states what was only supposed"
    if not summary and _is_only_reported(claim, whole):
        return "the speaker only repeats it as another's words"
    if "the user" in said.persons - around.persons:
        return "it is not in the speaker's voice"
    if (
        entails
        and not summary
        and claim != quote
        and entails(f"{context[-600:]} {whole}", claim) < ENTAILED
        and entails(whole, claim) < ENTAILED
    ):
        return "it does not follow from its quote"
    return None


def _flips(
    shared: set[str], denied: frozenset[str], denied_in_quote: frozenset[str], negations: int, in_quote: int
) -> bool:
    if not negations:
        return 2 * len(shared & denied_in_quote) > len(shared)
    return not in_quote and bool(shared & denied)


def _is_only_reported(claim: str, sentence: str) -> bool:
    """ "Why do you keep saying that Rafa lives in Porto?" does not say that he does."""
    sentence, said = sentence.replace("’", "'"), features(claim)
    reported = features(" ".join(match["reported"] for match in _REPORTS.finditer(sentence)))
    # A denial of it, or a rule against saying it, is the speaker's own.
    if bool(said.negations) != bool(reported.negations) or _REPORTS.search(claim):
        return False
    own = set(features(_REPORTS.sub(",", sentence)).terms)
    return 2 * len(set(said.terms) & set(reported.terms) - own) > len(set(said.terms))


def _sentences_around(quote: str, message: str) -> str:
    """ "Push to main" is a true quote of "never push to main"."""
    flat = one_line(message)
    start, end = flat.find(quote), flat.find(quote) + len(quote)
    found, place = [], 0
    for sentence in map(one_line, sentences(message)):
        place = flat.find(sentence, place)
        if place < end and place + len(sentence) > start:
            found.append(sentence)
        place += len(sentence)
    return " ".join(found)
