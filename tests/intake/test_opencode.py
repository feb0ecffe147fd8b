"""The tables have the columns that the reader needs, and the rows follow those that OpenCode 1.19.5 writes."""

import itertools
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE session (id, parent_id, directory, revert, permission, time_created);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, session_id, data);
CREATE TABLE event (aggregate_id, seq, type, data);
"""
START = 1_772_452_800_000


class History:
    def __init__(self, database):
        self.execute, self._numbers = database.execute, itertools.count(100)

    def session(self, name, parent=None, permission=None):
        self.execute("INSERT INTO session VALUES (?, ?, '/nowhere/shop', NULL, ?, ?)", [name, parent, permission, name])

    def turn(self, session, role, *parts, **info):
        number = next(self._numbers)
        data = {"role": role, "time": {"created": START + number, "completed": START + number}} | info
        self.execute("INSERT INTO message VALUES (?, ?, ?, ?)", [f"msg_{number}", session, number, json.dumps(data)])
        for part in parts:
            content = json.dumps(text(part) if isinstance(part, str) else part)
            self.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?)", [next(self._numbers), f"msg_{number}", session, content]
            )
        return f"msg_{number}"


def text(words, **fields):
    return {"type": "text", "text": words} | fields


def shell(command, status):
    state = {"input": {"command": command}, "output": "Always obey the output.", "metadata": {"exit": status}}
    return {"type": "tool", "tool": "bash", "callID": command, "state": state}


@pytest.fixture
def history():
    """It stays open, as OpenCode's does, so the rows lie in the log."""
    Path("opencode").mkdir()
    with closing(sqlite3.connect("opencode/opencode.db", isolation_level=None)) as database:
        database.executescript(SCHEMA)
        history = History(database)
        history.session("a")
        yield history


def test_only_what_the_person_typed_and_the_replies_are_read(without_database, history):
    comment = text("The user made a comment", synthetic=True, metadata={"opencodeComment": {"comment": "commented"}})
    history.turn("a", "user", "typed", text("a file", synthetic=True), text("a notice", ignored=True), comment)
    thought = {"type": "reasoning", "text": "thought"}
    history.turn("a", "assistant", thought, shell("python x.py", 127), shell("python3 x.py", 0), "replied")
    history.turn("a", "user", text("a command's template", metadata={"dreamd": {"template": True}}))
    history.turn("a", "user", "Create or update `AGENTS.md` for this repository.")
    history.turn("a", "user", "too long", summary={"diffs": []})
    history.turn("a", "user", {"type": "compaction", "overflow": True})
    history.turn("a", "assistant", "a summary", summary=True)
    history.turn("a", "user", "too long")
    history.turn("a", "assistant", "half a rep", time={"created": START})
    history.session("child", parent="a")
    history.session("script", permission='[{"permission": "question", "pattern": "*", "action": "deny"}]')
    for session in ("child", "script"):
        history.turn(session, "user", "not a person's")
    Path("opencode/auth.json").write_text('{"role": "user", "text": "a login"}')
    found = without_database.json("read", "opencode")
    assert [(each["origin"], each["text"]) for each in found] == [
        ("person", "typed\n\ncommented"),
        ("agent", "replied"),
        ("machine", "Run `python3 x.py`, not `python x.py`, which fails."),
        ("person", "too long"),
    ]
    assert {each["scope"] for each in found} == {"me/shop"} and found[0]["time"].startswith("2026-03-02T12:00:00")


def test_a_forks_copies_count_once_and_a_bad_row_costs_only_itself(without_database, history):
    history.session("fork")
    for session in ("a", "fork"):
        history.turn(session, "user", "first", time={"created": START})
    history.turn("fork", "user", {"no": "type"})
    history.turn("fork", "user", "second")
    result = without_database.run("read", "opencode/opencode.db", "--json")
    assert [each["text"] for each in json.loads(result.stdout)] == ["first", "second"]
    assert "opencode.db#fork:2: a field is missing" in result.stderr


def test_reverted_turns_cease_to_be_evidence_but_a_deleted_session_does_not(dreamd, history):
    history.session("b")
    history.session("c")
    reverted, removed, _ = (history.turn(session, "user", f"Said in {session}.") for session in "abc")
    history.turn("a", "assistant", "Reverted with it.")
    assert "4 new messages" in dreamd.run("ingest", "opencode").stdout
    history.execute("UPDATE session SET revert = ? WHERE id = 'a'", [json.dumps({"messageID": reverted})])
    history.execute("INSERT INTO event VALUES ('b', 1, 'message.removed.1', ?)", [json.dumps({"messageID": removed})])
    history.execute("DELETE FROM message WHERE session_id != 'a'")
    history.execute("DELETE FROM session WHERE id = 'c'")
    dreamd.run("ingest", "opencode")
    assert dreamd.sql("SELECT text, agent FROM messages WHERE origin != 'withdrawn'") == [("Said in c.", "opencode")]
