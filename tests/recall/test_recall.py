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


def test_words_that_hold_again_are_not_shown_as_outdated(dreamd):
    text = "The retro is at 1pm."
    dreamd.dream(said("03-02", f"Remember that {text}"), on="03-03")
    dreamd.dream(said("03-09", "Remember that the retro is at 2pm."), on="03-10")
    dreamd.run("--now", "2026-03-11T12:00Z", "forget", dreamd.memory("2pm")["id"])
    dreamd.dream(said("06-16", f"Remember that {text}"), on="06-17")
    # The date makes the outdated memory fit best.
    found = dreamd.json("recall", "when was the retro before, on 2 March 2026?")
    assert [(each["text"], each["superseded"]) for each in found if each["type"] == "memory"] == [(text, False)]


def test_as_of_shows_what_held_then(recall):
    found = [(result["text"], result["superseded"]) for result in recall("retro", "--as-of", "2026-03-05")]
    assert found == [("The retro is at 1pm.", False)]


def test_nothing_relevant_gives_nothing(recall):
    for query in ["captain submarine", "'; DROP TABLE memories; -- & | !", " ", "quantum chromodynamics"]:
        assert recall(query) == [], query


def test_limit_and_budget_hold(recall):
    assert [len(recall("job died", *flags)) for flags in ((), ("--limit", 1), ("--budget", 12))] == [2, 1, 1]


def test_each_line_of_stdin_gets_a_line(dreamd, recall):
    lines = dreamd.run("recall", "-", "--json", stdin="penicillin\n\nretro\n").stdout.splitlines()
    assert [bool(json.loads(line)) for line in lines] == [True, False, True]


def first(dreamd, query):
    return dreamd.json("recall", query)[0]["text"]


def test_the_answer_to_a_question_is_found_by_the_question(dreamd):
    talk = [
        said("03-02", "Which name did you give the puppy?", speaker="Ben"),
        said("03-02", "Biscuit!", speaker="Ana"),
    ]
    dreamd.dream(*talk, said("03-02", "ok, bye", speaker="Ben"))
    assert {result["text"] for result in dreamd.json("recall", "puppy name")} == {each["text"] for each in talk}


def test_the_speaker_and_the_days_that_a_query_names_come_first(dreamd):
    trips = [("02-10", "Ana", "Rome"), ("02-11", "Ben Ito", "Bergen"), ("04-20", "Ana", "Turku")]
    dreamd.run("ingest", dreamd.transcript(*[said(day, f"We went to {to}.", speaker=who) for day, who, to in trips]))
    assert "Bergen" in first(dreamd, "Where did ben go?")
    assert "Rome" in first(dreamd, "Where did Ana go in February?")
    assert "Turku" in first(dreamd, "Where did Ana go on 2026-04-19?")


def test_a_later_word_on_the_same_thing_goes_first_but_an_idle_maybe_does_not(dreamd):
    talk = {"03-02": "My best parkrun time is 27:12.", "04-02": "Phew, got my best parkrun time down to 25:50 at last."}
    talk["05-02"] = "I might go for a best parkrun time some day."
    dreamd.dream(*[said(day, words) for day, words in talk.items()])
    assert "25:50" in first(dreamd, "What is my best parkrun time?")


def test_the_later_word_is_chosen_before_the_limit_and_may_be_in_new_words(dreamd):
    talk = {"03-02": "We host the staging site on Heroku.", "04-02": "Staging has moved and runs on Fly.io now."}
    dreamd.dream(*[said(day, words) for day, words in talk.items()])
    (found,) = dreamd.json("recall", "Where do we host the staging site?", "--limit", 1)
    assert "Fly.io" in found["text"]
    assert "Heroku" in first(dreamd, "Where did we originally host the staging site?")


def test_a_later_remark_does_not_push_the_answer_down(dreamd):
    talk = {"03-02": "Gift wrap costs 3.50 an order.", "04-02": "Hardly anyone ticks gift wrap, whatever it costs."}
    dreamd.dream(*[said(day, words) for day, words in talk.items()], said("05-02", "The paper is lovely now."))
    assert "3.50" in first(dreamd, "How much does gift wrap cost?")


@pytest.mark.parametrize("opening", ["Remember this: ", ""])
def test_a_condition_is_no_idle_maybe(dreamd, opening):
    rule = "If the deploy fails, roll back with make rollback and tell Priya."
    dreamd.dream(said("03-02", "The deploy is slow."), said("03-03", opening + rule))
    assert first(dreamd, "what do I do when the deploy fails?") == rule


def test_an_identifier_is_found_by_its_words_and_whole(dreamd):
    talk = ["I renamed it to parseInvoiceHTMLFooter.", "The footer looks fine.", "That invoice was paid."]
    dreamd.dream(*[said(f"03-0{day}", words, role="assistant") for day, words in enumerate(talk, 1)])
    assert first(dreamd, "parse html") == first(dreamd, "parseinvoicehtmlfooter") == talk[0]


def test_of_two_like_turns_the_one_near_the_subject_goes_first(dreamd):
    def session(day, opening, ending):
        filler = [f"Step {number} is done." for number in range(3)]
        return [said(day, words, role="assistant") for words in (opening, *filler, ending)]

    near, far = "The cause was a stale lock.", "The cause was a stale cache."
    dreamd.dream(*session("03-02", "The thumbnail worker crashes.", near), *session("03-03", "The menu flickers.", far))
    found = [result["text"] for result in dreamd.json("recall", "cause of the thumbnail worker's crashes")]
    assert found.index(near) < found.index(far)


def test_chinese_is_found_by_its_words_and_not_by_being_chinese(dreamd):
    talk = ["你為什麼還沒有吃飯？", "縮圖快取的上限改成兩百張。", "這個週末我們去爬山。"]
    dreamd.dream(*[said(f"03-0{day}", words) for day, words in enumerate(talk, 1)])
    assert first(dreamd, "我們為什麼要限制縮圖快取？") == talk[1]
    assert dreamd.json("recall", "資料庫備份") == []


def test_one_chinese_character_is_a_word(dreamd):
    dreamd.dream(said("03-02", "请记住：我家的猫叫豆豆。"))
    assert "豆豆" in first(dreamd, "猫")


def test_a_small_scope_beside_a_large_one_loses_no_row(dreamd):
    crowd = [said("03-02", f"kettle {number}", scope="me/large") for number in range(150)]
    dreamd.dream(*crowd, said("03-02", "where is the teapot", scope="me/small"))
    assert len(dreamd.json("recall", "kettle for tea", "--scope", "me/small")) == 1
