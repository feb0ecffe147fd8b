"""The keyboard pass over what is new, and the report on repeats."""

from harness import said
from scripted import add, edit

TESTS = "Run the tests before you report that work is done."
NAMES = ("Ada", "Bram", "Cleo", "Dirk", "Edda", "Finn")


def new_lines(dreamd):
    return [memory["text"] for memory in dreamd.json("review")["memories"]]


def test_one_key_decides_on_each_line(dreamd):
    rules = [f"Always ask {name} first." for name in NAMES]
    dreamd.dream(*(said(f"03-0{day}", rule, scope="me/shop") for day, rule in enumerate(rules, 1)))
    assert new_lines(dreamd) == rules
    shown = dreamd.run("review", stdin="kxrAsk Bram last.\ndasn").stdout
    assert (f"“{rules[0]}”" in shown, "Went through 6 of 6." in shown) == (True, True)
    found = {each["text"]: (each["scope"], each["shared"]) for each in dreamd.json("list", "--scope", "me/shop")}
    own = ("me/shop", False)
    assert found == {
        rules[0]: own,
        "Ask Bram last.": own,
        rules[3]: ("me", False),
        rules[4]: ("me/shop", True),
        rules[5]: own,
    }
    assert new_lines(dreamd) == [rules[5]]


def test_a_slip_is_undone_and_quitting_leaves_the_rest(dreamd):
    dreamd.dream(said("03-01", "Always ask Ada first."), said("03-02", "Never push on Fridays."))
    shown = dreamd.run("review", stdin="udukur\nq").stdout
    assert ("no words" in shown, "Went through 0 of 2." in shown) == (True, True)
    assert dreamd.texts() == new_lines(dreamd) == ["Always ask Ada first.", "Never push on Fridays."]


def test_the_inbox_comes_first_and_a_sharpened_line_is_new_again(dreamd, model):
    model.configure(top='review = "all"')
    dreamd.dream(said("03-01", "Odile approves refunds."), said("03-02", "The van is blue."))
    dreamd.run("review", stdin="kd")
    assert (dreamd.texts(), dreamd.json("review")) == (["Odile approves refunds."], {"memories": [], "items": []})
    model.configure()
    model.proposes(edit("again", "Odile", "refunds and returns", text="Odile approves refunds and returns."))
    dreamd.dream(said("03-03", "Odile approves refunds and returns."))
    assert new_lines(dreamd) == ["Odile approves refunds and returns."]


def test_a_rule_that_was_in_the_prompt_and_said_again_leads_the_block_the_diary_and_the_report(dreamd, model):
    model.proposes(add(TESTS, "run the tests", kind="rule"), add("Keep reports short.", "too long", kind="rule"))
    early = [said(f"03-0{day}", "too long") for day in (2, 3, 4, 5)]
    dreamd.dream(*early, said("03-05", "did you run the tests?"), on="03-06")
    assert (dreamd.json("report")["ignored"], dreamd.json("context")["memories"][0]["text"]) == (
        [],
        "Keep reports short.",
    )
    model.proposes(edit("again", "Run the tests", "run the tests"))
    # The first of these sessions had begun before the rule was in any prompt.
    begun = said("03-09", "and run the tests", session=early[0]["session"])
    dreamd.dream(begun, said("03-10", "you did not run the tests"), said("03-10", "thanks"), on="03-11")
    assert dreamd.json("context")["memories"][0]["text"] == TESTS
    assert f"### Rules that were ignored\n- “{TESTS}”" in dreamd.file("DREAMS.md")
    report = dreamd.json("report")
    assert [(each["text"], each["times"]) for each in report["ignored"]] == [(TESTS, 1)]
    figures = ("week", "messages", "repeats", "repeats_per_100", "ignored", "calls")
    assert [tuple(week[name] for name in figures) for week in report["weeks"]] == [
        ("2026-03-02", 5, 3, 60.0, 0, 2),
        ("2026-03-09", 3, 2, 66.7, 1, 1),
    ]
    assert TESTS in dreamd.run("report").stdout
    night = dreamd.json("runs")[0]["id"]
    model.proposes()
    dreamd.dream(said("03-11", "hello"), on="03-12")
    assert model.shown.states == {TESTS: "ignored", "Keep reports short.": "sure"}
    dreamd.run("undo", night)
    assert dreamd.json("report")["ignored"] == []
