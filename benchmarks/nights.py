"""Does dreaming help? Feeds a history night by night, then compares three memories at equal prompt budgets.

    python benchmarks/nights.py DATA_FOLDER [--budget TOKENS]

The folder holds messages.jsonl and questions.jsonl. A question has an `answer`, and the ids of the messages that
give it as `evidence`, or as `new` and `old` where it has changed.
"""

import argparse
import itertools
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Settings, Source
from dreamd.dream.run import run_dream
from dreamd.intake.ingest import ingest
from dreamd.logs import configure_logs
from dreamd.models.embedder import CachingEmbedder, local_embedder
from dreamd.publish.context import context_for
from dreamd.recall.search import Query, recall
from dreamd.recall.vectors import fill_vectors
from dreamd.store.database import Store, open_store
from dreamd.text.words import search_terms

SETTINGS = Settings(timezone="UTC")
EMBEDDER = CachingEmbedder(local_embedder())
Record = dict[str, Any]


class Shown(NamedTuple):
    text: str
    message_ids: set[str]


def within(budget: int, items: Iterable[Shown]) -> list[Shown]:
    items = list(items)
    spent = itertools.accumulate(len(item.text.encode()) // 4 + 1 for item in items)
    return [item for item, tokens in zip(items, spent, strict=True) if tokens <= budget]


def holds_current(shown: list[Shown], question: Record, texts: dict[str, str]) -> bool:
    """An item drawn from the evidence has at least half of the answer's words that the evidence itself has."""
    evidence = set(question.get("new") or question["evidence"])
    wanted = answer_terms(question, texts)
    found = {term for item in shown if item.message_ids & evidence for term in search_terms(item.text)}
    return 2 * len(wanted & found) >= len(wanted)


def answer_terms(question: Record, texts: dict[str, str]) -> set[str]:
    said = {term for key in question.get("new") or question["evidence"] for term in search_terms(texts.get(key, ""))}
    return (set(search_terms(str(question["answer"]))) - set(search_terms(question["question"]))) & said


def holds_stale(shown: list[Shown], question: Record) -> bool:
    """An item drawn from the outdated evidence shares two words with the question, and is not marked as outdated."""
    asked = set(search_terms(question["question"]))
    return any(
        item.message_ids & {*question.get("old", ())} and len(asked & {*search_terms(item.text)}) > 1 for item in shown
    )


def feed(store: Store, home: Home, messages: list[Record], *, dreams: bool) -> datetime:
    for day, said in itertools.groupby(messages, lambda message: message["time"][:10]):
        now = datetime.combine(datetime.fromisoformat(day) + timedelta(days=1), time(3), UTC)
        path = home.private_folder("in") / f"{messages[0]['scope']}-{day}.jsonl"
        path.write_text("".join(json.dumps(message) + "\n" for message in said), encoding="utf-8")
        ingest(store, [Source(path=path)], SETTINGS, home, now)
        if dreams and (run := run_dream(App(store, SETTINGS, home, now), messages[0]["scope"])).outcome == "failed":
            raise SystemExit(run.reason)
    fill_vectors(store, EMBEDDER)
    return now


def recalled(store: Store, question: Record, budget: int, now: datetime) -> list[Shown]:
    results = recall(store, EMBEDDER, SETTINGS, Query(question["question"], question["scope"], 30, budget), now)
    return [Shown(each.text, {source.given_id for source in each.sources}) for each in results if not each.superseded]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=int, default=1000, help="tokens for the prompt; recall gets a quarter of it")
    arguments = parser.parse_args()
    configure_logs("error", "text")
    messages, questions = (
        [
            json.loads(line)
            for line in (arguments.data / f"{name}.jsonl").read_text(encoding="utf-8").split("\n")
            if line
        ]
        for name in ("messages", "questions")
    )
    texts = {message["id"]: message["text"] for message in messages}
    questions = [question for question in questions if answer_terms(question, texts)]
    shown: dict[tuple[str, str], list[tuple[Record, list[Shown]]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        dreaming, plain = Home(Path(folder, "dreaming")), Home(Path(folder, "plain"))
        with open_store(SETTINGS.database, dreaming) as dreamed, open_store(SETTINGS.database, plain) as undreamed:
            for scope in sorted({question["scope"] for question in questions}):
                said = sorted((each for each in messages if each["scope"] == scope), key=lambda each: each["time"])
                now = feed(dreamed, dreaming, said, dreams=True)
                feed(undreamed, plain, said, dreams=False)
                with dreamed.transaction() as connection:
                    kept = context_for(connection, SETTINGS, scope).memories
                log = [Shown(each["text"], {each["id"]}) for each in said]
                prompts = {
                    "dreamd": [Shown(each.text, {source.given_id for source in each.sources}) for each in kept],
                    "No consolidation": log,
                    "Newest first": log[::-1],
                }
                for question in (each for each in questions if each["scope"] == scope):
                    for name, items in prompts.items():
                        shown["context", name].append((question, within(arguments.budget, items)))
                    budget = arguments.budget // 4
                    shown["recall", "dreamd"].append((question, recalled(dreamed, question, budget, now)))
                    shown["recall", "No consolidation"].append((question, recalled(undreamed, question, budget, now)))
                    shown["recall", "Newest first"].append((question, within(budget, log[::-1])))
    print(f"{len(questions)} questions whose answer is spelt out in their evidence\n")
    print("| Through | Memory | Current answer | A stale one | Only a stale one |\n|---|---|---|---|---|")
    for (way, name), asked in shown.items():
        found = [(holds_current(items, question, texts), holds_stale(items, question)) for question, items in asked]
        counts = [sum(column) for column in zip(*((new, old, old and not new) for new, old in found), strict=True)]
        print(f"| `{way}` | {name} | " + " | ".join(f"{count / len(found):.0%}" for count in counts) + " |")


if __name__ == "__main__":
    main()
