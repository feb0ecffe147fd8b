import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from dreamd.agents import AGENTS
from dreamd.models.command import find_executable
from harness import Dreamd, said, write_lines, write_program

HISTORY = (".claude/projects", ".codex/sessions", ".gemini/tmp", ".openclaw/agents", ".openclaw/workspace/memory")


@pytest.fixture(autouse=True)
def user(scratch_home):
    for folder in HISTORY:
        (Path.home() / folder).mkdir(parents=True)
    return Path.home()


@pytest.fixture
def dreamd(tmp_path):
    return Dreamd(tmp_path / "Ana's $home", None)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hook_ups(report):
    return {(agent["name"], each["kind"]): each for agent in report["agents"] for each in agent["hook_ups"]}


def test_a_dry_run_writes_nothing_and_a_plain_run_only_the_config(dreamd, user, tmp_path):
    config = dreamd.home / "config.toml"
    config.unlink()
    write_lines(user / ".claude/projects/-shop/one.jsonl", [said("03-02", "Hello")])
    before = files(tmp_path)
    shown = dreamd.run("init", "--dry-run", "--apply").stdout
    assert "1 file: would become a source" in shown and "huggingface.co" in shown
    assert files(tmp_path) == before
    assert dreamd.json("init")["next"][0].endswith("init --apply")
    assert files(tmp_path).keys() - before.keys() == {config}
    assert [source.path for source in dreamd.settings.source] == [user / folder for folder in HISTORY]
    assert config.stat().st_mode & 0o777 == 0o600


def test_apply_keeps_all_else_and_a_second_run_changes_nothing(dreamd, user, tmp_path):
    theirs = {"hooks": [{"type": "command", "command": "date"}]}
    old = json.dumps({"name": "Zoë \ud83d", "hooks": {"SessionStart": [theirs]}}, indent=4)
    real, link, codex = tmp_path / "dotfile.json", user / ".claude/settings.json", user / ".codex/config.toml"
    real.write_text(old)
    real.chmod(0o640)
    link.symlink_to(real)
    codex.write_text(toml := '# mine\n[mcp_servers.other]\ncommand = "x"  # why\n[tui]\n')
    made = hook_ups(dreamd.json("init", "--apply"))
    assert {each["status"] for each in made.values()} == {"applied"}
    assert Path(made["claude-code", "hook"]["backup"]).read_text() == old
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    settings = json.loads(real.read_text())
    first, ours = settings["hooks"]["SessionStart"]
    argv = [sys.executable, "-P", "-m", "dreamd", "--home", str(dreamd.home)]
    assert (settings["name"], first) == ("Zoë \ud83d", theirs)
    assert shlex.split(ours["hooks"][0]["command"]) == [*argv, "context"]
    server = tomllib.loads(codex.read_text())["mcp_servers"]["dreamd"]
    assert codex.read_text().startswith(toml)
    assert [server["command"], *server["args"]] == [*argv, "mcp", "--agent", "codex"]
    gemini = json.loads((user / ".gemini/settings.json").read_text())
    assert "dreamd" in gemini["mcpServers"] and "context --hook gemini" in str(gemini["hooks"])
    assert [each.path for each in dreamd.settings.target] == [user / ".openclaw/workspace/MEMORY.md"]
    before = files(tmp_path)
    assert {each["status"] for each in hook_ups(dreamd.json("init", "--apply")).values()} == {"present"}
    assert files(tmp_path) == before


def test_earlier_hook_ups_follow_the_installation_and_handwritten_ones_stay(dreamd, user, tmp_path):
    own = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"command": "dreamd context --scope ana"}]}]}})
    (user / ".codex/hooks.json").write_text(own)
    dreamd.run("init", "--apply")
    Dreamd(tmp_path / "moved", None).run("init", "--apply")
    for name in (".claude/settings.json", ".claude.json", ".codex/config.toml"):
        assert (user / name).read_text().count(str(tmp_path / "moved")) == 1 and "Ana" not in (user / name).read_text()
    assert (user / ".codex/hooks.json").read_text() == own


@pytest.mark.parametrize("text", ["{ // mine\n}", "{a: 1,}", '{"a": 1, "a": 2}', "[]", '{"mcp": 3}', '{"a": 1e999}'])
def test_a_file_that_cannot_be_kept_is_left_and_the_snippet_printed(dreamd, user, text):
    (user / ".openclaw/openclaw.json").write_text(text)
    shown = dreamd.run("init", "--apply", "--agent", "openclaw").stdout
    assert "was left alone" in shown and '"servers"' in shown
    assert files(user) == {user / ".openclaw/openclaw.json": text.encode()}


@pytest.mark.parametrize("form", ["[[source]]\npath = {}\nexclude = {}", "source = [{{path = {}, exclude = {}}}]"])
def test_a_config_keeps_its_comments_and_choices(dreamd, user, form):
    dreamd.configure("# mine\n" + form.format('"~/.claude/projects/-shop"', '["~/client"]'))
    dreamd.run("init", "--agent", "claude-code", "--agent", "codex")
    assert "# mine" in (dreamd.home / "config.toml").read_text()
    sources = [(source.path, source.exclude) for source in dreamd.settings.source]
    assert sources == [(user / name, [user / "client"]) for name in (".claude/projects/-shop", ".codex/sessions")]


def test_variables_move_each_agents_root(dreamd, tmp_path, monkeypatch):
    for name in (agent.root_variables[0] for agent in AGENTS.values()):
        (tmp_path / name / ".gemini").mkdir(parents=True)
        monkeypatch.setenv(name, str(tmp_path / name))
    report = dreamd.json("init")
    roots = [str(Path(agent["root"]).relative_to(tmp_path)) for agent in report["agents"]]
    assert roots == ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME/.gemini", "OPENCLAW_STATE_DIR"]
    assert hook_ups(report)["claude-code", "mcp"]["path"] == str(tmp_path / "CLAUDE_CONFIG_DIR/.claude.json")
    assert dreamd.settings.source == []


@pytest.mark.parametrize(
    ("variables", "root", "workspace"),
    [
        ({"HOME": "~/svc"}, "svc/.openclaw", "svc/.openclaw/workspace"),
        ({"HOME": "~/svc", "STATE_DIR": "~/state"}, "svc/state", "svc/state/workspace"),
        ({"PROFILE": "work"}, ".openclaw-work", ".openclaw-work/workspace"),
        ({"PROFILE": "bare"}, ".openclaw", ".openclaw-bare/workspace"),
        ({"PROFILE": "Default", "WORKSPACE_DIR": "user/app"}, ".openclaw", "app"),
    ],
)
def test_openclaws_variables_are_followed(dreamd, user, monkeypatch, variables, root, workspace):
    history = [user / root / "agents", user / workspace / "memory"]
    for folder in history:
        folder.mkdir(parents=True, exist_ok=True)
    for name, value in variables.items():
        monkeypatch.setenv(f"OPENCLAW_{name}", value)
    dreamd.run("init", "--apply", "--agent", "openclaw")
    assert [source.path for source in dreamd.settings.source] == history
    assert [target.path for target in dreamd.settings.target] == [user / workspace / "MEMORY.md"]
    assert "dreamd" in (user / root / "openclaw.json").read_text()


def test_codex_is_told_to_pass_on_the_settings_in_the_environment(dreamd, user, monkeypatch):
    for name in ("DREAMD_EMBEDDING__API_KEY", "DREAMD_DIARY__LANGUAGE"):
        monkeypatch.setenv(name, "s3cret")
        dreamd.run("init", "--apply", "--agent", "codex")
        monkeypatch.delenv(name)
    written = (user / ".codex/config.toml").read_text()
    forwarded = tomllib.loads(written)["mcp_servers"]["dreamd"]["env_vars"]
    assert {"DREAMD_EMBEDDING__API_KEY", "DREAMD_DIARY__LANGUAGE"} <= set(forwarded) and "s3cret" not in written


def test_personal_memories_go_into_a_workspace_under_git_only_on_request(dreamd, user):
    (user / "claw/.git").mkdir(parents=True)
    (user / ".openclaw/openclaw.json").write_text("{agents: {defaults: {\n// workspace: '/x'\nworkspace: '~/claw'}}}")
    assert hook_ups(dreamd.json("init", "--apply"))["openclaw", "target"]["status"] == "manual"
    assert dreamd.settings.target == []
    dreamd.run("init", "--apply", "--personal")
    assert [(each.path, each.personal) for each in dreamd.settings.target] == [(user / "claw/MEMORY.md", True)]


def test_an_agent_without_a_session_yet_will_be_read(dreamd, user):
    (user / ".claude/projects").rmdir()
    dreamd.run("init", "--apply", "--agent", "claude-code")
    assert [source.path for source in dreamd.settings.source] == [user / ".claude/projects"]


def test_one_failure_stops_no_other_hook_up(dreamd, user):
    (user / ".claude/settings.json").mkdir()
    statuses = [each["status"] for each in hook_ups(dreamd.json("init", "--apply", exits=1)).values()]
    assert statuses == ["applied", "failed", *["applied"] * 6]


def test_what_leaves_follows_the_settings_and_shows_no_secret(dreamd):
    dreamd.configure(
        '[chat]\nbase_url = "http://127.0.0.1:1/v1"\nmodel = "m"\n[notify]\nwebhook = "https://hook.invalid/s3cret"\n'
        '[database]\nurl = "postgresql://ana:s3cret@localhost:1,db.invalid:2/dreamd"'
    )
    report = dreamd.json("init", "--dry-run")
    assert [(flow["to"], flow["leaves"]) for flow in report["flows"] if flow["setting"]] == [
        ("127.0.0.1", False),
        ("localhost,db.invalid", True),
        ("hook.invalid", True),
    ]
    assert "s3cret" not in json.dumps(report)


def test_apply_makes_the_agents_the_model_and_records_where_they_are(dreamd, user, monkeypatch):
    (dreamd.home / "config.toml").unlink()
    claude = write_program(user / ".local/bin/claude", "exit 1")
    node = write_program(user / "node/bin/node", "exit 1")
    write_lines(user / ".codex/sessions/one.jsonl", [said("03-02", "Hello")])
    monkeypatch.setenv("PATH", f"{claude.parent}:{node.parent}")
    shown = dreamd.run("init").stdout
    assert 'agent = "same"' in shown and "`codex` was not found" in shown and "`gemini`" not in shown
    assert dreamd.settings.chat.agent is None and "(chat.agent)" not in shown
    report = dreamd.json("init", "--apply")
    assert (report["chat"]["status"], report["chat"]["agent"]) == ("applied", "same")
    assert report["chat"]["programs"] == {"claude-code": str(claude), "codex": None}
    assert "chat.agent" in [flow["setting"] for flow in report["flows"]]
    assert (dreamd.settings.chat.agent_folders, dreamd.settings.gates.min_sessions) == ([node.parent, claude.parent], 1)

    codex = write_program(user / "later/codex", "exit 1")
    monkeypatch.setenv("PATH", str(codex.parent))
    assert dreamd.json("init", "--apply")["chat"]["warnings"] == []
    monkeypatch.setenv("PATH", "/nowhere")
    assert [find_executable(name, dreamd.settings.chat) for name in ("claude", "codex")] == [claude, codex]


@pytest.mark.parametrize(
    ("table", "variable", "flags"),
    [("[chat]", "", []), ('[chat]\ncommand = ["x"]', "", []), ("", '["x"]', []), ("", "", ["--no-chat"])],
)
def test_a_choice_of_model_stands(dreamd, monkeypatch, table, variable, flags):
    dreamd.configure(table)
    monkeypatch.setenv("DREAMD_CHAT__COMMAND", variable)
    assert dreamd.json("init", *flags)["next"][0].endswith(" ".join(["--apply", *flags]))
    report = dreamd.json("init", "--apply", *flags)
    assert report["chat"]["status"] == ("declined" if flags else "present")
    assert (dreamd.settings.chat.agent, dreamd.settings.gates.min_sessions) == (None, 5)
    assert "chat.agent" not in [flow["setting"] for flow in report["flows"]]
