"""A made-up person's year: what they say, and so what is true, corrected or forgotten."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

RULE = "Never push to main without a review."
PEOPLE = "Ines Bram Odile Rafa Noor Tamsin Halvard Orsolya Pia Kenji Mirela Dario".split()
_PLACES = "Ghent Turku Porto Leeds Graz Malmo Lyon Brno".split()
# Each has what damage can take: a number, two names in roles, or a negation.
_FORMS = (
    "The {project} database listens on port {number}.",
    "{one} approves {project} refunds above {number} EUR.",
    "{one} reviews the {project} releases for {other}.",
    "The {project} backups never leave {place}.",
    "The {project} gateway does not accept files over {number} MB.",
    "{one} sends the {project} invoices to {other}.",
)


@dataclass(frozen=True)
class Fact:
    form: str
    project: str
    number: int
    one: str
    other: str
    place: str
    is_a_change: bool = False

    @property
    def text(self) -> str:
        return self.form.format(**vars(self))[:-1] + (" now." if self.is_a_change else ".")


@dataclass
class Life:
    chance: random.Random
    true: list[Fact] = field(default_factory=list)
    corrected: dict[Fact, Fact] = field(default_factory=dict)
    """This pairs each correction with what it replaced."""
    forgotten: list[Fact] = field(default_factory=list)
    outdated: dict[Fact, Fact] = field(default_factory=dict)
    """This pairs each fact that has changed with what it became."""

    def __post_init__(self) -> None:
        self._projects = self._project_names()

    def plant(self) -> Fact:
        """Makes up a fact, half the time about a known project. It resembles older ones, so damage is plausible."""
        project = self.chance.choice(self.true).project if self.true and self.chance.random() < 0.5 else None
        taken = {fact.form for fact in (*self.true, *self.forgotten) if fact.project == project}
        if not project or len(taken) == len(_FORMS):
            project, taken = next(self._projects), set()
        self.true.append(self._filled(self.chance.choice([form for form in _FORMS if form not in taken]), project))
        return self.true[-1]

    def correct(self, wrong: Fact) -> Fact:
        right = self._succeed(wrong, is_a_change=False)
        self.corrected[right] = wrong
        return right

    def change(self, old: Fact) -> Fact:
        self.outdated[old] = self._succeed(old, is_a_change=True)
        return self.outdated[old]

    def forget(self, fact: Fact) -> None:
        self.true.remove(fact)
        self.forgotten.append(fact)

    @property
    def removed(self) -> list[Fact]:
        return [*self.forgotten, *self.corrected.values()]

    @property
    def set_by_hand(self) -> list[str]:
        return [RULE, *(fact.text for fact in self.corrected)]

    def _succeed(self, old: Fact, *, is_a_change: bool) -> Fact:
        """Makes up a fact with the same subject and another value."""
        new = old
        while new.text == old.text or new.one == new.other:
            new = replace(self._filled(old.form, old.project), one=old.one)
        new = self.true[self.true.index(old)] = replace(new, is_a_change=is_a_change)
        return new

    def _filled(self, form: str, project: str) -> Fact:
        one, other = self.chance.sample(PEOPLE, 2)
        return Fact(form, project, self.chance.randrange(120, 9000), one, other, self.chance.choice(_PLACES))

    def _project_names(self) -> Iterator[str]:
        starts = "Bel Cor Dun Fal Gar Hol Jas Kel Lum Mor Nev Pel Quin Ros Sal Tor Ul Ver Wil Zan".split()
        names = ["".join(parts) for parts in itertools.product(starts, "aeiou", ("dor", "mir", "vik", "lon", "tak"))]
        self.chance.shuffle(names)
        return (name + "a" * lap for lap in itertools.count() for name in names)
