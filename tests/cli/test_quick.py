"""What an agent waits for: the block, the hooks, recall and MCP, with the service and without it."""

import json
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from dreamd.cli import dreamd as command_line
from dreamd.cli.answers import answering
from dreamd.cli.invocation import Invocation
from dreamd.config.home import Home
from dreamd.service.loop import Service
from dreamd.store.queue import install_queue
from harness import said

OPEN_STORE = Invocation.open_store
KILN = "The kiln is fired on Mondays."
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
}


@pytest.fixture
def serving(dreamd, store, monkeypatch, tmp_path):
    # The path is relative because a socket's may have only about 100 bytes.
    monkeypatch.setattr(Home, "socket", type(tmp_path)("socket"))
    # A busy machine must not make the hook give up.
    monkeypatch.setattr("dreamd.cli.quick._SECONDS_FOR_A_HOOK", 60)

    @contextmanager
    def serve():
        service = Service(dreamd.settings, dreamd.folders, dreamd.home / "config.toml")
        service.store = store
        with answering(service), patch.object(Invocation, "open_store", side_effect=AssertionError("it was opened")):
            yield

    return serve


def run_now(dreamd, *args, stdin=None, exits=0):
    result = CliRunner().invoke(command_line, ["--home", str(dreamd.home), *args], input=stdin, catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def added(dreamd, prompt, session="s1", cwd="/", event="UserPromptSubmit"):
    given = {"hook_event_name": event, "session_id": session, "cwd": str(cwd), "prompt": prompt}
    output = run_now(dreamd, "hook", "prompt", stdin=json.dumps(given)).stdout
    if not output:
        return ""
    assert json.loads(output)["hookSpecificOutput"]["hookEventName"] == event
    return json.loads(output)["hookSpecificOutput"]["additionalContext"]


def over_mcp(dreamd, tool, **arguments):
    call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    lines = [HELLO, {"jsonrpc": "2.0", "method": "notifications/initialized"}, call]
    with patch("dreamd.cli.quick.stop_on_signals"):
        output = run_now(dreamd, "mcp", stdin="".join(json.dumps(line) + "\n" for line in lines)).stdout
    replies = {reply["id"]: reply["result"] for reply in map(json.loads, output.splitlines())}
    assert replies[1]["serverInfo"]["name"] == "dreamd"
    return replies[2]["content"][0]["text"]


def test_the_service_gives_the_same_answers_and_the_command_opens_no_store(dreamd, serving):
    dreamd.run("remember", KILN)
    commands = [["context"], ["context", "--json"], ["recall", "kiln"], ["recall", "kiln", "--peek", "--json"]]
    alone = [run_now(dreamd, *each).stdout for each in commands]
    with serving():
        assert [run_now(dreamd, *each).stdout for each in commands] == alone
        assert KILN in over_mcp(dreamd, "context")
        assert "at most 20,000 characters" in run_now(dreamd, "recall", "x" * 20_001, exits=2).stderr
    assert all(KILN in each for each in alone)


def test_a_service_with_other_settings_is_not_asked(dreamd, serving, monkeypatch):
    with serving():
        monkeypatch.setenv("DREAMD_MEMORY__SLOTS", "1")
        with pytest.raises(AssertionError, match="it was opened"):
            run_now(dreamd, "context")


def test_a_prompt_gets_what_bears_on_it_once_and_that_is_no_use(dreamd, serving):
    dreamd.configure("[hooks]\nprompt = true")
    dreamd.run("remember", "Invoices go to Odile every Friday.")
    with serving():
        assert added(dreamd, "Send the invoices to Odile.") == ""  # The start block had it.
        with patch.object(Invocation, "open_store", OPEN_STORE):
            dreamd.run("remember", KILN)
        assert added(dreamd, "Rename the helper in cart.py.") == ""
        text = added(dreamd, "When is the kiln fired?", event="BeforeAgent")
        assert (text.startswith("<dreamd-memory>"), KILN in text, "Odile" in text) == (True, True, False)
        assert added(dreamd, "When is the kiln fired?") == ""
    assert dreamd.sql("SELECT * FROM recalls") == []


def test_a_prompt_gets_at_most_three_lines_in_600_characters(dreamd, serving):
    dreamd.configure("[hooks]\nprompt = true\n[memory]\nslots = 1\nrule_slots = 0")
    days = ("Mondays", "with oak", "by Noor", "at dawn", "slowly", "twice")
    dreamd.dream(*(said("03-02", f"Remember that the big kiln is fired {how}.") for how in days))
    with serving():
        text = added(dreamd, "How is the big kiln fired?")
    assert (text.count("\n- "), len(text) <= 600) == (3, True)


@pytest.mark.parametrize("stdin", ["", "[]", "{}", "not json", '{"prompt": 7}', '{"prompt": "the kiln is fired"}'])
@pytest.mark.parametrize("event", ["prompt", "end"])
def test_a_hook_is_silent_whatever_it_is_sent_and_makes_no_store(tmp_path, event, stdin):
    (tmp_path / "config.toml").write_text("nonsense")
    result = CliRunner().invoke(command_line, ["--home", str(tmp_path), "hook", event], input=stdin)
    assert (result.exit_code, result.output, [path.name for path in tmp_path.iterdir()]) == (0, "", ["config.toml"])


def test_a_start_hook_left_behind_makes_no_store(tmp_path):
    result = CliRunner().invoke(command_line, ["--home", str(tmp_path / "gone"), "context"])
    assert (result.exit_code, result.output, (tmp_path / "gone").exists()) == (0, "", False)


def test_the_end_of_a_session_queues_light_once(dreamd, store, serving):
    install_queue(store)
    with serving():
        for _ in range(3):
            run_now(dreamd, "hook", "end", stdin="{}")
    assert dreamd.sql("SELECT task_name FROM procrastinate_jobs") == [("light",)]


def test_an_excluded_project_or_a_session_switched_off_gets_no_memory(dreamd, serving, tmp_path, monkeypatch):
    for name in ("client", "shop"):
        (tmp_path / name / ".git").mkdir(parents=True)
    source = f'[[source]]\npath = "{tmp_path}/in"\nexclude = ["{tmp_path}/client"]'
    dreamd.configure(f"[hooks]\nprompt = true\n[memory]\nslots = 1\nrule_slots = 0\n{source}")
    dreamd.dream(said("03-02", f"Remember that {KILN}"), said("03-03", "Remember that Noor has the spare key."))
    with serving():
        assert KILN in added(dreamd, "When is the kiln fired?", cwd=tmp_path / "shop")
        assert added(dreamd, "When is the kiln fired?", "s2", cwd=tmp_path / "client") == ""
        monkeypatch.setenv("DREAMD_OFF", "1")
        assert added(dreamd, "When is the kiln fired?", "s3", cwd=tmp_path / "shop") == ""
        assert "switched memory off" in over_mcp(dreamd, "context")
    monkeypatch.delenv("DREAMD_OFF")
    monkeypatch.chdir(tmp_path / "client")
    assert (dreamd.run("context").stdout, "Noor" in dreamd.run("context", "--scope", "me").stdout) == ("", True)
    assert "excluded" in over_mcp(dreamd, "recall", query="kiln")


def test_recall_everywhere_searches_all_of_ones_own_projects(dreamd):
    dreamd.dream(
        said("03-02", "The kiln cracked in the frost.", scope="me/studio"),
        said("03-02", "My kiln is electric.", scope="ana/studio"),
    )
    assert dreamd.json("recall", "kiln", "--scope", "me/shop") == []
    found = dreamd.json("recall", "kiln", "--scope", "me/shop", "--everywhere")
    assert [(each["scope"], each["text"]) for each in found] == [("me/studio", "The kiln cracked in the frost.")]
