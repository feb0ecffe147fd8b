"""mem0 in-process on pgvector, storing each turn as it is (`infer=False`), so without a chat model."""

import os
from importlib.metadata import version
from pathlib import Path

from environments import EMBEDDER
from job import PLACES, Job, read_jsonl, spoken
from mem0 import Memory


def main(job: Job) -> None:
    store = {"connection_string": os.environ["DATABASE_URL"], "collection_name": "turns", "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "pgvector", "config": store},
            "embedder": {"provider": "huggingface", "config": {"model": EMBEDDER, "embedding_dims": 384}},
            "llm": {"provider": "openai", "config": {"model": "none"}},
        }
    )

    def add(path: Path) -> None:
        # One call a turn: a call has one set of metadata, and mem0 embeds a list's turns one by one anyway.
        for turn in read_jsonl(path):
            metadata = {"turn": turn["id"], "created_at": turn["time"]}
            memory.add(spoken(turn), user_id=turn["scope"], infer=False, metadata=metadata)

    def search(scope: str, question: str) -> list[str]:
        results = memory.search(question, filters={"user_id": scope}, top_k=PLACES)["results"]
        return [result["metadata"]["turn"] for result in results]

    job.finish({"version": version("mem0ai")} | job.time_ingest(add, search) | job.time_searches(search))


if __name__ == "__main__":
    main(Job.given())
