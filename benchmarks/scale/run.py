"""How dreamd's speed holds up as a store grows. Each figure is a ratio of times from this one run, or a page's time.

python benchmarks/scale/run.py [first-dream] [night] [recall] [pages] [hooks] [--work FOLDER]

Filling the large store takes a quarter of an hour; --work keeps it for the next run.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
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
from dreamd.store.records import is_searchable
from dreamd.store.tables import binary_indexes
from dreamd.text.words import passages_of

SMALL, LARGE, NIGHTS, QUESTIONS, MEMORIES = 10_000, 100_000, 3, 200, 10_000


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_dream(work: Path) -> None:
    for shape in ("agent", "people"):
        shutil.rmtree(home := work / f"first-{shape}", ignore_errors=True)
        texts = [str(talk.message(number, shape)["text"]) for number in range(SMALL)]
        (embedder := LocalEmbedder()).embed(["loaded"])
        alone = seconds(partial(embedder.embed, texts))
        dream = stores.dream(stores.new_home(home), range(SMALL), shape)
        print(f"First dream, {shape}: {dream:.0f} s, embedding alone {alone:.0f} s: {dream / alone:.2f}")


def first_dream_of(paths: list[Path], work: Path) -> None:
    shutil.rmtree(home := work / "first-given", ignore_errors=True)
    said = json.loads(stores.dreamd(stores.new_home(home), "read", *paths, "--json"))
    texts = [part for each in said if is_searchable(each["origin"], each["kind"]) for part in passages_of(each["text"])]
    (embedder := LocalEmbedder()).embed(["loaded"])
    alone, dream = seconds(partial(embedder.embed, texts)), seconds(partial(stores.dreamd, home, "dream", *paths))
    print(f"First dream, {len(said):,} messages: {dream:.0f} s, embedding alone {alone:.0f} s: {dream / alone:.2f}")


def night(work: Path) -> None:
    times: dict[Path, list[float]] = {home: [] for home in _both(work)}
    for _ in range(NIGHTS):
        for home, taken in times.items():
            start = stores.held(home)
            taken.append(stores.dream(home, range(start, start + 20 * talk.A_SESSION)))
    small, large = map(statistics.median, times.values())
    print(f"A night of 20 sessions: {small:.1f} s, then {large:.1f} s: {large / small:.2f}")


def recall(work: Path) -> None:
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(home, scope="me")) for home in _both(work)]
        asked = talk.questions(QUESTIONS + 10)
        times = [[seconds(partial(client.recall, each, peek=True)) for client in clients] for each in asked][10:]
        small, large = (1000 * statistics.quantiles(column, n=20)[-1] for column in zip(*times, strict=True))
        print(f"Recall p95: {small:.0f} ms, then {large:.0f} ms: {large / small:.2f}")
        for client in clients:
            print(
                f"  Of an exact search's first ten, {client.home.path.name} finds {_agreement(client, asked[:50]):.0%}"
            )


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
    argv = [sys.executable, "-m", "dreamd", "--home", str(home), "web", "--no-open"]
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
    parts = {"first-dream": first_dream, "night": night, "recall": recall, "pages": pages, "hooks": hooks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--work", type=Path)
    parser.add_argument("--transcripts", type=Path, nargs="+", help="only time a first dream over these")
    given = parser.parse_args()
    if unknown := set(given.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        if given.transcripts:
            first_dream_of(given.transcripts, Path(scratch))
            return
        for name in given.parts or parts:
            parts[name](given.work or Path(scratch))


if __name__ == "__main__":
    main()
