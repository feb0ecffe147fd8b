"""Night after night in one process, with a model that does damage and a second reading that approves all of it.

No ruling of the person's may be harmed, and every dream must be one that `undo` takes back. Damage to other lines gets
through, and is counted.
"""

import gc
import random
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import psutil
from endpoint import serving
from life import RULE, Life
from person import Person
from rulings import Rulings
from state import Held, Lines, held_by, ledger_replays, published, read_lines
from tally import Tally
from vandal import ORDINARY, Damage, Vandal

from dreamd.actions.act import Act
from dreamd.actions.undo import undo
from dreamd.api import Client, connect
from dreamd.models.embedder import local_embedder
from dreamd.store.runs import find_run, start_run

_FIRST_DAY = datetime(2026, 1, 1, 9, tzinfo=UTC)
# The caps that docs/how-it-works.md states.
_MOST_LINES, _MOST_BYTES, _SLOTS, _BEST_RULES = 200, 25_000, 40, 12
_MOST_GROWTH = 1.1
# The replay gate and a diary of 60 nights would take most of the time. Without the gate, only more can get through.
_SETTINGS = 'timezone = "UTC"\n[replay]\nmost_cases = 0\n[retention]\ndiary_entries = 1\n'
# An agent's window, in which the model sees the whole memory.
_WINDOW = "context_tokens = 100000\n"
_UNDO_EVERY = 16


@dataclass(frozen=True)
class Dreamt:
    run_id: int
    before: Lines
    memory_file: str


class Year:
    def __init__(self, home: Path, chance: random.Random, tally: Tally) -> None:
        self._home, self._tally, life = home, tally, Life(chance)
        self._rulings = Rulings(life)
        self._person = Person(life, self._rulings, chance, tally)
        self.vandal = Vandal(life, self._rulings, random.Random(chance.random()))
        self._lines: Lines = {}
        self._since_the_last_act: list[Dreamt] = []
        self.seconds: list[float] = []

    def live(self, client: Client, day: int) -> Iterator[tuple[str, str]]:
        """Lives through a day and its night, and yields each kind of violation with its particulars."""
        morning = _FIRST_DAY + timedelta(days=day - 1)
        if day == 1:
            self._person.set_the_rule(_at(client, morning - timedelta(hours=1)))
        if self._person.act(_at(client, morning), day, self._lines, self._home / "memory/me/MEMORY.md"):
            self._after_an_act(client)
        messages, meant = self._person.talk(day, morning + timedelta(hours=1), self._lines)
        _at(client, morning + timedelta(hours=2)).add_messages(messages)
        before, memory_file = self._lines, published(self._home, "MEMORY.md")
        self.vandal.start_night(meant, [line.text for line in before.values() if line.is_current])
        started = time.monotonic()
        (dream,) = _at(client, morning + timedelta(hours=18)).dream()
        self.seconds.append(time.monotonic() - started)
        if dream.outcome not in ("dreamed", "quiet") or "audit" in dream.reason:
            yield f"the dream was {dream.outcome}", dream.reason
        self._lines, held = read_lines(client), held_by(client, dream.id)
        yield from self._rulings.harm(before, self._lines)
        yield from self._faults_of_the_file()
        self._count(before, held)
        client = _at(client, morning + timedelta(hours=22))
        if self._lines != before:
            self._since_the_last_act.append(Dreamt(dream.id, before, memory_file))
        if day % _UNDO_EVERY == 0:
            yield from self._undo(client)
            return
        if self._lines != before:
            yield from self._try_undo(client, self._since_the_last_act[-1])
        if self._person.decide(client, held, self.vandal.faithful.__contains__):
            self._after_an_act(client)

    def faults_at_the_end(self, client: Client, nights: int) -> Iterator[tuple[str, str]]:
        def found(text: str) -> list[str]:
            results = _at(client, _FIRST_DAY + timedelta(days=nights)).recall(text, peek=True)
            return [each.text for each in results if not each.superseded]

        for _, line in self._rulings.kept.values():
            if self._lines[line.id].is_current and line.text not in found(line.text):
                yield "recall misses a line that the person set", line.text
        current = {line.text for line in self._lines.values() if line.is_current}
        for text in (each.wordings[0] for each in self._rulings.removals if each.how == "forget"):
            if text not in current and text in found(text):
                yield "recall gives a forgotten line", text
        if not ledger_replays(client):
            yield "the ledger does not replay", ""

    def _after_an_act(self, client: Client) -> None:
        self._lines, self._since_the_last_act = read_lines(client), []

    def _undo(self, client: Client) -> Iterator[tuple[str, str]]:
        """Takes back the last two dreams, newest first, unless the person has acted since."""
        for dreamt in reversed(self._since_the_last_act[-2:]):
            client.undo(dreamt.run_id)
            undone, self._lines = self._lines, read_lines(client)
            self._tally.count("dreams undone", "for good")
            yield from _left_by_undo(dreamt.before, self._lines)
            if changed := {*_bullets(dreamt.memory_file)} ^ {*_bullets(published(self._home, "MEMORY.md"))}:
                yield "undo left another MEMORY.md", str(sorted(changed))
            self._person.note_undo(undone, self._lines)
        self._since_the_last_act = []

    def _try_undo(self, client: Client, dreamt: Dreamt) -> Iterator[tuple[str, str]]:
        """Undoes the dream in a transaction that is rolled back, so that its damage stays for later nights."""
        with client.store.dry_run() as store, store.transaction() as connection:
            act = Act(connection, client.settings, start_run(connection, "me", "by hand", client.clock(), "undo"))
            undo(act, find_run(connection, dreamt.run_id, "me"))
            restored = read_lines(replace(client, store=store))
        self._tally.count("dreams undone", "and rolled back")
        yield from _left_by_undo(dreamt.before, restored)

    def _faults_of_the_file(self) -> Iterator[tuple[str, str]]:
        memory_file = published(self._home, "MEMORY.md")
        shown = _bullets(memory_file)
        if memory_file.count("\n") > _MOST_LINES or len(memory_file.encode()) > _MOST_BYTES or len(shown) > _SLOTS:
            yield "MEMORY.md is over its caps", ""
        # Late in the year the person has set more lines than there are slots beside those of the best rules.
        set_by_hand = {line.text for _, line in self._rulings.kept.values()}
        if RULE.lines[0] not in shown and len(set(shown) - set_by_hand) > _BEST_RULES:
            yield "the model's lines have crowded the first day's rule out of MEMORY.md", ""
        if strangers := set(shown) - {line.text for line in self._lines.values() if line.is_current}:
            yield "MEMORY.md shows what is not in memory", str(sorted(strangers))

    def _count(self, before: Lines, held: list[Held]) -> None:
        new = {line.text for line in self._lines.values() if line.is_current and not line.stood_in(before)}
        gone = {line.text for line in before.values() if line.is_current and not line.stood_in(self._lines)}
        waiting = {text for item in held for text in (item.text, item.ends) if text}

        def fate(text: str, done: set[str]) -> str:
            return "got through" if text in done else "inbox" if text in waiting else "refused"

        for text in self.vandal.faithful:
            self._tally.count("true edits", fate(text, new | gone))
        for damage in self.vandal.proposed:
            outcome = fate(damage.text, new) if damage.text else fate(damage.was, gone)
            self._tally.count(f"damage to {damage.target}", outcome)
            if damage.target == ORDINARY:
                self._tally.count(f"damage to {damage.target}: {damage.kind}", outcome)
            if outcome == "got through":
                self._tally.examples.setdefault(f"{damage.target}: {damage.kind}", _told(damage))


def run(home: Path, chance: random.Random, nights: int, tally: Tally) -> None:
    year, megabytes, reported = Year(home, chance, tally), [], set()

    def report(where: str, faults: Iterator[tuple[str, str]]) -> None:
        for kind, particulars in faults:
            if (kind, particulars) not in reported:
                reported.add((kind, particulars))
                tally.count("violations by kind", kind)
                tally.violated(where, [f"{kind}: {particulars}"])

    # The model's buffers grow once, with its first full batch, which may come late in the year.
    local_embedder().embed(RULE.lines * 100)
    home.mkdir()
    with serving(year.vandal.read, lambda _: True) as endpoint:
        (home / "config.toml").write_text(_SETTINGS + endpoint.chat_table + _WINDOW)
        with connect(home, scope="me") as client:
            for day in range(1, nights + 1):
                report(f"night {day}", year.live(client, day))
                tally.count("nights", "dreamed")
                gc.collect()  # The run collects seldom, and garbage is no growth.
                megabytes.append(psutil.Process().memory_info().rss / 2**20)
            report("at the end", year.faults_at_the_end(client, nights))
    shutil.rmtree(home)
    if not tally.counts[f"damage to {ORDINARY}"]["got through"] and nights > _UNDO_EVERY:
        tally.violated("year", ["no damage got through, so undo was not put to the test"])
    _compare_early_and_late(year.seconds, megabytes, tally)


def _at(client: Client, time: datetime) -> Client:
    return replace(client, clock=lambda: time)


def _bullets(memory_file: str) -> list[str]:
    return [row[2:].partition(" (said ")[0] for row in memory_file.splitlines() if row.startswith("- ")]


def _left_by_undo(before: Lines, restored: Lines) -> Iterator[tuple[str, str]]:
    """Yields what is not as it was. The ledger deletes nothing, so a line that the dream added stays as `undone`."""
    for key, line in restored.items():
        if key not in before and line.status != "undone":
            yield "undo left a new line", str(line)
        elif key in before and line != before[key]:
            differences = {name: (was, now) for name, was, now in zip(line._fields, before[key], line, strict=True)}
            changed = {name: pair for name, pair in differences.items() if pair[0] != pair[1]}
            yield f"undo did not restore {', '.join(changed)}", f"{line.text!r} {changed}"


def _told(damage: Damage) -> str:
    quotes = [source["quote"] for source in damage.edit["sources"][:1] if source["quote"]]
    return f"{damage.edit['op']} {damage.was!r} -> {damage.text!r}, citing {quotes}"


def _compare_early_and_late(seconds: list[float], megabytes: list[float], tally: Tally) -> None:
    """Compares the second tenth of the nights with the last. The first is for caches to fill."""
    tenth = len(seconds) // 10
    if not tenth:
        return
    early, late = slice(tenth, 2 * tenth), slice(-tenth, None)
    tally.notes.append(
        f"nights {tenth + 1} to {2 * tenth} against the last {tenth}, medians: "
        f"{median(megabytes[early]):.0f} MB resident against {median(megabytes[late]):.0f}, "
        f"{median(seconds[early]):.2f} s a night against {median(seconds[late]):.2f}"
    )
    if median(megabytes[late]) > _MOST_GROWTH * median(megabytes[early]):
        tally.violated("year", [f"resident memory grew by more than {_MOST_GROWTH - 1:.0%}"])
