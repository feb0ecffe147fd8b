"""Memory is published first, and the messages are embedded behind it."""

import json

import pytest

from dreamd.api import connect
from dreamd.recall import vectors
from harness import said

WAITING = "SELECT text FROM passages WHERE embedding IS NULL ORDER BY text"
REFUSED = 401, {}


def replies(*days):
    return [said(day, f"A reply of {day}.", role="assistant") for day in days]


def holds_a_reply(texts):
    return any("A reply" in text for text in texts)


def test_every_scope_is_published_before_any_message_is_embedded(dreamd, endpoint):
    def look(texts):
        if holds_a_reply(texts):
            seen.append([rule in dreamd.file("MEMORY.md", scope) for scope, rule in rules.items()])

    dreamd.configure(endpoint.config())
    endpoint.fault, seen, rules = look, [], {"ana": "Never row alone.", "me/shop": "Never squash commits."}
    talk = [said("03-02", rule, scope=scope) for scope, rule in rules.items()]
    talk += [said("03-02", f"A reply, number {number}.", role="assistant", scope="ana") for number in range(50)]
    told = dreamd.run("dream", dreamd.transcript(*talk)).stderr
    assert seen[0] == [True, True]
    assert ("Memory is ready. Embedding 52 passages" in told, "index is complete" in told) == (True, True)
    assert (dreamd.sql(WAITING), dreamd.json("status")["unembedded"]) == ([], 0)


def test_a_failing_embedder_leaves_the_dream_done_and_the_oldest_waiting(dreamd, endpoint, monkeypatch):
    monkeypatch.setattr(vectors, "_BATCH", 1)
    monkeypatch.setattr(vectors, "_ROUND", 2)
    dreamd.configure(endpoint.config())
    endpoint.fault = lambda texts: REFUSED if "A reply of 03-02." in texts else None
    path = dreamd.transcript(*replies("03-04", "03-01", "03-03", "03-02"), said("03-05", "Never row alone."))
    done = dreamd.run("dream", path, "--json", exits=1)
    assert [run["outcome"] for run in json.loads(done.stdout)] == ["dreamed"]
    assert "Memory is ready. The search index is incomplete" in done.stderr
    assert "Never row alone." in dreamd.file("MEMORY.md")
    assert (dreamd.home / "memory/me/.last-dream").exists()
    assert dreamd.sql(WAITING) == [("A reply of 03-01.",), ("A reply of 03-02.",)]
    assert "2 passages to embed" in dreamd.run("status").stdout

    endpoint.fault = lambda _: None
    endpoint.requests.clear()
    dreamd.dream()
    assert [texts for _, texts in endpoint.requests] == [["A reply of 03-02."], ["A reply of 03-01."]]


def test_an_interrupt_while_embedding_says_what_is_left_and_fails_nothing(dreamd, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(vectors.passages, "unembedded_among", interrupt)
    told = dreamd.run("dream", dreamd.transcript(said("03-05", "Never row alone."), *replies("03-05"))).stderr
    assert "Memory is ready. Embedding was interrupted. Recall finds 2 passages by words alone" in told
    assert [run["outcome"] for run in dreamd.json("runs")] == ["dreamed"]


def test_a_dream_from_python_completes_the_index(dreamd, ingest_only):
    ingest_only(*replies("03-01"))
    with connect(dreamd.home, scope="me") as client:
        client.dream()
    assert dreamd.sql(WAITING) == []


def test_a_dry_run_embeds_no_message(dreamd, endpoint):
    dreamd.configure(endpoint.config())
    shown = dreamd.run("dream", dreamd.transcript(said("03-05", "Never row alone."), *replies("03-05")), "--dry-run")
    assert "Never row alone." in shown.stdout
    assert not any(holds_a_reply(texts) for _, texts in endpoint.requests)


@pytest.mark.parametrize("waiting", ["boiler is", "boiler man", "e"])
def test_the_best_match_comes_first_with_or_without_its_vector(dreamd, waiting):
    talk = ["The code for the boiler is on the fridge.", "The boiler man comes on Friday.", "The heating is loud."]
    dreamd.run("ingest", dreamd.transcript(*(said(f"03-0{day}", text) for day, text in enumerate(talk, 1))))
    dreamd.sql(f"UPDATE passages SET embedding = NULL WHERE strpos(text, '{waiting}') > 0")
    assert [each["text"] for each in dreamd.json("recall", "what is the boiler code?")[:2]] == talk[:2]
