"""Status, doctor, backups and retention."""

import socket
from importlib.resources import files
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from dreamd import __version__
from harness import Dreamd, said


@pytest.fixture
def healthy(dreamd):
    path = dreamd.transcript(said("04-20", "hello"), said("05-30", "Remember that I row."))
    dreamd.configure(f'[[source]]\npath = "{path.parent}"')
    dreamd.dream()
    return dreamd


def test_status_shows_each_gate_against_its_threshold(healthy):
    healthy.now = "2026-06-01T15:00:00Z"
    healthy.run("dream", healthy.transcript(said("06-01", "hi")), "--if-due")
    shown = " ".join(healthy.run("status").stdout.split())
    for part in (
        "Service not running here Mode no chat model",
        "Next deep 2026-06-02 03:00",
        "Newest message 3 hours ago Last 30 days 2 messages in 2 sessions 2026-04 1 message in 1 session",
        f"Writer {socket.gethostname()}, dreamd {__version__}",
        "Hours 12.0 of 24 Sessions 1 of 5 Backlog 1 message Last success 2026-06-01 03:00",
        "Last skip 2026-06-01 15:00 skipped: 12.0 of 24 hours",
    ):
        assert part in shown


def test_doctor_finds_nothing_wrong_with_a_healthy_installation(healthy):
    assert {finding["check"] for finding in healthy.json("doctor")} == {
        "sources",
        "database",
        "models",
        "output",
        "intake",
        "dreams",
    }


def block_the_memory_file(dreamd):
    (dreamd.home / "memory/me/MEMORY.md").unlink()
    (dreamd.home / "memory/me/MEMORY.md").mkdir()


def wait_a_month(dreamd):
    dreamd.run("ingest", dreamd.transcript(said("05-31", "hi")))
    dreamd.now = "2026-07-01T03:00:00Z"


@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        (lambda dreamd: dreamd.configure('[[source]]\npath = "gone"'), "gone: No such file"),
        (lambda dreamd: dreamd.sql("UPDATE properties SET value = 'other'"), "dreamd reembed"),
        (lambda dreamd: dreamd.sql("INSERT INTO writers VALUES ('attic', '0.0.1', '2026-05-31')"), "0.0.1 on attic"),
        (lambda dreamd: dreamd.sql("UPDATE runs SET outcome = 'failed'"), "the last dream over me failed"),
        (
            lambda dreamd: dreamd.sql(f"INSERT INTO ticks VALUES ('light on {socket.gethostname()}', '2026-05-01')"),
            "is not running",
        ),
        (block_the_memory_file, "MEMORY.md"),
        (wait_a_month, "the newest message read is 30 days old"),
        (wait_a_month, "me has waited 30 days"),
    ],
)
def test_doctor_names_the_trouble_and_a_remedy(healthy, harm, expected):
    harm(healthy)
    (finding,) = [finding for finding in healthy.json("doctor", exits=1) if expected in finding["detail"]]
    assert finding["level"] != "ok"
    assert finding["remedy"]


def test_an_older_version_reads_but_does_not_write(healthy):
    healthy.sql("INSERT INTO writers VALUES ('new', '10.0.0', now())")
    assert "10.0.0 on new" in healthy.run("dream", exits=1).stderr
    assert healthy.texts() == ["I row."]


def test_a_backup_restores_elsewhere_or_over_the_store(healthy, tmp_path, new_database):
    backup, before = Path(healthy.json("backup")["path"]), healthy.file("MEMORY.md")
    assert backup.stat().st_mode & 0o077 == 0
    elsewhere = Dreamd(tmp_path / "elsewhere", new_database())
    elsewhere.run("restore", backup)
    assert elsewhere.file("MEMORY.md") == before

    healthy.dream(
        said("06-01", "Remember that I sing."), said("06-01", "Remember that I ski.", scope="zoe"), on="06-02"
    )
    assert "--replace" in healthy.run("restore", backup, exits=2).stderr
    (tmp_path / "cut.gz").write_bytes(backup.read_bytes()[:-50])
    assert "damaged" in healthy.run("restore", "cut.gz", "--replace", exits=1).stderr
    assert healthy.texts() == ["I row.", "I sing."]
    safety_copy = healthy.run("restore", backup, "--replace").stderr.split()[-1]
    assert (healthy.file("MEMORY.md"), "ski" in healthy.file("MEMORY.md", "zoe")) == (before, False)
    healthy.run("restore", safety_copy, "--replace")
    assert healthy.texts() == ["I row.", "I sing."]


def test_a_restore_neither_revives_a_revoked_token_nor_drops_a_newer_one(dreamd, tmp_path, new_database):
    for name in ("lost", "desk"):
        dreamd.run("token", "add", name)
    backup = dreamd.json("backup")["path"]
    dreamd.run("token", "revoke", "lost")
    dreamd.run("token", "add", "phone")
    assert "lost of me is left out" in dreamd.run("restore", backup, "--replace").stderr
    assert [token["name"] for token in dreamd.json("token")] == ["desk", "phone"]
    elsewhere = Dreamd(tmp_path / "elsewhere", new_database())
    assert "lost of me is valid again" in elsewhere.run("restore", backup, "--replace").stderr
    assert [token["name"] for token in elsewhere.json("token")] == ["desk", "lost"]


def test_retention_drops_old_records_but_no_run_that_changed_memory(dreamd):
    dreamd.configure("[retention]\nrun_days = 10\ndiary_entries = 1\nbackups = 2")
    dreamd.dream(said("03-01", "Remember that I row."), on="03-02")
    dreamd.dream(on="03-03")
    dreamd.dream(said("03-03", "Remember that I sing."), on="03-04")
    backups = []
    for day in ("06-01", "06-02", "06-03"):
        dreamd.dream(on=day)
        backups.append(Path(dreamd.json("backup")["path"]))
    assert [run["id"] for run in dreamd.json("runs")] == [6, 5, 4, 3, 1]
    assert ("I row" in dreamd.file("DREAMS.md"), "I row" in dreamd.run("diary").stdout) == (False, True)
    assert [path.exists() for path in backups] == [False, True, True]


def test_status_works_where_the_hosts_zone_has_no_name(dreamd, monkeypatch):
    with files("tzdata.zoneinfo.Asia").joinpath("Tokyo").open("rb") as file:
        monkeypatch.setattr("dreamd.config.schema.Settings.zone", ZoneInfo.from_file(file, key="local"))
    dreamd.run("ingest", dreamd.transcript(said("03-31", "Hello.", time="2026-03-31T20:00:00Z")))
    assert list(dreamd.json("status")["intake_by_month"]) == ["2026-04"]
