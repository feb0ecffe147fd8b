"""Words as search and matching see them."""

import re
import threading
from functools import cache

import snowballstemmer

from dreamd.caches import cached

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"(?P<unspaced>[{UNSPACED}]+)|\d+(?:[.:-]\d+)+|[^\W_{UNSPACED}]+(?:'[a-z]+|\+\+|#)?")
_LONGEST_WORD = 80
_STEMMER, _STEMMER_LOCK = snowballstemmer.stemmer("english"), threading.Lock()

STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does doing for from had has have having he
    her here hers him his how i i'd i'll i'm i've if im in into is it it's its just me must my of on onto or our ours
    please shall she should so some than that that's the their them then there there's these they they're this those to
    us very was we we'd we'll we're we've were what what's when where which who whom whose why will with would you
    you'll you're you've your yours""".split()
)
_IRREGULAR = """become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came draw/drew/drawn drink/drank drive/drove/driven eat/ate/eaten feel/felt
    find/found fly/flew/flown forget/forgot/forgotten get/got give/gave/given go/goes/went/gone grow/grew/grown
    hear/heard hold/held keep/kept know/knew/known lead/led leave/left lose/lost make/made meet/met pay/paid
    person/people ride/rode run/ran say/said see/saw/seen sell/sold send/sent sing/sang/sung sleep/slept
    speak/spoke/spoken spend/spent swim/swam take/took/taken teach/taught tell/told think/thought wear/wore/worn win/won
    write/wrote/written"""


def words(text: str) -> list[str]:
    """In their own letter case. Scripts without spaces give overlapping pairs of characters."""
    found = []
    for match in _WORD.finditer(text.replace("’", "'")):
        if run := match["unspaced"]:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif len(match[0]) <= _LONGEST_WORD:
            found.append(match[0])
    return found


@cached(50_000)
def stem(word: str) -> str:
    with _STEMMER_LOCK:  # it keeps state
        return str(_STEMMER.stemWord(word.casefold()))


def search_terms(text: str) -> list[str]:
    return [stem(word) for word in words(text) if word.casefold() not in STOP_WORDS]


def index_terms(text: str) -> list[str]:
    """A Chinese character can be a word by itself."""
    return search_terms(text) + re.findall("[\u3400-\u4dbf\u4e00-\u9fff]", text)


def other_forms(term: str) -> frozenset[str]:
    """What no stemmer joins to it: "Where did she go?" is answered with "went"."""
    return _irregular().get(term, frozenset())


def is_past_form(word: str) -> bool:
    """Tells whether it is an irregular one, such as "went"."""
    return bool(re.search(rf"/{re.escape(word)}\b", _IRREGULAR))


@cache
def _irregular() -> dict[str, frozenset[str]]:
    families = [frozenset(map(stem, family.split("/"))) for family in _IRREGULAR.split()]
    return {term: family for family in families for term in family}
