"""Runs dreamd in-process, through the API that its commands use."""

import os
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from time import perf_counter

from job import PLACES, Job, Json, by_day, read_jsonl, write_jsonl

from dreamd import __version__
from dreamd.api.admin import Admin
from dreamd.cli.invocation import Invocation, given_sources
from dreamd.config.schema import Chat

# The first is the default for an endpoint, and the second for a coding agent.
_WINDOWS = (8192, 100_000)


def measure_search(job: Job) -> list[Json]:
    """Searches with the default settings: once after ingest alone, and again after a dream."""
    with Invocation(Path("dreamd"), None, datetime.fromisoformat(job.now)).admin(writes=True) as admin:
        client = admin.client()

        def add(path: Path) -> None:
            _ingest(admin, path)
            admin.embed()

        def search(scope: str, question: str) -> list[str]:
            results = replace(client, scope=scope).recall(question, limit=PLACES, peek=True)
            return [source.message for result in results for source in result.sources]

        alone = job.time_ingest(add, search) | job.time_searches(search)
        start = perf_counter()
        for scope in admin.scopes():
            _dream(admin, scope)
        dreamed = {"dream_seconds": perf_counter() - start} | job.time_searches(search)
    return [{"variant": "search alone"} | alone, {"variant": "after a dream"} | dreamed]


def measure_cost(job: Job) -> list[Json]:
    """Dreams each day's sessions at 03:00 on the next, once for each size of the model's window."""
    cli, measured = Invocation(Path("dreamd"), None, None), []
    with cli.admin(writes=True) as admin:
        for window in _WINDOWS:
            model, scopes = f"window-{window}", set()
            chat = Chat(base_url=os.environ["OPENAI_BASE_URL"], model=model, context_tokens=window)
            settings = cli.settings.model_copy(update={"chat": chat})
            for number, turns in enumerate(by_day(read_jsonl(Path(job.messages)))):
                # The first part of a scope is a person, so the two passes share nothing.
                scopes.add(scope := f"{model}-{turns[0]['scope']}")
                morning = date.fromisoformat(turns[0]["time"][:10]) + timedelta(days=1)
                night = Admin(replace(admin.app, settings=settings, now=datetime.combine(morning, time(3), UTC)))
                day = write_jsonl(Path(f"{model}-{number}.jsonl"), (turn | {"scope": scope} for turn in turns))
                _ingest(night, day)
                _dream(night, scope)
            held = sum(len(admin.client().within(scope).memories(everything=True)) for scope in scopes)
            measured.append({"variant": f"nightly, window of {window:,} tokens", "model": model, "memories": held})
    return measured


def _ingest(admin: Admin, path: Path) -> None:
    intake = admin.ingest(given_sources([path], None))
    if intake.failures or intake.skipped:
        raise RuntimeError(f"not everything was read: {intake.failures or intake.problems}")


def _dream(admin: Admin, scope: str) -> None:
    if (run := admin.dream(scope).run).outcome in ("failed", "partial"):
        raise RuntimeError(f"the dream over {scope}: {run.outcome}: {run.reason}")


if __name__ == "__main__":
    given = Job.given()
    measure = measure_search if given.task == "search" else measure_cost
    given.finish(*({"version": __version__} | each for each in measure(given)))
