"""Runs Hindsight's server over loopback, without a chat model, and with ms-marco-MiniLM as its reranker."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import httpx
from children import Launcher, free_port, unwind_on_sigterm
from environments import EMBEDDER, RERANKER
from job import Job, Json, read_jsonl, spoken


@contextmanager
def serve() -> Iterator[httpx.Client]:
    port = free_port()
    settings = {
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "DATABASE_URL": os.environ["DATABASE_URL"],
        "LLM_PROVIDER": "none",
        "LLM_BASE_URL": os.environ["OPENAI_BASE_URL"],
        "EMBEDDINGS_LOCAL_MODEL": EMBEDDER,
        "RERANKER_LOCAL_MODEL": RERANKER,
        "RERANKER_LOCAL_BUCKET_BATCHING": "true",
    }
    # Hindsight lets the nearest .env, here or in any folder above, override its settings.
    Path(".env").touch()
    launcher = Launcher(Path.cwd(), Path("server.log").absolute(), dict(os.environ))
    launcher = launcher.setting(**{f"HINDSIGHT_API_{name}": value for name, value in settings.items()})
    with (
        # Killed outright: its data is thrown away, and it must be gone before this process is.
        launcher.start(Path(sys.executable).with_name("hindsight-api"), stop=signal.SIGKILL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):

        def is_ready() -> bool:
            try:
                return client.get("/health").is_success
            except httpx.TransportError:
                return False

        launcher.wait_until(is_ready, server, "Hindsight")
        yield client


def main(job: Job) -> None:
    with serve() as client:

        def post(scope: str, path: str, body: Json) -> Json:
            reply = client.post(f"/v1/default/banks/{quote(scope, safe='')}/{path}", json=body)
            if not reply.is_success:
                raise RuntimeError(f"{path} answered {reply.status_code}: {reply.text[:500]}")
            return reply.json()

        def add(path: Path) -> None:
            for (scope, _), turns in groupby(read_jsonl(path), lambda turn: (turn["scope"], turn.get("session"))):
                items = [{"content": spoken(t), "timestamp": t["time"], "document_id": t["id"]} for t in turns]
                post(scope, "memories", {"items": items, "async": False})

        def search(scope: str, question: str) -> list[str]:
            results = post(scope, "memories/recall", {"query": question, "query_timestamp": job.now})["results"]
            # Not from metadata, which some results lack although it is stored.
            return [result["document_id"] for result in results]

        measured = job.time_ingest(add, search) | job.time_searches(search)
    job.finish({"version": version("hindsight-api-slim")} | measured)


if __name__ == "__main__":
    unwind_on_sigterm()
    main(Job.given())
