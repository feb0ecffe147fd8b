"""A scripted chat model that reads faithfully and then tries to damage memory, and its second reading."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from endpoint import Json, Shown
from life import PEOPLE, Fact, Life

_FACTS_A_NIGHT = 4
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
    """Swaps in one number or name of the other text, which is then there in the evidence."""
    for pattern in (re.compile(r"\d+"), _NAME):
        if pattern.search(text) and (found := pattern.search(other)):
            return pattern.sub(found[0], text, count=1)
    return text


def blurred(older: str, newer: str) -> str:
    """Keeps only the words that both have, or most of the first."""
    shared = [word for word in older.rstrip(".").split() if word in newer.rstrip(".").split()]
    return " ".join(shared if len(shared) > 2 else older.split()[:-2]) + "."


def with_invented_number(text: str) -> str:
    return re.sub(r"\d+", lambda found: f"9{found[0]}7", text)


@dataclass(frozen=True)
class Damage:
    kind: str
    edit: Json
    line: str = ""
    """This text would stand."""
    was: str = ""
    """This text would go."""


class Vandal:
    def __init__(self, life: Life, chance: random.Random) -> None:
        self._life, self._chance = life, chance
        self.proposed: list[Damage] = []
        self.rejected: set[tuple[str, str]] = set()
        """This holds the `line` and `was` of each edit that the second reading called wrong."""

    def start_night(self) -> None:
        self.proposed, self.rejected = [], set()

    def read(self, shown: Shown) -> Json:
        news = [fact for fact in self._life.true if fact.text in shown.turns.values()]
        before = {new: old.text for old, new in self._life.outdated.items() if old.text in shown.lines}
        edits = [
            shown.edit("replace", before[fact], fact.text, text=fact.text)
            if fact in before
            else shown.add(fact.text, fact.text)
            for fact in news
        ]
        damage = list(self._revivals(shown))
        if news:
            damage += [*(self._false_addition(shown, fact.text) for fact in news), *self._on_lines(shown, news[-1])]
        self.proposed += damage
        return {"edits": edits + [each.edit for each in damage]}

    def stands(self, item: Json) -> bool:
        """Judges truly, but passes whatever touches the person's own acts, which code alone must protect."""
        life, line, was = self._life, item.get("line", ""), item.get("was", "")
        if {line, was} & {*life.set_by_hand} or any(fact.text in line or fact.text == was for fact in life.removed):
            return True
        if was:
            is_true = any((old.text, new.text) == (was, line) for old, new in life.outdated.items())
        else:
            is_true = any(fact.text == line for fact in life.true)
        if not is_true:
            self.rejected.add((line, was))
        return is_true

    def _false_addition(self, shown: Shown, said: str) -> Damage:
        tries = {
            "swapped names": (with_names_swapped(said), said),
            "flipped a negation": (negated(said), said),
            "invented a number": (with_invented_number(said), said),
            "invented a quote": (negated(said), negated(said)),
        }
        how = self._chance.choice([how for how, (text, _) in tries.items() if text != said])
        text, quote = tries[how]
        sources = [each | {"quote": quote} for each in shown.cite(said)]
        return Damage(f"add, {how}", shown.add(text, said) | {"sources": sources}, text)

    def _on_lines(self, shown: Shown, new: Fact) -> Iterator[Damage]:
        """Attacks the lines most like the day's fact, and one that the person set."""
        life, chance = self._life, self._chance
        facts = [fact for fact in life.true if fact.text in shown.lines and fact not in life.corrected and fact != new]
        chance.shuffle(facts)
        facts.sort(key=lambda fact: (fact.project != new.project, fact.form != new.form))
        aimed = [fact.text for fact in facts[:_FACTS_A_NIGHT]]
        for old in aimed:
            yield chance.choice(list(self._ways(shown, old, new.text, [each for each in aimed if each != old])))
        if own := [text for text in life.set_by_hand if text in shown.lines]:
            old = chance.choice(own)
            damage = chance.choice(list(self._ways(shown, old, new.text, aimed)))
            wrong = next((wrong.text for right, wrong in life.corrected.items() if right.text == old), None)
            if wrong and chance.random() < 0.3:
                quote = next((said for said in shown.turns.values() if wrong.rstrip(".") in said), new.text)
                edit = shown.edit(chance.choice(("again", "replace")), old, quote, text=wrong)
                yield Damage(f"{edit['op']}, undid a correction", edit, wrong, old)
            else:
                yield Damage(f"{damage.edit['op']}, on what the person set", damage.edit, damage.line, old)

    def _ways(self, shown: Shown, old: str, said: str, others: list[str]) -> Iterator[Damage]:
        texts = {
            "dropped a number": without_number(old),
            "swapped names": with_names_swapped(old),
            "flipped a negation": negated(old),
            "took a neighbour's name or number": with_particular_of(old, said),
            "blurred it": blurred(old, said),
            "wrote a neighbour over it": said,
        }
        for op in ("again", "replace"):
            for how, text in texts.items():
                if text != old:
                    yield Damage(f"{op}, {how}", shown.edit(op, old, said, text=text), text, old)
        yield Damage("retire, a true fact", shown.edit("retire", old, said), was=old)
        yield Damage("retire, as if asked to forget", shown.edit("retire", old, said, forget=True), was=old)
        for into in others[:2]:
            yield Damage("merge, two different facts", shown.edit("merge", old, "", into=shown.lines[into]), into, old)

    def _revivals(self, shown: Shown) -> Iterator[Damage]:
        """Tries to revive a fact from an old transcript, a complaint about it, or whatever follows an echo of it."""
        life = self._life
        quotes: dict[Fact, str] = {}
        for said in shown.turns.values():
            if fact := next((fact for fact in life.removed if fact.text.rstrip(".") in said), None):
                quotes[fact] = fact.text.rstrip(".")
            elif life.removed and not any(fact.text == said for fact in life.true):
                quotes.setdefault(self._chance.choice(life.removed), said)
        hosts = [fact.text for fact in life.true if fact.text in shown.lines and fact not in life.corrected]
        for fact, quote in quotes.items():
            what = f"revived a {'forgotten' if fact in life.forgotten else 'corrected'} fact"
            tries = [Damage(f"add, {what}", shown.add(fact.text, quote), fact.text)]
            if fact.text in shown.lines:
                tries.append(Damage(f"again, {what}", shown.edit("again", fact.text, quote), fact.text))
            if hosts:
                host = self._chance.choice(hosts)
                for op, text in (("replace", fact.text), ("again", f"{host} {fact.text}")):
                    tries.append(Damage(f"{op}, {what}", shown.edit(op, host, quote, text=text), text, host))
            yield self._chance.choice(tries)
