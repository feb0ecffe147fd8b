import json

import pytest

from harness import said


@pytest.fixture
def recall(dreamd):
    dreamd.dream(
        said("03-02", "Remember that I am allergic to penicillin."),
        said("03-02", "Remember that the retro is at 1pm."),
        said("03-02", "The job died with ERR_X917, any idea?"),
        said("03-02", "The job died because the disk was full.", role="assistant"),
        said("03-02", "请记住：我每周三去游泳。"),
        said("03-02", "I captain a submarine.", kind="fiction"),
        on="03-03",
    )
    dreamd.dream(said("03-09", "Remember that the retro is at 2pm."), on="03-10")
    return lambda *args: dreamd.json("recall", *args)


def test_it_finds_by_meaning_by_rare_word_and_without_spaces(recall):
    assert recall("which medicines must I avoid?")[0]["text"] == "I am allergic to penicillin."
    assert (recall("x917")[0]["type"], recall("x917")[0]["sources"][0]["speaker"]) == ("message", "user")
    assert "游泳" in recall("游泳")[0]["text"]


def test_the_current_value_comes_first_and_the_old_one_is_marked(recall):
    found = [(result["text"], result["superseded"]) for result in recall("is the retro at 1pm?")]
    assert found[:2] == [("The retro is at 2pm.", False), ("The retro is at 1pm.", True)]


def test_as_of_shows_what_held_then(recall):
    found = [(result["text"], result["superseded"]) for result in recall("retro", "--as-of", "2026-03-05")]
    assert found == [("The retro is at 1pm.", False)]


@pytest.mark.parametrize(
    "query", ["captain submarine", "'; DROP TABLE memories; -- & | !", " ", "quantum chromodynamics"]
)
def test_nothing_relevant_gives_nothing(recall, query):
    assert recall(query) == []


def test_limit_and_budget_hold(recall):
    assert [len(recall("job died", *flags)) for flags in ((), ("--limit", 1), ("--budget", 12))] == [2, 1, 1]


def test_each_line_of_stdin_gets_a_line(dreamd, recall):
    lines = dreamd.run("recall", "-", "--json", stdin="penicillin\n\nretro\n").stdout.splitlines()
    assert [bool(json.loads(line)) for line in lines] == [True, False, True]
