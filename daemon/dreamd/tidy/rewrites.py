"""Finds damage in a rewrite. Only direct new evidence can excuse a difference."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dreamd.models.cross_encoder import Entailment
from dreamd.models.embedder import local_embedder
from dreamd.text.compare import particulars, says_the_same
from dreamd.text.words import stem, words
from dreamd.tidy.features import Features, features, holds_opposites

ENTAILED = 0.5
_SYNONYM_COSINE = 0.5
_BOILERPLATE = re.compile(
    r"\b(?:this|the) (?:\w+ )?(?:concept|memory|entry|term|note|pattern|belief) (?:refers|describes|represents|"
    r"captures|connecting|is about)"
    r"|^an? (?:process|concept|practice|situation|pattern) (?:in which|where|of|by which)|\bis an individual who\b"
    r"|\bthe overarching\b|\bas an AI\b|^(?:certainly|sure|here is|here's the)\b|\[(?:insert|placeholder)|\{\{"
    r"|\b(?:similarity|cosine|salience|confidence)(?: score)?(?: of|:| =)? ?0\.\d",
    re.I,
)
_DANGLING = re.compile(r"(?:\b(?:and|or|but|because|the|a|an|of|my|our|which|than)|[,(:]|\.\.\.|…)\s*$", re.I)
_UNSETTLED = re.compile(
    r"\b(?:might|maybe|perhaps|plan(?:s|ning)? to|thinking (?:of|about)|considering|proposed|hop\w+ to)\b|\?", re.I
)
_PASSIVE = re.compile(r"\b(?:is|are|was|were|am) \w+(?:ed|en|ght|id|nt)\b.* by (?!\d)", re.I)
_DIRECTED = ("to", "from", "than", "over", "before", "after")


def is_boilerplate(text: str) -> bool:
    return bool(_BOILERPLATE.search(text))


def malformed(text: str) -> str | None:
    if is_boilerplate(text):
        return "it is boilerplate"
    return "it is cut off" if not words(text) or _DANGLING.search(text) else None


def damage(
    old: str, new: str, evidence: Sequence[str] = (), entails: Entailment | None = None, *, replacing: bool = True
) -> list[str]:
    """The reasons, or none if the rewrite is faithful. Entailment, if given, takes the place of counting words.

    Unless `replacing`, the evidence excuses additions but no loss.
    """
    if old.split() == new.split():
        return []
    # A plan, a guess or a question is no evidence for a plain statement.
    evidence = [each for each in evidence if not _UNSETTLED.search(each) or _UNSETTLED.search(new)]
    was, now, told = features(old), features(new), features("\n".join(evidence))
    added = set(now.terms) - set(was.terms)
    # The evidence brought something new, which may take the place of something old.
    news = told if replacing else features("")
    updated = bool(added & set(news.terms)) or bool(news.negations and now.negations > was.negations)
    reasons = [*_inventions(was, now, told), *_losses(was, now, news), *_turns(old, new, was, now, news)]
    # A name that opens the sentence has no capital to show for it, and a merge must not take it for a spare word.
    if not replacing and (lost := (particulars(old) & set(was.terms[:1])) - now.stems - was.numbers - was.names.keys()):
        reasons.append(f"it drops the name {_spelt(set(lost), old)}")
    if (fault := malformed(new)) and not malformed(old):
        reasons.append(fault)
    elif old.startswith(new.strip()) and new.strip()[-1:].isalnum() and set(was.terms) - set(now.terms):
        reasons.append("it is cut off")
    if entails:
        if (
            not reasons
            and entails(" ".join([old, *evidence]), new) < ENTAILED
            and not (evidence and entails(" ".join(evidence), new) >= ENTAILED)
        ):
            reasons.append("it does not follow from the old text")
        elif not reasons and not updated and entails(new, old) < ENTAILED:
            reasons.append("the old text does not follow from it")
        return reasons
    grafted = _unmatched(added - set(told.terms), was.terms)
    dropped = _unmatched(set(was.terms) - set(now.terms), now.terms)
    # One word for another may be a synonym. Words that only come or only go are content.
    swaps = min(len(grafted), len(dropped), 1 + len(was.terms) // 8)
    if swaps and not _are_synonyms(_spelt(grafted, new), _spelt(dropped, old)):
        reasons.append(f"it says {_spelt(grafted, new)} for {_spelt(dropped, old)}")
    elif len(grafted) - swaps > 1 or (len(grafted) > 2 and len(grafted) > swaps):
        reasons.append(f"it adds {_spelt(grafted, new)}")
    # Evidence that is no replacement may differ in the very word that tells two facts apart, as "dev" from "test".
    if (
        dropped and not replacing and not says_the_same(old, new, close=True) and len(dropped) * 3 >= len(was.terms) - 1
    ) or len(dropped) - swaps - (len(added & set(told.terms)) + 1 if updated else 0) > (len(was.terms) > 4 or swaps):
        reasons.append(f"it drops {_spelt(dropped, old)}")
    return reasons


def _inventions(was: Features, now: Features, told: Features) -> Iterator[str]:
    if invented := now.numbers - was.numbers - told.numbers - {"1"}:
        yield f"it invents the number {_listed(invented)}"
    if was.units and (invented := now.units - was.units - told.units):
        yield f"it changes a unit to {_listed(invented)}"
    if names := [name for root, name in now.names.items() if root not in was.stems | told.stems]:
        yield f"it invents the name {_listed(names)}"
    if any(
        quoted not in was.quotations | told.quotations and not set(map(stem, quoted.split())) <= was.stems | told.stems
        for quoted in now.quotations
    ):
        yield "it invents a quotation"


def _losses(was: Features, now: Features, told: Features) -> Iterator[str]:
    """Each number or name that the evidence brings can replace one."""
    lost = was.numbers - now.numbers - ({"1"} if "1" not in was.stems else set())
    if len(lost) > len((now.numbers - was.numbers) & told.numbers):
        yield f"it drops the number {_listed(lost)}"
    names = [name for root, name in was.names.items() if root not in now.stems]
    if len(names) > 2 * len((now.stems - was.stems) & told.names.keys()):
        yield f"it drops the name {_listed(names)}"
    if any(not set(map(stem, quoted.split())) <= now.stems for quoted in was.quotations) and not told.quotations:
        yield "it drops a quotation"


def _turns(old: str, new: str, was: Features, now: Features, told: Features) -> Iterator[str]:
    shared = set(was.terms) & set(now.terms)
    if (
        bool(was.negations) != bool(now.negations)
        or (was.negations and shared & was.denied and not was.denied & now.denied)
    ) and not (set(told.terms) & shared and bool(told.negations) == bool(now.negations)):
        yield "it flips a negation"
    if (
        was.persons - now.persons
        and (now.persons - was.persons or "I" in was.persons)
        and not now.persons & told.persons
    ):
        yield "it changes who is speaking"
    elif (
        (owner := re.match(r"(?:my|our) (\w+)", old, re.I))
        and re.match(r"(?:I|we)\b", new, re.I)
        and stem(owner[1]) not in now.stems
    ):
        yield "it changes who it is about"
    for marker in sorted(now.markers - was.markers - told.markers):
        yield f"it adds {marker}"
    if not set(told.terms) & shared or told.markers:
        for marker in sorted(was.markers - now.markers):
            yield f"it drops {marker}"
    gone, come = was.stems - now.stems, now.stems - was.stems - told.stems
    if holds_opposites(gone, come):
        yield "it turns a word into its opposite"
    if swaps_roles(old, new) and not (told.terms and set(now.terms) <= set(told.terms)):
        yield "it swaps two roles"


def swaps_roles(old: str, new: str) -> bool:
    """The same sentence, with two of its parts changed round."""
    before, after = (
        [stem(word) for word in words(text) if word.lower() not in ("the", "a", "an")] for text in (old, new)
    )
    before, after = (
        ["i" if word == "me" else "we" if word == "us" else word for word in each] for each in (before, after)
    )
    # Active became passive, or the reverse, and yet the same party still comes first.
    if (
        bool(_PASSIVE.search(old)) != bool(_PASSIVE.search(new))
        and before[:1] == after[:1]
        and ("by" in before) != ("by" in after)
    ):
        return True
    if len(before) == len(after):
        moved = [place for place, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
        between = set(before[moved[0] + 1 : moved[-1]]) - {before[place] for place in moved} if moved else set()
        if between - {"and", "or", "is", "are"} and sorted(before) == sorted(after) and len(moved) <= 4:
            return True
    for word in _DIRECTED:
        if before.count(word) == after.count(word) == 1 and word not in (before[0], before[-1], after[0], after[-1]):
            (left, right), (new_left, new_right) = (
                (each[: each.index(word)], each[each.index(word) + 1 :]) for each in (before, after)
            )
            if right[0] != new_right[0] and right[0] in new_left and new_right[0] in left:
                return True
    return False


def _are_synonyms(first: str, second: str) -> bool:
    """Opposites have near vectors too, which is why they are listed."""
    one, other = local_embedder().embed([first, second])
    return bool(one @ other >= _SYNONYM_COSINE)


def _unmatched(terms: set[str], others: Iterable[str]) -> set[str]:
    """Stemming leaves "allergy" and "allergic" apart."""
    starts = {other[:5] for other in others if len(other) >= 5}
    return {term for term in terms if term[:5] not in starts}


def _spelt(terms: set[str], text: str) -> str:
    return _listed({word for word in words(text) if stem(word) in terms} or terms)


def _listed(items: Iterable[str]) -> str:
    return ", ".join(sorted(items)[:6])
