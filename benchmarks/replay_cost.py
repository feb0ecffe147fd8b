"""What 100 replay cases add to a night of 20 sessions, on a store of 10,000 model-written messages.

python benchmarks/replay_cost.py
"""

import json
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dreamd.app import App
from dreamd.config.home import Home
from dreamd.config.schema import Replay, Settings, Source
from dreamd.dream.run import preview_dream, run_dream, run_light
from dreamd.intake.ingest import ingest
from dreamd.logs import configure_logs
from dreamd.models.embedder import local_embedder
from dreamd.recall.vectors import fill_vectors
from dreamd.store.cases import add_case, key_words
from dreamd.store.database import open_store

STORED, TONIGHT, A_SESSION, CASES = 10_000, 400, 20, 100
START = datetime(2026, 1, 1, tzinfo=UTC)


def main() -> None:
    configure_logs("error", "text")
    lines = Path(__file__).with_name("sentences.tsv").read_text(encoding="utf-8").splitlines()
    sentences = [line.split("\t")[1] for line in lines]
    chance = random.Random(0)
    texts = chance.choices(sentences, k=STORED + TONIGHT)
    settings, now = Settings(timezone="UTC"), START + timedelta(days=20)
    with tempfile.TemporaryDirectory() as folder, open_store(settings.database, home := Home(Path(folder))) as store:

        def read(numbers: range) -> None:
            path = Path(folder, f"{numbers.start}.jsonl")
            lines = (
                {"session": number // A_SESSION, "id": number, "time": (START + timedelta(minutes=number)).isoformat()}
                | {"role": "user" if number % 2 else "assistant", "text": texts[number]}
                for number in numbers
            )
            path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
            ingest(store, [Source(path=path)], settings, home, now)
            fill_vectors(store, local_embedder())

        read(range(STORED))
        print("First dream:", run_dream(App(store, settings, home, now), "me").reason)
        with store.transaction() as connection:
            for text in chance.sample([text for text in texts[1:STORED:2] if len(key_words(text)) > 3], CASES):
                add_case(connection, "me", "user", text.rpartition(" ")[0], key_words(text)[-1:], [], now)
        read(range(STORED, STORED + TONIGHT))
        run_light(App(store, settings, home, now), "me")
        for cases in (0, 0, CASES):  # the first warms the caches
            chosen = settings.model_copy(update={"replay": Replay(most_cases=cases)})
            started = time.monotonic()
            with store.dry_run() as dry_run:
                run, _ = preview_dream(App(dry_run, chosen, home, now), "me", store)
            print(f"{cases} cases: {time.monotonic() - started:.1f} s; {run.reason}; {run.replay}")


if __name__ == "__main__":
    main()
