import json
import tomllib
from pathlib import Path

import pytest

from dreamd.store.locks import pid_lock
from harness import Dreamd, write_program

FOLDERS = (".claude", ".codex", ".gemini", ".openclaw/workspace", ".local/share/opencode")


@pytest.fixture(autouse=True)
def user(scratch_home):
    for folder in FOLDERS:
        (Path.home() / folder).mkdir(parents=True)
    return Path.home()


def files(folder):
    found = [path for path in folder.rglob("*") if path.is_file() and ".before-dreamd" not in path.name]
    return {path: path.read_text() for path in found}


def statuses(report):
    return {each["status"] for each in report["removals"]}


def test_the_agents_files_are_as_they_were_and_a_dry_run_changes_nothing(tmp_path, user):
    dreamd = Dreamd(tmp_path / "Ana's; $home", None)
    theirs = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}}
    (user / ".claude/settings.json").write_text(json.dumps(theirs, indent=4) + "\n")
    (user / ".gemini/settings.json").write_text(json.dumps({"mcpServers": {"x": {"command": "x"}}}, indent=2) + "\n")
    (user / ".codex/config.toml").write_text('# mine\nmodel = "m"\n')
    before = files(user)
    dreamd.run("init", "--apply")
    installed = files(tmp_path)
    assert statuses(dreamd.json("uninstall", "--dry-run")) == {"found"} and files(tmp_path) == installed
    shown = dreamd.run("uninstall").stdout
    assert files(user) == before
    assert f"delete the folder {dreamd.home}" in shown and "config.toml.before-dreamd" in shown
    assert dreamd.settings.target == [] and dreamd.settings.source
    assert dreamd.json("uninstall")["removals"] == []
    assert [path.name for path in dreamd.home.iterdir()] == ["config.toml"]


def test_what_was_added_since_stays_with_its_comments(without_database, user):
    without_database.run("init", "--apply")
    codex, claude = user / ".codex/config.toml", user / ".claude/settings.json"
    codex.write_text(codex.read_text() + '\n# Why I need it.\n[mcp_servers.other]\ncommand = "x"  # this\n')
    settings = json.loads(claude.read_text())
    settings["hooks"]["SessionEnd"][0]["hooks"].append(date := {"type": "command", "command": "date"})
    claude.write_text(json.dumps(settings))
    without_database.run("uninstall")
    assert codex.read_text().strip() == '# Why I need it.\n[mcp_servers.other]\ncommand = "x"  # this'
    assert json.loads(claude.read_text()) == {"hooks": {"SessionEnd": [{"hooks": [date]}]}}


def test_what_cannot_be_removed_is_named_and_stops_nothing_else(without_database, user):
    without_database.run("init", "--apply")
    left = {
        user / ".codex/hooks.json": '{"hooks": {"SessionStart": [{"hooks": [{"command": "date; dreamd context"}]}]}}',
        user / ".openclaw/openclaw.json": "{mcp: {servers: {dreamd: {}}}}",
        user / ".config/opencode/plugins/dreamd.js": "// mine",
    }
    unrelated = {user / ".gemini/settings.json": "{ // mine\n}"}
    for path, text in (left | unrelated).items():
        path.write_text(text)
    (without_database.home / "config.toml").write_text("[broken")
    report = without_database.json("uninstall", exits=1)
    failed = {Path(each["path"]) for each in report["removals"] if each["status"] == "failed"}
    assert failed == {*left, without_database.home / "config.toml"}
    assert files(user) == left | unrelated


def test_blocks_go_for_good_and_the_memory_and_a_persons_lines_stay(dreamd, tmp_path):
    theirs, typed_in, made = (tmp_path / name for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"))
    theirs.write_text("# Mine\n")
    dreamd.configure("".join(f'[[target]]\npath = "{path}"\nmax_lines = 90\n' for path in (theirs, typed_in, made)))
    dreamd.run("remember", "The kiln is fired on Mondays.")
    assert "kiln" in theirs.read_text()
    typed_in.write_text(typed_in.read_text().replace("</dreamd-memory>", "- Glaze first.\n</dreamd-memory>"))
    assert "drop the database" in dreamd.run("uninstall").stdout
    dreamd.run("remember", "The shop opens at nine.")
    assert (theirs.read_text(), typed_in.read_text(), made.exists()) == ("# Mine\n", "- Glaze first.\n", False)
    assert len(dreamd.texts()) == 2
    config = (dreamd.home / "config.toml").read_text()
    assert "target" not in tomllib.loads(config) and f'# path = "{theirs}"' in config


@pytest.mark.parametrize(
    ("platform", "program", "stop"), [("Linux", "systemctl", "disable --now"), ("Darwin", "launchctl", "bootout")]
)
def test_the_service_is_stopped_and_removed_with_its_secrets(
    without_database, user, tmp_path, monkeypatch, platform, program, stop
):
    monkeypatch.setattr("dreamd.service.install.system", lambda: platform)
    monkeypatch.setenv("PATH", str(write_program(tmp_path / "bin" / program, f'echo "$@" >> {tmp_path}/calls').parent))
    monkeypatch.setenv("DREAMD_EMBEDDING__API_KEY", "s3cret")
    without_database.run("service", "install")
    (tmp_path / "calls").unlink()
    assert [each["kind"] for each in without_database.json("uninstall")["removals"]] == ["service", "secrets"]
    assert stop in (tmp_path / "calls").read_text()
    assert files(user) == {} and not (without_database.home / "service.env").exists()


def test_a_service_that_was_started_by_hand_is_named(without_database):
    with pid_lock(without_database.folders.private_folder("locks"), "service", "The service"):
        assert "still running" in without_database.run("uninstall").stdout
    assert without_database.json("uninstall")["running_pid"] is None
