"""`dreamd run` as a real process."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from dreamd.service.systemd import user_unit
from dreamd.store.queue import Job, defer, install_queue
from harness import EXECUTABLE, ROOT, Dreamd, said, wait_for, write_lines
from store.test_embedded import has_ended, postmaster


class Running:
    def __init__(self, dreamd, folder):
        self.dreamd, self.folder = dreamd, folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        write_lines(folder / "chats/a.jsonl", [said("03-02", "Never row alone.")])

    def configure(self, top="", tables=""):
        self.dreamd.configure(f'{top}\n{tables}\n[[source]]\npath = "{self.folder}/chats"\n[http]\nport = {self.port}')

    @contextmanager
    def start(self, exits=0):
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
            assert process.returncode == exits, self.log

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

        config = (dreamd.home / "config.toml").rename(tmp_path / "away.toml")
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: "cannot read" in service.log, "the missing config to be refused")
        config.rename(dreamd.home / "config.toml")

        server = postmaster(dreamd.home)
        version = (dreamd.home / "postgres/data/PG_VERSION").rename(tmp_path / "PG_VERSION")  # so it cannot start
        server.kill()
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: "will keep trying" in service.log, "the outage to be noticed")
        assert (service.get("/healthz")[0], service.get("/readyz")[0]) == (200, 503)
        version.rename(dreamd.home / "postgres/data/PG_VERSION")
        process.send_signal(signal.SIGHUP)
        wait_for(lambda: service.get("/readyz")[0] == 200, "the database to come back")
    assert [words for words in ("row alone", "Traceback", "error connecting in") if words in service.log] == []
    assert not (dreamd.home / "postgres/data/postmaster.pid").exists()


@pytest.mark.parametrize("how", ["sigterm", "switch"])
def test_a_dream_in_progress_is_stopped_cleanly(dreamd, store, tmp_path, endpoint, how):
    service, release = Running(dreamd, tmp_path), threading.Event()
    service.configure(tables=endpoint.config())
    dreamd.run("ingest")
    install_queue(store)
    with store.transaction() as connection:
        defer(connection, [Job("deep", "me")])
    dreamd.sql(f"INSERT INTO ticks VALUES ('light on {socket.gethostname()}', now() + interval '4 minutes')")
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
    assert dreamd.sql("SELECT task_name, status FROM procrastinate_jobs") == [("deep", "todo")]


def test_it_ends_when_its_home_is_moved_and_starts_no_store_in_the_old_place(without_database, tmp_path):
    service, home = Running(without_database, tmp_path), without_database.home
    service.configure("enabled = false")
    with service.start(exits=2) as process:
        wait_for(lambda: service.get("/readyz")[0] == 200, "readiness")
        server = postmaster(home)
        home.rename(tmp_path / "moved")
        process.wait(60)
    wait_for(lambda: has_ended(server), "its database to stop")
    assert "was moved" in service.log and not home.exists()


def test_show_writes_nothing(without_database, tmp_path):
    shutil.rmtree(without_database.home)
    assert "ExecStart=" in without_database.run("service", "show").stdout
    assert list(tmp_path.iterdir()) == []


def test_install_writes_a_unit_for_this_installation(tmp_path):
    dreamd = Dreamd(tmp_path / "100% my $home", None)
    dreamd.run("service", "install", "--no-start")
    unit = (tmp_path / "user/.config/systemd/user/dreamd.service").read_text()
    assert f'"--home" "{tmp_path}/100%% my $$home"' in unit
    assert unit == dreamd.run("service", "show").stdout
    assert (ROOT / "deploy/dreamd-user.service").read_text() == user_unit(), "run `make config`"


def test_the_service_gets_the_shells_settings_and_the_unit_none_of_its_keys(without_database, tmp_path, monkeypatch):
    plain = {"DREAMD_CHAT__AGENT": "same", "DREAMD_GATES__MIN_HOURS": "12", "TZ": "Asia/Tokyo"}
    secret = {"ANTHROPIC_API_KEY": 's3cret "$a` \\', "DREAMD_DATABASE__URL": "postgres://a:s3cret@/b"}
    for name, value in (plain | secret | {"PATH": "/opt/bin:.:/opt/bin:/x", "CODEX_HOME": "codex"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("OTHER_TOKEN", "unrelated")
    assert "ANTHROPIC_API_KEY" in without_database.run("service", "install", "--no-start").stdout
    unit, file = without_database.run("service", "show").stdout, without_database.home / "service.env"
    for name, value in (plain | {"PATH": "/opt/bin:/x", "CODEX_HOME": tmp_path / "codex"}).items():
        assert f'Environment="{name}={value}"' in unit
    assert f"EnvironmentFile={file}\n" in unit and "s3cret" not in unit
    assert file.stat().st_mode & 0o777 == 0o600 and "unrelated" not in file.read_text() + unit
    # systemd reads double quotes as a shell does.
    script = '. "$0"; printf "%s\\n" "$ANTHROPIC_API_KEY" "$DREAMD_DATABASE__URL"'
    read = subprocess.check_output(["/bin/sh", "-c", script, file], env={}, text=True)
    assert read.splitlines() == list(secret.values())
