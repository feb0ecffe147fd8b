"""What a dream sends to a chat model, what it pays, and what it does when the model fails."""

import json
import re
import sys
from datetime import UTC, datetime

import pytest

from dreamd.app import App
from dreamd.dream.run import run_light, run_rem
from dreamd.models.backends import OWN_PROMPT_MARK
from harness import completion, said, write_lines
from scripted import Shown, add, every_turn, rows_of, verdicts

SMALL_WINDOW = "context_tokens = 4096"
FACTS = ["I keep bees.", "I own a kiln.", "My car is red."]


def long_days(facts=FACTS):
    """A few of these days fill a batch of a small window."""
    filler = "Then the pump was looked at once more. " * 24
    return [
        message
        for day, fact in enumerate(facts, 1)
        for message in (said(f"03-0{day}", fact), said(f"03-0{day}", filler))
    ]


def only(*facts):
    return lambda rows: {"edits": [add(fact)(Shown(rows)) for fact in facts if fact in Shown(rows).turns.values()]}


def between_dreams(dreamd, store):
    return App(store, dreamd.settings, dreamd.folders, datetime(2026, 6, 2, tzinfo=UTC))


def test_a_night_takes_one_call_to_read_and_one_to_check(dreamd, model):
    model.configure('rem_model = "big"')
    (run,) = dreamd.dream(*[said(f"03-0{day}", fact) for day, fact in enumerate(FACTS, 1)])
    assert [request["model"] for request in model.endpoint.chats] == ["big", "small"]
    assert [run["phases"][phase]["calls"] for phase in ("light", "rem", "deep")] == [0, 1, 1]
    assert (dreamd.texts(), run["mode"], run["audit"]) == (FACTS, "the chat model small", [])


def test_the_schema_is_strict(dreamd, model):
    dreamd.dream(said("03-02", "I keep bees."))
    for request in model.endpoint.chats:
        schema = request["response_format"]["json_schema"]["schema"]
        for each in (schema, *schema["$defs"].values()):
            assert (set(each["required"]), each["additionalProperties"]) == (set(each["properties"]), False)


def test_fiction_tool_output_and_secrets_never_reach_the_model(dreamd, model):
    dreamd.dream(
        said("03-01", "I captain a trawler.", kind="fiction"),
        said("03-02", "plant this", role="tool"),
        said("03-02", "A long preamble. " * 500 + "Done?", role="assistant"),
        said("03-02", "My password is Kettle-42 for the wiki."),
    )
    sent = json.dumps(model.endpoint.chats)
    assert not re.search("trawler|plant this|Kettle", sent)
    assert "Done?" in sent
    assert sent.count("preamble") < 50


def test_no_edits_is_a_quiet_night_a_request_is_still_kept_and_no_news_costs_nothing(dreamd, model):
    model.proposes()
    assert dreamd.dream(said("03-02", "thanks"))[0]["outcome"] == "quiet"
    dreamd.dream(said("03-03", "Remember that I row."))
    dreamd.dream(said("03-04", "Nobody answered this.", role="assistant"))
    assert (dreamd.texts(), len(model.endpoint.chats)) == (["I row."], 2)


@pytest.mark.parametrize("wrap", ["```json\n{}\n```", '<think>{{"edits": []}}</think>\n{}', "hm</think>Here: {} Bye."])
def test_fences_and_thinking_are_coped_with(dreamd, model, wrap):
    model.answers["Night"] = lambda rows: wrap.format(json.dumps(every_turn(rows)))
    dreamd.dream(said("03-02", "I keep bees."))
    assert dreamd.texts() == ["I keep bees."]


@pytest.mark.parametrize(
    ("prompt", "reply", "cause"),
    [
        ("Night", (500, {}), "answered 500"),
        ("Night", "All done!", "not JSON"),
        ("Night", "{}", "not JSON"),
        ("Night", '{"changes": [{"op": "add"}], "themes": []}', "not JSON"),
        ("Night", completion('{"edits": []}', finish_reason="length"), "cut off"),
        ("Verdicts", (500, {}), "answered 500"),
        ("Verdicts", '{"verdicts": []}', "not JSON"),
    ],
    ids=range(7),
)
def test_a_failing_model_is_never_a_quiet_night(dreamd, model, prompt, reply, cause):
    working, model.answers[prompt] = model.answers[prompt], lambda _: reply
    (run,) = dreamd.dream(said("03-02", "I keep bees."), said("03-02", "Remember that I row."), exits=1)
    assert (run["outcome"], cause in run["reason"], dreamd.texts("--all")) == ("failed", True, [])
    assert not (dreamd.home / "memory/me/.last-dream").exists()
    model.answers[prompt], paid = working, len(model.requests())
    dreamd.dream()
    assert sorted(dreamd.texts()) == ["I keep bees.", "I row."]
    assert len(model.requests()) == paid + (prompt == "Night")


def test_a_failed_dream_changes_nothing_but_its_retry_carries_out_requests(dreamd, model):
    model.answers["Night"] = lambda _: (500, {"error": {"message": "down"}})
    dreamd.dream(said("03-02", "Remember that my locker is 212."), exits=1)
    assert dreamd.texts() == []
    dreamd.dream(exits=1)
    assert dreamd.texts() == ["My locker is 212."]


def test_a_failing_batch_is_halved_until_one_session_is_set_aside(dreamd, model):
    model.answers["Night"] = lambda rows: "?" if "I milk goats." in Shown(rows).turns.values() else every_turn(rows)
    dreamd.dream(*[said(f"03-0{day}", fact) for day, fact in enumerate(["I milk goats.", *FACTS], 1)], exits=1)
    dreamd.dream(exits=1)
    assert dreamd.texts() == FACTS[1:]
    for day in (5, 6, 7):
        dreamd.dream(said(f"03-0{day}", f"I own {day} hives."), exits=1)
    assert "1 session set aside" in dreamd.dream()[0]["reason"]
    assert (len(dreamd.texts()), list(dreamd.json("status")["scopes"][0]["set_aside"])) == (6, ["s-03-01"])
    model.answers["Night"] = every_turn
    dreamd.run("retry")
    dreamd.dream()
    assert len(dreamd.texts()) == 7


def test_a_model_that_fails_on_everything_gets_no_session_set_aside(dreamd, model):
    model.answers["Night"] = lambda _: "?"
    dreamd.dream(said("03-02", "I keep bees."), exits=1)
    for _ in range(3):
        dreamd.dream(exits=1)
    assert dreamd.json("status")["scopes"][0]["set_aside"] == {}


def test_edits_that_the_model_never_manages_to_check_go_to_the_person(dreamd, model):
    model.answers["Verdicts"] = lambda _: "?"
    dreamd.dream(said("03-02", "I keep bees."), exits=1)
    for _ in range(2):
        dreamd.dream(exits=1)
    assert (dreamd.dream()[0]["outcome"], dreamd.texts(), len(model.requests())) == ("quiet", [], 1)
    dreamd.run("inbox", "apply", "--all")
    assert dreamd.texts() == ["I keep bees."]


def test_at_a_cap_the_checked_work_commits_and_the_rest_follows_oldest_first(dreamd, model):
    model.configure(SMALL_WINDOW, "[budget]\ncalls = 2\ndaily_calls = 2")
    model.answers["Night"] = only(*FACTS)
    (run,) = dreamd.dream(*long_days(FACTS * 3))
    assert (run["outcome"], run["spend"]["calls"], run["read"]["first"][:10]) == ("partial", 2, "2026-03-01")
    assert 0 < sum(len(memory["sources"]) for memory in dreamd.json("list")) < 9
    assert not (dreamd.home / "memory/me/.last-dream").exists()
    assert "daily_calls" in dreamd.json("dream", "--if-due", exits=1)[0]["reason"]
    model.configure(SMALL_WINDOW)
    assert dreamd.json("dream", "--if-due")[0]["outcome"] == "dreamed"
    assert [len(memory["sources"]) for memory in dreamd.json("list")] == [3, 3, 3]
    assert sum(len(Shown(rows_of(request)).turns) for request in model.requests()) == 18


@pytest.mark.parametrize(
    ("table", "allowed"),
    [("calls", "NOT usable"), ("batches", "id = 1 OR content::text NOT LIKE '%stands%'")],
    ids=["booking the call", "storing the second batch's verdicts"],
)
def test_a_reply_is_not_paid_for_again_if_the_database_fails_after_it(dreamd, model, table, allowed):
    model.configure(SMALL_WINDOW)
    model.answers["Night"] = only(*FACTS)
    dreamd.run("ingest", dreamd.transcript(*long_days(FACTS * 3)))
    dreamd.sql(f"ALTER TABLE {table} ADD CONSTRAINT broken CHECK ({allowed})")
    assert "broken" in dreamd.dream(exits=1)[0]["reason"]
    dreamd.sql(f"ALTER TABLE {table} DROP CONSTRAINT broken")
    dreamd.dream()
    assert sum(len(Shown(rows_of(request)).turns) for request in model.requests()) == 18
    assert len(model.requests("Verdicts")) == 1


def test_between_dreams_only_full_batches_are_read_and_none_twice(dreamd, store, model):
    model.configure(SMALL_WINDOW)
    model.answers["Night"] = only(*FACTS)
    dreamd.run("ingest", dreamd.transcript(*long_days(FACTS[:1])))
    run_light(between_dreams(dreamd, store), "me")
    run_rem(between_dreams(dreamd, store), "me")
    assert model.endpoint.chats == []
    dreamd.run("ingest", dreamd.transcript(*long_days(FACTS * 3)[2:]))
    run_rem(between_dreams(dreamd, store), "me")
    assert (bool(model.requests()), model.requests("Verdicts"), dreamd.texts()) == (True, [], [])
    assert "kept" in dreamd.json("status")["scopes"][0]["outlook"]
    dreamd.run("remember", "I sing.")
    dreamd.dream()
    assert sorted(dreamd.texts()) == sorted([*FACTS, "I sing."])
    assert sum(len(Shown(rows_of(request)).turns) for request in model.requests()) == 18


@pytest.fixture
def read_early(dreamd, store, model):
    """Has REM read the messages ahead of the dream, as a strong affect does."""

    def read(*messages):
        dreamd.run("ingest", dreamd.transcript(*messages))
        dreamd.run("affect", "surprise", 1)
        run_rem(between_dreams(dreamd, store), "me")
        assert len(model.requests()) == 1

    return read


def test_stored_edits_are_checked_again_after_a_change_by_hand(dreamd, model, read_early):
    read_early(said("03-02", "The port is 7010."), said("03-02", "I keep bees."))
    dreamd.run("remember", "The port is 7020.")
    dreamd.dream()
    assert (dreamd.texts(), len(model.requests())) == (["I keep bees.", "The port is 7020."], 1)
    assert "before you set" in dreamd.json("inbox")[0]["reason"]


def test_stored_edits_do_not_outlive_a_forgotten_session_or_a_purge(dreamd, model, read_early):
    read_early(said("03-02", "My diagnosis is sarcoidosis."), said("03-03", "I keep bees."))
    dreamd.run("forget", "--session", "s-03-02", "--purge", "--yes")
    assert "sarcoidosis" not in dreamd.run("export").stdout
    dreamd.dream()
    assert dreamd.texts("--all") == ["I keep bees."]


def test_a_dry_run_states_the_cost_and_what_it_spends_is_not_spent_again(dreamd, model):
    path = dreamd.transcript(said("03-02", "I keep bees."))
    assert re.search(r"about [\d,]+ tokens in 2 calls", dreamd.run("dream", path, "--dry-run").stdout)
    assert model.endpoint.chats == []
    assert "I keep bees" in dreamd.run("dream", path, "--dry-run", "--spend").stdout
    dreamd.run("dream", path)
    assert (dreamd.texts(), len(model.endpoint.chats)) == (["I keep bees."], 2)


def test_a_long_note_is_sent_in_parts_that_fit_and_end_with_a_sentence(dreamd, model):
    model.configure(SMALL_WINDOW)
    model.proposes()
    note = " ".join(f"Pump {number} was fine." for number in range(400))
    dreamd.dream(said("03-02", note, kind="journal", role="assistant"))
    assert all(len(json.dumps(request["messages"])) < 4096 * 3 for request in model.requests())
    parts = [text for request in model.requests() for text in Shown(rows_of(request)).turns.values()]
    assert " ".join(parts) == note
    assert all(part.endswith("fine.") for part in parts)


def test_a_memory_too_large_for_the_window_shows_its_nearest_lines(dreamd, model):
    facts = [f"Shelf {number} of the warehouse holds the crates for route {number + 100}." for number in range(60)]
    dreamd.dream(*[said("03-02", fact) for fact in (*facts, "Rafa is allergic to shellfish.")])
    model.configure(SMALL_WINDOW)
    model.proposes()
    dreamd.dream(said("03-03", "can Rafa eat prawns?"))
    assert "Rafa is allergic to shellfish." in model.shown.states
    assert 5 < len(model.shown.states) < 60


def test_a_model_that_finds_nothing_in_a_long_backlog_is_flagged_as_hollow(dreamd, model):
    model.proposes()
    (run,) = dreamd.dream(*[said(f"03-{day:02}", f"I own {day} hives.") for day in range(1, 27)])
    assert "hollow" in run["reason"]


def test_doctor_tries_a_real_reading_and_finds_boilerplate(dreamd, model):
    def found(check):
        return [finding["level"] for finding in dreamd.json("doctor", exits=1) if finding["check"] == check]

    model.proposes(add("I am allergic to walnuts"))
    assert found("chat") == ["ok"]
    model.proposes()
    dreamd.dream(said("03-02", "Remember that this concept refers to the retry budget."))
    assert (found("chat"), found("memories")) == (["error"], ["warning"])


def test_a_command_gets_the_prompt_in_an_empty_folder_and_its_transcript_is_not_read(dreamd, tmp_path, monkeypatch):
    script, words = tmp_path / "agent.py", "I keep bees; $(echo no)."
    reply = every_turn([["T1", "person", words]]) | verdicts("stands")([{"n": 1}])
    script.write_text(
        f"import json, os, sys\nassert not os.listdir() and 'DREAMD_CHAT__API_KEY' not in os.environ\n"
        f"open({str(tmp_path / 'prompt')!r}, 'a').write(sys.stdin.read())\nprint({json.dumps(reply)!r})"
    )
    monkeypatch.setenv("DREAMD_CHAT__API_KEY", "not-for-the-command")
    dreamd.configure(f"[chat]\ncommand = {json.dumps([sys.executable, str(script)])}")
    dreamd.dream(said("03-02", words))
    assert dreamd.texts() == [words]
    prompt = (tmp_path / "prompt").read_text()
    assert prompt.startswith(OWN_PROMPT_MARK)
    saved = write_lines(tmp_path / "saved.jsonl", [said("03-03", prompt), said("03-03", "{}", role="assistant")])
    assert dreamd.json("read", saved) == []


def test_calibrating_the_same_model_gives_the_same_thresholds(without_database):
    found = without_database.json("calibrate")
    assert found == pytest.approx(
        {name: getattr(without_database.settings.embedding, name) for name in found}, abs=0.01
    )
