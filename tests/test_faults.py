"""The kinds of fault that faults/run.py has found."""

import signal

import psutil
from sqlalchemy import NullPool, create_engine, text

from dreamd.checks.rewrites import damage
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


def test_a_merge_cannot_drop_the_name_that_opens_a_sentence():
    old, other = "Ines sends the Heron invoices to Tamsin.", "Odile sends the Heron invoices to Tamsin."
    assert damage(old, other, [other], replacing=False) == ["it drops the name Ines"]
