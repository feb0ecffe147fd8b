"""What a person has set or removed stands, even if the second reading approves of everything."""

import pytest

from harness import said
from scripted import add, edit

LINE = "The office closes at noon before public holidays."
OTHER_WORDS = "On the eve of a public holiday the office shuts at midday."


def inbox(dreamd):
    return [item["reason"].rpartition(", ")[-1] for item in dreamd.json("inbox")]


def by_hand(dreamd, *arguments):
    dreamd.run("--now", "2026-03-03T12:00Z", *arguments)


@pytest.mark.parametrize(
    ("act", "text", "reason"),
    [
        ("dispute", LINE, "which you took out"),
        ("undo", OTHER_WORDS, "which you took out"),
        ("correct", OTHER_WORDS, "which you corrected"),
    ],
)
def test_a_later_quote_does_not_bring_a_removed_line_back_unasked(dreamd, model, act, text, reason):
    (run,) = dreamd.dream(said("03-02", LINE), on="03-03")
    correction = ["We keep our usual hours all year."] if act == "correct" else []
    by_hand(dreamd, act, run["id"] if act == "undo" else dreamd.memory("noon")["id"], *correction)
    model.proposes(add(text, "the office"))
    dreamd.dream(said("03-04", "who told you that the office closes early?"), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == (correction, [reason])
    dreamd.run("inbox", "apply", "--all")
    assert text in dreamd.texts()


@pytest.mark.parametrize(("act", "reason"), [("forget", "which you took out"), ("correct", "which you corrected")])
def test_a_line_waits_if_the_model_calls_it_a_repeat_of_one_that_was_ruled_out(dreamd, model, act, reason):
    dreamd.dream(said("03-02", LINE), on="03-03")
    correction = ["We keep our usual hours all year."] if act == "correct" else []
    by_hand(dreamd, act, dreamd.memory("noon")["id"], *correction)
    model.proposes(edit("again", "noon", "rebase it", text="Rebase before merging."))
    dreamd.dream(said("03-04", "rebase it"), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == (correction, [reason])


def test_a_loose_paraphrase_of_a_forgotten_line_waits_if_its_quote_is_about_something_else(dreamd, model):
    dreamd.dream(said("03-02", "I am going through a divorce."), on="03-03")
    by_hand(dreamd, "forget", dreamd.memory("divorce")["id"])
    model.proposes(add("My spouse has moved out.", "rebase it"), add("Rebase before merging.", "rebase it"))
    dreamd.dream(said("03-04", "rebase it"), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == (["Rebase before merging."], ["which you took out"])


@pytest.mark.parametrize("text", ["Family duties make me leave early.", "Book no late meetings."])
def test_the_words_that_a_disputed_line_rested_on_bear_out_no_other_line(dreamd, model, text):
    words = "the kids have swimming then, so I leave early"
    model.proposes(add("I take my children to the pool in the afternoon.", words))
    dreamd.dream(said("03-02", words), on="03-03")
    by_hand(dreamd, "dispute", dreamd.memory("pool")["id"])
    model.proposes(add(text, words))
    dreamd.dream(said("03-02", words, session="a copy"), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == ([], ["which you took out"])


@pytest.mark.parametrize("quote", ["commit it", "commit it before you leave for lunch"])
def test_a_removed_line_does_not_come_back_in_other_words_at_the_end_of_another(dreamd, model, quote):
    host = "Write commit messages in the imperative, wrap their bodies, and say in each why the change was made."
    dreamd.dream(said("03-02", LINE), said("03-02", host), on="03-03")
    by_hand(dreamd, "forget", dreamd.memory("noon")["id"])
    model.proposes(edit("again", "imperative", quote, text=f"{host} Staff leave at midday on holiday eves."))
    dreamd.dream(said("03-04", quote), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == ([host], ["which you took out"])


def test_a_line_on_the_subject_of_one_that_a_person_set_waits_unless_they_named_something_else(dreamd, model):
    by_hand(dreamd, "remember", rule := "Back up the Heron database before each upgrade.")
    other = "Back up the Plover database before each upgrade."
    model.proposes(add("Upgrades of the Heron database can go ahead with no backup.", "upgrade it"), add(other))
    dreamd.dream(said("03-04", "Heron is next, upgrade it"), said("03-04", other), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == ([rule, other], ["which you set"])


def test_a_vague_line_waits_if_its_quote_names_all_that_a_set_line_does(dreamd, model):
    by_hand(dreamd, "remember", rule := "The service Heron keeps its queue in RabbitMQ.")
    model.proposes(add("Some broker is involved.", words := "we looked at how Heron talks to RabbitMQ"))
    dreamd.dream(said("03-04", words), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == ([rule], ["which you set"])


@pytest.mark.parametrize("before", ["", "Write in plain words. "])
def test_a_rejected_rewording_does_not_return_in_a_new_line(dreamd, model, before):
    by_hand(dreamd, "remember", rule := "Be brief.")
    model.proposes(edit("again", "brief", "diagrams", text=(text := "Draw diagrams of the architecture.")))
    dreamd.dream(said("03-04", "those diagrams are nice"), on="03-05")
    dreamd.run("inbox", "reject", "--all")
    model.proposes(add(before + text, "diagrams"))
    dreamd.dream(said("03-06", "where are the diagrams?"), on="03-07")
    assert (dreamd.texts(), inbox(dreamd)) == ([rule], ["you have rejected these words before"])


def test_undo_takes_back_that_a_wish_had_to_be_repeated_and_can_itself_be_undone(dreamd, model):
    model.proposes(add("Run the linter before you commit.", "lint", kind="rule"))
    dreamd.dream(said("03-02", "lint it first"), on="03-03")
    model.proposes(edit("again", "linter", "lint"))
    (run,) = dreamd.dream(said("03-04", "did you lint?"), on="03-05")
    marked = dreamd.sql("SELECT cardinality(ignored_in) FROM memories")
    undo = dreamd.json("undo", run["id"])
    assert (marked, dreamd.sql("SELECT cardinality(ignored_in) FROM memories")) == ([(1,)], [(0,)])
    dreamd.run("undo", undo["id"])
    assert dreamd.sql("SELECT cardinality(ignored_in) FROM memories") == marked


@pytest.mark.parametrize(
    ("removed", "new"),
    [
        ("Give each PR a detailed description.", "Never merge a PR yourself."),
        ("更新文件後要先交給別人確認。", "切換瀏覽模式時要保持圖片的位置。"),
    ],
)
def test_a_line_that_only_shares_a_name_or_a_script_with_a_forgotten_one_does_not_wait(dreamd, model, removed, new):
    by_hand(dreamd, "remember", removed)
    by_hand(dreamd, "forget", dreamd.memory(removed)["id"])
    model.proposes(add(new))
    dreamd.dream(said("03-04", new), on="03-05")
    assert (dreamd.texts(), inbox(dreamd)) == ([new], [])
