"""Makes up the facts of a person's year, and words them from wording.toml."""

import itertools
import random
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

_WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))
TALK = _WORDING["talk"]
_PEOPLE = "Ines Bram Odile Rafa Noor Tamsin Halvard Orsolya Pia Kenji Mirela Dario".split()
_PLACES = "Ghent Turku Porto Leeds Graz Malmo Lyon Brno".split()
_NOT_DAMAGE = ("kind", "values", "said", "changed", "lines")
_SHARE_OF_HABITS = 0.06


@dataclass(frozen=True, eq=False)
class Fact:
    topic: dict[str, Any]
    project: str = ""
    number: int = 0
    one: str = ""
    other: str = ""
    place: str = ""
    value: str = ""
    rival: str = ""

    def worded(self, key: str) -> list[str]:
        return [form.format(**vars(self)) for form in self.topic.get(key, ())]

    @property
    def lines(self) -> list[str]:
        """Returns the wordings that are true to the fact."""
        return self.worded("lines")

    @property
    def damaged(self) -> list[tuple[str, str]]:
        """Returns each wording that is not true to the fact, after its kind of damage."""
        return [(kind, text) for kind in self.topic if kind not in _NOT_DAMAGE for text in self.worded(kind)]


RULE = Fact(_WORDING["rule"])


class Life:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._projects = self._project_names()
        self._habits = chance.sample(_WORDING["habit"], len(_WORDING["habit"]))
        self._unused: dict[str, list[dict[str, Any]]] = {}
        self.fact_of: dict[str, Fact] = {}
        """This tells what each wording is about, be it true or damaged."""
        self._learn(RULE)

    def plant(self) -> Fact:
        """Makes up a fact, half the time about a known project. It resembles older ones, so damage is plausible."""
        chance = self._chance
        if self._habits and chance.random() < _SHARE_OF_HABITS:
            return self._learn(Fact(self._habits.pop()))
        known = [project for project, topics in self._unused.items() if topics]
        project = chance.choice(known) if known and chance.random() < 0.5 else next(self._projects)
        topics = self._unused.setdefault(project, chance.sample(_WORDING["topic"], len(_WORDING["topic"])))
        return self._learn(self._filled(topics.pop(), project))

    def successor(self, old: Fact) -> Fact:
        """Makes up a fact with the same subject and another value."""
        new = old
        while new.lines == old.lines or new.one == new.other:
            new = self._filled(old.topic, old.project)
            new = replace(new, one=old.one) if old.worded("changed") else new
        return self._learn(new)

    def _learn(self, fact: Fact) -> Fact:
        self.fact_of = {text: fact for _, text in fact.damaged} | self.fact_of | dict.fromkeys(fact.lines, fact)
        return fact

    def _filled(self, topic: dict[str, Any], project: str) -> Fact:
        chance = self._chance
        one, other = chance.sample(_PEOPLE, 2)
        value, rival = chance.sample(topic.get("values", ["", ""]), 2)
        return Fact(topic, project, chance.randrange(120, 9000), one, other, chance.choice(_PLACES), value, rival)

    def _project_names(self) -> Iterator[str]:
        starts = "Bel Cor Dun Fal Gar Hol Jas Kel Lum Mor Nev Pel Quin Ros Sal Tor Ul Ver Wil Zan".split()
        names = ["".join(parts) for parts in itertools.product(starts, "aeiou", ("dor", "mir", "vik", "lon", "tak"))]
        self._chance.shuffle(names)
        return (name + "a" * lap for lap in itertools.count() for name in names)
