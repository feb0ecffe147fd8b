"""Lists the words by which sentences are read: numbers, negations, hedges, words of change, synonyms, opposites."""

import re
from enum import Enum, auto

from dreamd.text.words import stem, stems


def any_of(*alternatives: str) -> re.Pattern[str]:
    """Compiles a pattern that finds any of the alternatives as whole words, in any letter case."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b", re.I)


def _numbered(names: str, first: int, step: int = 1) -> dict[str, int]:
    return {name: first + step * place for place, name in enumerate(names.split())}


def _groups(text: str) -> dict[str, str]:
    """Maps each stem of a comma-separated group to the group's first."""
    return {stem(word): stem(group.split()[0]) for group in text.split(",") for word in group.split()}


TYPOGRAPHY = str.maketrans("‘’“”", "''\"\"")
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
MONTHS = "january february march april may june july august september october november december".split()

# A purge stores a digest of a statement's content terms, and a changed term no longer matches it. These lists decide
# the terms: COUNTS, NUMBER_TERMS, NEGATIONS, CONTRAST, COPULAS and LIGHT_WORDS.
COUNTS = _numbered("one two three four five six seven eight nine ten eleven twelve", 1)
COUNTS |= {"fifteen": 15, "twenty": 20, "thirty": 30}
NUMBER_TERMS = {word: str(count) for word, count in COUNTS.items()}
NUMBER_TERMS |= {"twice": "2", "noon": "12:00", "midnight": "0:00"}
CARDINALS = (
    COUNTS
    | _numbered("thirteen fourteen fifteen sixteen seventeen eighteen nineteen", 13)
    | _numbered("forty fifty sixty seventy eighty ninety hundred", 40, step=10)
    | {"zero": 0, "dozen": 12, "thousand": 1000}
)
NUMBER_WORDS = CARDINALS | _numbered("first second third fourth fifth sixth", 1) | {"twice": 2, "half": 0.5}
UNITS = _groups(
    """second sec, minute min, hour hr hourly, day daily, week weekly, month monthly, year yearly annually annual,
    ms millisecond, kb kilobyte, mb megabyte, gb gigabyte, tb terabyte, mg milligram, kg kilo kilogram, g gram, ml,
    litre liter, mm, cm, metre meter, km kilometre kilometer, mile, euro eur €, dollar usd $, pound gbp £, percent %,
    am, pm, million, billion"""
)

# Striking out a plain negation leaves the sentence that it denies.
_PLAIN_NEGATIONS = "not|never|no"
_OTHER_NEGATIONS = "nor|cannot|dont|doesnt|isnt|cant|wont|without|avoid|stop"
_FOREIGN_PLAIN_NEGATIONS = r"nicht|kein\w*|ne|pas|niet|geen|não|не"
_FOREIGN_OTHER_NEGATIONS = (
    "nie|niemals|ohne|jamais|sans|nunca|sin|sem|non|mai|senza|nooit|inte|ikke|aldrig|nigdy|bez|нет|ні|никогда|нельзя|"
    "без|asla|değil|jangan|tidak|không|đừng|لا"
)
CHINESE_NEGATIONS = "不没"
INSTEAD_OF = "instead of|rather than"
CONTRAST = any_of(INSTEAD_OF, "leave out|g[ia]ven? up|ha(?:s|ve) left")
NEGATIONS = frozenset(f"{_PLAIN_NEGATIONS}|{_OTHER_NEGATIONS}|stopped|quit|dropped".split("|"))
# These deny what follows them, and are content words too.
NEGATIVE_WORDS = frozenset("neither none nobody nothing unable avoids".split())
PLAIN_NEGATION = re.compile(
    rf"\b(?:do(?:es)?(?: not|n'?t)|no longer|{_PLAIN_NEGATIONS}|{_FOREIGN_PLAIN_NEGATIONS})\b"
    rf"|n't\b|[{CHINESE_NEGATIONS}]",
    re.I,
)
NEGATION_IN_ANY_LANGUAGE = re.compile(
    any_of(_PLAIN_NEGATIONS, _OTHER_NEGATIONS, INSTEAD_OF, _FOREIGN_PLAIN_NEGATIONS, _FOREIGN_OTHER_NEGATIONS).pattern
    + rf"|n['’]t\b|\bn['’]|[{CHINESE_NEGATIONS}沒别別勿禁]|ない|ません|않|말[고것]|하지 ?마|ไม่|อย่า|ห้าม|नहीं",
    re.I,
)

FROM_NOW_ON = (
    r"from now on|from here on(?: out)?|going forward|as a rule|(?<!\w )in (?:the )?future(?=,| always| never| please)"
)
FOR_NOW = r"for (?:now|today|the (?:moment|time being)|a (?:sec|second|moment|minute))|(?:just )?this (?:time|once)"
CHANGE = r"now(?:adays)?|these days|any ?more|instead|actually"
MAYBE = "might|maybe|perhaps"
SUPPOSING = "suppose|imagine|pretend|would"
PLANNING = r"plan(?:s|ning)? to|thinking (?:of|about)|considering|proposed|hop\w+ to"


class Qualifier(Enum):
    """A way in which a sentence says less than its content words do."""

    HEDGE = auto()
    CONDITION = auto()
    LIMIT = auto()
    ATTRIBUTION = auto()


QUALIFIERS = {
    Qualifier.HEDGE: any_of(
        MAYBE,
        r"(?-i:may)|possibl\w+|probabl\w+|likely|could(?! not|n't)|seems?|apparently|suspect\w*|think\w*|guess",
        r"considering|hop(?:e|es|ing)|sometimes|occasionally|usually|often|generally|typically|mostly|tends?|roughly",
        r"approximately|(?:about|around)(?= \d)|reportedly|tr(?:y|ies) to",
    ),
    Qualifier.CONDITION: any_of("if|unless|when(?:ever)?|provided|as long as|in case|suppose|where possible|without"),
    Qualifier.LIMIT: any_of(
        "only|except|at (?:least|most)|up to|no (?:more|less|fewer) than|until|solely|exclusively|temporarily",
        "almost|nearly|some of|most of|partly|for now",
    ),
    Qualifier.ATTRIBUTION: any_of(
        "said|says|argue[sd]|claim(?:s|ed)|according to|told|believes|insist(?:s|ed)|reckons|suggest(?:s|ed)"
    ),
}


class Voice(Enum):
    """The grammatical person by which a sentence names its speaker."""

    SINGULAR = auto()
    PLURAL = auto()
    THIRD_PERSON = auto()


VOICES = {
    Voice.SINGULAR: re.compile(r"\b(?:I|my|me|mine|im)\b|我(?!们)", re.I),
    Voice.PLURAL: any_of("we|(?-i:us)|our|ours"),
    Voice.THIRD_PERSON: any_of(
        "(?:the|a) (?-i:user|speaker|individual|author)(?![ -](?:agent|name|id|interface|table))"
    ),
}

COPULAS = frozenset("is are am was were called named".split())
ARTICLES = frozenset({"a", "an", "the"})
# The order of the words around one of these matters.
DIRECTIONS = ("to", "from", "than", "over", "before", "after")
# These tell nothing of what a statement is about.
LIGHT_WORDS = stems(
    """use via go goes get got run done out up now nowadays day more anymore longer instead actually always every all
    each really still usually also too well again moved switched changed migrated raised lowered went down new upgraded
    increased reduced postponed slipped rescheduled currently make sure need only"""
)
# A faithful rewrite may add or drop these.
FILLERS = stems(
    """um uh er erm hmm well like really basically actually yeah ok okay oh anyway honestly know mean also too because
    since both each every per now currently please kind sort pretty quite anymore again own"""
)
FILLER_PHRASE = any_of(
    "due to the fact|worth noting|(?:should be )?noted? that|the thing is|to be honest|in order|as a matter of fact"
)
SYNONYMS = _groups(
    """choose chose chosen pick picked select opt decide settle, buy bought purchase, begin began start, end finish,
    big large, small little, need require must, like enjoy, keep kept store hold held save, run ran, make made,
    write wrote written, send sent, pay paid, take took taken, give gave given, go goes went, get got, live reside,
    child children kid, answer reply, quick fast, short brief, delete remove, show display, help assist, fix repair,
    own owner, lead led, build built, teach taught"""
)
OPPOSITES = [
    tuple(map(stems, pair.split("/")))
    for pair in """before/after, above over more/below under less fewer, maximum most/minimum least, enable/disable,
    increase raise/decrease reduce lower, allow/forbid block deny, open/close, start/stop, add/remove,
    like love/hate dislike, accept approve/reject, include/exclude, early earlier/late later, high higher/low lower,
    fast faster/slow slower, pass/fail, public/private, required mandatory/optional, buy/sell, morning/evening,
    long/short, always/rarely, left/right, north/south, east/west, older/younger newer, win/lose, lend lent/borrow,
    all/some, rose rise/fell fall, easy easier/hard harder, front/back, first/last, on/off, up/down""".split(",")
]
