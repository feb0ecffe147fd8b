"""Tells a lasting statement from a passing one.

The vector knows what a sentence is about, its words and their skeleton how it was said, and its setting why.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dreamd.models.embedder import local_embedder
from dreamd.models.linear import shares
from dreamd.store.records import Kind
from dreamd.text.words import STOP_WORDS

LASTING: tuple[Kind, ...] = ("rule", "preference", "decision", "fact", "event")
_TOKEN = re.compile(r"`[^`]*`|[\w.~-]*/[\w./~-]+|[\w']+(?:[._-]\w+)*|[?:,]")
_GRAMMAR = {word.replace("'", "") for word in STOP_WORDS} | set(
    """all also always again after before because only never not no dont doesnt now still use using want like lets
    need keep every each usually maybe might ok yes up out more first""".split()
)


@dataclass(frozen=True)
class Judgement:
    lasting: float
    """The probability that the sentence still matters in a later session."""
    kind: Kind


def word_marks(sentence: str) -> set[str]:
    """Words and their pairs, and runs of three in which only the grammar's words are spelt out."""
    tokens = ["^", *map(_token, _TOKEN.findall(sentence.replace("’", "'"))), "$"]
    skeleton = [
        each
        if each in _GRAMMAR or not each.islower()
        else "ED"
        if each.endswith("ed")
        else "ING"
        if each.endswith("ing")
        else "X"
        for each in tokens
    ]
    pairs = (" ".join(tokens[start : start + 2]) for start in range(len(tokens) - 1))
    runs = ("~" + " ".join(skeleton[start : start + 3]) for start in range(len(tokens) - 2))
    return {*tokens, *pairs, *runs, f"#{min(len(tokens) // 4, 8)}"}


def setting_marks(message: str, place: int, count: int, turn_before: str) -> set[str]:
    """Of the statement at `place` among the `count` in its message."""
    return {
        "@",
        f"@tidy {message[:1].isupper()} {message.rstrip().endswith(('.', '?', '!'))} {min(count, 2)}",
        f"@of {min(count, 4)}",
        f"@at {min(place, 2)} {place == count - 1}",
        f"@asks {'?' in message}",
        f"@words {min(int(math.log2(len(message.split()) + 1)), 7)}",
        f"@answers {turn_before.rstrip().endswith('?')}",
    }


def judge(sentences: Sequence[str], settings: Sequence[set[str]]) -> list[Judgement]:
    """With the local model's vectors, whichever model the store uses."""
    found = []
    for sentence, setting, vector in zip(
        sentences, settings, local_embedder().embed(sentences) if sentences else (), strict=True
    ):
        marks = word_marks(sentence) | setting
        kinds = shares("kinds", vector, marks)
        found.append(Judgement(shares("lasting", vector, marks)["lasting"], max(LASTING, key=lambda kind: kinds[kind])))
    return found


def _token(text: str) -> str:
    if text.startswith("`"):
        return "CODE"
    if "/" in text:
        return "PATH"
    if text[0].isdigit():
        return "0"
    return "CODE" if re.search(r"[._]\w|[a-z][A-Z]", text) else text.lower().replace("'", "")
