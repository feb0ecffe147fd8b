"""Takes a sentence apart into its terms, names, numbers and negations, and tells from those how alike two texts are."""

import difflib
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import Any, NamedTuple

from dreamd.caches import cached
from dreamd.text import lexicon
from dreamd.text.lexicon import DIRECTIONS, NUMBER_WORDS, OPPOSITES, UNITS, VOICES, Qualifier, Voice
from dreamd.text.pasted import own_words
from dreamd.text.words import SPACED_WORD, STOP_WORDS, UNSPACED, sentences, stem, stems, words

_CLAUSE_END = re.compile(r"[,;，]| but | because ")
_PREFERRED_OVER = re.compile(r"(\b(?:prefer|favou?r|cho+se)\w* [^,]{1,80}) over ", re.I)
_CALENDAR = {*lexicon.WEEKDAYS, *lexicon.MONTHS} - {"may"}
_CALENDAR_TERMS = frozenset(map(stem, _CALENDAR))
_NUMBER_WORD = lexicon.any_of(*NUMBER_WORDS)
_COMPOUND_NUMBER = re.compile(
    rf"\b({'|'.join(NUMBER_WORDS)})(?: (hundred|thousand)|(?<=ty)[ -]({'|'.join(lexicon.COUNTS)}))\b", re.I
)
_AMOUNT = re.compile(r"([$€£])?\d[\d.,:]*[ -]?([a-z]+|[%€])?", re.I)
_THOUSANDS = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")
_DIGITS = re.compile(r"\d+")
_DATE = re.compile(r"(?<!\d)\d{4}-\d\d(?:-\d\d)?(?!\d)")
_UNSPACED = re.compile(f"[{UNSPACED}]+")
_WORD = re.compile(SPACED_WORD)
_LITERAL_OR_WORD = re.compile(r"(?P<code>`[^`]+`)|(?P<path>(?<!\w)(?:~|\.\.?|\w+:/)?/[\w./-]*\w)|\w+(?:\.\w\w+)*")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:;。！？：；¿¡(\"“„«‘—–])[\s\"'“„«(]*$")
_GERMAN = re.compile(
    r"\b(?:der|das|dem|und|oder|nicht|nie|immer|nur|für|vor|nach|bei|beim|zum|zur|im|vom|von|auf|aus|mit|ohne|statt|"
    r"ist|sind|wird|werden|wenn|bevor|ich|wir|k?eine?[mnrs]?|(?:mein|unser|jede|alle)e?[mnrs]?)\b|\b[Dd]ie [A-ZÄÖÜ]"
)
_SPELT_ALIKE = 0.8
_ALIKE = 0.6
_MOST_THEMES = 5
# These come up in any working conversation, and say nothing of what it was about.
_EVERYDAY = stems(
    """able actually add after again agent all already also always another anything around ask assistant back because
    before better both branch bug build call can't change check code come comment commit continue could create current
    day didn't different doesn't don't done down each else enough error even ever every everything explain fail feel few
    file find fine first fix found get give going good got great happen hello help hey hmm idea implement instead isn't
    issue keep kind know last left let let's like line little long look lot love made main make many maybe mean merge
    might more most move much name need never new next nice not nothing now off okay old once one only open other out
    over own page part pass people perfect pretty problem pull push put quite read really remember remove repo review
    right run said same say see seem set show since something sorry sound start still stuff such sure system take talk
    tell test thank thing think though thought three through time today too tool try two update use user wait want way
    week well while without work wow write wrong yeah year yes yet"""
)


class _Token(NamedTuple):
    word: str
    is_negation: bool
    is_denied: bool
    opens_a_sentence: bool

    @property
    def term(self) -> str | None:
        """Returns the word's stem or digits, or None if it is no content word."""
        lower = self.word.lower()
        if self.is_negation and lower not in lexicon.NEGATIVE_WORDS:
            return None
        if lower in STOP_WORDS or lower in lexicon.COPULAS or stem(self.word) in lexicon.LIGHT_WORDS:
            return None
        return lexicon.NUMBER_TERMS.get(lower) or stem(self.word)

    @property
    def number(self) -> str | None:
        """Returns the word in digits, if it is a number or holds a digit."""
        lower = self.word.lower()
        if lower in NUMBER_WORDS:
            return str(NUMBER_WORDS[lower])
        return re.sub(r"(?<=\d)(?:st|nd|rd|th|:00)$", "", lower) if _DIGITS.search(lower) else None

    @property
    def concept(self) -> str | None:
        """Returns what the word shares with its synonyms, or None if a rewrite may leave it out."""
        root = stem(self.word)
        if self.is_negation or self.word.lower() in STOP_WORDS or root in lexicon.FILLERS:
            return None
        return self.number or UNITS.get(root) or lexicon.SYNONYMS.get(root, root)

    @property
    def is_name(self) -> bool:
        lower = self.word.lower()
        if self.is_negation or lower in STOP_WORDS or self.number:
            return False
        return lower.removesuffix("s") in _CALENDAR or _has_a_telling_capital(self.word, self.opens_a_sentence)


class Analysis:
    """What a text says, as far as its words tell. Each part is worked out when it is first asked for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = list(_tokens(text))
        self.terms = tuple(filter(None, (token.term for token in self._tokens)))
        """These are the content words in order, by which statements are matched."""
        self.negations = sum(token.is_negation for token in self._tokens)

    @cached_property
    def denied(self) -> frozenset[str]:
        """Returns the terms that follow a negation in their clause."""
        return frozenset(filter(None, (token.term for token in self._tokens if token.is_denied)))

    @cached_property
    def subject(self) -> frozenset[str]:
        """Returns the terms before the first "is" or "are"."""
        end = next((place for place, token in enumerate(self._tokens) if token.word.lower() in lexicon.COPULAS), 0)
        return frozenset(filter(None, (token.term for token in self._tokens[:end])))

    @cached_property
    def values(self) -> tuple[str, ...]:
        """Returns the terms that are numbers, days or months."""
        return tuple(term for term in self.terms if term in _CALENDAR_TERMS or _DIGITS.search(term))

    @cached_property
    def names(self) -> dict[str, str]:
        """Maps the stem of each name, weekday and month to its spelling."""
        return {stem(token.word): token.word for token in self._tokens if token.is_name}

    @cached_property
    def likely_names(self) -> tuple[str, ...]:
        """Returns the terms that are names, and an opening word that a verb such as "reports" follows."""
        openers = {stem(word) for word in re.findall(r"(?:^|[.!?] )(\w+) \w+s\b", self.text) if word != word.lower()}
        return tuple(term for term in self.terms if (term in self.names or term in openers) and term not in self.values)

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems(self._normalised)

    @cached_property
    def concepts(self) -> tuple[str, ...]:
        """Returns the words that a rewrite must keep, in order, with synonyms made one."""
        return tuple(filter(None, (token.concept for token in self._normalised_tokens)))

    @cached_property
    def denied_concepts(self) -> frozenset[str]:
        return frozenset(filter(None, (token.concept for token in self._normalised_tokens if token.is_denied)))

    @cached_property
    def numbers(self) -> frozenset[str]:
        """Returns the numbers in digits, however they are written."""
        return frozenset(filter(None, (token.number for token in self._normalised_tokens)))

    @cached_property
    def units(self) -> frozenset[str]:
        """Returns the units and currencies that stand beside a number."""
        beside = (stem(unit) for amount in _AMOUNT.findall(self._with_digits) for unit in amount)
        return frozenset(UNITS[unit] for unit in beside if unit in UNITS)

    @cached_property
    def quotations(self) -> frozenset[str]:
        quoted = re.findall(r'["“]([^"“”]+)["”]', self._normalised)
        return frozenset(" ".join(words(each.lower())) for each in quoted)

    @cached_property
    def qualifiers(self) -> frozenset[Qualifier]:
        return frozenset(kind for kind, pattern in lexicon.QUALIFIERS.items() if pattern.search(self._with_digits))

    @cached_property
    def voices(self) -> frozenset[Voice]:
        return frozenset(voice for voice, pattern in lexicon.VOICES.items() if pattern.search(self.text))

    @cached_property
    def _normalised(self) -> str:
        """Returns the text without filler phrases, and with "1,000" and "twenty-five" as one word each."""
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", self.text.replace("’", "'"))
        return _COMPOUND_NUMBER.sub(_compound_in_digits, lexicon.FILLER_PHRASE.sub("", text))

    @cached_property
    def _normalised_tokens(self) -> list[_Token]:
        return self._tokens if self._normalised == self.text else list(_tokens(self._normalised))

    @cached_property
    def _with_digits(self) -> str:
        """Returns the text with a digit in the place of each number word."""
        return _NUMBER_WORD.sub("1", self._normalised)


@cached(20_000)
def analyse(text: str) -> Analysis:
    return Analysis(text)


def _tokens(text: str) -> Iterator[_Token]:
    """Yields the words. A negation denies the rest of its clause, and "instead of" and the like count as "not"."""
    text = lexicon.CONTRAST.sub(", not", _PREFERRED_OVER.sub(r"\1, not ", text))
    for sentence in sentences(_CLAUSE_END.sub(", ", text)):
        is_first = True
        for clause in sentence.split(","):
            is_denied = False
            for word in words(clause):
                is_negation = _is_negation(word.lower())
                yield _Token(word, is_negation, is_denied, is_first)
                is_denied, is_first = is_denied or is_negation, False


def _is_negation(word: str) -> bool:
    is_listed = word in lexicon.NEGATIONS or word in lexicon.NEGATIVE_WORDS
    return is_listed or word.endswith("n't") or word[0] in lexicon.CHINESE_NEGATIONS


def _has_a_telling_capital(word: str, opens_a_sentence: bool) -> bool:
    """Tells whether a capital marks the word as a name, which the first letter of a sentence does not."""
    letters = word[1:] if opens_a_sentence else word
    return letters != letters.lower()


def _compound_in_digits(match: re.Match[str]) -> str:
    first, scale, ones = (NUMBER_WORDS.get((part or "").lower(), 0) for part in match.groups())
    return f"{first * scale if scale else first + ones:g}"


def particulars_of(text: str) -> list[str]:
    """Returns the numbers, paths, code and names as they are spelt, which their form shows in any language.

    Dates are left out, because a writer works them out from words such as "yesterday".
    """
    text = _UNSPACED.sub(" _ ", _DATE.sub(" ", unicodedata.normalize("NFKC", text)))
    found = _DIGITS.findall(_THOUSANDS.sub("", text))
    # German gives every noun a capital, so there a first capital shows no more than it does at a sentence's start.
    is_german = bool(_GERMAN.search(text))
    for match in _LITERAL_OR_WORD.finditer(text):
        token = match[0]
        if match["code"]:
            found += [word for word in _WORD.findall(token) if not word.isdigit()]
        elif len(token) > 1 and not token[0].isdigit():
            is_first = token[0].isupper() and (is_german or bool(_OPENS_A_SENTENCE.search(text[: match.start()])))
            if match["path"] or re.search(r"\w[._]\w", token) or _has_a_telling_capital(token, is_first):
                found.append(token)
    return list(dict.fromkeys(found))


class Wording:
    """Looks up particulars in some texts, allowing for other endings, abbreviations and typing errors."""

    def __init__(self, *texts: str) -> None:
        self._text = unicodedata.normalize("NFKC", "\n".join(texts)).casefold()

    def lacks(self, particulars: list[str]) -> list[str]:
        """Returns the particulars that none of the texts holds."""
        return [each for each in particulars if not self._holds(each)]

    def _holds(self, particular: str) -> bool:
        wanted = particular.casefold()
        if wanted.isdecimal():
            return str(int(wanted)) in self._numbers
        if not wanted.isalnum():
            # People say "the readme" for README.md.
            name, dot, _ = wanted.rpartition(".")
            return wanted in self._text or bool(dot and "/" not in wanted and name in self._words)
        if particular.removesuffix("s").isupper() and self._abbreviates(particular.removesuffix("s").casefold()):
            return True
        # A name may have another ending, or have been mistyped.
        if wanted in self._words or (len(wanted) > 4 and wanted[: max(4, len(wanted) - 2)] in self._text):
            return True
        return bool(difflib.get_close_matches(wanted, self._words, 1, _SPELT_ALIKE))

    def _abbreviates(self, letters: str) -> bool:
        return bool(re.search(r"\b" + r"\w{2,}[ -]".join(map(re.escape, letters)) + r"\w{2,}", self._text))

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(_UNSPACED.sub(" ", self._text)))

    @cached_property
    def _numbers(self) -> set[str]:
        written = _DIGITS.findall(f"{self._text} {_THOUSANDS.sub('', self._text)}")
        spelt = (str(count) for word, count in lexicon.CARDINALS.items() if word in self._words)
        return {*(str(int(each[:100])) for each in written), *spelt}


def is_first_person(text: str) -> bool:
    return bool(VOICES[Voice.SINGULAR].search(text))


def content_terms(text: str) -> frozenset[str]:
    return frozenset(analyse(text).terms)


def particulars(text: str) -> frozenset[str]:
    """Returns the terms that are names, numbers or dates, which no paraphrase changes."""
    analysis = analyse(text)
    return frozenset((*analysis.likely_names, *analysis.values))


def names_in(text: str) -> list[str]:
    """Returns the names as the text spells them. Names that stand side by side are one."""
    names = set(analyse(text).likely_names)
    runs = itertools.groupby(
        re.findall(r"\w+(?:[-+#.]\w+)*|[^\w\s]", text), lambda word: word != word.lower() and stem(word) in names
    )
    return list(dict.fromkeys(" ".join(run) for is_name, run in runs if is_name))


def same_polarity(first: str, second: str) -> bool:
    """Tells whether the two texts deny the same ones of the words that they share."""
    a, b = analyse(first), analyse(second)
    return a.denied & set(b.terms) == b.denied & set(a.terms) and not _points_the_other_way(first, second)


def resembles(first: str, second: str) -> bool:
    """Tells whether they share most of the content words of the shorter one."""
    one, other = content_terms(first), content_terms(second)
    shared, fewest = len(one & other), min(len(one), len(other))
    return shared > 0 and (shared >= max(2, _ALIKE * fewest) or shared == fewest)


def mentions(text: str, statement: str) -> bool:
    """Tells whether the text states, asks or denies it: it has all of its content words, or its several particulars."""
    wanted, found, marked = content_terms(statement), content_terms(text), particulars(statement)
    if len(wanted) < 2:
        return bool(wanted) and wanted == found
    return wanted <= found or (len(marked) > 1 and marked <= found and len(wanted - found) < 2)


def says_the_same(first: str, second: str) -> bool:
    """Tells whether the texts have the same content words and denials, with names and numbers in the same order."""
    a, b = analyse(first), analyse(second)
    if not a.terms or set(a.terms) != set(b.terms) or a.values != b.values or a.denied != b.denied:
        return False
    # "Ana reports to Ben" is not "Ben reports to Ana".
    order_in_a = [name for name in a.likely_names if name in b.likely_names]
    order_in_b = [name for name in b.likely_names if name in a.likely_names]
    return order_in_a == order_in_b and not _points_the_other_way(first, second)


def has_opposites(one: Set[str], other: Set[str]) -> bool:
    """Tells whether a stem of one set is the opposite of a stem of the other."""
    return any((one & left and other & right) or (one & right and other & left) for left, right in OPPOSITES)


def _points_the_other_way(first: str, second: str) -> bool:
    """Tells "tabs to spaces" from "spaces to tabs", and "on" from "off"."""
    a, b = ([stem(word) for word in words(text)] for text in (first, second))
    # Opposites that are content words already make the terms differ.
    particles = {"on", "off", "up", "down"}
    if has_opposites(particles & set(a) - set(b), particles & set(b) - set(a)):
        return True
    content = content_terms(first) & content_terms(second)
    for pivot in set(map(stem, DIRECTIONS)) & set(a) & set(b):
        after_a, after_b = (
            next((term for term in each[each.index(pivot) :][1:] if term in content), None) for each in (a, b)
        )
        if after_a != after_b and after_a in b[: b.index(pivot)] and after_b in a[: a.index(pivot)]:
            return True
    return False


def find_themes(said: Iterable[tuple[str, str]], fewest: int = 3) -> list[dict[str, Any]]:
    """Returns the themes of at least `fewest` sessions, given pairs of a session and what a person said in it.

    A message repeated word for word counts once. Addresses and paths are left out: "https" is no subject.
    """
    sessions: defaultdict[str, set[str]] = defaultdict(set)
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    seen = set()
    for session, text in said:
        if (repeat := hash(text.casefold())) in seen:
            continue
        seen.add(repeat)
        for word in words(" ".join(part for part in own_words(text).split() if "/" not in part)):
            if len(word) > 3 and word.isalpha() and word.lower() not in STOP_WORDS and stem(word) not in _EVERYDAY:
                sessions[stem(word)].add(session)
                spellings[stem(word)][word] += 1
    recurring = [term for term in sessions if len(sessions[term]) >= fewest]
    recurring.sort(key=lambda term: (-len(sessions[term]) * spellings[term].total() ** 0.5, term))
    return [
        {"name": spellings[term].most_common(1)[0][0], "sessions": len(sessions[term])}
        for term in recurring[:_MOST_THEMES]
    ]
