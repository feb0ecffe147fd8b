"""Finds damage in a rewrite. Only direct new evidence can excuse a difference."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dreamd.models.cross_encoder import Entailment
from dreamd.models.embedder import local_embedder
from dreamd.text.analysis import Analysis, analyse, has_opposites
from dreamd.text.lexicon import ARTICLES, DIRECTIONS, MAYBE, PLANNING, UNITS, Qualifier, Voice, any_of
from dreamd.text.words import stem, stems, words

_ENTAILED = 0.5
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
_UNSETTLED = any_of(MAYBE, PLANNING)
_PASSIVE = re.compile(r"\b(?:is|are|was|were|am) \w+(?:ed|en|ght|id|nt)\b.* by (?!\d)", re.I)
_QUALIFIER_LABELS = {
    Qualifier.CONDITION: "a condition",
    Qualifier.HEDGE: "a hedge",
    Qualifier.LIMIT: "a limit",
    Qualifier.ATTRIBUTION: "who said it",
}


def is_boilerplate(text: str) -> bool:
    """Tells whether the text has a stock phrase or a placeholder that models write instead of content."""
    return bool(_BOILERPLATE.search(text))


def damage(
    old: str, new: str, evidence: Sequence[str] = (), entails: Entailment | None = None, *, replacing: bool = True
) -> list[str]:
    """Returns the ways in which the rewrite is unfaithful. Entailment, if given, takes the place of counting words.

    Unless `replacing`, the evidence excuses additions but no loss.
    """
    if old.split() == new.split():
        return []
    # A plan, a guess or a question is no evidence for a plain statement.
    evidence = [each for each in evidence if not _is_unsettled(each) or _is_unsettled(new)]
    was, now, told = analyse(old), analyse(new), analyse("\n".join(evidence))
    news = told if replacing else analyse("")
    # The evidence brought something new, which may take the place of something old.
    is_update = bool(_added(was, now) & set(news.concepts) or (news.negations and now.negations > was.negations))
    reasons = [*_inventions(was, now, told), *_losses(was, now, news), *_turns(was, now, news), *_bad_form(was, now)]
    if not entails:
        return [*reasons, *_changed_words(was, now, told, is_update)]
    if reasons:
        return reasons
    premises = [" ".join([old, *evidence]), " ".join(evidence)]
    if all(entails(premise, new) < _ENTAILED for premise in premises if premise):
        return ["it does not follow from the old text"]
    return [] if is_update or entails(new, old) >= _ENTAILED else ["the old text does not follow from it"]


def _is_unsettled(text: str) -> bool:
    return "?" in text or bool(_UNSETTLED.search(text))


def _added(was: Analysis, now: Analysis) -> set[str]:
    return set(now.concepts) - set(was.concepts)


def _inventions(was: Analysis, now: Analysis, told: Analysis) -> Iterator[str]:
    """Yields the particulars that neither the old text nor the evidence has."""
    known = was.stems | told.stems
    if invented := now.numbers - was.numbers - told.numbers - {"1"}:
        yield f"it invents the number {_listed(invented)}"
    if was.units and (invented := now.units - was.units - told.units):
        yield f"it changes a unit to {_listed(invented)}"
    if names := _names_outside(now, known):
        yield f"it invents the name {_listed(names)}"
    if any(not stems(quoted) <= known for quoted in now.quotations):
        yield "it invents a quotation"


def _losses(was: Analysis, now: Analysis, told: Analysis) -> Iterator[str]:
    """Yields the particulars that are gone. Each number or name that the evidence brings can replace one."""
    lost = was.numbers - now.numbers - ({"1"} if "1" not in was.stems else set())
    if len(lost) > len((now.numbers - was.numbers) & told.numbers):
        yield f"it drops the number {_listed(lost)}"
    names = _names_outside(was, now.stems)
    if len(names) > 2 * len((now.stems - was.stems) & told.names.keys()):
        yield f"it drops the name {_listed(names)}"
    if any(not stems(quoted) <= now.stems for quoted in was.quotations) and not told.quotations:
        yield "it drops a quotation"


def _names_outside(text: Analysis, known: frozenset[str]) -> list[str]:
    """Returns the names whose stems are not known. A unit such as "GB" may be spelt out, so it is left out."""
    return [name for root, name in text.names.items() if root not in known and root not in UNITS]


def _turns(was: Analysis, now: Analysis, told: Analysis) -> Iterator[str]:
    """Yields the changes that turn the sense while most words stay."""
    shared = set(was.concepts) & set(now.concepts)
    evidence_applies = bool(shared.intersection(told.concepts))
    if _flips(was, now, shared) and not (evidence_applies and bool(told.negations) == bool(now.negations)):
        yield "it flips a negation"
    voice_changed = was.voices - now.voices and (now.voices - was.voices or Voice.SINGULAR in was.voices)
    owned = re.match(r"(?:my|our) (\w+)", was.text, re.I)
    if voice_changed and not now.voices & told.voices:
        yield "it changes who is speaking"
    elif owned and re.match(r"(?:I|we)\b", now.text, re.I) and stem(owned[1]) not in now.stems:
        yield "it changes who it is about"
    yield from (f"it adds {label}" for label in _labels(now.qualifiers - was.qualifiers - told.qualifiers))
    if not evidence_applies or told.qualifiers:
        yield from (f"it drops {label}" for label in _labels(was.qualifiers - now.qualifiers))
    if has_opposites(was.stems - now.stems, now.stems - was.stems - told.stems):
        yield "it turns a word into its opposite"
    if _swaps_roles(was.text, now.text) and not (told.concepts and set(now.concepts) <= set(told.concepts)):
        yield "it swaps two roles"


def _flips(was: Analysis, now: Analysis, shared: set[str]) -> bool:
    """Tells whether a negation came or went, or moved to other words."""
    if bool(was.negations) != bool(now.negations):
        return True
    if was.negations != now.negations and shared & was.denied_concepts != shared & now.denied_concepts:
        return True
    return bool(shared & was.denied_concepts) and was.denied_concepts.isdisjoint(now.denied_concepts)


def _bad_form(was: Analysis, now: Analysis) -> Iterator[str]:
    """Yields what is wrong with the new text's form, unless the old text was malformed too."""
    new = now.text.strip()
    if (fault := _malformed(now.text)) and not _malformed(was.text):
        yield fault
    elif was.text.startswith(new) and new[-1:].isalnum() and _added(now, was):
        yield "it is cut off"


def _malformed(text: str) -> str | None:
    if is_boilerplate(text):
        return "it is boilerplate"
    return "it is cut off" if not words(text) or _DANGLING.search(text) else None


def _changed_words(was: Analysis, now: Analysis, told: Analysis, is_update: bool) -> Iterator[str]:
    """Yields the content words that came or went, beyond the few that a paraphrase changes."""
    added = _unmatched(_added(was, now) - set(told.concepts), was.concepts)
    dropped = _unmatched(_added(now, was), now.concepts)
    came, went = _spelt(added, now.text), _spelt(dropped, was.text)
    # One word for another may be a synonym. Words that only come or only go are content.
    swaps = min(len(added), len(dropped), 1 + len(was.concepts) // 8)
    if swaps and not _are_synonyms(came, went):
        yield f"it says {came} for {went}"
    elif len(added) - swaps > 1 or (len(added) > 2 and len(added) > swaps):
        yield f"it adds {came}"
    replaced = 1 + len(_added(was, now) & set(told.concepts)) if is_update else 0
    spare = 1 if len(was.concepts) > 4 else swaps
    if len(dropped) > swaps + replaced + spare:
        yield f"it drops {went}"


def _swaps_roles(old: str, new: str) -> bool:
    """Tells whether the new text is the old sentence with two of its parts changed round."""
    before, after = _word_order(old), _word_order(new)
    # Active became passive, or the reverse, and yet the same party still comes first.
    voice_changed = bool(_PASSIVE.search(old)) != bool(_PASSIVE.search(new)) and ("by" in before) != ("by" in after)
    if voice_changed and before[:1] == after[:1]:
        return True
    if len(before) == len(after):
        moved = [place for place, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
        between = set(before[moved[0] + 1 : moved[-1]]) - {before[place] for place in moved} if moved else set()
        if between - {"and", "or", "is", "are"} and sorted(before) == sorted(after) and len(moved) <= 4:
            return True
    for word in map(stem, DIRECTIONS):
        if before.count(word) == after.count(word) == 1 and word in before[1:-1] and word in after[1:-1]:
            place, new_place = before.index(word), after.index(word)
            target, new_target = before[place + 1], after[new_place + 1]
            if target != new_target and target in after[:new_place] and new_target in before[:place]:
                return True
    return False


def _word_order(text: str) -> list[str]:
    """Returns the stems in order, without articles and with "me" and "us" as subjects."""
    roots = (stem(word) for word in words(text) if word.lower() not in ARTICLES)
    return [{"me": "i", "us": "we"}.get(root, root) for root in roots]


def _labels(qualifiers: frozenset[Qualifier]) -> list[str]:
    return [label for qualifier, label in _QUALIFIER_LABELS.items() if qualifier in qualifiers]


def _are_synonyms(first: str, second: str) -> bool:
    """Tells whether the vectors are near. Those of opposites are too, which is why the lexicon lists opposites."""
    one, other = local_embedder().embed([first, second])
    return bool(one @ other >= _SYNONYM_COSINE)


def _unmatched(terms: set[str], others: Iterable[str]) -> set[str]:
    """Returns the terms that begin like none of the others, since stemming leaves "allergy" and "allergic" apart."""
    starts = {other[:5] for other in others if len(other) >= 5}
    return {term for term in terms if term[:5] not in starts}


def _spelt(terms: set[str], text: str) -> str:
    """Lists the terms as the text spells them."""
    return _listed({word for word in words(text) if stem(word) in terms} or terms)


def _listed(items: Iterable[str]) -> str:
    return ", ".join(sorted(items)[:6])
