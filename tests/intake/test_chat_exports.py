"""Gemini CLI, OpenClaw, compressed files and the exports of chat sites."""

import json
import sqlite3
import sys
import zipfile
from contextlib import closing
from datetime import UTC

import pytest

from dreamd.intake import transcript
from dreamd.intake.files import read_file
from dreamd.intake.ingest import fingerprint_of
from dreamd.models.backends import OWN_PROMPT_MARK
from harness import write_lines

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TIME = "2026-03-02T12:00:00Z"
GEMINI = {"sessionId": "s", "projectHash": "0"}


@pytest.fixture
def read(without_database):
    def run(*paths, origin="person"):
        return [each["text"] for each in without_database.json("read", *paths) if origin in (None, each["origin"])]

    return run


def gemini(given_id, content, kind="user", **fields):
    return {"id": given_id, "timestamp": TIME, "type": kind, "content": content} | fields


def claw(*turns, session="s"):
    """Each turn is a user's text, or the fields of a message."""
    records = [{"type": "session", "version": 3, "id": session}]
    for place, turn in enumerate(turns):
        fields = {"role": "user"} | ({"content": turn} if isinstance(turn, str) else turn)
        links = {"id": f"{session}{place}", "parentId": f"{session}{fields.pop('after', place - 1)}"}
        records.append({"type": "message", "timestamp": TIME, "message": fields} | links)
    return records


def reply(text):
    return {"role": "assistant", "content": [{"type": "text", "text": text}]}


def chatgpt(name, *nodes, **fields):
    """Each node is a parent's place, a role, parts and other fields."""
    mapping = {"root": {"message": None, "parent": None}}
    for place, (parent, role, parts, more) in enumerate(nodes):
        message = {"id": f"{name}{place}", "author": {"role": role}, "create_time": 1772452800.5 + place}
        message |= {"content": {"content_type": "multimodal_text", "parts": parts}} | more
        mapping[str(place)] = {"parent": "root" if parent is None else str(parent), "message": message}
    return {"id": name, "mapping": mapping} | fields


def test_gemini_gives_only_what_was_typed(read, tmp_path):
    log = [
        GEMINI,
        gemini("1", [{"text": "<hook_context>x</hook_context>"}, {"text": "typed"}]),
        gemini("2", "draft", "gemini"),
        gemini("2", [{"text": "hmm", "thought": True}, {"text": "reply"}], "gemini"),
        gemini("3", [{"functionResponse": {}}, {"text": "a file's content"}]),
        gemini("4", "expanded", displayContent={"text": "shown"}),
        gemini("5", "see @a\n--- Content from referenced files ---\nbody"),
        gemini("6", "User steering update:\n<user_input>\nsteered\n</user_input>\nRe-plan."),
        gemini("7", "/stats model"),
        gemini("8", "/srv/data is full"),
        gemini("9", "<scratchpad>x</scratchpad><state_snapshot>y</state_snapshot>"),
    ]
    found = read(write_lines(tmp_path / "a.jsonl", log), origin=None)
    assert found == ["typed", "reply", "shown", "see @a", "steered", "/srv/data is full"]


@pytest.mark.parametrize("before", ["", "<hook_context>x</hook_context>\n\n"])
@pytest.mark.parametrize("held", ["plain", "<state_snapshot>", "</hook_context>", "<session_context>"])
def test_geminis_transcript_of_dreamds_own_call_is_no_evidence(read, tmp_path, before, held):
    log = [GEMINI, gemini("1", [{"text": f"{before}{OWN_PROMPT_MARK}\n{held}"}]), gemini("2", "reply", "gemini")]
    assert read(write_lines(tmp_path / "a.jsonl", log), origin=None) == []


def test_gemini_and_openclaw_are_named_in_their_messages(tmp_path):
    for name, log in {"gemini": [GEMINI, gemini("1", "typed")], "openclaw": claw("typed", reply("noted"))}.items():
        assert {each.agent for _, each in read_file(write_lines(tmp_path / "a.jsonl", log), UTC, print)} == {name}


def test_gemini_keeps_compressed_turns_and_rewinds_to_one_under_its_new_id(read, tmp_path):
    log = [GEMINI, gemini("1", "old"), gemini("2", "kept"), {"$set": {"messages": [gemini("new", "kept")]}}]
    assert read(write_lines(tmp_path / "a.jsonl", [*log, gemini("3", "last")])) == ["old", "kept", "last"]
    assert read(write_lines(tmp_path / "a.jsonl", [*log, gemini("3", "x"), {"$rewindTo": "new"}])) == ["old"]


def test_a_resumed_gemini_session_counts_once_under_its_project(without_database, tmp_path):
    chats = write_lines(tmp_path / "p/chats/a.jsonl", [GEMINI, gemini("1", "one"), gemini("2", "two")]).parent
    (chats / "a.json").write_text(json.dumps({"messages": [gemini("1", "one")]} | GEMINI, indent=2))
    subagent = GEMINI | {"messages": [gemini("9", "task")], "kind": "subagent"}
    (chats / "b.json").write_text(json.dumps(subagent, indent=2))
    (tmp_path / "p/.project_root").write_text("/nowhere/shop\n")
    (tmp_path / "p/logs.json").write_text('[{"sessionId": "s", "type": "user", "message": "one"}]')
    result = without_database.run("read", "p", "--json")
    found = [(each["scope"], each["text"]) for each in json.loads(result.stdout)]
    assert (found, result.stderr) == ([("me/shop", "one"), ("me/shop", "two")], "")


def test_openclaw_strips_envelopes_and_leaves_out_its_own_turns(read, tmp_path):
    session = claw(
        'Sender (untrusted metadata):\n```json\n{"id": 1}\n```\n\n[Mon 2026-03-02 12:00 UTC] old',
        "Reply target: ⟦openclaw:ctx⟧\nquoted\nwords\n\nnew\n\nContext: ⟦openclaw:ctx⟧\n\ntopic",
        "System: [2026-03-02 12:00] Exec done\n\n[Telegram Ana id:1 2026-03-02 12:00 UTC] prefixed\n[message_id: 4]",
        "Context:\n<active_memory_plugin>\nrecalled\n</active_memory_plugin>\n\n[todo] mine",
        reply("[[reply_to_current]] noted"),
        "[OpenClaw heartbeat poll]",
        reply("The inbox is empty."),
        "[Mon 2026-03-02 12:00 UTC] [cron:1 news] Fetch the news",
        {"content": "from another agent", "provenance": {"kind": "inter_session"}},
        "abandoned",
        {"content": "instead", "after": 8},
        reply("NO_REPLY"),
    )
    found = read(write_lines(tmp_path / "s.jsonl", session), origin=None)
    assert found == ["old", "new", "prefixed", "[todo] mine", "noted", "instead"]


def test_openclaw_files_are_judged_by_their_keys(read, tmp_path):
    folder = tmp_path / "sessions"
    write_lines(folder / "a.jsonl.reset.2026-03-02T12-00-00.000Z", claw("before the reset", session="a"))
    write_lines(folder / "a.trajectory.jsonl", claw("trace", session="t"))
    write_lines(folder / "b.jsonl", claw("a scheduled job", session="b"))
    write_lines(folder / "c.jsonl", claw("anyone", {"content": "owner", "__openclaw": {"senderIsOwner": True}}))
    keys = {"agent:main:cron:1": {"sessionId": "b"}, "agent:main:telegram:group:1": {"sessionId": "c"}}
    (folder / "sessions.json").write_text(json.dumps(keys))
    assert read(folder) == ["before the reset", "owner"]
    assert read(folder, origin="untrusted") == ["anyone"]


def test_openclaws_store_is_read_with_its_log_and_left_as_it_is(read, tmp_path):
    path = write_lines(tmp_path / "in #1/a.jsonl", claw("migrated", session="a")).with_name("openclaw-agent.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE session_windows (session_id, session_key);
            CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
            CREATE TABLE session_transcript_archives (session_id, session_key, encoding, archive_blob);
            INSERT INTO session_windows VALUES ('a', 'agent:main:main'), ('d', 'agent:main:dreaming-narrative-1');
        """)
        add = "INSERT INTO transcript_events VALUES (?, ?, ?, ?)"
        _, first, second = map(json.dumps, claw("migrated", "packed", session="a"))
        dreamt = json.dumps(claw("a dream", session="d")[1])
        database.executemany(add, [("a", 1, first, None), ("a", 2, None, None), ("a", 3, "{", None)])
        database.execute(add, ("d", 1, dreamt, None))
        archive = zstd.compress("\n".join(map(json.dumps, claw("reset", session="r"))).encode())
        database.execute(
            "INSERT INTO session_transcript_archives VALUES ('r', 'agent:main:main', 'zstd', ?)", [archive]
        )
        content, before = path.read_bytes(), fingerprint_of(path)
        assert read(path.parent) == ["migrated", "reset"]
        assert fingerprint_of(path) == before
        database.execute(add, ("a", 4, None, zstd.compress(second.encode())))
        assert fingerprint_of(path) != before
        assert read(path.parent) == ["migrated", "reset", "packed"]
        assert path.read_bytes() == content
        assert {each.agent for _, each in read_file(path, UTC, print)} == {"openclaw"}


def test_a_compressed_codex_file_is_a_copy_of_the_plain_one(read, tmp_path):
    payloads = [("session_meta", {"id": "a"}), ("event_msg", {"type": "user_message", "message": "hi"})]
    plain = write_lines(tmp_path / "a.jsonl", [{"type": kind, "payload": payload} for kind, payload in payloads])
    (tmp_path / "in").mkdir()
    frames = map(zstd.compress, plain.read_bytes().splitlines(keepends=True))
    (tmp_path / "in/a.jsonl.zst").write_bytes(b"".join(frames))
    assert read("in") == read("in", plain) == ["hi"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("contain", [lambda one: one, lambda one: [one], lambda one: {"conversations": [one]}])
def test_chatgpt_gives_the_last_branch_in_every_container(read, tmp_path, contain, indent):
    conversation = chatgpt(
        "a",
        (None, "user", None, {"content": {"content_type": "user_editable_context"}}),
        (0, "user", ["before the edit"], {}),
        (0, "user", [{"content_type": "image_asset_pointer"}, "【重要】typed"], {}),
        (2, "assistant", ["a memory write"], {"recipient": "bio"}),
        (3, "assistant", ["Yes\ue200cite\ue202turn0\ue201.【1†source】"], {}),
        (4, "user", ["hidden"], {"metadata": {"is_visually_hidden_from_conversation": True}}),
        (5, "user", [{"content_type": "audio_transcription", "text": "spoken"}], {}),
    )
    (tmp_path / "a.json").write_text(json.dumps(contain(conversation), indent=indent))
    assert read("a.json", origin=None) == ["【重要】typed", "Yes.", "spoken"]


def test_zipped_exports_of_both_sites_repeat_nothing(read, tmp_path):
    def turn(uuid, second, text, sender="human", **fields):
        return {"uuid": uuid, "sender": sender, "created_at": f"2026-03-02T12:00:0{second}Z", "text": text} | fields

    first, second = (chatgpt(name, (None, "user", [name], {})) for name in ("one", "two"))
    private = chatgpt("x", (None, "user", ["private"], {}), is_do_not_remember=True)
    unlinked = [turn("2", 1, "b<antArtifact id='x'>code</antArtifact>", "assistant"), turn("1", 1, "a")]
    linked = [
        turn("3", 1, "flat", content=[{"type": "thinking"}, {"type": "text", "text": "c"}]),
        turn("4", 2, "edited away", parent_message_uuid="3"),
        turn("5", 3, "d", parent_message_uuid="3", attachments=[{"extracted_content": "pasted"}]),
    ]
    exports = {
        "1.zip": {"conversations.json": [first], "user.json": {}},
        "2.zip": {"x/conversations-000.json": [first, private], "x/conversations-001.json": [second]},
        "3.zip": {"conversations.json": [{"chat_messages": each} for each in ([], unlinked, linked)]},
    }
    for name, members in exports.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, json.dumps(content))
    assert read(*exports, origin=None) == ["one", "two", "a", "b", "c", "d"]


def test_bombs_and_damaged_files_are_refused_by_name(without_database, tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "ALWAYS_EXPANDED", 1000)
    monkeypatch.setattr(transcript, "LARGEST_ITEM", 100_000)
    huge = b'[{"title": "' + b"a" * 1_000_000 + b'"}]'
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", huge)
    files = {
        "bomb.zip": ((tmp_path / "bomb.zip").read_bytes(), "it expands to more than 200 times"),
        "bomb.jsonl.zst": (zstd.compress(huge), "it expands to more than 200 times"),
        "cut.zip": ((tmp_path / "bomb.zip").read_bytes()[:100], "damaged"),
        "cut.jsonl.zst": (zstd.compress(b'{"role": "user", "text": "hi"}\n')[:-3], "damaged"),
        "plain.jsonl.zst": (b"not compressed", "damaged"),
        "huge.json": (huge, "an item is larger"),
        "other.sqlite": (b"", "a database without"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    errors = without_database.run("read", *files, exits=1).stderr
    for name, (_, cause) in files.items():
        assert f"{name}: {cause}" in errors
