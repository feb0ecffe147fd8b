import os
import shutil
import signal
import subprocess

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, text

from dreamd.api import connect
from dreamd.errors import DreamdError
from dreamd.store import embedded
from dreamd.store.embedded import EmbeddedServer
from harness import EXECUTABLE, Dreamd, said, wait_for


def ask(server, statement):
    with create_engine(server.url(), poolclass=NullPool).connect() as connection:
        return connection.scalar(text(statement))


def pid_file(home):
    return home / "postgres/data/postmaster.pid"


def postmaster(home):
    return psutil.Process(int(pid_file(home).read_text().split()[0]))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["pg", "a, 'deep' $home " + "x" * 100])
def test_it_is_private_durable_shared_and_stopped_by_the_last_to_leave(tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    with EmbeddedServer(folder) as first:
        with EmbeddedServer(folder) as second:
            started = ask(second, "SELECT pg_postmaster_start_time()")
        assert ask(first, "SELECT pg_postmaster_start_time()") == started
        assert (ask(first, "SHOW fsync"), ask(first, "SHOW listen_addresses")) == ("on", "")
        assert os.stat(first.url().query["host"]).st_mode & 0o077 == 0  # noqa: PTH116
    assert not (folder / "data/postmaster.pid").exists()


def test_commands_that_start_together_share_one_new_server(tmp_path):
    commands = [
        subprocess.Popen([EXECUTABLE, "--home", tmp_path, "list", "--json"], stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert [(command.communicate()[0], command.returncode) for command in commands] == [(b"[]\n", 0)] * 3
    assert not pid_file(tmp_path).exists()


@pytest.mark.parametrize("server_too", [False, True])
def test_it_stops_and_is_usable_after_sigkill(tmp_path, server_too):
    dreamd = Dreamd(tmp_path / "home", None)
    dreamd.dream(said("03-02", "Remember that I row."))
    argv = [EXECUTABLE, "--home", dreamd.home, "recall", "-"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as command:
        command.stdin.write(b"row\n")
        assert b"I row" in command.stdout.readline()
        server = postmaster(dreamd.home)
        if server_too:
            server.send_signal(signal.SIGKILL)
        command.kill()
    wait_for(lambda: has_ended(server), "the server to end")
    assert pid_file(dreamd.home).exists() == server_too
    if server_too:
        # As after a reboot, the PID now belongs to something else.
        pid_file(dreamd.home).write_text(
            pid_file(dreamd.home).read_text().replace(str(server.pid), str(os.getpid()), 1)
        )
    assert dreamd.texts() == ["I row."]
    assert not pid_file(dreamd.home).exists()


def test_a_process_that_outlives_the_server_starts_it_again(tmp_path):
    with connect(tmp_path, scope="me") as client:
        server = postmaster(tmp_path)
        server.kill()
        wait_for(lambda: has_ended(server), "the server to die")
        assert client.memories() == []


def test_a_copy_gets_its_own_server_and_a_moved_folder_keeps_its_data(tmp_path):
    first, copy, moved, deep = (tmp_path / name for name in ("first", "copy", "moved", "x" * 100))
    first.mkdir()
    started = "SELECT pg_postmaster_start_time()"
    with EmbeddedServer(first) as original:
        since = ask(original, started)
        shutil.copytree(first, copy, ignore=shutil.ignore_patterns(".s.PGSQL.5432"))
        with EmbeddedServer(copy) as other:
            assert ask(other, "SHOW data_directory") == str(copy / "data")
        first.rename(moved)
        with pytest.raises(DreamdError, match="moved"):
            original.url()
        with EmbeddedServer(moved) as same:
            assert ask(same, started) == since
        moved.rename(deep)
        with EmbeddedServer(deep) as restarted:
            assert ask(restarted, "SHOW data_directory") == str(deep / "data")
    wait_for(lambda: not (deep / "data/postmaster.pid").exists(), "the server to stop")
    assert not first.exists()


def test_restore_says_how_to_get_past_a_store_that_does_not_start(without_database):
    dreamd = without_database
    dreamd.run("remember", "I row.")
    backup = dreamd.json("backup")["path"]
    (dreamd.home / "postgres/data/global/pg_control").write_bytes(b"")
    assert f"move {dreamd.home}/postgres aside" in dreamd.run("restore", backup, "--replace", exits=1).stderr
    (dreamd.home / "postgres").rename(dreamd.home / "damaged")
    assert dreamd.json("restore", backup, "--replace")["scopes"] == ["me"]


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
