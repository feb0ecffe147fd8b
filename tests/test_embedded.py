import os
import signal
import subprocess

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, text

from dreamd.api import connect
from dreamd.store.embedded import EmbeddedServer
from harness import EXECUTABLE, Dreamd, said, wait_for


def ask(server, statement):
    with create_engine(server.url(), poolclass=NullPool).connect() as connection:
        return connection.scalar(text(statement))


def pid_file(home):
    return home / "postgres/data/postmaster.pid"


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
def test_it_is_usable_after_sigkill(tmp_path, server_too):
    dreamd = Dreamd(tmp_path / "home", None)
    dreamd.dream(said("03-02", "Remember that I row."))
    argv = [EXECUTABLE, "--home", dreamd.home, "recall", "-"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as command:
        command.stdin.write(b"row\n")
        assert b"I row" in command.stdout.readline()
        (server,) = psutil.Process(command.pid).children()
        command.kill()
    if server_too:
        server.send_signal(signal.SIGKILL)
        wait_for(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, "the server to die")
        # As after a reboot, the PID now belongs to something else.
        pid_file(dreamd.home).write_text(
            pid_file(dreamd.home).read_text().replace(str(server.pid), str(os.getpid()), 1)
        )
    assert dreamd.texts() == ["I row."]
    assert not pid_file(dreamd.home).exists()


def test_a_process_that_outlives_the_server_starts_it_again(tmp_path):
    with connect(tmp_path, scope="me") as client:
        server = psutil.Process(int(pid_file(tmp_path).read_text().split()[0]))
        server.kill()
        wait_for(lambda: server.status() == psutil.STATUS_ZOMBIE, "the server to die")
        assert client.memories() == []
