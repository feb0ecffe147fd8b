"""The kinds of fault that faults/run.py has found."""

import json
import signal

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, text

from dreamd.checks.retiring import doubt_about_replacing
from dreamd.checks.rewrites import damage
from dreamd.checks.support import doubt_about_support
from dreamd.store import embedded
from dreamd.store.embedded import EmbeddedServer
from harness import completion, said, wait_for


def ask(server, statement):
    with create_engine(server.url(), poolclass=NullPool).connect() as connection:
        return connection.scalar(text(statement))


def test_the_server_is_waited_for_after_a_crash_and_killed_if_it_never_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "_STOP_SECONDS", 0.2)
    with EmbeddedServer(tmp_path) as server:
        checkpointer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
        psutil.Process(ask(server, checkpointer)).kill()
        wait_for(lambda: "terminating any other" in (tmp_path / "server.log").read_text(), "the crash to be noticed")
        stuck = psutil.Process(ask(server, checkpointer))
        stuck.suspend()
        postmaster = stuck.parent()
        postmaster.send_signal(signal.SIGINT)
        wait_for(lambda: "stopping" in (tmp_path / "data/postmaster.pid").read_text(), "it to begin stopping")
        assert psutil.Process(ask(server, checkpointer)).ppid() != postmaster.pid


@pytest.mark.parametrize(
    ("message", "claim", "stands"),
    [
        ("The Heron backups never leave Malmo.", "The Heron backups leave Malmo.", False),
        ("Our staging database doesn't use TLS.", "Our staging database uses TLS.", False),
        ("The Heron backups never leave Malmo.", "The Heron backups do not leave Malmo.", True),
        ("For installs use pnpm, not npm.", "For installs use pnpm instead of npm.", True),
        ("We don't use Docker, we use Podman.", "We use Podman.", True),
    ],
)
def test_a_claim_cannot_drop_a_negation_that_covers_few_of_its_words(message, claim, stands):
    assert doubt_about_support(claim, message, message, "") == (None if stands else "it flips a negation")


@pytest.mark.parametrize(
    ("message", "stands"),
    [
        ("Why do you keep saying Rafa lives in Porto?", False),
        ("What makes you think that Rafa lives in Porto?", False),
        ("You said Rafa lives in Porto, but he left.", False),
        ("Is it true that Rafa lives in Porto?", False),
        ("As you said, Rafa lives in Porto.", True),
        ("You said Lisbon, but Rafa lives in Porto.", True),
        ("Can you find a courier, since Rafa lives in Porto?", True),
    ],
)
def test_words_put_in_anothers_mouth_are_not_the_speakers_claim(message, stands):
    assert (doubt_about_support("Rafa lives in Porto.", "Rafa lives in Porto", message, "") is None) == stands


def test_a_merge_cannot_drop_the_name_that_opens_a_sentence():
    old, other = "Ines sends the Heron invoices to Tamsin.", "Odile sends the Heron invoices to Tamsin."
    assert damage(old, other, [other], replacing=False) == ["it drops the name Ines"]


@pytest.mark.parametrize(
    ("older", "newer", "passes"),
    [
        ("Ines sends the Heron invoices to Tamsin.", "Ines sends the Egret invoices to Rafa now.", False),
        ("The Heron backups never leave Malmo.", "The Egret backups never leave Malmo now.", False),
        ("The Heron backups never leave Malmo.", "The Heron database listens on port 7540 now.", False),
        ("Bram reviews the Heron releases for Odile.", "Odile reviews the Egret releases for Bram.", False),
        ("I like green tea.", "I like black coffee.", False),
        ("Our cache is Memcached.", "We replaced the Memcached cache with Redis.", True),
        ("Ana lives in Turku.", "Ana moved to Oslo.", True),
        ("The retro is on Friday at 9.", "The retro is on Monday at 10 now.", True),
        ("Halvard reviews the Garumir releases for Kenji.", "Halvard reviews the Holuvik releases for Kenji.", False),
    ],
)
def test_a_model_retires_a_memory_only_where_the_words_show_a_change(older, newer, passes):
    assert (doubt_about_replacing(older, newer, newer) is None) == passes


@pytest.mark.parametrize(("verdict", "outcome"), [("replaces", "held for `dreamd inbox`"), ("amends", "refused")])
def test_a_model_cannot_put_a_neighbour_in_a_memorys_place(dreamd, endpoint, verdict, outcome):
    # The last could be news of either of the others.
    facts = ["Ines sends the Heron invoices to Tamsin.", "Ines sends the Egret invoices to Rafa."]
    facts += ["Ines has switched, and the Egret invoices are sent to Tamsin."]

    def answer(request):
        shown = request["messages"][1]["content"]
        claims = [{"message": 1, "quote": each, "text": each, "kind": "fact", "confidence": "high"} for each in facts]
        reply = {name: [] for name in ("themes", "entities", "insights", "sentences")}
        reply["claims"] = [claim for claim in claims if claim["text"] in shown]
        lines = map(json.loads, shown.splitlines())
        reply["verdicts"] = [{"pair": line[0], "verdict": verdict, "text": line[-1]} for line in lines]
        return completion(json.dumps(reply))

    endpoint.chat = answer
    dreamd.configure(f'[chat]\nbase_url = "http://127.0.0.1:{endpoint.server_port}/v1"\nmodel = "small"')
    (run,) = dreamd.dream(*[said(f"03-0{day}", fact) for day, fact in enumerate(facts, 1)])
    assert (dreamd.texts(), outcome in run["reason"]) == (facts, True)
