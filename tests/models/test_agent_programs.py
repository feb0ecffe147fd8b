"""Agents and commands as the chat model, played by small scripts."""

import json
import os
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from conftest import without_agents
from dreamd.agents import AGENTS
from dreamd.config.home import Home
from dreamd.config.schema import Chat
from dreamd.models.backends import OWN_PROMPT_MARK, ModelError, RefusedError, Request, SlowReplyError, UnavailableError
from dreamd.models.command import AgentProgram, Command, find_executable
from harness import wait_for, write_program

SAID = "My marzipan supplier raised the credit limit again, to my great relief."
KEY = "sk-ant-api03-" + "aB3dE9fG" * 6
REPORTER = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps(dict(argv=sys.argv[1:], prompt=sys.stdin.read(), cwd=os.getcwd(), env=dict(os.environ))))
"""


def request(material=SAID, schema=None, timeout=120):
    return Request("", "Answer.", material, {"type": "object"} if schema is None else schema, timeout)


@pytest.fixture
def ask(tmp_path):
    def run(name, script, **options):
        write_program(tmp_path / "bin" / AGENTS[name].program, script)
        agent = AgentProgram(name, Chat(agent_folders=[tmp_path / "bin"]), Home(tmp_path / "home"))
        return agent.complete(request(**options)).text

    return run


def after(flag, argv):
    return [argv[place + 1] for place, word in enumerate(argv) if word == flag]


def has_ended(pid_file):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    return True


def test_no_test_can_find_a_real_agent(tmp_path):
    assert not any(find_executable(agent.program, Chat()) for agent in AGENTS.values())
    for name in ("claude", "git"):
        write_program(tmp_path / "bin" / name, "exit 1")
    assert [each.name for each in Path(without_agents(str(tmp_path / "bin"))).iterdir()] == ["git"]


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_gets_the_marked_prompt_on_stdin_in_one_private_folder(ask, monkeypatch, name):
    monkeypatch.setenv("DREAMD_CHAT__API_KEY", "not-for-the-agent")
    monkeypatch.setenv("CODEX_HOME", "moved")
    first, second = (json.loads(ask(name, REPORTER, material=SAID * 5000)) for _ in range(2))
    assert first["prompt"] == f"{OWN_PROMPT_MARK}\nAnswer.\n\n{SAID * 5000}\n" and "marzipan" not in str(first["argv"])
    assert [each for each in first["env"].items() if each[0].startswith("DREAMD_")] == [("DREAMD_OFF", "1")]
    assert first["env"]["CODEX_HOME"] == str(Path.cwd() / "moved")
    folder = Path(first["cwd"])
    assert first["cwd"] == second["cwd"] and folder.stat().st_mode & 0o777 == 0o700
    assert {each.name for each in folder.iterdir()} <= {".gemini"}


def test_a_missing_program_says_how_to_mend_it(tmp_path, monkeypatch):
    write_program(tmp_path / "codex", "echo {}")
    monkeypatch.setenv("PATH", ".:")
    with pytest.raises(UnavailableError, match=r"`codex` is neither on PATH nor in chat\.agent_folders"):
        AgentProgram("codex", Chat(), Home(tmp_path / "home")).complete(request())
    with pytest.raises(UnavailableError, match=r"could not run tuning\.command nothing"):
        Command(["nothing"], "tuning.command").complete(request())


def test_a_script_from_agent_folders_gets_the_node_recorded_with_it(tmp_path, monkeypatch):
    script = write_program(tmp_path / "npm/gemini", "#!/usr/bin/env node\n")
    for age in ("old", "new"):
        write_program(tmp_path / age / "node", f'echo \'{{"node": "{age}"}}\'')
    monkeypatch.setenv("PATH", str(tmp_path / "old"))
    settings = Chat(agent_folders=[tmp_path / "new", script.parent])
    assert json.loads(AgentProgram("gemini", settings, Home(tmp_path)).complete(request()).text) == {"node": "new"}
    on_path = write_program(tmp_path / "old/gemini", "")
    assert find_executable("gemini", settings) == on_path


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("echo 'Not logged in · Please run /login'; exit 1", "exited with 1: Not logged in · Please run /login"),
        ("echo 'You are out of usage until 3am'", "printed no JSON: You are out of usage until 3am"),
        ("echo 'Please sign in' >&2", "printed no JSON: Please sign in"),
        ("cat >&2; echo 'ERROR: stream closed' >&2; exit 1", "exited with 1: ERROR: stream closed"),
        ("echo 'Warning: no auth cache\nError: 500\n  at x (a.js:1:2)\n}' >&2; exit 2", "exited with 2: Error: 500"),
        (f"echo 'Invalid API key {KEY}' >&2; exit 1", "exited with 1: Invalid API key [secret]"),
        (f"echo 'error: cannot parse <{SAID[:45]}>' >&2; exit 1", "exited with 1: error: cannot parse <…>"),
        ('echo \'{"text": "Ana is over her limit\'; echo crashed >&2; exit 1', "exited with 1: crashed"),
        ("tail -n 1; exit 1", "exited with 1"),
        ("kill -9 $$", "was ended by signal 9"),
    ],
)
def test_a_failure_is_told_in_the_programs_own_words(ask, script, ending):
    with pytest.raises(UnavailableError) as raised:
        ask("codex", script)
    assert str(raised.value) == f"Codex {ending}"


def test_a_long_complaint_is_cut_and_prose_is_no_complaint(ask):
    with pytest.raises(UnavailableError, match=r"^.{200,300}…$"):
        ask("codex", f"echo {'very ' * 1000}; exit 1", material=SAID * 5000)
    assert ask("codex", "echo Yes.", schema={}) == "Yes.\n"
    assert ask("codex", f"echo {'very ' * 1000}").startswith("very")


def test_a_hanging_program_is_killed_with_its_children(ask, tmp_path, monkeypatch):
    pid = tmp_path / "pid"
    # The time runs out once the child is there, however slow the machine is.
    first = [0]

    def monotonic():
        return first.pop() if first else wait_for(pid.exists, "the child to start") or 999

    monkeypatch.setattr("dreamd.models.command.time", type("Clock", (), {"monotonic": monotonic}))
    with pytest.raises(SlowReplyError):
        ask("claude-code", f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait", material=SAID * 5000)
    wait_for(lambda: has_ended(pid), "the child to end")


def test_a_child_that_keeps_the_pipes_open_does_not_hold_up_the_reply(ask, tmp_path):
    assert ask("claude-code", f"sleep 600 & echo $! > {tmp_path}/pid; echo {{}}") == "{}\n"
    wait_for(lambda: has_ended(tmp_path / "pid"), "the child to end")


def test_endless_output_is_stopped(ask):
    with pytest.raises(ModelError, match="more than 4 MiB"):
        ask("claude-code", "yes")


@pytest.mark.parametrize("names", [[], ["dreamd", "my.server"]])
def test_codex_is_told_to_turn_off_exactly_the_servers_that_it_has(ask, monkeypatch, tmp_path, names):
    monkeypatch.setattr("dreamd.agents.codex._SYSTEM_CONFIG", tmp_path / "none")
    (config := Path.home() / ".codex/config.toml").parent.mkdir(parents=True)
    config.write_text("".join(f'[mcp_servers."{name}"]\ncommand = "x"\n' for name in names))
    overrides = tomllib.loads("\n".join(after("-c", json.loads(ask("codex", REPORTER))["argv"])))
    assert overrides["mcp_servers"] == {name: {"enabled": False} for name in names}
    assert (overrides["notify"], overrides["features"]["hooks"]) == ([], False)
    config.write_text("[broken")
    with pytest.raises(UnavailableError, match="not valid TOML"):
        ask("codex", REPORTER)


def test_gemini_sees_no_at_sign_and_its_quotes_get_theirs_back(ask, tmp_path):
    words = ["ana@example.com", "@/etc/hosts", "a\\@b"]
    reply = ask("gemini", f"tee {tmp_path}/prompt | tail -n 1", material=json.dumps({"words": words}))
    assert "@" not in (tmp_path / "prompt").read_text() and json.loads(reply) == {"words": words}
    assert json.loads(ask("gemini", r"""printf %s '{"to": "ana\\u0040example.com"}'""")) == {"to": words[0]}


def test_only_the_transcript_of_geminis_own_call_is_removed_even_after_a_failure(ask):
    (chats := Path.home() / ".gemini/tmp/dreamd-chat/chats").mkdir(parents=True)
    script = f"""
        while [ "$1" != --session-id ]; do shift; done; short=$(echo $2 | cut -c 1-8)
        echo '{{"sessionId": "'$2'"}}' > {chats}/session-ours-$short.jsonl
        echo '{{"sessionId": "'$short'-another"}}' > {chats}/session-theirs-$short.jsonl
        cat > $TMPDIR/report; exit 1"""
    with pytest.raises(UnavailableError):
        ask("gemini", script)
    assert [each.name.split("-")[1] for each in chats.iterdir()] == ["theirs"]
    assert not list(Path.cwd().rglob("report"))


def test_openclaws_config_is_included_and_not_copied(ask):
    (theirs := Path.home() / ".openclaw/openclaw.json").parent.mkdir(parents=True)
    theirs.write_text("{apiKey: 's3cret', // mine\n}")
    call = json.loads(ask("openclaw", REPORTER))
    text = Path(*after("--config", call["argv"])).read_text()
    assert "s3cret" not in text and json.loads(text)["$include"] == str(theirs)
    assert "*" in json.loads(text)["tools"]["deny"]
    assert str(theirs.parent) in call["env"]["OPENCLAW_INCLUDE_ROOTS"].split(os.pathsep)


@pytest.mark.parametrize(("options", "printed"), [("", ""), ("--hook gemini", "{}\n")])
def test_the_hook_is_silent_inside_dreamds_own_call_and_opens_no_store(tmp_path, options, printed):
    hook = [sys.executable, "-m", "dreamd", "--home", str(tmp_path / "home"), "context", *options.split()]
    assert Command(hook).complete(request(schema={})).text == printed
    assert not (tmp_path / "home").exists()


def test_a_prompt_that_the_provider_will_not_take_fails_only_that_request(ask):
    with pytest.raises(RefusedError, match="Usage Policy"):
        ask("claude-code", "echo 'API Error: this request appears to violate our Usage Policy'; exit 1")
