import json
import subprocess
from datetime import UTC

import pytest

from dreamd.intake import transcript
from dreamd.intake.files import read_file
from harness import said, write_lines


@pytest.fixture
def read(without_database, tmp_path):
    def run(*files, origin="person"):
        for number, lines in enumerate(files):
            write_lines(tmp_path / "in" / f"{number}.jsonl", lines)
        messages = without_database.json("read", tmp_path / "in")
        return messages if origin is None else [message["text"] for message in messages if message["origin"] == origin]

    return run


def claude(uuid, content, role="user", **fields):
    record = {"type": role, "uuid": uuid, "sessionId": "s", "cwd": "/nowhere/shop", "timestamp": "2026-03-02T12:00:00Z"}
    return record | {"message": {"content": content, "id": fields.pop("reply", None)}} | fields


def tool_result(content, **fields):
    return [{"type": "tool_result", "content": content} | fields]


def codex(kind, time="2026-03-02T12:00:00Z", **payload):
    return {"timestamp": time, "type": kind, "payload": payload}


def codex_turn(words, number, time="2026-03-02T12:00:00Z"):
    return [
        codex("turn_context", turn_id=f"{number:032}" if number else None),
        codex("response_item", type="message", role="user", content=[{"type": "input_text", "text": words}]),
        codex("event_msg", time, type="user_message", message=words),
    ]


def test_a_message_names_the_program_that_recorded_it_and_cannot_claim_one(tmp_path):
    logs = {
        "claude-code": [claude("1", "typed"), claude("2", "noted", "assistant")],
        "codex": [codex("session_meta", id="c"), *codex_turn("typed", 1)],
        None: [said("03-02", "typed", agent="codex")],
    }
    for name, log in logs.items():
        assert {each.agent for _, each in read_file(write_lines(tmp_path / "a.jsonl", log), UTC, print)} == {name}


def test_claude_code_gives_only_what_was_typed(read):
    refused = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
    session = [
        {"type": "file-history-snapshot"},
        claude("1", "<system-reminder>be brief</system-reminder>\n<ide_selection>x</ide_selection>typed"),
        claude("2", "<command-name>/goal</command-name><command-args>arguments</command-args>"),
        claude("3", tool_result(refused + "reason", is_error=True)),
        claude("4", tool_result("User has answered your questions: ..."), toolUseResult={"answers": {"Q": "answer"}}),
        claude(
            "5", None, "attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": "queued"}
        ),
        claude("6", tool_result(refused + "a file that was read")),
        claude("7", "skill body", isMeta=True),
        claude("8", "from the parent agent", isSidechain=True),
        claude("9", "summary", isCompactSummary=True),
        claude("10", "Implement the following plan: ..."),
        claude("11", "<task-notification>done</task-notification>"),
        claude("12", "from a script", promptSource="sdk"),
    ]
    assert read(session) == ["typed", "arguments", "reason", "answer", "queued"]


def test_claude_code_joins_a_reply_and_drops_forked_copies(read):
    first = [
        claude("1", "hello"),
        claude("2", "one", "assistant", reply="r"),
        claude("3", "two", "assistant", reply="r"),
    ]
    fork = [record | {"sessionId": "fork"} for record in first] + [claude("4", "hello", sessionId="fork")]
    found = [(message["session"], message["text"]) for message in read(first, fork, origin=None)]
    assert found == [("s", "hello"), ("s", "one\n\ntwo"), ("fork", "hello")]


def test_claude_code_forgets_a_rewound_branch(read):
    session = [claude("1", "a"), claude("2", "b", parentUuid="1"), claude("3", "c", parentUuid="2")]
    assert read([*session, claude("4", "d", parentUuid="1")]) == ["a", "d"]


def test_codex_reads_every_generation(read):
    bare = [
        {"type": "input_text", "text": "<environment_context>x</environment_context>"},
        {"type": "input_text", "text": "old"},
    ]
    item = {"type": "UserMessage", "content": [{"type": "text", "text": "paginated"}]}
    assert read(
        [{"id": "a", "timestamp": "2025-08-01T00:00:00Z"}, {"type": "message", "role": "user", "content": bare}],
        [codex("session_meta", id="b"), *codex_turn("# Context\n## My request for Codex:\nlegacy", 1)],
        [codex("session_meta", id="c"), codex("event_msg", type="item_completed", item=item)],
    ) == ["old", "legacy", "paginated"]


@pytest.mark.parametrize("turn_ids", [(1, 2), (None, None)])
def test_codex_drops_a_forks_restamped_replay(read, turn_ids):
    header, later = codex("session_meta", id="parent"), "2026-03-09T12:00:00Z"
    fork = [
        codex("session_meta", id="fork"),
        header,
        *codex_turn("go", turn_ids[0], later),
        *codex_turn("go", turn_ids[1], later),
    ]
    found = read([header, *codex_turn("go", turn_ids[0])], fork, origin=None)
    assert [(message["session"], message["time"][:10]) for message in found] == [
        ("parent", "2026-03-02"),
        ("fork", "2026-03-09"),
    ]


@pytest.mark.parametrize(
    "header", [{"source": {"subagent": {}}}, {"source": "exec"}, {"thread_source": "guardian_review"}]
)
def test_codex_drops_runs_that_no_person_started(read, header):
    assert read([codex("session_meta", id="a", **header), *codex_turn("review this", 1)], origin=None) == []


def test_codex_obeys_a_rollback(read):
    rollback = codex("event_msg", type="thread_rolled_back", num_turns=1)
    assert read(
        [codex("session_meta", id="a"), *codex_turn("a", 1), *codex_turn("b", 2), rollback, *codex_turn("c", 3)]
    ) == ["a", "c"]


CHAT = [
    {"role": "developer", "content": "be brief"},
    {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "image_url"}]},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "user", "content": "<returncode>0</returncode>"},
    {"role": "assistant", "content": "```bash\nls\n```"},
    {"role": "user", "content": "main.py"},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(CHAT),
        "\ufeff" + json.dumps(CHAT, indent=1),
        json.dumps({"model": "m", "messages": CHAT}, indent=1),
        json.dumps({"messages": CHAT}),
        "\r\n\r\n".join(map(json.dumps, CHAT)),
    ],
)
def test_openai_chat_in_every_container(without_database, tmp_path, content):
    (tmp_path / "chat.txt").write_text(content, encoding="utf-8")
    messages = without_database.json("read", "chat.txt")
    assert [message["origin"] for message in messages] == ["machine", "person", "machine", "agent", "machine"]
    assert (messages[1]["text"], messages[1]["time"]) == ("hi", None)


def test_a_copied_undated_chat_counts_once_and_a_repeated_line_twice(read):
    chat = [{"role": "user", "content": "again"}] * 2
    assert read(chat, chat) == ["again", "again"]
    assert read([line | {"session": "s"} for line in chat], []) == ["again", "again"]


def test_own_format_keeps_its_fields_in_any_letter_case(read, without_database):
    without_database.configure(timezone="asia/tokyo")
    line = {"Session": 7, "ID": 0, "Time": "2026-03-02 09:00", "Role": "User", "Speaker": "Ana", "Scope": "Ana/Shop"}
    (message,) = read([line | {"Kind": "Journal", "Tags": ["a"], "Text": "x\0y\ud83d"}], origin=None)
    assert message == {
        **{"session": "7", "id": "0", "time": "2026-03-02T00:00:00Z", "role": "user", "origin": "person"},
        **{"speaker": "Ana", "scope": "ana/shop", "kind": "journal", "tags": ["a"], "text": "xy"},
    }


def test_bad_lines_are_named_without_being_quoted(without_database, tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "LONGEST_LINE", 5000)
    bad = [said("03-02", "private", **fields) for fields in ({"time": "03/04/26"}, {"scope": "../x"}, {"kind": "poem"})]
    lines = [b"private", *(json.dumps(line).encode() for line in bad), b'{"role": "user", "text": "caf\xe9"}']
    lines += [b"x" * 6000, b'{"a":' * 999, json.dumps(said("03-02", "good")).encode()]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    result = without_database.run("read", "a.jsonl", "--json")
    assert [message["text"] for message in json.loads(result.stdout)] == ["good"]
    for number, cause in enumerate(
        ["not JSON", "the time", "a scope", "the kind", "not UTF-8", "longer", "not JSON"], 1
    ):
        assert f"a.jsonl:{number}: {cause}" in result.stderr
    assert "private" not in result.stderr


def test_a_file_of_another_kind_is_an_error_when_it_is_all_there_is(without_database, tmp_path):
    (tmp_path / "package.json").write_text('{\n "name": "x"\n}')
    assert "package.json: not a transcript" in without_database.run("read", "package.json", exits=1).stderr


def test_worktrees_share_a_scope_and_namesakes_do_not(read, without_database, tmp_path):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in ("init -q a/Shop", "-C a/Shop commit -q --allow-empty -m x", "-C a/Shop worktree add -q ../fix"):
        subprocess.run([*git, *command.split()], check=True)
    without_database.configure('[[project]]\npath = "/gone/old"\nscope = "me/blog"')
    places = [
        tmp_path / "a/Shop/src",
        tmp_path / "a/fix",
        "/gone/shop",
        "/gone/shop/.claude/worktrees/x",
        "/gone/old/x",
        "/home/ana",
    ]
    found = read(*[[claude(str(place), "hi", cwd=str(place))] for place in places], origin=None)
    assert [message["scope"] for message in found] == ["me/shop", "me/shop", "me/shop-2", "me/shop-2", "me/blog", "me"]
