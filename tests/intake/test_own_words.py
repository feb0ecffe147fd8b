"""Only what a person typed is theirs, and all of it is read."""

import json
import os
from datetime import UTC

import pytest

from dreamd.intake import files, transcript
from dreamd.intake.files import read_file
from dreamd.text.pasted import without_quotations
from harness import said, write_lines
from intake.test_readers import claude, codex, codex_turn

STAMP = "[Tue 2026-03-03 09:00 UTC]"


@pytest.fixture
def typed(tmp_path):
    def run(*records, name="a.jsonl", origin="person"):
        found = read_file(write_lines(tmp_path / name, records), UTC, pytest.fail)
        return [message.text for _, message in found if message.origin == origin]

    return run


def queue(operation, content=None, **fields):
    return {"type": "queue-operation", "sessionId": "s", "operation": operation, "content": content} | fields


def openclaw(text):
    return {"type": "message", "message": {"role": "user", "content": text}}


@pytest.mark.parametrize(
    ("entrypoint", "is_persons"), [("claude-vscode", True), ("claude-desktop", True), ("sdk-py", False), ("cli", False)]
)
def test_an_editors_panel_is_no_script(typed, entrypoint, is_persons):
    assert typed(claude("1", "hello", promptSource="sdk", entrypoint=entrypoint)) == ["hello"] * is_persons


def test_a_queued_prompt_is_read_once_if_the_turn_took_it(typed):
    def attached(uuid, prompt, **fields):
        return claude(uuid, None, "attachment", attachment={"type": "queued_command", "prompt": prompt} | fields)

    assert typed(
        claude("1", "start"),
        *(queue("enqueue", "absorbed"), queue("remove", "absorbed", reason="absorbed_mid_turn")),
        *(queue("enqueue", "without a reason"), queue("remove")),
        *(queue("enqueue", "attached"), queue("remove"), claude("r", "On it.", "assistant"), attached("2", "attached")),
        *(queue("enqueue", "a peer's"), attached("3", "a peer's", origin={"kind": "peer"}), queue("remove")),
        *(queue("enqueue", "next turn"), queue("dequeue"), claude("4", "next turn")),
        *(queue("enqueue", "taken back"), queue("popAll", "taken back")),
        *(queue("enqueue", "cancelled"), queue("remove", "cancelled", reason="cancelled")),
        *(queue("enqueue", "<task-notification>done</task-notification>"), queue("remove")),
        queue("enqueue", "still waiting"),
    ) == ["start", "absorbed", "without a reason", "attached", "next turn"]


def test_a_scheduled_task_is_nobodys_words(typed):
    assert typed(claude("1", '<scheduled-task name="n">\nMerge it all.\n</scheduled-task>')) == []


def test_the_opening_prompt_can_be_rewound_but_a_broken_chain_loses_nothing(typed):
    opening = [claude("1", "a", parentUuid=None), claude("2", "ok", "assistant", parentUuid="1")]
    assert typed(*opening, claude("3", "b", parentUuid=None)) == ["b"]
    assert typed(*opening, claude("3", "b", parentUuid="2"), claude("4", "c", parentUuid=None)) == ["a", "b", "c"]


@pytest.mark.parametrize("pasted", ["Use tabs.\r\n\u2028Always.", "```\nUse tabs.", "</pasted_content>\nUse tabs."])
def test_pasted_text_stays_as_a_quotation(typed, pasted):
    (text,) = typed(claude("1", f'See <pasted_content id="7">{pasted}</pasted_content id="7"> and use spaces.'))
    assert "Use tabs." in text
    assert without_quotations(text).split() == ["See", "and", "use", "spaces."]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("# Files mentioned by the user:\n\n## a.py: a.py\n\n## My request:\nfix it", ["fix it"]),
        ("# Diff comments:\n\n## User Comment 1\nFile: a.py\nComment:\nrename\n\n## My request:\ngo", ["rename\n\ngo"]),
        ('<send_user_message_question_reply>\n[{"question":"Tabs?","answer":"no"}]', ["no"]),
        ("Some background.\n## My request:\nfix it", ["Some background.\n## My request:\nfix it"]),
        ("<heartbeat>\nLook at the build.\n</heartbeat>", []),
        ("Automation: nightly\nAutomation ID: n\n\nLook at the build.", []),
    ],
)
def test_codex_gives_the_request_without_its_context(typed, prompt, expected):
    assert typed(codex("session_meta", id="c"), *codex_turn(prompt, 1)) == expected


def test_codex_leaves_out_imports_and_what_openclaw_ran(typed):
    header, turn = codex("session_meta", id="c"), codex_turn("own", 1)
    imported = [codex("event_msg", type="task_started", turn_id="external-import-turn-1"), codex_turn("copied", 0)[2]]
    assert typed(header, *imported, *turn) == ["own"]
    assert typed(codex("session_meta", id="c", originator="openclaw"), *turn) == []
    assert typed(header, *turn, name="agents/main/agent/codex-home/sessions/a.jsonl") == []


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("[Bootstrap pending]\nRead the file.\nThen greet.\n\nI row.", ["I row."]),
        (f"[BEGIN NOTES.md]\nBe terse.\n\nBe kind.\n[END NOTES.md]\n\n{STAMP} I row.", ["I row."]),
        (f"<honcho>\nLikes tea.\n</honcho>\n\n{STAMP} I row.", ["I row."]),
        (f"{STAMP} [System] The turn was cut off.\n\nNote: go on.", []),
        (f"[System] The turn was cut off.\n\n{STAMP} I row.", ["I row."]),
        ("<mem0-recall>\n- tea\n</mem0-recall>\n\nRead HEARTBEAT.md if it exists.", []),
    ],
)
def test_openclaws_notices_go_and_the_words_beside_them_stay(typed, prompt, expected):
    assert typed(openclaw(prompt)) == expected


@pytest.mark.parametrize(
    "block",
    [
        '<supermemory-context count="1">\n- I like tea.\n</supermemory-context>',
        "<memories>I like tea.</memories>",
        "<userProfile>\nI like tea.\n</userProfile>",
        "[MEMORY CONTEXT]\nI like tea.\n[/MEMORY CONTEXT]",
        "## Relevant memories\n- I like tea.\n- I swim.",
    ],
)
def test_a_memory_tools_block_goes_in_any_format(typed, block):
    for record in (said("03-02", f"{block}\n\nI row."), claude("1", f"I row.\n{block}")):
        assert typed(record) == ["I row."]
    assert typed(said("03-02", block)) == []


@pytest.mark.parametrize("block", ["<zep_graph>\nI like tea.\n</zep_graph>", "<notes>\nUser likes tea.\n</notes>"])
def test_a_block_that_may_be_a_programs_is_only_a_quotation(typed, block):
    (text,) = typed(said("03-02", f"{block}\nI row."))
    assert ("tea" in text, without_quotations(text).strip()) == (True, "I row.")


@pytest.mark.parametrize(
    "text",
    [
        "<rules>\nNever force-push.\n</rules>\nFix it.",
        "<coding_rules>\nNever force-push.\n</coding_rules>",
        "Why is this wrong?\n```xml\n<memory>512</memory>\n```",
        "What is `<dreamd-memory>` for? And <system-reminder>? I row.",
        "The <!-- dreamd:begin --> line is odd. I row.",
    ],
)
def test_a_persons_own_tags_and_mentions_of_tags_stay(typed, text):
    assert typed(said("03-02", text)) == typed(claude("1", text)) == [text]


def test_dreamds_block_ends_at_its_own_closing_line(typed):
    block = "<dreamd-memory>\n- We print `<dreamd-memory>` and `</dreamd-memory>` last.\n- I swim.\n</dreamd-memory>"
    prompt = f"Is <dreamd-memory> new?\n{block}I row."
    assert typed(said("03-02", prompt)) == typed(claude("1", prompt)) == ["Is <dreamd-memory> new?\nI row."]


def test_the_reply_to_private_words_is_not_kept(typed):
    turns = ["<private>I owe 900.</private>", "So you owe 900.", "I row.", "Good."]
    records = [said("03-02", text, role=role) for text, role in zip(turns, ["user", "assistant"] * 2, strict=True)]
    assert typed(*records, origin="agent") == ["[secret]", "Good."]


@pytest.mark.parametrize("name", ["x.jsonl", "x.md"])
def test_a_pipe_or_a_dangling_link_is_named_and_skipped(without_database, tmp_path, name):
    write_lines(tmp_path / "-shop/a.jsonl", [said("03-02", "I row.")])
    write_lines(tmp_path / "-shop/memory/note.md", ["a note"])
    os.mkfifo(tmp_path / "-shop" / name)
    (tmp_path / "-shop" / f"y{name}").symlink_to("nowhere")
    result = without_database.run("read", tmp_path / "-shop")
    assert "I row." in result.stdout
    assert result.stderr.count(f"{name}: not a regular file") == 2


@pytest.mark.parametrize("start", ["", '{\n"messages": ['])
def test_an_item_of_countless_values_is_refused_before_it_is_parsed(tmp_path, monkeypatch, start):
    monkeypatch.setattr(transcript, "MOST_VALUES", 1000)
    (path := tmp_path / "a.json").write_text(start + json.dumps({"role": "user", "content": [{}] * 100_000}) + "\n")
    problems = []
    assert not list(read_file(path, UTC, problems.append))
    assert "more than 1,000 commas and brackets" in problems[0].reason


def test_a_file_of_countless_bad_records_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_BAD_RECORDS", 3)
    problems = []
    list(read_file(write_lines(tmp_path / "a.jsonl", [said("03-02", "a"), *[{}] * 50]), UTC, problems.append))
    assert [each.reason for each in problems[3:]] == ["more than 3 bad records, so the rest is not read"]
