"""Runs mem0 in-process, on pgvector."""

import os
from importlib.metadata import version
from pathlib import Path

from environments import EMBEDDER
from job import PLACES, Job, Json, by_day, grouped, read_jsonl, spoken
from mem0 import Memory


def measure_search(job: Job) -> list[Json]:
    """Stores each turn as it is (`infer=False`), so without a chat model."""
    memory = _memory("turns")

    def add(path: Path) -> None:
        # One call a turn: a call has one set of metadata, and mem0 embeds a list's turns one by one anyway.
        for turn in read_jsonl(path):
            metadata = {"turn": turn["id"], "created_at": turn["time"]}
            memory.add(spoken(turn), user_id=turn["scope"], infer=False, metadata=metadata)

    def search(scope: str, question: str) -> list[str]:
        results = memory.search(question, filters={"user_id": scope}, top_k=PLACES)["results"]
        return [result["metadata"]["turn"] for result in results]

    return [job.time_ingest(add, search) | job.time_searches(search)]


def measure_cost(job: Job) -> list[Json]:
    """Extracts after each exchange, as mem0's README does, and then in the larger batches that `add` also takes."""
    turns, measured = read_jsonl(Path(job.messages)), []
    sessions = grouped(turns, lambda turn: turn["session"])
    exchanges = [exchange for session in sessions for exchange in _exchanges(session)]
    for unit, batches in (("exchange", exchanges), ("session", sessions), ("day", by_day(turns))):
        memory, held = _memory(unit), 0
        for batch in batches:
            messages = [{"role": turn["role"], "content": spoken(turn)} for turn in batch]
            # mem0 keeps each user's last messages outside the collection, so each pass has users of its own.
            held += len(memory.add(messages, user_id=f"{unit}-{batch[0]['scope']}")["results"])
        measured.append({"variant": f"added after each {unit}", "model": unit, "memories": held})
    return measured


def _exchanges(session: list[Json]) -> list[list[Json]]:
    """Cuts a session wherever the person speaks after a reply."""
    exchanges = [session[:1]]
    for turn in session[1:]:
        if (exchanges[-1][-1]["role"], turn["role"]) == ("assistant", "user"):
            exchanges.append([])
        exchanges[-1].append(turn)
    return exchanges


def _memory(name: str) -> Memory:
    store = {"connection_string": os.environ["DATABASE_URL"], "collection_name": name, "embedding_model_dims": 384}
    return Memory.from_config(
        {
            "vector_store": {"provider": "pgvector", "config": store},
            "embedder": {"provider": "huggingface", "config": {"model": EMBEDDER, "embedding_dims": 384}},
            "llm": {"provider": "openai", "config": {"model": name}},
        }
    )


if __name__ == "__main__":
    given = Job.given()
    measure = measure_search if given.task == "search" else measure_cost
    given.finish(*({"version": version("mem0ai")} | each for each in measure(given)))
