"""What becomes of stored messages, and of the memories on them, when their files are read again."""

import json
import shutil

import pytest

from dreamd.api import connect
from harness import said, write_lines
from intake.test_readers import claude, codex, codex_turn

ROW, SWIM = "Remember that I row on Sundays.", "Remember that I swim on Fridays."


def prompt(uuid, text, **fields):
    return claude(uuid, text, **{"cwd": None} | fields)


def as_an_earlier_version_left_it(dreamd):
    """It made other digests, and kept no record of the files that hold a message."""
    dreamd.sql("UPDATE messages SET read_by = NULL, digest = 'old' || digest")
    dreamd.sql("UPDATE erasures SET digest = 'old' || digest WHERE length(digest) = 32")
    dreamd.sql("DELETE FROM message_files")
    dreamd.sql("UPDATE files SET fingerprint = '', note = NULL")


def found(dreamd, query):
    return " ".join(result["text"] for result in dreamd.json("recall", query, "--peek"))


def test_a_rewound_prompt_ceases_to_be_evidence_and_what_it_replaced_returns(dreamd, tmp_path):
    session = [prompt("1", "Remember that the port is 7010.")]
    dreamd.run("dream", path := write_lines(tmp_path / "s.jsonl", session))
    session += [prompt("2", "Remember that the port is 7020.", parentUuid="1", timestamp="2026-03-03T12:00:00Z")]
    dreamd.run("dream", write_lines(path, session))
    assert dreamd.texts() == ["The port is 7020."]
    (run,) = dreamd.json("dream", write_lines(path, [*session, prompt("3", "Never mind.", parentUuid="1")]))
    assert (dreamd.texts(), run["audit"]) == (["The port is 7010."], [])
    assert "retired 1" in run["reason"]
    assert "was rewound" in dreamd.file("DREAMS.md")
    assert "7020" not in found(dreamd, "port 7020")
    assert dreamd.dream()[0]["outcome"] == "quiet"
    dreamd.run("undo", run["id"])
    dreamd.dream()
    assert dreamd.texts() == ["The port is 7020."]


def test_a_prompt_that_is_rolled_back_before_the_dream_is_never_dreamed(dreamd, tmp_path):
    rollout = [codex("session_meta", id="c"), *codex_turn(SWIM, 1), *codex_turn(ROW, 2)]
    dreamd.run("ingest", path := write_lines(tmp_path / "c.jsonl", rollout))
    write_lines(path, [*rollout, codex("event_msg", type="thread_rolled_back", num_turns=1)])
    assert dreamd.json("ingest", path)["messages_withdrawn"] == 1
    dreamd.dream()
    assert dreamd.texts("--all") == ["I swim on Fridays."]


def test_a_memory_stays_while_a_fork_or_another_session_bears_it_out(dreamd, tmp_path):
    session = [prompt("1", "Hello."), prompt("2", ROW, parentUuid="1"), prompt("3", SWIM, parentUuid="2")]
    write_lines(tmp_path / "in/a.jsonl", session)
    write_lines(tmp_path / "in/b.jsonl", [each | {"sessionId": "fork"} for each in session[:2]])
    write_lines(tmp_path / "in/c.jsonl", [said("03-09", SWIM)])
    dreamd.run("dream", "in")
    write_lines(tmp_path / "in/a.jsonl", [*session, prompt("4", "Never mind.", parentUuid="1")])
    dreamd.run("dream", "in")
    assert [[each["session"] for each in dreamd.memory(word)["sources"]] for word in ("row", "swim")] == [
        ["s"],
        ["s-03-09"],
    ]
    assert len(dreamd.texts()) == 2


def test_a_deleted_note_is_retired_and_a_deleted_transcript_or_missing_folder_is_not(dreamd, tmp_path):
    project = tmp_path / "projects/-nowhere-shop"
    write_lines(project / "s.jsonl", [claude("1", ROW)])
    (notes := project / "memory").mkdir()
    (notes / "a.md").write_text("Never deploy on Fridays.\n\nNever edit the lock file.")

    def current():
        dreamd.run("dream", "projects", "--scope", "me")
        return sorted(each["text"][:10] for each in dreamd.json("list", "--all") if each["status"] == "current")

    assert current() == ["I row on S", "Never depl", "Never edit"]
    (project / "s.jsonl").unlink()
    (notes / "a.md").rename(notes / "b.md")
    assert len(current()) == 3
    notes.rename(tmp_path / "unmounted")
    assert len(current()) == 3
    (tmp_path / "unmounted").rename(notes)
    (notes / "b.md").write_text("Never deploy on Fridays.")
    assert current() == ["I row on S", "Never depl"]
    (notes / "b.md").unlink()
    assert current() == ["I row on S"]
    assert "note that it rested on was deleted" in dreamd.file("DREAMS.md")
    (notes / "b.md").write_text("Never deploy on Fridays.")
    assert current() == ["I row on S", "Never depl"]


def test_an_upgrade_stores_nothing_twice_and_brings_back_nothing_purged(dreamd, tmp_path):
    session = [prompt("1", ROW), prompt("2", "Remember that I owe Zbigniew money.")]
    write_lines(tmp_path / "in/b.jsonl", session)
    write_lines(tmp_path / "in/c.jsonl", [{"role": "user", "content": text} for text in (SWIM, "Thanks.")])
    (tmp_path / "in/d.md").write_text("---\ntype: note\n---\nThe boat is blue.")
    dreamd.run("dream", "in")
    dreamd.run("forget", dreamd.memory("Zbigniew")["id"], "--purge", "--yes")
    before = dreamd.sql("SELECT id, text FROM messages ORDER BY id"), dreamd.texts()
    as_an_earlier_version_left_it(dreamd)
    write_lines(tmp_path / "in/a.jsonl", [each | {"sessionId": "fork"} for each in session])
    dreamd.run("dream", "in")
    assert (dreamd.sql("SELECT id, text FROM messages ORDER BY id"), dreamd.texts()) == before
    dreamd.run("ingest", "in/b.jsonl", "--scope", "me/other")
    assert "Zbigniew" not in dreamd.run("export").stdout


def test_an_upgrade_takes_back_what_was_not_a_persons(dreamd, tmp_path):
    sing = "Remember that I sing in a choir."
    dreamd.run("dream", path := write_lines(tmp_path / "s.jsonl", [prompt("1", f"{ROW}\n\n{SWIM}"), prompt("2", sing)]))
    assert len(dreamd.texts()) == 3
    as_an_earlier_version_left_it(dreamd)
    marked = [f'{ROW}<pasted_content id="1">{SWIM}</pasted_content id="1">', f"<scheduled-task>{sing}</scheduled-task>"]
    write_lines(path, [prompt(str(number), text) for number, text in enumerate(marked, 1)])
    assert dreamd.json("ingest", path)["messages_new"] == 0
    assert (dreamd.dream()[0]["audit"], dreamd.texts()) == ([], ["I row on Sundays."])
    assert "> Remember that I swim" in found(dreamd, "swim")
    assert "choir" not in found(dreamd, "choir")


def test_a_file_that_was_overwritten_over_an_upgrade_is_new(dreamd, tmp_path):
    dreamd.run("dream", path := write_lines(tmp_path / "chat.jsonl", [{"role": "user", "content": ROW}]))
    as_an_earlier_version_left_it(dreamd)
    dreamd.run("dream", write_lines(path, [{"role": "user", "content": SWIM}]))
    assert len(dreamd.texts()) == 2


@pytest.mark.parametrize("names", ["abc", "aaa"])
def test_an_undated_value_that_is_changed_back_is_new(dreamd, tmp_path, names):
    (tmp_path / "in").mkdir()
    for name, value in zip(names, (7010, 7020, 7010), strict=True):
        chat = [{"role": "user", "content": f"Remember that the port is {value}."}]
        (tmp_path / f"in/{name}.json").write_text(json.dumps(chat))
        dreamd.now = f"2026-06-0{len(dreamd.json('runs')) + 1}T03:00:00Z"
        dreamd.run("dream", "in")
    assert dreamd.texts() == ["The port is 7010."]
    dreamd.sql("DELETE FROM files")
    assert dreamd.json("ingest", "in")["messages_new"] == 0


def test_undated_values_in_one_reading_end_at_the_last_and_a_long_copy_counts_once(dreamd, tmp_path):
    chats = [[{"role": "user", "content": f"Remember that the port is {value}."}] for value in (7010, 7020, 7010)]
    write_lines(
        tmp_path / "in/a.jsonl", [{"role": "user", "content": ROW}, {"role": "assistant", "content": "Ah. " * 60}]
    )
    write_lines(tmp_path / "in/b.jsonl", [{"messages": chat} for chat in chats])
    shutil.copy(tmp_path / "in/a.jsonl", tmp_path / "in/c.jsonl")
    assert dreamd.json("ingest", "in")["messages_new"] == 5
    dreamd.dream()
    assert sorted(dreamd.texts()) == ["I row on Sundays.", "The port is 7010."]


@pytest.mark.parametrize("first", ["original", "fork"])
def test_a_forked_session_is_forgotten_whichever_file_was_read_first(dreamd, tmp_path, first):
    sessions = {"original": [prompt("1", ROW)], "fork": [prompt("1", ROW), prompt("2", SWIM)]}
    for name, records in sessions.items():
        write_lines(tmp_path / f"in/{name != first}.jsonl", [each | {"sessionId": name} for each in records])
    dreamd.run("dream", "in")
    dreamd.run("forget", "--session", "original")
    dreamd.run("dream", "--again")
    assert (dreamd.texts(), "row" in found(dreamd, "row")) == (["I swim on Fridays."], False)
    dreamd.run("undo", 2)
    assert len(dreamd.texts()) == 2
    dreamd.run("forget", "--session", "original", "--purge", "--yes")
    assert "Sundays" not in dreamd.run("export").stdout


def test_a_date_in_the_future_does_not_beat_what_is_said_later(dreamd):
    dreamd.dream(said("03-02", "Remember that the port is 7010.", time="2126-03-02T12:00:00Z"))
    dreamd.dream(said("06-05", "Remember that the port is 7020."), on="06-06")
    assert dreamd.texts() == ["The port is 7020."]


def test_private_text_passes_no_door(dreamd, endpoint, tmp_path):
    dreamd.configure(endpoint.config())
    text = "I row on Sundays. <Private>I owe Zbigniew money."
    (tmp_path / "a.md").write_text("I sing. <private>\n\nZbigniew\n\n</private>")
    dreamd.run("dream", dreamd.transcript(said("03-02", text), said("03-02", "Zbigniew!", role="assistant")), "a.md")
    for command in (["remember"], ["recall"], ["feedback", "up"], ["focus"]):
        dreamd.run(*command, text)
    with connect(home=dreamd.home) as client:
        client.add_messages([{"session": "s", "role": "user", "text": text}])
        client.note(text)
        client.suggest(client.memories()[0].id, text)
        client.correct(client.memories()[0].id, f"Now and then {text}")
    assert "Zbigniew" not in dreamd.run("export").stdout + str(endpoint.requests)
