"""What a source leaves out, and readers from other packages."""

import pytest

from dreamd.intake import readers
from dreamd.intake.ingest import fingerprint_of
from dreamd.intake.rules import Rules
from harness import write_lines

PLUGIN = """
from dreamd.intake.message import Message
SUFFIXES = (".irc",)
def recognises(record):
    return "utterance" in record
def read(transcript):
    texts = [transcript.path.read_text()] if transcript.path.suffix == ".irc" else [
        record["utterance"] for _, record in transcript.records()
    ]
    return [Message("s", "1", "user", "person", text) for text in texts]
"""


def claude(session, cwd="/nowhere/shop", tool=None):
    record = {"type": "user", "sessionId": session, "cwd": cwd, "message": {"content": session}}
    call = {"type": "assistant", "message": {"content": [{"type": "tool_use", "name": tool}]}}
    return [record, record | call]


def texts(dreamd, path):
    return [message["text"] for message in dreamd.json("read", path)]


def test_an_excluded_project_stays_out_even_when_its_files_are_named(without_database, tmp_path):
    places = {"a": "/nowhere/secret/src", "b": "/nowhere/secret/.claude/worktrees/x", "c": "/nowhere/secretary"}
    for session, cwd in places.items():
        write_lines(tmp_path / f"in/{session}.jsonl", claude(session, cwd))
    write_lines(tmp_path / "in/old/d.jsonl", claude("d"))
    (tmp_path / "in/-nowhere-secret/memory").mkdir(parents=True)
    (tmp_path / "in/-nowhere-secret/memory/a.md").write_text("a note whose sessions are gone")
    assert len(texts(without_database, "in")) == 5
    without_database.configure('[[source]]\npath = "../in"\nexclude = ["/nowhere/secret", "../in/old"]')
    assert texts(without_database, "in") == ["c"]
    assert texts(without_database, "in/a.jsonl") == []


def test_sessions_that_touched_the_web_can_be_left_out(without_database, tmp_path):
    codex = [("session_meta", {"id": "x"}), ("event_msg", {"type": "user_message", "message": "codex"})]
    codex.append(("response_item", {"type": "web_search_call"}))
    gemini = [{"id": "1", "type": "user", "content": "gemini"}]
    gemini.append({"id": "2", "type": "gemini", "toolCalls": [{"name": "google_web_search"}]})
    claw = [{"role": "user", "content": "claw"}, {"role": "toolResult", "toolName": "web_fetch"}]
    files = {
        "local": claude("local", tool="ToolSearch"),
        "fetched": claude("fetched", tool="WebFetch"),
        "parent": claude("parent"),
        "parent/subagents/agent-1": claude("parent", tool="WebSearch"),
        "codex": [{"type": kind, "payload": payload} for kind, payload in codex],
        "gemini": gemini,
        "claw": [{"type": "message", "message": message} for message in claw],
    }
    for name, records in files.items():
        write_lines(tmp_path / f"in/{name}.jsonl", records)
    assert len(texts(without_database, "in")) == 6
    without_database.configure('[[source]]\npath = "../in"\nexclude_external = true')
    assert texts(without_database, "in") == ["local"]


def test_a_file_is_read_again_when_an_exclusion_is_lifted(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", claude("a"))
    assert fingerprint_of(path, Rules(exclude_external=True)) != fingerprint_of(path)


def test_a_source_with_files_and_no_messages_is_reported(without_database, tmp_path):
    write_lines(tmp_path / "good/a.jsonl", claude("a"))
    write_lines(tmp_path / "unknown/a.log", claude("b"))
    write_lines(tmp_path / "wordless/a.jsonl", claude("c")[1:])
    (tmp_path / "empty").mkdir()
    warnings = without_database.run("read", "good", "unknown", "wordless", "empty").stderr.splitlines()
    assert [line.partition("gave no message source=")[2] for line in warnings] == ["unknown", "wordless"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def run(module):
        (tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
        (tmp_path / "site/extra-1.dist-info/entry_points.txt").write_text(f"[dreamd.readers]\nextra = {module}")
        (tmp_path / "site/extra_reader.py").write_text(PLUGIN)
        monkeypatch.syspath_prepend(tmp_path / "site")
        readers.plugins.cache_clear()

    yield run
    readers.plugins.cache_clear()


def test_another_package_adds_a_reader(without_database, tmp_path, install):
    install("extra_reader")
    write_lines(tmp_path / "in/a.jsonl", [{"utterance": "my password is Kettle-42"}])
    (tmp_path / "in/b.irc").write_text("hello")
    assert texts(without_database, "in") == ["my password is [secret]", "hello"]


def test_a_reader_that_cannot_be_loaded_is_named(without_database, tmp_path, install):
    install("no_such_module")
    write_lines(tmp_path / "a.jsonl", claude("a"))
    assert "the reader extra (no_such_module)" in without_database.run("read", "a.jsonl", exits=1).stderr
