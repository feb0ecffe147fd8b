"""How dreamd's speed holds up as a store grows. Each figure is a ratio of times from this one run, or a page's time.

python benchmarks/scale/run.py [PART...] [--work FOLDER] [--transcripts PATH...] [--megabytes N]

first-dream  The time until memory is published, with no chat model and no database yet, against the time that the same
             command then takes to embed. It reads --transcripts, or else 20 MB of generated coding sessions.
memory       Peak memory of a first dream over 20 MB and over 1 GB of generated coding sessions, through publishing and
             30 seconds of embedding. Then the time of recall, while the rest waits for its vectors.
night        A night of 20 sessions on stores of 10,000 and 100,000 messages, each with the memories dreamed from them.
recall       Recall on the same two stores.
pages, hooks The web pages with 10,000 memories, and the quick commands.

To spare an hour, the messages that fill those stores get sums of word vectors, and only their memories and the measured
nights the model's own. Filling still takes minutes; --work keeps the stores for the next run.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import stores
import talk
from sqlalchemy import delete

from dreamd.api import Client, connect
from dreamd.models.embedder import LocalEmbedder
from dreamd.store.tables import binary_indexes

SMALL, LARGE, NIGHTS, QUESTIONS, MEMORIES = 10_000, 100_000, 3, 200, 10_000
FEW_MEGABYTES, MANY_MEGABYTES, EMBEDDING_SECONDS = 20, 1000, 30


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_dream(work: Path, transcripts: list[Path] | None) -> None:
    LocalEmbedder().embed(["dreamd"])  # The model's download is not part of the figure.
    paths = transcripts or [_coding_sessions(work, FEW_MEGABYTES)]
    dream = stores.watch_dream(stores.new_home(work / "first"), "dream", *paths)
    times = f"MEMORY.md after {dream.ready:.1f} s, then {dream.embedding:.1f} s of embedding"
    print(f"First dream: {times}: {dream.ready / dream.embedding:.2f}")


def memory(work: Path, megabytes: int) -> None:
    dreams, homes = [], []
    for size in (FEW_MEGABYTES, megabytes):
        homes.append(home := stores.new_home(work / f"first-{size}"))
        sessions = _coding_sessions(work, size)
        dreams.append(dream := stores.watch_dream(home, "dream", sessions, most_embedding=EMBEDDING_SECONDS))
        waiting = json.loads(stores.dreamd(home, "status", "--json"))["unembedded"]
        print(
            f"{size:,} MB: MEMORY.md after {dream.ready:.0f} s; {waiting:,} passages left after {dream.embedding:.0f} s"
            f" of embedding; peak {dream.peak / 2**20:.0f} MiB, and in Postgres {dream.postgres_peak / 2**20:.0f} MiB"
        )
    print(f"Peak memory from {FEW_MEGABYTES} MB to {megabytes:,} MB: {dreams[1].peak / dreams[0].peak:.2f}")
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(home, scope="me/shop")) for home in homes]
        print(f"Recall p95 with those passages waiting: {_recall_times(clients)}")


def _coding_sessions(work: Path, megabytes: int) -> Path:
    folder = work / f"sessions-{megabytes}"
    return folder if folder.exists() else talk.write_coding_sessions(folder, megabytes)


def night(work: Path) -> None:
    dreams: dict[Path, list[stores.Dream]] = {home: [] for home in _both(work)}
    for _ in range(NIGHTS):
        for home, nights in dreams.items():
            start = stores.held(home)
            nights.append(stores.night(home, range(start, start + 20 * talk.A_SESSION)))
    for title, times in (
        ("until MEMORY.md", [[each.ready for each in nights] for nights in dreams.values()]),
        ("with embedding", [[each.ready + each.embedding for each in nights] for nights in dreams.values()]),
    ):
        small, large = map(statistics.median, times)
        print(f"A night of 20 sessions, {title}: {small:.1f} s, then {large:.1f} s: {large / small:.2f}")


def recall(work: Path) -> None:
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(home, scope="me")) for home in _both(work)]
        print(f"Recall p95: {_recall_times(clients)}")
        for client in clients:
            agreement = _agreement(client, talk.questions(50))
            print(f"  Of an exact search's first ten, {client.home.path.name} finds {agreement:.0%}")


def _recall_times(clients: list[Client]) -> str:
    asked = talk.questions(QUESTIONS + 10)
    times = [[seconds(partial(client.recall, each, peek=True)) for client in clients] for each in asked][10:]
    small, large = (1000 * statistics.quantiles(column, n=20)[-1] for column in zip(*times, strict=True))
    return f"{small:.0f} ms, then {large:.0f} ms: {large / small:.2f}"


def _agreement(client: Client, asked: list[str]) -> float:
    def results(searcher: Client) -> set[tuple[str, str]]:
        return {(each, result.text) for each in asked for result in searcher.recall(each, peek=True)}

    with client.store.dry_run() as store:
        with store.transaction() as connection:
            connection.execute(delete(binary_indexes))
        exact = results(Client(store, client.settings, client.home, client.scope))
    return len(exact & results(client)) / len(exact)


def pages(work: Path) -> None:
    home = stores.filled(work / "memories", MEMORIES, "requests")
    while True:  # some requests repeat others
        with connect(home, scope="me") as memory:
            found, runs = memory.memories(everything=True), memory.runs()
        if len(found) >= MEMORIES:
            break
        stores.filled(home, stores.held(home) + 1000, "requests")
    one = max(found, key=lambda each: len(each.related)).id
    paths = ["/", "/runs", f"/runs/{runs[0].id}", "/memories", "/memories?page=200", "/memories?q=tests", "/inbox"]
    paths += [
        "/memories?q=hayfever",
        f"/memories/{one}",
        "/graph",
        f"/graph?around={one}",
        "/graph?name=tests",
        "/health",
    ]
    argv = stores.command(home, "web", "--no-open")
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as web:
        try:
            assert web.stdout
            link, browser = (
                web.stdout.readline().strip(),
                urllib.request.build_opener(urllib.request.HTTPCookieProcessor),
            )
            browser.open(link).read()
            time.sleep(3)  # as a person reads the first page
            print(f"Pages with {len(found):,} memories: the first time, and the median of five more")
            for path in paths:
                address = link.partition("/sign-in")[0] + path
                first, *rest = (1000 * seconds(lambda: browser.open(address).read()) for _ in range(6))  # noqa: B023
                print(f"  {path:32}{first:5.0f} ms{statistics.median(rest):5.0f} ms")
        finally:
            web.terminate()


def hooks(work: Path) -> None:
    home = stores.filled(work / "small", SMALL)
    for arguments in (["--help"], ["context"], ["context", "--json"]):
        times = [seconds(partial(stores.dreamd, home, *arguments)) for _ in range(9)]
        print(f"dreamd {' '.join(arguments)}: {statistics.median(times):.2f} s")


def _both(work: Path) -> list[Path]:
    return [stores.filled(work / "small", SMALL), stores.filled(work / "large", LARGE)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--transcripts", type=Path, nargs="+", help="for first-dream, which is then the default part")
    parser.add_argument("--megabytes", type=int, default=MANY_MEGABYTES, help="the larger size for memory")
    given = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {
        "first-dream": partial(first_dream, transcripts=given.transcripts),
        "memory": partial(memory, megabytes=given.megabytes),
        "night": night,
        "recall": recall,
        "pages": pages,
        "hooks": hooks,
    }
    if unknown := set(given.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.parts or (["first-dream"] if given.transcripts else parts):
            parts[name](given.work or Path(scratch))


if __name__ == "__main__":
    main()
