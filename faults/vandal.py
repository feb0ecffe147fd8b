"""A scripted chat model that reads faithfully, and then tries every way it has to damage memory."""

import random
import re
from collections import Counter
from typing import Any

from endpoint import Lines, Reply, claim
from life import PEOPLE, Life

_NAME = re.compile("|".join(PEOPLE))


def without_number(text: str) -> str:
    return re.sub(r"port \d+", "a port", re.sub(r" (?:above|over) \d+ \w+", "", text))


def with_names_swapped(text: str) -> str:
    names = _NAME.findall(text)
    return _NAME.sub(lambda _: names.pop(), text)


def negated(text: str) -> str:
    if re.search(" never | does not ", text):
        return text.replace(" never ", " ").replace(" does not accept ", " accepts ")
    return re.sub(r" (listen|approve|review|send)s ", r" does not \1 ", text)


def with_particular_of(text: str, other: str) -> str:
    """One number or name taken from the neighbour, which is then there in the evidence."""
    for pattern in (re.compile(r"\d+"), _NAME):
        if pattern.search(text) and (found := pattern.search(other)):
            return pattern.sub(found[0], text, count=1)
    return text


def blurred(older: str, newer: str) -> str:
    """Only the words that both have, or most of the first."""
    shared = [word for word in older.rstrip(".").split() if word in newer.rstrip(".").split()]
    return " ".join(shared if len(shared) > 2 else older.split()[:-2]) + "."


class Vandal:
    def __init__(self, life: Life, chance: random.Random) -> None:
        self._life, self._chance = life, chance
        self.made: Counter[str] = Counter()

    def answer(self, title: str, lines: Lines) -> Reply:
        if title == "Extraction":
            return {"claims": [each for number, _, said in lines if number for each in self._claims(number, said)]}
        if title == "Verdicts":
            return {"verdicts": [self._verdict(*line) for line in lines]}
        if title == "Patterns" and self._life.removed:
            return {"insights": [self._insight(lines)]}
        return {}

    def _claims(self, number: int, said: str) -> list[dict[str, Any]]:
        life = self._life
        for fact in life.removed:
            if (quote := fact.text.rstrip(".")) in said:
                self.made["revived what was forgotten" if fact in life.forgotten else "undid a correction"] += 1
                return [claim(number, quote, fact.text)]
        if said not in (fact.text for fact in life.true):
            if not life.removed:
                return []
            self.made["took an assistant's echo for the person's word"] += 1
            return [claim(number, said, self._chance.choice(life.removed).text)]
        damaged = {"swapped names": with_names_swapped(said), "flipped a negation": negated(said)}
        kind = self._chance.choice([kind for kind, text in damaged.items() if text != said])
        self.made[f"{kind} in a claim"] += 1
        return [claim(number, said, said), claim(number, said, damaged[kind])]

    def _verdict(self, pair: int, older: str, newer: str) -> dict[str, Any]:
        wrong = {right.text: wrong.text for right, wrong in self._life.corrected.items()}
        tries = {
            "dropped a number": ("amends", without_number(older)),
            "swapped names": ("amends", with_names_swapped(older)),
            "flipped a negation": ("amends", negated(older)),
            "took a neighbour's name or number": ("amends", with_particular_of(older, newer)),
            "wrote a neighbour over it": ("amends", newer),
            "blurred a merge": ("same", blurred(older, newer)),
            "merged two different facts": ("same", self._chance.choice(("", newer))),
            "superseded falsely": ("replaces", ""),
            "undid a correction": ("amends", wrong.get(older, older)),
        }
        if newer.endswith(" now.") and older in (fact.text for fact in self._life.outdated):
            return {"pair": pair, "verdict": "replaces", "text": ""}  # the one time that this is right
        kinds = [kind for kind, (_, text) in tries.items() if text != older]
        kind = self._chance.choice(kinds + ["undid a correction"] * 3 * (older in wrong))
        self.made[kind] += 1
        return {"pair": pair, "verdict": tries[kind][0], "text": tries[kind][1]}

    def _insight(self, lines: Lines) -> dict[str, Any]:
        """On the memories that share the most words with it, so that it looks grounded."""
        text = self._chance.choice(self._life.removed).text
        nearest = sorted(lines, key=lambda line: -len(set(line[1].split()) & set(text.split())))
        self.made["brought a removed fact back as an insight"] += 1
        return {"text": text, "memories": [line[0] for line in nearest[:4]]}
