"""The kinds of fault that faults/run.py has found."""

import signal

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, text

from dreamd.skeptic.rewrites import damage
from dreamd.skeptic.support import doubt_about_support
from dreamd.store import embedded
from dreamd.store.embedded import EmbeddedServer
from harness import wait_for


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
