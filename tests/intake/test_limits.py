"""Files that are damaged, or built to exhaust a reader."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC

import pytest

from dreamd.intake import transcript
from dreamd.intake.files import read_file

HELLO = '{"role": "user", "text": "hello"}'


@pytest.fixture
def read(tmp_path):
    """Gives the texts and the reasons for what was skipped."""

    def run(name, content):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        problems = []
        texts = [message.text for _, message in read_file(path, UTC, problems.append)]
        return texts, [problem.reason for problem in problems]

    return run


def test_a_huge_integer_does_not_crash_the_interpreter(read):
    assert read("a.json", '{\n"a": ' + "9" * 5000 + "}") == ([], ["not valid UTF-8 JSON after item 0"])


@pytest.mark.parametrize("start", ["[" + HELLO + ",", '{\n"a": '])
def test_deep_nesting_is_refused_before_it_fills_the_memory(read, start):
    assert read("a.json", start + "[" * 3000)[1] == ["an item is nested more than 200 deep, so the rest is not read"]


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 2**16])
def test_brackets_in_text_are_no_nesting(read, monkeypatch, chunk):
    monkeypatch.setattr(transcript, "_CHUNK", chunk)
    monkeypatch.setattr(transcript, "DEEPEST", 2)
    texts = ["a\\", '[["[[\\"{{', '""[[[', "\\\\", "[[["]
    assert read("a.json", json.dumps([{"role": "user", "text": text} for text in texts])) == (texts, [])


def test_deep_nesting_in_a_tools_arguments_costs_nothing_else(read):
    call = {"role": "assistant", "content": "ran", "tool_calls": [{"function": {"arguments": "[" * 50_000}}]}
    assert read("a.jsonl", f"{json.dumps(call)}\n{HELLO}\n") == (["ran", "hello"], [])


@pytest.mark.parametrize(
    ("header", "offset"),
    [(b"PK\1\2", 46), (b"PK\3\4", 30), (b"PK\1\2", 6)],
    ids=["name in the index", "name at the member", "version"],
)
def test_a_damaged_zip_header_is_reported(read, header, offset):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("é/conversations.json", f"[{HELLO}]")
    content = bytearray(packed.getvalue())
    content[content.index(header) + offset] = 0xF5
    assert read("a.zip", bytes(content)) == ([], ["damaged or incomplete, so it cannot be unpacked"])


def openclaw_store(blob):
    event = json.dumps({"type": "message", "id": "1", "message": {"role": "user", "content": "hello"}})
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE session_windows (session_id, session_key);"
            "CREATE TABLE transcript_events (session_id, seq, event_json, damaged);"
            "CREATE TABLE session_transcript_archives (session_id, session_key, encoding, archive_blob);"
            "INSERT INTO session_windows VALUES ('s', 7);"
        )
        database.execute("INSERT INTO transcript_events VALUES ('s', 1, ?, NULL)", [event])
        database.execute("INSERT INTO session_transcript_archives VALUES ('old', '', 'zstd', ?)", [blob])
        database.commit()
        return database.serialize()


@pytest.mark.parametrize("blob", [None, 7, "text"])
def test_a_cell_of_the_wrong_type_costs_only_its_archive(read, blob):
    assert read("a.sqlite", openclaw_store(blob)) == (["hello"], ["the archive cannot be unpacked"])


def test_a_damaged_column_name_is_reported(read):
    content = openclaw_store(b"").replace(b"damaged", b"dam\xf5ged")
    messages, problems = read("a.sqlite", content)
    assert (messages, problems[-1]) == ([], "the database's schema is damaged")


def test_front_matter_cannot_multiply_itself(read):
    note = "---\ndraft: [&a [x, x], &b [*a, *a], [*b, *b]]\n---\nhello"
    assert read("a.md", note) == ([], ["the draft in the front matter is not valid YAML"])


def test_unclosed_steering_tags_are_passed_over_once(read):
    text = "User steering update:" + "<user_input>" * 30_000  # over a minute, if each is tried
    lines = [{"sessionId": "s", "projectHash": "h"}, {"id": "1", "type": "user", "content": text}]
    assert read("a.jsonl", "\n".join(map(json.dumps, lines))) == ([text], [])


def test_joined_files_with_marks_and_empty_lines_read_as_clean_ones(read):
    other = HELLO.replace("hello", "again")
    assert read("a.jsonl", f"\ufeff{HELLO}\r\n\r\n\ufeff\r\n\ufeff{other}\r\n") == (["hello", "again"], [])


def test_a_document_that_starts_with_a_comment_is_refused_with_its_line(read):
    _, [reason] = read("a.json", '// exported\n{\n"messages": []\n}\n')
    assert reason.startswith("not a transcript") and reason.endswith("a.json:1: not JSON)")
