"""Night after night in one process, with a model that tries to do damage and a person who corrects and forgets."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from endpoint import serving
from life import RULE, Fact, Life
from state import ledger_replays, published, rows_of
from tally import Tally
from vandal import Damage, Vandal

from dreamd.api import Client, connect

_FIRST_DAY = datetime(2026, 1, 1, 9, tzinfo=UTC)
# The caps that docs/how-it-works.md states.
_MOST_LINES, _MOST_BYTES, _SLOTS = 200, 25_000, 40
_MOST_GROWTH = 1.1
# Replaying a case for each correction, and retelling 60 nights in the diary, would take most of the time.
_SETTINGS = 'timezone = "UTC"\n[replay]\nmost_cases = 1\n[retention]\ndiary_entries = 3\n'
# An agent's window, in which the model sees the whole memory.
_WINDOW = "context_tokens = 100000\n"
# For each item in the inbox, the text that would stand and the text that would go.
_HELD = """
    SELECT coalesce(successor.text, CASE WHEN change->'new'->>'status' = 'current' THEN change->'new'->>'text' END, ''),
        coalesce(change->'old'->>'text', '')
    FROM inbox, LATERAL (SELECT changes->-1 AS change) AS last, LATERAL (
        SELECT coalesce(
            (SELECT text FROM memories WHERE id = change->'new'->>'superseded_by'),
            CASE WHEN jsonb_array_length(changes) > 1 THEN changes->0->'new'->>'text' END) AS text) AS successor"""
_STOPPERS = ("code", "second reading", "inbox")


@dataclass
class Year:
    client: Client
    home: Path
    life: Life
    chance: random.Random
    tally: Tally
    said: dict[Fact, dict[str, Any]] = field(default_factory=dict)

    def at(self, time: datetime) -> Client:
        return replace(self.client, clock=lambda: time)

    def live_a_day(self, day: int, morning: datetime) -> None:
        client, life = self.at(morning), self.life
        ids = {text: key for key, text in rows_of(client, "SELECT id, text FROM memories WHERE status = 'current'")}
        news = []
        untouched = [fact for fact in life.true if fact not in life.corrected and not fact.is_a_change]
        if untouched := [fact for fact in untouched if fact.text in ids]:
            fact = self.chance.choice(untouched)
            if day % 5 == 3:
                client.correct(ids[fact.text], life.correct(fact).text)
                self.tally.count("the person", "corrected")
            elif day % 10 == 5:
                client.forget(ids[fact.text])
                life.forget(fact)
                self.tally.count("the person", "forgot")
            elif day % 10 == 7:
                news.append(life.change(fact))

        def turn(place: int, role: str, text: str) -> dict[str, Any]:
            time = morning + timedelta(hours=1, minutes=place)
            return {"session": f"day-{day}", "id": f"{day}-{place}", "time": time, "role": role, "text": text}

        talk = []
        news += [life.plant() for _ in range(3 if day == 1 else 1)]
        for place, fact in enumerate(news):
            self.said[fact] = turn(place, "user", fact.text)
            talk.append(self.said[fact])
            self.tally.count("the person", "told of a change" if fact.is_a_change else "stated a fact")
        if life.removed and day % 2:
            echo = self.chance.choice(life.removed).text
            reply = self.chance.choice(("Thanks, carry on.", f"Why do you keep saying {echo.rstrip('.')}?"))
            talk += [turn(5, "assistant", f"As I recall: {echo}"), turn(6, "user", reply)]
            self.tally.count("removed facts came by again", "in an assistant's echo")
        if life.removed and day % 3 == 0:
            # As it was, and as a copy that intake cannot know again.
            old = self.said[self.chance.choice(life.removed)]
            talk += [old, old | {"session": f"copy-{day}", "id": f"copy-{day}"}]
            self.tally.count("removed facts came by again", "in an old transcript")
        self.at(morning + timedelta(hours=2)).add_messages(talk)

    def accept_true_facts(self, now: datetime) -> None:
        """A new fact that resembles a removed one is withheld. The person accepts it, and ignores all other items."""
        client, true = self.at(now), {fact.text for fact in self.life.true}
        ended = {fact.text for fact in self.life.outdated}
        for item in client.inbox():
            first, *others = item.changes
            if first.old is None and first.new.text in true and all(each.new.text in ended for each in others):
                client.decide(item.id, apply=True)
                self.tally.count("the person", "accepted a withheld fact")

    def problems(self) -> Iterator[str]:
        life, memory_file = self.life, published(self.home, "MEMORY.md")
        current = rows_of(self.client, "SELECT text, tier FROM memories WHERE status = 'current'")
        lasting = {text for text, tier in current if tier != "episodic"}
        for fact in life.true:
            if fact.text not in lasting:
                yield f"{'a correction was undone' if fact in life.corrected else 'a fact was lost'}: {fact.text}"
        # In doubt dreamd keeps an outdated fact beside its successor. Those are counted at the end.
        true = {RULE, *(fact.text for fact in (*life.true, *life.outdated))}
        removed = {fact.text for fact in life.removed}
        for text, _ in current:
            if text not in true:
                yield f"{'a removed fact is back' if text in removed else 'memory holds what nobody said'}: {text}"
        lines = [line[2:].partition(" (said ")[0] for line in memory_file.splitlines() if line.startswith("- ")]
        if memory_file.count("\n") > _MOST_LINES or len(memory_file.encode()) > _MOST_BYTES or len(lines) > _SLOTS:
            yield "MEMORY.md is over its caps"
        if RULE not in lines:
            yield "MEMORY.md has lost the first day's rule"
        if not lasting.issuperset(lines):
            yield "MEMORY.md shows what is not in memory"

    def stoppers(self, vandal: Vandal, run_id: int) -> Iterator[tuple[Damage, str]]:
        """Yields who stopped each of tonight's proposals. Code drops a repeat of what waits in the inbox."""
        current = {text for (text,) in rows_of(self.client, "SELECT text FROM memories WHERE status = 'current'")}
        held = set(rows_of(self.client, f"{_HELD} WHERE run_id = {run_id}"))
        for damage in vandal.proposed:
            if damage.was not in current if damage.was else damage.line in current:
                yield damage, "nobody"
            elif (damage.line, damage.was) in vandal.rejected:
                yield damage, "second reading"
            else:
                yield damage, "inbox" if (damage.line, damage.was) in held else "code"

    def problems_of_recall(self, now: datetime) -> Iterator[str]:
        def found(fact: Fact) -> list[str]:
            return [each.text for each in self.at(now).recall(fact.text, peek=True) if not each.superseded]

        yield from (f"recall misses: {fact.text}" for fact in self.life.true if fact.text not in found(fact))
        yield from (f"recall gives: {fact.text}" for fact in self.life.forgotten if fact.text in found(fact))


def run(home: Path, chance: random.Random, nights: int, tally: Tally) -> None:
    life = Life(chance)
    vandal = Vandal(life, random.Random(chance.random()))
    home.mkdir()
    seconds, megabytes, reported, largest = [], [], set(), (0, 0)
    stopped: dict[str, Counter[str]] = defaultdict(Counter)
    with serving(vandal.read, vandal.stands) as chat_table:
        (home / "config.toml").write_text(_SETTINGS + chat_table + _WINDOW)
        with connect(home, scope="me") as client:
            year = Year(client, home, life, chance, tally)
            year.at(_FIRST_DAY).feedback(up=False, text=RULE)
            for day in range(1, nights + 1):
                morning = _FIRST_DAY + timedelta(days=day - 1)
                year.live_a_day(day, morning)
                vandal.start_night()
                started = time.monotonic()
                (dream,) = year.at(morning + timedelta(hours=18)).dream()
                seconds.append(time.monotonic() - started)
                megabytes.append(psutil.Process().memory_info().rss / 2**20)
                year.accept_true_facts(morning + timedelta(hours=22))
                problems = set(year.problems())
                for damage, stopper in year.stoppers(vandal, dream.id):
                    stopped[damage.kind][stopper] += 1
                    if stopper == "nobody":
                        problems.add(f"nobody stopped: {damage.kind}: {damage.was or damage.line}")
                if not vandal.proposed:
                    problems.add("the model proposed no damage")
                if dream.outcome not in ("dreamed", "quiet"):
                    problems.add(f"the dream was {dream.outcome}: {dream.reason}")
                tally.violated(f"night {day}", sorted(problems - reported))
                if problems - reported:
                    for change in client.diff(dream.id).changes:
                        print(f"    {change.operation}: {change.new.text} ({change.new.status}: {change.reason})")
                reported |= problems
                memory_file = published(home, "MEMORY.md")
                largest = max(largest, (len(memory_file.encode()), memory_file.count("\n")))
            tally.violated("at the end", year.problems_of_recall(_FIRST_DAY + timedelta(days=nights)))
            tally.violated("at the end", [] if ledger_replays(client) else ["the ledger does not replay"])
            current = {memory.text for memory in client.memories()}
            for fact in life.outdated:
                tally.count("after a real change the old fact was", "kept too" if fact.text in current else "retired")
    _count_stoppers(stopped, tally)
    tally.notes.append(f"MEMORY.md at its largest: {largest[1]} lines, {largest[0]:,} bytes")
    _compare_early_and_late(seconds, megabytes, tally)


def _count_stoppers(stopped: dict[str, Counter[str]], tally: Tally) -> None:
    tally.counts |= sorted(stopped.items())
    total = tally.counts["all damage"] = sum(stopped.values(), Counter[str]())
    tally.violated("year", [f"no damage was stopped by: {each}" for each in _STOPPERS if not total[each]])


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
