"""The parts of a text that a rewrite is most likely to damage without seeming to."""

import re
from dataclasses import dataclass

from dreamd.caches import cached
from dreamd.text.dates import COUNTS, MONTHS, WEEKDAYS
from dreamd.text.words import STOP_WORDS, sentences, stem, words


def _groups(text: str) -> dict[str, str]:
    """Each stem of a comma-separated group, to the group's first."""
    return {stem(word): stem(group.split()[0]) for group in text.split(",") for word in group.split()}


_NUMBER_WORDS = {word: str(count) for word, count in COUNTS.items()}
_NUMBER_WORDS |= {
    word: str(count)
    for count, word in enumerate("thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split(), 13)
}
_NUMBER_WORDS |= {
    word: str(10 * count) for count, word in enumerate("forty fifty sixty seventy eighty ninety hundred".split(), 4)
}
_NUMBER_WORDS |= {word: str(count) for count, word in enumerate("first second third fourth fifth sixth".split(), 1)}
_NUMBER_WORDS |= {"zero": "0", "twice": "2", "dozen": "12", "thousand": "1000", "half": "0.5"}
_COMPOUND_NUMBER = re.compile(
    rf"\b({'|'.join(_NUMBER_WORDS)})(?: (hundred|thousand)|(?<=ty)[ -]({'|'.join(COUNTS)}))\b", re.I
)
_EMPTY_PHRASE = re.compile(
    r"\b(?:due to the fact|worth noting|(?:should be )?noted? that|the thing is|to be honest|in order|"
    r"as a matter of fact)\b",
    re.I,
)
_UNITS = _groups(
    "second sec,minute min,hour hr hourly,day daily,week weekly,month monthly,year yearly annually annual,"
    "ms millisecond,"
    "kb kilobyte,mb megabyte,gb gigabyte,tb terabyte,mg milligram,kg kilo kilogram,g gram,ml,litre liter,mm,cm,"
    "metre meter,"
    "km kilometre kilometer,mile,euro eur €,dollar usd $,pound gbp £,percent %,am,pm,million,billion"
)
_AMOUNT = re.compile(r"([$€£])?\d[\d.,:]*[ -]?([a-z]+|[%€])?", re.I)
_SYNONYMS = _groups(
    "choose chose chosen pick picked select opt decide settle,buy bought purchase,begin began start,end finish,"
    "big large,"
    "small little,need require must,like enjoy,keep kept store hold held save,use,run ran,make made,"
    "write wrote written,"
    "send sent,pay paid,take took taken,give gave given,go goes went,get got,live reside,child children kid,"
    "answer reply,"
    "quick fast,short brief,delete remove,show display,help assist,fix repair,own owner,lead led,build built,"
    "teach taught"
)
_FILLERS = frozenset(
    map(
        stem,
        "um uh er erm hmm well like really basically actually yeah ok okay oh anyway honestly know mean also too "
        "because since both each every per now currently please kind sort pretty quite anymore again own".split(),
    )
)
_NEGATIONS = frozenset(
    "not no never nor neither none nobody nothing unable cannot avoid avoids dont doesnt cant wont".split()
)
_MARKERS = {
    "a hedge": r"might|(?-i:may)|maybe|perhaps|possibl\w+|probabl\w+|likely|could(?! not|n't)|seems?|apparently|"
    r"suspect\w*|think\w*|guess|considering|hop(?:e|es|ing)|sometimes|occasionally|usually|often|generally|typically|"
    r"mostly|tends?|roughly|approximately|(?:about|around)(?= \d)|reportedly|tr(?:y|ies) to",
    "a condition": r"if|unless|when(?:ever)?|provided|as long as|in case|suppose|where possible|without",
    "a limit": r"only|except|at (?:least|most)|up to|no (?:more|less|fewer) than|until|solely|exclusively|"
    r"temporarily|almost|nearly|some of|most of|partly|for now",
    "who said it": r"said|says|argue[sd]|claim(?:s|ed)|according to|told|believes|insist(?:s|ed)|reckons|"
    r"suggest(?:s|ed)",
}
_PERSONS = {
    "I": r"I|me|my|mine|myself|im",
    "we": r"we|(?-i:us)|our|ours",
    "the user": r"(?:the|a) (?-i:user|speaker|individual|author)(?![ -](?:agent|name|id|interface|table))",
}
_OPPOSITES = [
    (set(map(stem, left.split())), set(map(stem, right.split())))
    for left, right in (
        pair.split("/")
        for pair in "before/after,above over more/below under less fewer,maximum most/minimum least,enable/disable,"
        "increase raise/decrease reduce lower,allow/forbid block deny,open/close,start/stop,add/remove,"
        "like love/hate dislike,"
        "accept approve/reject,include/exclude,early earlier/late later,high higher/low lower,fast faster/slow slower,"
        "pass/fail,public/private,required mandatory/optional,buy/sell,morning/evening,long/short,always/rarely,"
        "left/right,north/south,east/west,older/younger newer,win/lose,lend lent/borrow,all/some,"
        "rose rise/fell fall,easy easier/hard harder,front/back,first/last,"
        "on/off".split(",")
    )
]


@dataclass(frozen=True)
class Features:
    stems: frozenset[str]
    terms: tuple[str, ...]
    """Content words in order, with near synonyms made one."""
    numbers: frozenset[str]
    units: frozenset[str]
    names: dict[str, str]
    """Stem to spelling."""
    quotations: frozenset[str]
    denied: frozenset[str]
    """Terms that follow a negation in their clause."""
    negated: frozenset[str]
    """The first term after each negation, unless the text also affirms it."""
    negations: int
    markers: frozenset[str]
    persons: frozenset[str]


def holds_opposites(gone: frozenset[str], come: frozenset[str]) -> bool:
    """Whether one of the stems that came is the opposite of one that went."""
    return any((gone & left and come & right) or (gone & right and come & left) for left, right in _OPPOSITES)


def _as_digits(match: re.Match[str]) -> str:
    first, scale, ones = (float(_NUMBER_WORDS.get((part or "").lower(), 0)) for part in match.groups())
    return f"{first * scale if scale else first + ones:g}"


@cached(20_000)
def features(text: str) -> Features:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text.replace("’", "'"))
    text = _COMPOUND_NUMBER.sub(_as_digits, _EMPTY_PHRASE.sub("", text))
    terms: list[str] = []
    denied: set[str] = set()
    numbers, names, negations = set(), {}, 0
    heads: set[str] = set()
    affirmed: set[str] = set()
    for sentence in sentences(text):
        first = True
        for clause in re.split(r"[,;:()]\s| but | because | since | so | and ", sentence):
            negated, head = False, None
            for word in words(clause):
                lower, root = word.lower(), stem(word)
                if lower in _NEGATIONS or lower.endswith("n't"):
                    negated, negations, head = True, negations + 1, len(terms)
                elif lower in _NUMBER_WORDS or any(map(str.isdigit, word)):
                    number = _NUMBER_WORDS.get(lower) or re.sub(r"(?<=\d)(?:st|nd|rd|th|:00)$", "", lower)
                    numbers.add(number)
                    terms.append(number)
                elif lower not in STOP_WORDS:
                    calendar = lower.removesuffix("s") in WEEKDAYS or (lower in MONTHS and lower != "may")
                    if calendar or (word[first:].lower() != word[first:] and lower not in _UNITS):
                        names[root] = word
                    if root not in _FILLERS:
                        terms.append(_UNITS.get(root) or _SYNONYMS.get(root, root))
                        (denied if negated else affirmed).add(terms[-1])
                        heads |= {terms[-1]} if head == len(terms) - 1 else set()
                first = False
    spelt = re.sub(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b", "1", text, flags=re.I)
    return Features(
        stems=frozenset(map(stem, words(text))),
        terms=tuple(terms),
        numbers=frozenset(numbers),
        units=frozenset(
            _UNITS[stem(unit)] for amount in _AMOUNT.findall(spelt) for unit in amount if stem(unit) in _UNITS
        ),
        names=names,
        quotations=frozenset(" ".join(words(quoted.lower())) for quoted in re.findall(r'["“]([^"“”]+)["”]', text)),
        denied=frozenset(denied),
        negated=frozenset(heads - affirmed),
        negations=negations,
        markers=frozenset(name for name, pattern in _MARKERS.items() if re.search(rf"\b(?:{pattern})\b", spelt, re.I)),
        persons=frozenset(name for name, pattern in _PERSONS.items() if re.search(rf"\b(?:{pattern})\b", text, re.I)),
    )
