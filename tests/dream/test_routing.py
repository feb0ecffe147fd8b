"""Which chat model reads which session."""

import re
import sys

import pytest

from harness import said, write_lines, write_program

# Logs its prompt, keeps each turn as a line, and lets every line stand.
AGENT = f"""#!{sys.executable} -IS
import json, sys
prompt = sys.stdin.read()
open(sys.argv[0] + ".log", "a").write(prompt)
rows = [json.loads(line) for line in prompt.splitlines() if line.startswith(('["T', '{{"n"'))]
turns = [row for row in rows if isinstance(row, list)]
print(json.dumps({{
    "edits": [dict(op="add", text=text, weight="firm", sources=[dict(turn=key, quote=text)]) for key, _, text in turns],
    "verdicts": [dict(n=row["n"], verdict="stands") for row in rows if isinstance(row, dict)],
}}))
"""
CLAUDES, CODEXES, OTHERS = "I bake with marzipan.", "I chew liquorice.", "I grow quince."


class Desk:
    """A person's folder, with Claude Code and Codex."""

    def __init__(self, dreamd, folder):
        self.dreamd, self.folder, self.bin = dreamd, folder / "user", folder / "bin"
        for name in ("claude", "codex"):
            write_program(self.bin / name, AGENT)
        self.configure()

    def configure(self, agent="same", more=""):
        chat = f'[chat]\nagent = "{agent}"\nagent_folders = ["{self.bin}"]\n{more}'
        self.dreamd.configure(f'[[source]]\npath = "{self.folder}"\n[gates]\nmin_sessions = 1\n{chat}')

    def tell_claude(self, words, day="05-30", directory=None):
        row = {"type": "user", "sessionId": f"claude-{day}", "uuid": day, "timestamp": f"2026-{day}T10:00:00Z"}
        row |= {"cwd": directory, "message": {"role": "user", "content": words}}
        write_lines(self.folder / f".claude/projects/p/{day}.jsonl", [row])

    def tell_codex(self, words, directory=None):
        payloads = [
            ("session_meta", {"id": f"codex-{directory}", "source": "cli", "cwd": directory}),
            ("event_msg", {"type": "user_message", "message": words}),
        ]
        rows = [{"timestamp": "2026-05-29T10:00:00Z", "type": kind, "payload": each} for kind, each in payloads]
        write_lines(self.folder / f".codex/sessions/rollout-{len(directory or '')}.jsonl", rows)

    def sent_to(self, name):
        log = self.bin / f"{name}.log"
        return log.read_text() if log.exists() else ""

    def turns_of(self, name):
        return re.findall(r'^\["T\d+","person","(.*)"\]$', self.sent_to(name), re.M)


@pytest.fixture
def desk(dreamd, tmp_path):
    desk = Desk(dreamd, tmp_path)
    desk.tell_claude(CLAUDES)
    desk.tell_codex(CODEXES)
    return desk


def test_each_agent_reads_its_own_sessions_and_the_endpoint_the_rest(dreamd, model, desk):
    desk.configure(more=f'base_url = "http://127.0.0.1:{model.endpoint.server_port}/v1"\nmodel = "small"')
    (run,) = dreamd.dream(said("05-31", OTHERS))
    assert (desk.turns_of("claude"), desk.turns_of("codex")) == ([CLAUDES], [CODEXES])
    assert (list(model.shown.turns.values()), CLAUDES in desk.sent_to("codex")) == ([OTHERS], False)
    assert (dreamd.texts(), run["spend"]["calls"]) == ([CODEXES, CLAUDES, OTHERS], 6)
    assert "Other sources: the chat model small" in dreamd.run("status").stdout


def test_without_an_endpoint_other_sources_get_no_model(dreamd, desk):
    (run,) = dreamd.dream(said("05-31", f"Remember that {OTHERS}"))
    assert (desk.turns_of("claude"), desk.turns_of("codex"), len(dreamd.texts())) == ([CLAUDES], [CODEXES], 3)
    assert run["mode"] == "Claude Code, Codex and no chat model"
    assert [each["title"] for each in dreamd.json("status")["readers"]] == ["Claude Code", "Codex", "no chat model"]


def test_a_named_agent_reads_everything(dreamd, desk):
    desk.configure("codex")
    dreamd.dream(said("05-31", OTHERS))
    assert (desk.turns_of("claude"), desk.turns_of("codex")) == ([], [CODEXES, CLAUDES, OTHERS])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "neither on PATH"),
        ("echo 'Not logged in' >&2; exit 1", "Not logged in"),
        ("echo 'You have hit your usage limit'", "usage limit"),
        ("sleep 600", "did not answer within 3 s"),
    ],
    ids=["missing", "logged out", "over its limit", "hanging"],
)
def test_a_failing_agent_is_loud_keeps_its_backlog_and_holds_up_no_other(dreamd, desk, script, cause):
    desk.configure(more="timeout_seconds = 3")
    write_program(desk.bin / "codex", script) if script else (desk.bin / "codex").unlink()
    (run,) = dreamd.dream(exits=1)
    assert (run["outcome"], cause in run["reason"], dreamd.texts()) == ("failed", True, [CLAUDES])
    assert (CLAUDES in dreamd.file("MEMORY.md"), CODEXES in desk.sent_to("claude")) == (True, False)
    write_program(desk.bin / "codex", AGENT)
    dreamd.run("dream", "--if-due")
    assert (dreamd.texts(), desk.turns_of("claude")) == ([CODEXES, CLAUDES], [CLAUDES])


def test_an_agent_over_its_limit_is_called_once_and_its_retries_cost_the_others_nothing(dreamd, desk):
    desk.tell_codex("hello", directory="/src/shop")
    write_program(desk.bin / "codex", 'echo call >> "$0.log"; echo "usage limit reached" >&2; exit 1')
    assert [run["outcome"] for run in dreamd.dream(exits=1)] == ["failed", "failed"]
    assert desk.sent_to("codex") == "call\n"
    desk.tell_claude("I sing.", "05-31")
    dreamd.now = "2026-06-01T07:00:00Z"
    dreamd.run("dream", "--if-due", exits=1)
    assert desk.turns_of("claude") == [CLAUDES]
    dreamd.now = "2026-06-02T03:00:00Z"
    dreamd.run("dream", "--if-due", exits=1)
    assert desk.turns_of("claude") == [CLAUDES, "I sing."]


def test_an_agent_reads_only_the_last_thirty_days_until_asked_for_more(dreamd, desk):
    desk.tell_claude("Never touch the old kiln.", "03-01")
    desk.tell_claude("Remember that I row.", "03-02")
    (run,) = dreamd.dream()
    assert (desk.turns_of("claude"), dreamd.texts()) == ([CLAUDES], ["I row.", CODEXES, CLAUDES])
    assert "2 of the messages are older than chat.history_days" in run["reason"]
    dreamd.run("dream", "--again")
    assert "Never touch the old kiln." in dreamd.texts()


def test_a_message_stored_without_its_agent_gets_it_from_its_transcript(dreamd, desk):
    dreamd.run("ingest")
    dreamd.sql("UPDATE messages SET agent = NULL")
    dreamd.sql("UPDATE files SET fingerprint = 'of an older version'")
    dreamd.dream()
    assert (desk.turns_of("claude"), desk.turns_of("codex")) == ([CLAUDES], [CODEXES])


def test_init_states_the_cost_of_a_first_dream_that_needs_no_path(dreamd, desk, monkeypatch):
    dreamd.configure()
    desk.tell_claude("an old session in another project", "03-01", "/src/old")
    with monkeypatch.context() as shell:
        shell.setenv("PATH", str(desk.bin), prepend=":")
        printed = dreamd.run("init", "--apply").stdout
    calls, tokens = re.search(r"last 30 days, in about (\d+) calls and ([\d,]+) tokens", printed).groups()
    spent = dreamd.dream()[0]["spend"]
    assert (dreamd.texts(), spent["calls"]) == ([CODEXES, CLAUDES], int(calls))
    assert 0.5 < spent["tokens"] / int(tokens.replace(",", "")) < 2
