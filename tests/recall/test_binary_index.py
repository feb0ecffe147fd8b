"""Search in a scope that is large enough for a binary index, with the thresholds lowered."""

import pytest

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
    assert ("heron" in first(large, "which bird lives upstairs?"), "bees" in first(large, "honey insects")) == (
        True,
        True,
    )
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
