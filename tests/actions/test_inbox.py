"""The inbox, edits of MEMORY.md, and undo."""

import os

import pytest

from dreamd.dream import deep
from harness import said


def edit(dreamd, change):
    path = dreamd.home / "memory/me/MEMORY.md"
    path.write_bytes(change(path.read_text()).encode())


def three_facts(dreamd):
    facts = ("the retro is at 1pm", "I keep *bees* in C:\\hives", "invoices go to Odile")
    dreamd.dream(*[said("03-02", f"Remember that {fact}.") for fact in facts])


def test_with_review_all_nothing_changes_until_it_is_applied(dreamd):
    dreamd.dream(said("03-01", "Remember that the port is 7010."))
    dreamd.configure('review = "all"')
    talk = ("Remember that the port is 7020.", "Remember that Rafa lives in Porto.")
    dreamd.dream(*[said("03-02", words) for words in talk], on="03-03")
    dreamd.dream(said("03-03", talk[1]), on="03-04")
    assert dreamd.texts() == ["The port is 7010."]
    port, rafa = dreamd.json("inbox")
    assert "- The port is 7010. [long-term, current]" in dreamd.run("inbox").stdout
    assert f"`dreamd inbox` has it as {port['id']}" in dreamd.file("DREAMS.md")
    assert rafa["changes"][0]["evidence"][0]["quote"] == talk[1]
    dreamd.run("inbox", "apply", port["id"])
    dreamd.run("inbox", "reject", rafa["id"])
    dreamd.dream(said("03-09", "My friend Rafa lives in Porto."), on="03-10")
    assert (dreamd.texts(), dreamd.json("inbox")) == (["The port is 7020."], [])


def test_an_item_whose_memory_has_changed_is_not_applied(dreamd):
    dreamd.dream(said("03-01", "Remember that the port is 7010."))
    dreamd.configure('review = "all"')
    dreamd.dream(said("03-02", "Remember that the port is 7020."), said("03-02", "Remember that I row."))
    dreamd.run("correct", dreamd.memory("7010")["id"], "The port is 7030.")
    assert "no longer applies" in dreamd.run("inbox", "apply", "--all", exits=2).stderr
    assert dreamd.texts() == ["I row.", "The port is 7030."]


def test_an_agents_note_cannot_overrule_a_person_unasked(dreamd):
    dreamd.now = "2026-03-01T00:00Z"
    dreamd.run("remember", "The port is 7010.")
    dreamd.dream(said("03-02", "Remember that the port is 7020.", role="assistant", kind="journal"), on="03-03")
    (item,) = dreamd.json("inbox")
    dreamd.run("inbox", "reject", item["id"])
    dreamd.dream(said("03-04", "Remember that the port is 7020.", role="assistant", kind="journal"), on="03-05")
    assert ("The port is 7010." in dreamd.texts(), dreamd.json("inbox")) == (True, [])


@pytest.mark.parametrize("trusted", [False, True])
def test_a_line_reworded_deleted_or_added_is_a_correction_a_forgetting_or_a_memory(dreamd, trusted):
    dreamd.configure(f"trust_edits = {str(trusted).lower()}")
    three_facts(dreamd)
    before = dreamd.texts()
    edit(
        dreamd,
        lambda text: (
            "\ufeff"
            + "\r\n".join(
                line.replace("1pm", "4pm").replace("- ", "* ") for line in text.split("\n") if "Odile" not in line
            )
            + "\r\n## Rules\r\n\r\nNever force-push.\r\n"
        ),
    )
    if not trusted:
        assert (len(dreamd.json("inbox")), dreamd.texts()) == (3, before)
        dreamd.run("inbox", "apply", "--all")
    dreamd.dream()
    assert sorted(dreamd.texts()) == ["I keep *bees* in C:\\hives.", "Never force-push.", "The retro is at 4pm."]
    assert [dreamd.memory(part)["status"] for part in ("1pm", "Odile")] == ["superseded", "forgotten"]
    assert dreamd.memory("force-push")["kind"] == "rule"


@pytest.mark.parametrize("emptied", ["", "\r\n", "# Memory of me\n"])
def test_an_emptied_file_is_written_again(dreamd, emptied):
    dreamd.configure("trust_edits = true")
    three_facts(dreamd)
    before = dreamd.file("MEMORY.md")
    edit(dreamd, lambda _: emptied)
    dreamd.dream()
    assert (dreamd.file("MEMORY.md"), dreamd.json("inbox")) == (before, [])


def test_a_large_deletion_waits_even_when_edits_are_trusted(dreamd):
    dreamd.configure("trust_edits = true")
    dreamd.dream(*[said("03-02", f"Remember that shelf {number} holds box {number}.") for number in range(9)])
    edit(dreamd, lambda text: next(line for line in text.split("\n") if line.startswith("- ")))
    assert (len(dreamd.json("inbox")), len(dreamd.texts())) == (8, 9)


@pytest.mark.parametrize(("module", "step"), [(deep, "plan_dream"), (os, "fsync")])
def test_an_edit_during_a_dream_is_not_lost(dreamd, monkeypatch, module, step):
    three_facts(dreamd)
    lines, original = ["- The freeze starts on 9 June.\n"], getattr(module, step)

    def meanwhile(*args):
        if lines:
            edit(dreamd, lambda text: text + lines.pop())
        return original(*args)

    monkeypatch.setattr(module, step, meanwhile)
    dreamd.dream(said("03-03", "Remember that I row."))
    assert "I row." in dreamd.file("MEMORY.md")
    assert [item["edit"]["new"] for item in dreamd.json("inbox")] == ["The freeze starts on 9 June."]


def test_undo_keeps_later_changes_names_conflicts_and_can_be_undone(dreamd):
    dreamd.dream(said("03-01", "Remember that the port is 7010."), said("03-01", "Remember that I row."), on="03-02")
    facts = ("the port is 7020", "I row", "the retro is at 1pm", "I sing")
    (run,) = dreamd.dream(*[said("03-02", f"Remember that {fact}.") for fact in facts], on="03-03")
    dreamd.dream(said("03-05", "Remember that the retro is at 2pm."), on="03-06")
    before = dreamd.json("list")

    undo = dreamd.json("undo", run["id"])
    assert undo["read"]["conflicts"] == [f"{dreamd.memory('1pm')['id']} was superseded later"]
    dreamd.dream(on="03-07")
    assert sorted(dreamd.texts()) == ["I row.", "The port is 7010.", "The retro is at 2pm."]
    assert len(dreamd.memory("I row")["sources"]) == 1

    dreamd.run("undo", undo["id"])
    assert [each | {"ruled_at": None} for each in dreamd.json("list")] == before
    assert "already undone" in dreamd.run("undo", undo["id"], exits=2).stderr


def test_an_undone_promotion_is_not_made_again(dreamd):
    dreamd.dream(said("03-01", "No, use pnpm, not npm."), on="03-02")
    (run,) = dreamd.dream(said("03-02", "No, use pnpm, not npm."), on="03-03")
    dreamd.run("undo", run["id"])
    assert (dreamd.dream(on="03-04")[0]["outcome"], dreamd.texts()) == ("quiet", [])


def test_deleting_the_newest_line_is_an_edit_and_an_old_copy_is_not_trusted(dreamd):
    dreamd.configure("trust_edits = true")
    dreamd.run("remember", "I row.")
    dreamd.run("remember", "I owe Quill money.")
    old_copy = dreamd.file("MEMORY.md")
    edit(dreamd, lambda text: "".join(line for line in text.splitlines(True) if "Quill" not in line))
    assert (dreamd.json("inbox"), dreamd.texts()) == ([], ["I row."])
    edit(dreamd, lambda _: old_copy)
    assert (len(dreamd.json("inbox")), dreamd.texts()) == (1, ["I row."])


def test_undo_does_not_restore_what_has_been_contradicted_since(dreamd):
    dreamd.dream(said("03-01", "Remember that the retro is on Mondays."), on="03-02")
    run = dreamd.json("forget", dreamd.memory("Mondays")["id"])
    dreamd.dream(said("03-03", "Remember that the retro is on Fridays."), on="03-04")
    assert "is contradicted by the later" in dreamd.run("undo", run["id"]).stdout
    assert dreamd.texts() == ["The retro is on Fridays."]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_of_two_waiting_changes_to_one_value_the_newer_stands(dreamd, order):
    dreamd.dream(said("03-01", "Remember that the port is 7010."))
    dreamd.configure('review = "all"')
    for day, port in (("02", 7020), ("03", 7030)):
        dreamd.dream(said(f"03-{day}", f"Remember that the port is {port}."))
    items = dreamd.json("inbox")
    dreamd.run("inbox", "apply", *(items[place]["id"] for place in order))
    assert dreamd.texts() == ["The port is 7030."]


@pytest.mark.parametrize("decision", ["apply", "reject"])
def test_an_undone_decision_waits_again(dreamd, decision):
    dreamd.dream(said("03-01", "Remember that the port is 7010."))
    dreamd.configure('review = "all"')
    dreamd.dream(said("03-02", "Remember that the port is 7020."))
    waiting = dreamd.json("inbox")
    dreamd.run("undo", dreamd.json("inbox", decision, "--all")[0]["id"])
    assert (dreamd.json("inbox"), dreamd.texts()) == (waiting, ["The port is 7010."])
    dreamd.run("inbox", "apply", "--all")
    assert dreamd.texts() == ["The port is 7020."]
