import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from datetime import datetime
from signal import SIG_DFL, SIGHUP, SIGKILL, SIGTERM, signal

import psutil
import pytest

from dreamd.dream import deep
from dreamd.store import locks as lease
from harness import EXECUTABLE, said, wait_for


def sessions(count, day="06-01", **fields):
    return [said(day, f"question {number}", session=f"{day}-{number}", **fields) for number in range(count)]


def if_due(dreamd, now, *messages, **options):
    dreamd.now = f"2026-{now}:00Z"
    (run,) = dreamd.json("dream", *([dreamd.transcript(*messages)] if messages else []), "--if-due", **options)
    return run["reason"] if run["outcome"] == "skipped" else run["outcome"]


def stamp(dreamd):
    return (dreamd.home / "memory/me/.last-dream").stat().st_mtime


@pytest.fixture
def dreamed(dreamd):
    dreamd.dream(said("05-30", "Remember that I row."), on="06-01")
    assert stamp(dreamd) == datetime.fromisoformat("2026-06-01T03:00Z").timestamp()
    return stamp(dreamd)


def test_both_gates_must_pass(dreamd, dreamed):
    assert if_due(dreamd, "06-01T15:00", *sessions(4)) == "12.0 of 24 hours since the last dream; 4 of 5 new sessions"
    assert if_due(dreamd, "06-02T03:00") == "4 of 5 new sessions"
    assert if_due(dreamd, "06-02T12:10", *sessions(1, "06-02")) == "4 of 5 new sessions"
    assert (stamp(dreamd), if_due(dreamd, "06-02T12:30")) == (dreamed, "quiet")


def test_only_people_and_journals_open_the_session_gate(dreamd, dreamed):
    scheduled = [said("06-01", f"[scheduled] check queue {number}", session=f"cron{number}") for number in range(9)]
    assert if_due(dreamd, "06-03T03:00", *scheduled, *sessions(9, role="assistant")) == "0 of 5 new sessions"
    entries = [said("06-01", f"entry {number}", role="assistant", kind="journal") for number in range(5)]
    assert if_due(dreamd, "06-03T03:00", *entries) in ("quiet", "dreamed")


def test_after_the_longest_wait_one_session_is_enough_and_none_is_not(dreamd, dreamed):
    assert if_due(dreamd, "06-09T03:00") == "0 of 1 new sessions"
    assert if_due(dreamd, "06-09T03:00", *sessions(1)) == "quiet"


def test_a_scheduled_dream_leaves_an_active_session_for_the_next(dreamd, dreamed):
    assert if_due(dreamd, "06-02T12:10", *sessions(5), said("06-02", "Remember that I sing.")) == "quiet"
    assert dreamd.json("status")["scopes"][0]["gates"]["active_sessions"] == 1


def test_a_message_from_the_future_does_not_keep_its_session_active(dreamd, dreamed):
    if_due(dreamd, "06-03T03:00", *sessions(5, "12-24"))
    assert if_due(dreamd, "06-03T04:00") == "quiet"


def test_the_stamp_decides_and_a_new_volume_gets_it_from_the_runs(dreamd, dreamed):
    shutil.rmtree(dreamd.home / "memory")
    assert if_due(dreamd, "06-01T15:00", *sessions(5)) == "12.0 of 24 hours since the last dream"
    assert (stamp(dreamd), "I row" in dreamd.file("MEMORY.md")) == (dreamed, True)
    os.utime(dreamd.home / "memory/me/.last-dream", (dreamed - 86_400,) * 2)
    assert if_due(dreamd, "06-01T15:00") == "quiet"


def test_a_fault_of_dreamds_own_rolls_the_gate_back_and_spares_other_scopes(dreamd, dreamed, monkeypatch):
    plan = deep.plan_dream
    monkeypatch.setattr(deep, "plan_dream", lambda work: {}["private words"] if work.scope == "me" else plan(work))
    failed, other = dreamd.dream(*sessions(1), said("06-01", "Remember that I sing.", scope="zoe"), on="06-03", exits=1)
    assert (failed["outcome"], other["outcome"], stamp(dreamd)) == ("failed", "dreamed", dreamed)
    assert "KeyError" in failed["reason"]
    assert "private" not in failed["reason"]


@pytest.fixture
def stalled(dreamd, endpoint):
    """Makes the embedder hang until the event is set."""
    dreamd.configure(endpoint.config())
    dreamd.dream(said("05-30", "Remember that I row."), on="06-01")
    release = threading.Event()
    endpoint.requests.clear()
    endpoint.fault = lambda _: None if release.wait(120) else (500, {})
    yield release
    release.set()


def start_dream(dreamd, endpoint):
    path = dreamd.transcript(said("06-01", "Remember that I sing."), *sessions(5))
    argv = [EXECUTABLE, "--home", dreamd.home, "--now", "2026-06-03T03:00Z", "dream", path]
    inherited = signal(SIGHUP, SIG_DFL)  # the tests may run under nohup
    dream = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    signal(SIGHUP, inherited)
    wait_for(lambda: endpoint.requests, "the dream to reach the embedder")
    return dream


def test_the_deadline_ends_a_dream_that_hangs(dreamd, endpoint, stalled):
    before = stamp(dreamd)
    dreamd.configure(endpoint.config() + "[budget]\ndeadline_seconds = 0.5")
    (run,) = dreamd.dream(*sessions(1), on="06-03", exits=1)
    assert ("deadline" in run["reason"], stamp(dreamd)) == (True, before)


@pytest.mark.parametrize(("how", "reason"), [(SIGKILL, "killed"), (SIGTERM, "interrupted"), (SIGHUP, "interrupted")])
def test_a_killed_dream_holds_neither_the_lock_nor_the_gate(dreamd, endpoint, stalled, how, reason):
    before = stamp(dreamd)
    with start_dream(dreamd, endpoint) as dream:
        assert stamp(dreamd) > before
        assert f"PID {dream.pid}" in dreamd.run("dream", exits=75).stderr
        dream.send_signal(how)
    stalled.set()
    assert if_due(dreamd, "06-03T03:30") == "dreamed"
    assert reason in dreamd.json("runs")[1]["reason"]
    assert "I sing." in dreamd.texts()


def test_a_holder_that_wakes_after_a_takeover_cannot_commit(dreamd, endpoint, stalled):
    with start_dream(dreamd, endpoint) as dream:
        dreamd.sql("UPDATE leases SET fence = fence + 1")
        stalled.set()
        assert "nothing was committed" in dream.communicate()[1]
    assert (dream.returncode, dreamd.texts()) == (1, ["I row."])


@pytest.mark.parametrize(
    ("host", "minutes", "exits"), [("other", 59, 75), ("other", 61, 0), (socket.gethostname(), 0, 0)]
)
def test_a_lease_holds_until_it_is_stale_or_its_holder_here_is_gone(dreamd, dreamed, host, minutes, exits):
    holder = json.dumps({"host": host, "pid": os.getpid(), "started": -5})
    dreamd.sql(f"UPDATE leases SET holder = '{holder}', heartbeat = now() - interval '{minutes} minutes'")
    assert (f"on {host}" in dreamd.run("dream", exits=exits).stderr) == bool(exits)


def test_a_slow_holder_keeps_its_lease_fresh(dreamd, store, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    with lease.hold_lease(store, "me"):
        dreamd.sql("UPDATE leases SET heartbeat = now() - interval '2 hours'")
        wait_for(lambda: dreamd.sql("SELECT 1 FROM leases WHERE heartbeat > now() - interval '1 hour'"), "a heartbeat")
    assert dreamd.sql("SELECT holder FROM leases") == [(None,)]


def test_the_command_and_the_webhook_are_told_without_memory_text(dreamd, endpoint, tmp_path):
    command = [sys.executable, "-c", "import sys; open('told', 'a').write(sys.stdin.read())"]
    dreamd.configure(
        f'[notify]\ncommand = {json.dumps(command)}\nwebhook = "http://127.0.0.1:{endpoint.server_port}/hook"'
    )
    dreamd.dream(said("05-30", "Remember that I row."))
    if_due(dreamd, "06-01T04:00")
    told = [json.loads(line) for line in (tmp_path / "told").read_text().splitlines()]
    assert [(event["scope"], event["outcome"]) for event in told] == [("me", "dreamed")]
    assert endpoint.hooks == told
    assert "row" not in str(told)


def test_a_broken_notifier_does_not_fail_the_dream(dreamd):
    dreamd.configure('[notify]\ncommand = ["./no-such-program"]')
    assert "notify.command failed" in dreamd.run("dream", dreamd.transcript(said("05-30", "hi"))).stderr


def test_a_process_takes_over_the_lease_that_it_could_not_give_back(dreamd, dreamed):
    holder = json.dumps(vars(lease.Holder.of(psutil.Process())))
    dreamd.sql(f"UPDATE leases SET heartbeat = now(), holder = '{holder}'")
    assert dreamd.dream()[0]["outcome"] == "quiet"
