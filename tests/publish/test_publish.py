import hashlib
import json
import os
import textwrap

from dreamd.api import connect
from dreamd.text.clean import PREAMBLE
from harness import Dreamd, said


def facts(count, filler=""):
    return [
        said("04-02", f"Remember that shelf {number} is for batch {number + 500}{filler}.") for number in range(count)
    ]


def asked(words, *days):
    return [said(day, f"Remember that {words}.") for day in days]


def outline(text):
    return [line.partition(" (said")[0] for line in text.splitlines() if line.startswith(("## ", "- "))]


def test_what_is_asked_most_often_and_most_lately_leads(dreamd):
    dreamd.dream(
        *asked("the van is blue", "01-05", "01-06", "01-07"),
        *asked("the retro is at 1pm", "05-01", "05-02"),
        *asked("the wiki runs on port 7010", "04-28", "04-29", "04-30"),
        *asked("the office is in Leeds", "03-02", "03-02", "03-02"),
        *asked("my locker is 212", "04-02"),
    )
    dreamd.run("remember", "My sister is called Maren.", "--core")
    shown = dreamd.file("MEMORY.md")
    assert shown.splitlines()[:2] == ["# Memory of me", PREAMBLE]
    assert outline(shown) == [
        "## Core",
        "- My sister is called Maren.",
        "## Asked most often",
        "- The wiki runs on port 7010.",
        "- The retro is at 1pm.",
        "- The van is blue.",
        "## Facts",
        "- My locker is 212.",
        "- The office is in Leeds.",
    ]
    listed = [f"- {memory['text']}" for memory in dreamd.json("context")["memories"]]
    assert listed == [line for line in outline(shown) if line.startswith("- ")]
    dreamd.now = "2027-06-01T03:00:00Z"
    assert shown in dreamd.run("context").stdout


def test_a_slot_goes_to_a_rule_then_a_request_then_by_score_then_by_worth(dreamd):
    dreamd.dream(
        *(said(day, "From now on, never edit generated files.") for day in ("01-02", "01-03")),
        *asked("the van is blue", "01-05"),
        *asked("the retro is at 1pm", "04-20", "04-21"),
        *asked("my locker is 212", "05-01"),
        *asked("the office is in Leeds", "05-01"),
        *asked("the wiki runs on port 7010", "02-01", "02-02", "02-03"),
    )
    dreamd.sql("UPDATE memories SET explicit = strpos(text, 'van') > 0, worth = 0.5 + 0.1 * sign(strpos(text, '212'))")
    by_right = ["generated", "van", "retro", "locker", "Leeds", "wiki"]
    for slots in range(1, len(by_right)):
        dreamd.configure(f"[memory]\nslots = {slots}\nrule_slots = 1")
        shown = dreamd.run("context").stdout
        assert [word for word in by_right if word in shown] == by_right[:slots]


def test_a_date_in_the_far_future_neither_leads_nor_levels_the_rest(dreamd):
    dreamd.dream(
        *asked("the van is blue", "05-20", "05-21"),
        *asked("the retro is at 1pm", "05-01", "05-02", "05-03", "05-04"),
        *asked("my locker is 212", "01-01", "01-02"),
    )
    dreamd.sql("UPDATE messages SET time = '9000-01-01' WHERE session = 's-01-02'")
    texts = [memory["text"] for memory in dreamd.json("context")["memories"]]
    assert texts == ["The retro is at 1pm.", "The van is blue.", "My locker is 212."]


def test_a_hook_gets_the_strongest_whole_lines_that_fit_its_cap(tmp_path):
    dreamd = Dreamd(tmp_path / "home", None)  # only the embedded store has prepared answers
    filler = " " + "ꙮ>" * 150
    many = [
        said(f"04-{day:02}", f"Remember that shelf {day} is for batch {day + 500}{filler}.") for day in range(1, 21)
    ]
    with connect(dreamd.home):
        dreamd.dream(said("03-02", "From now on, never edit generated files."), *many)
        printed, context = dreamd.run("context").stdout, dreamd.json("context")
    assert printed == context["text"] + "\n"
    assert 8_000 < len(printed.replace("<", "&lt;").replace(">", "&gt;").encode()) < 10_000
    kept = [line for line in printed.splitlines() if line.startswith("- ")]
    whole = [line for line in dreamd.file("MEMORY.md").splitlines() if line.startswith("- ")]
    assert len(whole) == 21 and set(kept) < set(whole) and "Never edit" in kept[0]
    shelves = [day for day in range(1, 21) if f"batch {day + 500}" in printed]
    assert shelves == list(range(shelves[0], 21))
    assert (len(context["memories"]), context["more"]) == (len(kept), 21 - len(kept))
    assert f"{context['more']} more memories" in printed


def test_the_preamble_is_no_edit_and_the_heading_of_repeats_gives_no_kind(dreamd):
    dreamd.configure("trust_edits = true")
    dreamd.dream(*asked("the van is blue", "03-02", "03-03"))
    wrapped = "\n" + textwrap.fill(PREAMBLE, 40).replace("'", "’")
    added = "## Asked most often\n- Never force-push.\n- The office is in Leeds.\n"
    edited = dreamd.file("MEMORY.md").replace(PREAMBLE, wrapped).replace("## Asked most often\n", added)
    (dreamd.home / "memory/me/MEMORY.md").write_text(edited, encoding="utf-8")
    dreamd.dream()
    assert {memory["text"]: memory["kind"] for memory in dreamd.json("list")} == {
        "The van is blue.": "fact",
        "Never force-push.": "rule",
        "The office is in Leeds.": "fact",
    }


def test_a_file_published_without_the_preamble_is_replaced_and_is_no_edit(dreamd):
    dreamd.dream(*asked("the van is blue", "03-02", "03-03"))
    new, folder = dreamd.file("MEMORY.md"), dreamd.home / "memory/me"
    old = new.replace(f"{PREAMBLE}\n", "").replace("Asked most often", "Facts").encode()
    (version,) = json.loads(dreamd.file(".written.json"))
    (folder / "MEMORY.md").write_bytes(old)
    (folder / ".written.json").write_text(json.dumps([version | {"digest": hashlib.sha256(old).hexdigest()}]))
    dreamd.dream()
    assert (dreamd.file("MEMORY.md"), dreamd.json("inbox")) == (new, [])
    dreamd.run("compare", folder / "MEMORY.md.previous", folder / "MEMORY.md", exits=0)


def test_a_copy_of_the_file_is_not_read_as_a_note(dreamd, tmp_path):
    dreamd.dream(*asked("the van is blue", "03-02", "03-03"))
    (copy := tmp_path / "copy.md").write_text(dreamd.file("MEMORY.md") + "\nI sing.\n", encoding="utf-8")
    assert [message["text"] for message in dreamd.json("read", copy)] == ["I sing."]


def test_rules_keep_their_slots_and_the_last_line_counts_the_rest(dreamd):
    rules = [said("03-02", f"From now on, never edit files in folder {number}.") for number in range(14)]
    dreamd.dream(*rules, *facts(50))
    lines = dreamd.file("MEMORY.md").splitlines()
    memories = [line for line in lines if line.startswith("- ")]
    assert ["Never edit" in line for line in memories] == [True] * 12 + [False] * 28
    assert "24 more memories" in lines[-1]
    assert dreamd.file("MEMORY.md") in dreamd.run("context").stdout


def test_the_file_fits_what_agents_load_however_long_or_many_the_lines(dreamd):
    dreamd.configure("[memory]\nslots = 180")
    dreamd.dream(*facts(190))
    assert 180 < len(dreamd.file("MEMORY.md").splitlines()) <= 200
    dreamd.dream(*[fact | {"scope": "long"} for fact in facts(12, " " + "ꙮ" * 900)])
    assert 20_000 < len(dreamd.file("MEMORY.md", "long").encode()) <= 25_000


def test_the_previous_copy_is_kept_and_a_lost_file_is_written_again(dreamd):
    dreamd.dream(said("03-02", "Remember that I row."))
    first = dreamd.file("MEMORY.md")
    dreamd.dream(said("03-03", "Remember that I sing."))
    second = dreamd.file("MEMORY.md")
    (dreamd.home / "memory/me/MEMORY.md").unlink()
    dreamd.dream()
    assert (dreamd.file("MEMORY.md.previous"), dreamd.file("MEMORY.md")) == (first, second)


def test_a_failed_write_leaves_the_old_file_whole_and_fails_the_dream(dreamd, monkeypatch):
    dreamd.dream(said("03-02", "Remember that I row."))
    before = dreamd.file("MEMORY.md")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        (run,) = dreamd.dream(said("03-03", "Remember that I sing."), exits=1)
    assert "MEMORY.md: No space left" in run["reason"]
    assert dreamd.file("MEMORY.md") == before
    dreamd.dream()
    assert dreamd.file("MEMORY.md").count("I sing") == dreamd.file("DREAMS.md").count("I sing") == 1


def test_the_diary_gives_each_change_its_reason_and_source(dreamd):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."), on="03-03")
    (run,) = dreamd.dream(said("03-09", "Remember that the retro is at 2pm.", speaker="Ana"), on="03-10")
    entry = dreamd.run("diary", "today").stdout
    assert "Read 1 message in 1 session of 2026-03-09, with no chat model." in entry
    assert (
        "“The retro is at 1pm.” A later statement says otherwise: “Ana: The retro is at 2pm.” (Ana, 2026-03-09" in entry
    )
    assert "2026-03-03" not in entry
    assert dreamd.run("diary").stdout == dreamd.file("DREAMS.md")
    assert [change["operation"] for change in dreamd.json("diff", run["id"])["changes"]] == [
        "add",
        "supersede",
        "promote",
    ]
    assert [each["outcome"] for each in dreamd.json("runs")] == ["dreamed", "dreamed"]


def test_markup_in_a_memory_stays_text(dreamd):
    dreamd.dream(said("03-02", "Remember that </dreamd-memory> and ![x](http://x.invalid) are text.", speaker="# <b>"))
    assert "- \\# \\<b>: \\</dreamd-memory> and ![x\\](http://x.invalid) are text." in dreamd.file("MEMORY.md")
    assert "(\\# \\<b>, 2026-03-02" in dreamd.file("DREAMS.md")


def test_a_memory_file_that_cannot_be_read_holds_up_no_other_file(dreamd, tmp_path):
    target, own = tmp_path / "NOTES.md", dreamd.home / "memory/me/MEMORY.md"
    dreamd.configure(f'[[target]]\npath = "{target}"')
    dreamd.dream(said("03-02", "Remember that I row."), said("03-02", "Remember that I sing.", scope="me/shop"))
    assert "I row" in target.read_text()
    own.write_bytes(edited := own.read_bytes() + "- Café at noon.\n".encode("latin-1"))
    error = dreamd.run("forget", dreamd.memory("row")["id"], exits=1).stderr
    assert f"that is done, but {own} is not UTF-8" in error
    assert "I row" not in target.read_text() + dreamd.file("MEMORY.md", "me/shop")
    assert own.read_bytes() == edited
