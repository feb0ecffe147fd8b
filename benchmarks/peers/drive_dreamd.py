"""dreamd in-process, with its default settings: once after ingest alone, and again after a dream."""

from datetime import datetime
from pathlib import Path
from time import perf_counter

from job import PLACES, Job

from dreamd import __version__
from dreamd.app import App
from dreamd.cli.invocation import Invocation, given_sources
from dreamd.dream.run import run_dream
from dreamd.intake.ingest import ingest
from dreamd.models.embedder import embedder_for
from dreamd.recall.search import Query, recall
from dreamd.recall.vectors import fill_vectors
from dreamd.store.scopes import known_scopes


def main(job: Job) -> None:
    cli = Invocation(Path("dreamd"), None, datetime.fromisoformat(job.now))
    embedder = embedder_for(cli.settings.embedding)
    with cli.open_store(writes=True) as store:

        def add(path: Path) -> None:
            intake = ingest(store, given_sources([path], None), cli.settings, cli.home, cli.now)
            if intake.failures or intake.skipped:
                raise RuntimeError(f"not everything was read: {intake.failures or intake.problems}")
            fill_vectors(store, embedder)

        def search(scope: str, question: str) -> list[str]:
            results = recall(store, embedder, cli.settings, Query(question, scope, PLACES), cli.now)
            return [source.given_id for result in results for source in result.sources]

        alone = job.time_ingest(add, search) | job.time_searches(search)

        with store.transaction() as connection:
            scopes = known_scopes(connection)
        night = App(store, cli.settings, cli.home, cli.now)
        start = perf_counter()
        for scope in scopes:
            if (run := run_dream(night, scope)).outcome in ("failed", "partial"):
                raise RuntimeError(f"the dream over {scope}: {run.outcome}: {run.reason}")
        dreamed = {"dream_seconds": perf_counter() - start} | job.time_searches(search)

    job.finish(
        {"variant": "search alone", "version": __version__} | alone,
        {"variant": "after a dream", "version": __version__} | dreamed,
    )


if __name__ == "__main__":
    main(Job.given())
