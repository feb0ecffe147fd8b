"""Search in a scope that is large enough for a binary index, with the thresholds lowered."""

import pytest

from dreamd.models.embedder import local_embedder
from dreamd.recall import vectors
from dreamd.store import binary_index
from harness import ROOT, said

ASKED = ["where does the boiler code live?", "Quillfeather", "who signs off refunds in March 2026?", "tests"]


@pytest.fixture
def large(dreamd, monkeypatch):
    for name, value in {"LARGE": 100, "_MOST_UNINDEXED": 3, "COMMON": 4, "_BY_BITS": 2, "_BY_NUMBERS": 1}.items():
        monkeypatch.setattr(binary_index, name, value)
    lines = (ROOT / "benchmarks/sentences.tsv").read_text().splitlines()[:300]
    talk = [
        said(f"02-{1 + place // 20:02}", line.split("\t")[1][:80], role="assistant") for place, line in enumerate(lines)
    ]
    talk += [
        said("03-02", "The code for the boiler is on the fridge.", role="assistant"),
        said("03-03", "Odile approves all refunds.", role="assistant"),
        said("03-04", "Remember that Quillfeather is my clinic."),
    ]
    dreamd.run("dream", dreamd.transcript(*talk), "--scope", "me/shop")
    assert dreamd.sql("SELECT scope, common ? 'test' FROM binary_indexes") == [("me/shop", True)]
    return dreamd


def first(dreamd, query, *options):
    return dreamd.json("recall", query, "--peek", "--scope", "me/shop", *options)[0]["text"]


def test_a_binary_index_finds_what_an_exact_search_does_and_what_came_after_it(large):
    indexed = [first(large, query) for query in ASKED[:3]]
    assert "test" in first(large, ASKED[3]).lower()
    assert "boiler" not in first(large, ASKED[0], "--as-of", "2026-03-01")
    large.run("ingest", large.transcript(said("03-09", "A heron nests on the roof.", scope="me/shop")))
    large.run("remember", "I keep bees.")
    assert ("heron" in first(large, "birds overhead"), "bees" in first(large, "honey insects")) == (True, True)
    large.sql("DELETE FROM binary_indexes")
    assert indexed == [first(large, query) for query in ASKED[:3]]
    assert ["fridge" in indexed[0], "clinic" in indexed[1], "Odile" in indexed[2]] == [True] * 3

    large.dream()
    assert (len(large.sql("SELECT 1 FROM binary_indexes")), '"binary_indexes"' in large.run("export").stdout) == (
        1,
        False,
    )
    large.run("forget", large.json("list", "--scope", "me/shop")[0]["id"], "--purge", "--yes")
    assert large.sql("SELECT 1 FROM binary_indexes") == []


def test_an_index_covers_what_waits_for_a_vector_and_takes_it_in_later(dreamd, store, ingest_only, monkeypatch):
    for name, value in {"LARGE": 8, "COMMON": 4, "_FOUND_BY_COMMON_WORDS": 2}.items():
        monkeypatch.setattr(binary_index, name, value)
    monkeypatch.setattr(vectors, "_BATCH", 9)
    talk = [f"The {subject} of step {step} is slow." for subject in ("build", "cache") for step in range(8)]
    talk += ["The build has a cache.", "A heron nests on the roof."]
    days = [*range(3, 19), 2, 1]
    ingest_only(*(said(f"03-{day:02}", text, scope="me/shop") for day, text in zip(days, talk, strict=True)))
    covered = "SELECT through = (SELECT max(id) FROM passages), unembedded FROM binary_indexes"

    binary_index.update_indexes(store, "me")
    assert (dreamd.sql(covered), first(dreamd, "heron")) == ([(True, 18)], talk[-1])
    vectors.fill_vectors(store, local_embedder(), seconds=0)
    assert dreamd.sql(covered) == [(True, 9)]
    # Both words are common, and no vector can find the only passage that has both.
    assert first(dreamd, "build cache") == first(dreamd, "build cache", "--as-of", "2026-03-05") == talk[-2]
    vectors.fill_vectors(store, local_embedder())
    assert (dreamd.sql(covered), first(dreamd, "which bird lives upstairs?")) == ([(True, 0)], talk[-1])


def test_what_was_embedded_before_an_interrupt_is_in_the_index(dreamd, store, ingest_only, monkeypatch):
    def embed_once(*arguments, **options):
        monkeypatch.setattr(vectors, "_embed", interrupt)
        embed(*arguments, **options)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    embed = vectors._embed
    monkeypatch.setattr(binary_index, "LARGE", 4)
    monkeypatch.setattr(vectors, "_BATCH", 2)
    monkeypatch.setattr(vectors, "_embed", embed_once)
    talk = [*(f"Step {step} is slow." for step in range(5)), "A heron nests on the roof."]
    ingest_only(*(said(f"03-0{day}", text, scope="me/shop") for day, text in enumerate(talk, 1)))
    with pytest.raises(KeyboardInterrupt):
        vectors.fill_vectors(store, local_embedder())
    assert first(dreamd, "birds overhead") == talk[-1]
