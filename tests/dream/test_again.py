"""`dream --again`, after a chat model has been added."""

import pytest

from harness import said
from scripted import add

GUESSES = ["Always store prices as integer cents.", "We always deploy with Nomad."]
BETTER = "Deploy through Nomad."


@pytest.fixture
def guessed(dreamd, model):
    """A memory from before the model, with one line that the person asked for, one set and one taken out."""
    dreamd.configure()
    talk = [*GUESSES, "Remember that I row.", "Remember that Rafa lives in Porto.", "Remember that the port is 7010."]
    dreamd.dream(*[said(f"03-0{day}", words) for day, words in enumerate(talk, 1)])
    dreamd.run("forget", dreamd.memory("Porto")["id"])
    dreamd.run("correct", dreamd.memory("7010")["id"], "The port is 7020.")
    assert (dreamd.texts(), "--again" in dreamd.run("status").stdout) == (
        [*GUESSES, "I row.", "The port is 7020."],
        False,
    )
    model.configure()
    return dreamd.texts()


def test_guesses_give_way_a_persons_word_stands_and_undo_takes_it_all_back(dreamd, model, guessed):
    assert "2 memories, with no chat model; `dreamd dream --again`" in dreamd.run("status").stdout
    model.proposes(
        add(BETTER, "deploy with Nomad"),
        add("Porto is where to find Rafa.", "Rafa lives in Porto"),
        add("Listen on 7010.", "the port is 7010"),
    )
    anew = [BETTER, "I row.", "The port is 7020."]
    (run,) = dreamd.json("dream", "--again")
    assert not set(GUESSES) & set(model.shown.states)
    assert (dreamd.texts(), dreamd.json("inbox"), run["audit"]) == (anew, [], [])
    assert [dreamd.memory(each)["status"] for each in GUESSES] == ["expired", "superseded"]
    assert "--again" not in dreamd.run("status").stdout
    dreamd.run("undo", run["id"])
    assert dreamd.texts() == guessed
    dreamd.run("dream", "--again")
    assert dreamd.texts() == anew


def test_since_leaves_earlier_evidence_and_its_lines_alone(dreamd, model, guessed):
    model.proposes(add(GUESSES[1]))
    dreamd.run("dream", "--again", "--since", "2026-03-02")
    assert GUESSES[0] not in model.shown.turns.values()
    assert (dreamd.texts(), dreamd.json("status")["scopes"][0]["guesses"]) == (guessed, 1)


def test_nothing_is_retired_until_the_model_has_read_it(dreamd, model, guessed):
    assert "in 2 calls" in dreamd.run("dream", "--again", "--dry-run").stdout
    assert dreamd.dream()[0]["outcome"] == "quiet"
    model.answers["Night"] = lambda _: (500, {})
    dreamd.run("dream", "--again", exits=1)
    assert dreamd.texts() == guessed
    model.proposes()
    dreamd.dream()
    assert dreamd.texts() == guessed[2:]


def test_a_forgotten_session_is_not_read_again(dreamd, model, guessed):
    dreamd.run("forget", "--session", "s-03-01")
    model.proposes()
    dreamd.run("dream", "--again")
    assert GUESSES[0] not in model.shown.turns.values()
    assert "needs --again" in dreamd.run("dream", "--since", "2026-03-02", exits=2).stderr
