"""`dreamd run` as a real process."""

import os
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime

import psutil
import pytest

from dreamd.service.systemd import user_unit
from harness import EXECUTABLE, ROOT, Dreamd, said, wait_for, write_lines


class Running:
    def __init__(self, dreamd, folder):
        self.dreamd, self.folder = dreamd, folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        write_lines(folder / "chats/a.jsonl", [said("03-02", "Remember that I row.")])

    def configure(self, top="", tables=""):
        self.dreamd.configure(f'{top}\n{tables}\n[[source]]\npath = "{self.folder}/chats"\n[http]\nport = {self.port}')

    @contextmanager
    def start(self):
        address = f"dreamd-test-{self.port}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, (self.folder / "log").open("w") as log:
            systemd.bind(f"\0{address}")
            systemd.settimeout(120)
            argv = [EXECUTABLE, "--home", self.dreamd.home, "run"]
            with subprocess.Popen(argv, env=os.environ | {"NOTIFY_SOCKET": f"@{address}"}, stderr=log) as process:
                try:
                    assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
                    yield process
                finally:
                    process.terminate()
            assert process.returncode == 0, self.log

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}") as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""


def test_it_dreams_reloads_and_outlives_its_database(tmp_path):
    dreamd = Dreamd(tmp_path / "home", None)
    dreamd.now = datetime.now(UTC).isoformat()
    service = Running(dreamd, tmp_path)
    service.configure("enabled = false")
    with service.start() as process:
        assert (
            f"PID {process.pid}"
            in subprocess.run([EXECUTABLE, "--home", dreamd.home, "run"], capture_output=True, text=True).stderr
        )
        wait_for(lambda: service.get("/readyz")[0] == 200, "readiness")
        assert dreamd.json("status")["scopes"] == []

        service.configure("enabeld = true")
        wait_for(lambda: "dreamd_config_ok 0.0" in service.get("/metrics")[1], "the edit to be noticed")
        assert "the old ones stay" in service.log
        assert "dreamd_enabled 0.0" in service.get("/metrics")[1]
        service.configure()
        wait_for(lambda: "dreamd_backlog_messages 1.0" in service.get("/metrics")[1], "light")
        assert [run["outcome"] for run in dreamd.json("dream")] == ["dreamed"]
        assert dreamd.json("status")["service_pid"] == process.pid

        (server,) = [child for child in psutil.Process(process.pid).children() if child.name() == "postgres"]
        version = (dreamd.home / "postgres/data/PG_VERSION").rename(tmp_path / "PG_VERSION")  # so it cannot start
        server.kill()
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: "will keep trying" in service.log, "the outage to be noticed")
        assert (service.get("/healthz")[0], service.get("/readyz")[0]) == (200, 503)
        version.rename(dreamd.home / "postgres/data/PG_VERSION")
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: service.get("/readyz")[0] == 200, "the database to come back")
    assert "I row" not in service.log
    assert not (dreamd.home / "postgres/data/postmaster.pid").exists()


@pytest.mark.parametrize("how", ["sigterm", "switch"])
def test_a_dream_in_progress_is_stopped_cleanly(dreamd, tmp_path, endpoint, how):
    service, release = Running(dreamd, tmp_path), threading.Event()
    service.configure(tables=endpoint.config())
    dreamd.run("ingest")
    dreamd.sql("UPDATE scopes SET due_at = '2026-01-01'")
    dreamd.sql(f"INSERT INTO ticks VALUES ('light on {socket.gethostname()}', now() + interval '1 hour')")
    endpoint.requests.clear()
    endpoint.fault = lambda _: release.wait(120) and (500, {})
    with service.start():
        wait_for(lambda: endpoint.requests, "the dream to reach the embedder")
        if how == "switch":
            service.configure("enabled = false", endpoint.config())
            wait_for(lambda: dreamd.json("runs")[0]["outcome"] != "running", "the dream to stop")
    release.set()
    assert [(run["outcome"], run["reason"]) for run in dreamd.json("runs")] == [("failed", "it was interrupted")]
    assert not (dreamd.home / "memory/me/.last-dream").exists()


def test_install_writes_a_unit_for_this_installation(tmp_path):
    dreamd = Dreamd(tmp_path / "100% my $home", None)
    dreamd.run("service", "install", "--no-start")
    unit = (tmp_path / "user/.config/systemd/user/dreamd.service").read_text()
    assert f'"--home" "{tmp_path}/100%% my $$home"' in unit
    assert unit == dreamd.run("service", "show").stdout
    assert (ROOT / "deploy/dreamd-user.service").read_text() == user_unit(), "run `make config`"


def test_the_unit_gets_the_places_of_the_shell_and_none_of_its_keys(without_database, tmp_path, monkeypatch):
    without_database.configure('[chat]\nagent = "same"')
    for name, value in {"PATH": "/opt/bin:.:/opt/bin:/x", "CODEX_HOME": "codex", "ANTHROPIC_API_KEY": "s3cret"}.items():
        monkeypatch.setenv(name, value)
    assert "ANTHROPIC_API_KEY" in without_database.run("service", "install", "--no-start").stderr
    unit = without_database.run("service", "show").stdout
    assert 'Environment="PATH=/opt/bin:/x"' in unit and f'Environment="CODEX_HOME={tmp_path}/codex"' in unit
    assert "s3cret" not in unit
