"""Splits text into words, stems, sentences and passages."""

import itertools
import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache

import sentencex
import snowballstemmer

from dreamd.caches import cached

# Spaces do not mark off the words of Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
# `\w` leaves out combining marks, such as the vowel signs of Hindi. These ranges hold the scripts that spell with them.
_MARKS = "".join(
    mark
    for mark in map(chr, itertools.chain(range(0x300, 0x1E00), range(0xA800, 0xAC00), range(0x11000, 0x12000)))
    if unicodedata.category(mark).startswith("M")
)
_LETTER = rf"[^\W_{UNSPACED}]"
SPACED_WORD = rf"{_LETTER}+(?:[{_MARKS}]{_LETTER}*)*"
_WORD = re.compile(rf"(?P<unspaced>[{UNSPACED}]+)|\d+(?:[.:-]\d+)+|{SPACED_WORD}(?:'[a-z]+|\+\+|#)?")
_LONGEST_WORD = 80
_STEMMER, _STEMMER_LOCK = snowballstemmer.stemmer("english"), threading.Lock()

STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by can could did do does doing for from had has have having he
    her here hers him his how i i'd i'll i'm i've if im in into is it it's its just me must my of on onto or our ours
    please shall she should so some than that that's the their them then there there's these they they're this those to
    us very was we we'd we'll we're we've were what what's when where which who whom whose why will with would you
    you'll you're you've your yours""".split()
)
# Question words, pronouns and particles of Chinese, in both of its scripts.
_CHINESE_STOP_WORDS = re.compile(
    "[為为]?[什甚][麼么]|怎[麼么樣样]+|如何|多少|[這这那哪][個个些裡里]?|[我你他她它][們们]?"
    "|[的了是嗎吗呢吧啊在把被和與与跟或也都就還还又很要會会有]"
)
_CHARACTER = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]")
_BESIDE_A_STOP_WORD, _ONE_CHARACTER = 0.1, 0.35
_CAMEL_CASE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_PART_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_IRREGULAR = """become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came draw/drew/drawn drink/drank drive/drove/driven eat/ate/eaten feel/felt
    find/found fly/flew/flown forget/forgot/forgotten get/got give/gave/given go/goes/went/gone grow/grew/grown
    hear/heard hold/held keep/kept know/knew/known lead/led leave/left lose/lost make/made meet/met pay/paid
    person/people ride/rode run/ran say/said see/saw/seen sell/sold send/sent sing/sang/sung sleep/slept
    speak/spoke/spoken spend/spent swim/swam take/took/taken teach/taught tell/told think/thought wear/wore/worn win/won
    write/wrote/written"""
# The local embedder reads about this many characters.
PASSAGE_LENGTH = 900
_WRAPPED_LINE = re.compile(r"(?<=[\w,])\n(?=[a-z])")
WRAP_WIDTH = 60
_WINDOW = 4000
_INSIDE_A_WORD = re.compile(r"[.?!][/\\a-z0-9_=]")


def words(text: str) -> list[str]:
    """Returns the words in their own letter case. Scripts without spaces give overlapping pairs of characters."""
    found = []
    for match in _WORD.finditer(text.replace("’", "'")):
        if run := match["unspaced"]:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        elif len(match[0]) <= _LONGEST_WORD:
            found.append(match[0])
    return found


def is_latin(word: str) -> bool:
    return word[0].isascii() or unicodedata.name(word[0], "").startswith("LATIN")


@cached(50_000)
def stem(word: str) -> str:
    with _STEMMER_LOCK:  # The stemmer keeps state.
        return str(_STEMMER.stemWord(word.casefold()))


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, words(text)))


def search_terms(text: str) -> list[str]:
    return [stem(word) for word in words(text) if word.casefold() not in STOP_WORDS]


def index_terms(text: str) -> list[str]:
    """Returns the search terms, the words within identifiers, and each Chinese character, which can be a word."""
    return _terms_with_parts(text) + _CHARACTER.findall(text)


def query_terms(text: str) -> dict[str, float]:
    """Returns the index terms to search for, each with its weight.

    Chinese is cut into pairs blindly. A pair that overlaps a stop word is rare, and would outweigh the real words.
    It is not dropped, since a real word may hold such a character too.
    """
    content = _CHINESE_STOP_WORDS.sub(" ", text)
    return (
        dict.fromkeys(_terms_with_parts(text), _BESIDE_A_STOP_WORD)
        | dict.fromkeys(_CHARACTER.findall(content), _ONE_CHARACTER)
        | dict.fromkeys(_terms_with_parts(content), 1.0)
    )


def _terms_with_parts(text: str) -> list[str]:
    found = words(text)
    found += [part for word in filter(_CAMEL_CASE.search, found) for part in _PART_OF_A_NAME.findall(word)]
    return [stem(word) for word in found if word.casefold() not in STOP_WORDS]


def other_forms(term: str) -> frozenset[str]:
    """Returns the term's irregular forms, such as "went" for "go", which no stemmer finds."""
    return _irregular().get(term, frozenset())


def is_past_form(word: str) -> bool:
    """Tells whether the word is an irregular past form, such as "went"."""
    return bool(re.search(rf"/{re.escape(word)}\b", _IRREGULAR))


@cache
def _irregular() -> dict[str, frozenset[str]]:
    families = [frozenset(map(stem, family.split("/"))) for family in _IRREGULAR.split()]
    return {term: family for family in families for term in family}


def sentences(text: str) -> list[str]:
    """Returns the sentences, each a verbatim part of the text."""
    return [text[start:end] for start, end in sentence_spans(text)]


def passages_of(text: str) -> list[str]:
    """Returns runs of whole sentences, each short enough for one vector unless a single sentence is longer."""
    if len(text) <= PASSAGE_LENGTH:
        return [text]
    runs: list[tuple[int, int]] = []
    for start, end in sentence_spans(text):
        if runs and end - runs[-1][0] <= PASSAGE_LENGTH:
            runs[-1] = (runs[-1][0], end)
        else:
            runs.append((start, end))
    return [text[start:end] for start, end in runs]


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields where each sentence starts and ends. The end of a line ends one, unless the line was wrapped."""
    for line in re.finditer(r"[^\n]+", _WRAPPED_LINE.sub(_unwrap, text)):
        # The dots of "../api" end nothing.
        ends = {end for end in _ends(line[0]) if not _INSIDE_A_WORD.match(line[0], max(end - 1, 0))}
        for begin, end in itertools.pairwise(sorted({0, *ends, len(line[0])})):
            sentence = line[0][begin:end]
            if sentence.strip():
                start = line.start() + begin + len(sentence) - len(sentence.lstrip())
                yield start, start + len(sentence.strip())


def _ends(line: str) -> Iterator[int]:
    """Yields where sentences end. It reads in windows, as sentencex takes quadratic time on minified code."""
    start = 0
    while start < len(line):
        ends = [found["end_index"] for found in sentencex.get_sentence_boundaries("en", line[start : start + _WINDOW])]
        whole = ends if start + _WINDOW >= len(line) else ends[:-1]
        yield from (start + end for end in whole)
        start += whole[-1] if whole else _WINDOW


def _unwrap(line_end: re.Match[str]) -> str:
    """Returns a space for the end of a long line that stops in mid-sentence, since that line was wrapped."""
    before = line_end.string[max(0, line_end.start() - WRAP_WIDTH) : line_end.start()]
    return " " if len(before) == WRAP_WIDTH and "\n" not in before else "\n"
