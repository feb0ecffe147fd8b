from datetime import UTC
from pathlib import Path

import pytest

from dreamd.intake.files import read_file
from harness import write_lines

OWN = "# Memory of me\n\n## Facts\n- I row.\n\n`dreamd recall` can find what was said in past conversations.\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.fixture
def read(without_database):
    def run(path, *fields):
        messages = without_database.json("read", path)
        return [tuple(each[name] for name in fields) if fields else each["text"] for each in messages]

    return run


@pytest.mark.parametrize(
    "head",
    [
        "---\ntype: fiction\ntags: [sea, no]\ndate: 2026-03-02\n---\n",
        "\ufeff---\r\ntitle: bad: yaml\r\nType: 'Fiction'\r\nTags:\r\n- sea\r\n- no\r\nDate: 2026-03-02\r\n---\r\n",
        "---\ntype: fiction # so far\ntags: #sea #no\ncreated: 2026-03-02 00:00\n---\n",
    ],
)
def test_front_matter_gives_kind_tags_and_time(read, head):
    write({"in/a.md": head + "I am a whale."})
    found = read("in", "origin", "kind", "tags", "time", "text")
    assert found == [("person", "fiction", ["sea", "no"], "2026-03-02T00:00:00Z", "I am a whale.")]


@pytest.mark.parametrize(("field", "cause"), [("type: ficton", "the type"), ("date: 03/04/26", "the time")])
def test_front_matter_is_not_guessed_at(without_database, field, cause):
    write({"a.md": f"---\n{field}\n---\nI am a whale."})
    assert f"a.md:1: {cause}" in without_database.run("read", "a.md", exits=1).stderr


def test_markdown_in_a_folder_is_a_note_only_if_it_or_its_source_says_so(read, without_database, tmp_path):
    note = "---\ntype: note\n---\n"
    write({"in/README.md": "readme", "in/plain.md": "plain", "in/typed.md": note + "typed"})
    write({"in/.claude/plans/a.md": note + "plan", "in/s/tool-results/a.md": note + "result"})
    assert read("in") == ["typed"]
    assert read("in/plain.md") == ["plain"]
    without_database.configure(f'[[source]]\npath = "{tmp_path}/in"\nmarkdown = "journal"')
    assert read("in", "kind", "text") == [("journal", "plain"), ("note", "typed")]


def test_agents_notes_are_theirs_and_their_dreams_are_left_out(read):
    project = "in/.claude/projects/-nowhere-my-shop"
    write_lines(Path(project, "s.jsonl"), [{"type": "system", "sessionId": "s", "cwd": "/nowhere/my.shop"}])
    dream = "## Light Sleep\n<!-- openclaw:dreaming:light:start -->\n- dreamt\n<!-- openclaw:dreaming:light:end -->"
    write(
        {
            f"{project}/memory/MEMORY.md": "- [Tests](tests.md) — a hint\n- An early note",
            f"{project}/memory/tests.md": "---\nname: a\ndescription: b: c\nmetadata:\n  type: user\n---\nUses tox.",
            "in/workspace/memory/2026-03-02.md": f"- Ana rows.\n\n{dream}\n",
            "in/workspace/memory/2026-03-02-boats.md": "# Session: 2026-03-02\n\nuser: I row.",
            "in/workspace/memory/dreaming/2026-03-02.md": "dreamt",
        }
    )
    assert read("in", "origin", "kind", "scope", "tags", "text") == [
        ("agent", "note", "me/my.shop", [], "- An early note"),
        ("agent", "note", "me/my.shop", ["user"], "Uses tox."),
        ("agent", "journal", "me", [], "- Ana rows."),
    ]


@pytest.mark.parametrize(
    ("name", "head", "agent"),
    [
        ("moved/projects/-shop/memory/a.md", "", "claude-code"),
        ("notes/a.md", "---\nname: a\ndescription: b\ntype: user\n---\n", "claude-code"),
        ("workspace/memory/2026-03-02.md", "", "openclaw"),
        (".openclaw/workspace/memory/boats.md", "", "openclaw"),
        (".codex/a.md", "", None),
        ("journal/2026-03-02.md", "", None),
    ],
)
def test_a_note_names_the_agent_that_wrote_it(name, head, agent):
    write({name: f"{head}Ana rows."})
    assert [each.agent for _, each in read_file(Path(name), UTC, print)] == [agent]


def test_dreamds_own_words_are_never_read_back(read, without_database, tmp_path):
    diary = "# Dreams of me\n\n## 2026-03-02 03:00, dream 4\n\nI learnt that you row."
    tagged = "<dreamd-memory>\n- I row.\n\n- I swim.\n</dreamd-memory>"
    write({"in/MEMORY.md": OWN + "- an edit", "in/DREAMS.md": "dreamt", "in/copy.md": diary})
    write({"in/mine.md": f"before\n\n{tagged}\n\n{OWN}\nafter"})
    write_lines(Path("in/s.jsonl"), [{"type": "user", "sessionId": "s", "message": {"content": f"{tagged} typed"}}])
    without_database.configure(f'[[source]]\npath = "{tmp_path}/in"\nmarkdown = "note"')
    assert read("in") == ["before", "after", "typed"]


def test_editing_or_renaming_a_note_repeats_nothing_unchanged():
    write({"a.md": "I row on\nSundays.\n\nI never:\n1. swim\n2. dive\n"})
    write({"b.md": "---\ndate: 2026-03-09\n---\nNew.\n\nI row on Sundays.  \n\nI never:\n1. ski\n2. swim\n3. dive"})
    before, after = (dict(read_file(Path(name), UTC, pytest.fail)) for name in ("a.md", "b.md"))
    assert [message.text for digest, message in after.items() if digest not in before] == ["New.", "I never:\n- ski"]


def test_each_day_of_a_journal_is_a_session(read):
    write({"a.md": "---\ntype: journal\n---\n## 2026-03-02\nI rowed.\n\n## Monday, 2026-03-09\nI rowed.\n"})
    first, second = read("a.md", "time", "session")
    assert (first[0][:10], second[0][:10]) == ("2026-03-02", "2026-03-09")
    assert first[1] != second[1]


def test_a_key_that_spans_paragraphs_is_redacted(read):
    write({"a.md": "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n\nbWFkZSB1cA\n-----END RSA PRIVATE KEY-----"})
    assert read("a.md") == ["[secret]"]
