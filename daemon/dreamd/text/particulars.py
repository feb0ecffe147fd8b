"""The numbers, paths and names of a text, which can be told by their form in any language."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from dreamd.text.dates import COUNTS
from dreamd.text.words import UNSPACED

_UNSPACED = re.compile(f"[{UNSPACED}]+")
_DATE = re.compile(r"(?<!\d)\d{4}-\d\d(?:-\d\d)?(?!\d)")
_THOUSANDS = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"\d+")
_WORD = re.compile(r"[^\W_]+")
_TOKEN = re.compile(r"(?P<code>`[^`]+`)|(?P<path>(?<!\w)(?:~|\.\.?|\w+:/)?/[\w./-]*\w)|\w+(?:\.\w\w+)*")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:;。！？：；¿¡(\"“„«‘—–])[\s\"'“„«(]*$")
# German gives every noun a capital, so there a capital shows no name.
_GERMAN = re.compile(
    r"\b(?:der|das|dem|und|oder|nicht|nie|immer|nur|für|vor|nach|bei|beim|zum|zur|im|vom|von|auf|aus|mit|ohne|statt|"
    r"ist|sind|wird|werden|wenn|bevor|ich|wir|k?eine?[mnrs]?|(?:mein|unser|jede|alle)e?[mnrs]?)\b|\b[Dd]ie [A-ZÄÖÜ]"
)
_SPELT_ALIKE = 0.8


def particulars_of(text: str) -> list[str]:
    """Dates are left out, because a writer works them out from words such as "yesterday"."""
    text = _UNSPACED.sub(" _ ", _DATE.sub(" ", unicodedata.normalize("NFKC", text)))
    return list(dict.fromkeys([*_NUMBER.findall(_THOUSANDS.sub("", text)), *_names(text)]))


def _names(text: str) -> Iterator[str]:
    capitals_count = not _GERMAN.search(text)
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match["code"]:
            yield from (word for word in _WORD.findall(token) if not word.isdigit())
        elif len(token) < 2 or token[0].isdigit():
            continue
        elif (
            match["path"]
            or re.search(r"\w[._]\w", token)
            or token[1:] != token[1:].lower()
            or (capitals_count and token[0].isupper() and not _OPENS_A_SENTENCE.search(text[: match.start()]))
        ):
            yield token


class Wording:
    """Texts in which particulars are looked up."""

    def __init__(self, *texts: str) -> None:
        self._text = unicodedata.normalize("NFKC", "\n".join(texts)).casefold()

    def lacks(self, particulars: list[str]) -> list[str]:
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
        written = _NUMBER.findall(f"{self._text} {_THOUSANDS.sub('', self._text)}")
        spelt = (str(count) for word, count in COUNTS.items() if word in self._words)
        return {*(str(int(each[:100])) for each in written), *spelt}
