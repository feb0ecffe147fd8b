"""Dreams with a scripted chat model, reached over HTTP or as a command."""

import json
import re
import sys

import pytest

from dreamd.models import chat
from dreamd.models.backends import OWN_PROMPT_MARK
from harness import completion, said, write_lines

EMPTY = {"claims": [], "verdicts": [], "themes": [], "entities": [], "insights": [], "sentences": []}


class Model:
    """Answers each prompt by its reply type, with a function of the lines that it was shown."""

    def __init__(self, dreamd, endpoint):
        self.dreamd, self.endpoint, self.answers = dreamd, endpoint, {"Extraction": every_message}
        endpoint.chat = self.answer
        self.configure()

    def configure(self, more="", tables=""):
        address = f"http://127.0.0.1:{self.endpoint.server_port}/v1"
        self.dreamd.configure(f'[chat]\nbase_url = "{address}"\nmodel = "small"\n{more}\n{tables}')

    def answer(self, request):
        lines = [json.loads(line) for line in request["messages"][1]["content"].split("\n")]
        reply = self.answers.get(title(request), lambda _: {})(lines)
        return (
            reply
            if isinstance(reply, tuple)
            else completion(reply if isinstance(reply, str) else json.dumps(EMPTY | reply))
        )

    def requests(self, kind="Extraction"):
        return [request for request in self.endpoint.chats if title(request) == kind]


def title(request):
    return request["response_format"]["json_schema"]["schema"]["title"]


def claim(number, quote, text=None, kind="fact"):
    return {"message": number, "quote": quote, "text": text or quote, "kind": kind, "confidence": "high"}


def every_message(lines):
    return {
        "claims": [
            claim(number, text, kind="rule" if "Never" in text else "fact") for number, _, text in lines if number
        ]
    }


def for_every_pair(verdict, text=""):
    return lambda lines: {"verdicts": [{"pair": line[0], "verdict": verdict, "text": text} for line in lines]}


@pytest.fixture
def model(dreamd, endpoint, monkeypatch):
    monkeypatch.setattr(chat, "RETRY_WAITS", (0, 0))
    return Model(dreamd, endpoint)


def test_a_claim_is_distilled_dated_and_sourced_and_the_refused_are_in_the_diary(dreamd, model):
    quote = "ok we switched to it yesterday"
    found = [
        claim(2, quote, "We switched to Valkey yesterday."),
        claim(2, quote, "We switched 14 servers."),
        claim(9, "nowhere"),
    ]
    model.answers["Extraction"] = lambda _: {"claims": found}
    (run,) = dreamd.dream(
        said("03-02", "Shall I set up Valkey?", role="assistant"), said("03-02", quote, speaker="Ana")
    )
    (memory,) = dreamd.json("list")
    assert (memory["text"], memory["sources"][0]["quote"]) == ("Ana: We switched to Valkey on 2026-03-01.", quote)
    assert (run["mode"], run["audit"]) == ("the chat model small", [])
    assert "kept 1, refused 2" in run["reason"]
    assert "it invents the number 14" in dreamd.file("DREAMS.md")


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
    assert sent.count("preamble") < 20


def test_an_empty_list_is_a_quiet_night_a_request_is_still_kept_and_no_news_costs_nothing(dreamd, model):
    model.answers = {}
    assert dreamd.dream(said("03-02", "thanks"))[0]["outcome"] == "quiet"
    dreamd.dream(said("03-03", "Remember that I row."))
    calls = len(model.endpoint.chats)
    dreamd.dream()
    assert (dreamd.texts(), len(model.endpoint.chats)) == (["I row."], calls)


@pytest.mark.parametrize("wrap", ["```json\n{}\n```", '<think>{{"claims": []}}</think>\n{}', "hm</think>Here: {} Bye."])
def test_fences_and_thinking_are_coped_with(dreamd, model, wrap):
    model.answers["Extraction"] = lambda lines: wrap.format(json.dumps(every_message(lines)))
    dreamd.dream(said("03-02", "I keep bees."))
    assert dreamd.texts() == ["I keep bees."]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((500, {}), "answered 500"),
        ((200, {"error": {"message": "overloaded"}}), "other than a completion"),
        ("All done!", "not JSON"),
        ("{" * 50_000, "not JSON"),
        (completion('{"claims": []}', finish_reason="length"), "cut off"),
        (completion('{"claims": []}', prompt_tokens=50), "read only 50 tokens"),
    ],
    ids=range(6),
)
def test_a_failing_model_is_never_a_quiet_night(dreamd, model, reply, cause):
    model.answers["Extraction"] = lambda _: reply
    for _ in range(4):
        (run,) = dreamd.dream(said("03-02", "I keep bees.", id="m"), exits=1)
    assert (run["outcome"], cause in run["reason"], dreamd.texts("--all")) == ("failed", True, [])
    assert not (dreamd.home / "memory/me/.last-dream").exists()
    model.answers["Extraction"] = every_message
    dreamd.dream()
    assert dreamd.texts() == ["I keep bees."]


@pytest.mark.parametrize("failure", ["?", (500, {})])
def test_one_bad_session_is_set_aside_and_the_others_are_paid_for_once(dreamd, model, failure):
    model.answers["Extraction"] = lambda lines: failure if "goats" in lines[0][2] else every_message(lines)
    dreamd.dream(
        said("03-01", "I keep bees."), said("03-02", "I milk goats."), said("03-03", "My car is red."), exits=1
    )
    dreamd.dream(exits=1)
    dreamd.dream(exits=1)
    assert "1 session set aside" in dreamd.dream()[0]["reason"]
    assert (len(dreamd.texts()), json.dumps(model.requests()).count("bees")) == (2, 1)
    assert list(dreamd.json("status")["scopes"][0]["set_aside"]) == ["s-03-02"]
    model.answers["Extraction"] = every_message
    dreamd.run("retry")
    dreamd.dream()
    assert len(dreamd.texts()) == 3


def test_a_rem_prompt_that_always_fails_is_loud_but_does_not_block_the_scope(dreamd, model):
    model.answers["Patterns"] = lambda _: "?"
    assert "in REM" in dreamd.dream(said("03-02", "I keep bees."), exits=1)[0]["reason"]
    dreamd.dream(exits=1)
    dreamd.dream()
    assert (dreamd.texts(), "after two failed dreams" in dreamd.file("DREAMS.md")) == (["I keep bees."], True)


def test_at_a_cap_the_finished_work_commits_and_the_rest_follows(dreamd, model):
    model.configure(tables="[budget]\ncalls = 2\ndaily_calls = 2")
    (run,) = dreamd.dream(
        said("03-01", "I keep bees."), said("03-02", "I own a kiln."), said("03-03", "My car is red.")
    )
    assert (run["outcome"], len(dreamd.texts()), run["spend"]["calls"]) == ("partial", 2, 2)
    assert not (dreamd.home / "memory/me/.last-dream").exists()
    assert "daily_calls" in dreamd.json("dream", "--if-due", exits=1)[0]["reason"]
    model.configure()
    assert dreamd.json("dream", "--if-due")[0]["outcome"] == "dreamed"
    assert (len(dreamd.texts()), len(model.requests())) == (3, 3)


def test_what_a_cap_kept_from_rem_is_reconciled_by_the_next_dream(dreamd, model):
    model.configure(tables="[budget]\ncalls = 2")
    model.answers["Verdicts"] = for_every_pair("replaces")
    dreamd.dream(said("03-04", "Our cache is Memcached."), said("03-05", "We replaced the Memcached cache with Redis."))
    assert len(dreamd.texts()) == 2
    dreamd.dream()
    assert len(dreamd.texts()) == 1


def test_a_dry_run_states_the_cost_and_what_it_spends_is_not_spent_again(dreamd, model):
    path = dreamd.transcript(said("03-02", "I keep bees."))
    assert re.search(r"about \d+ tokens in 1 call", dreamd.run("dream", path, "--dry-run").stdout)
    assert model.endpoint.chats == []
    assert "I keep bees" in dreamd.run("dream", path, "--dry-run", "--spend").stdout
    dreamd.run("dream", path)
    assert (dreamd.texts(), len(model.requests())) == (["I keep bees."], 1)


def test_a_long_session_is_sent_in_parts_that_fit_and_end_with_a_sentence(dreamd, model):
    model.configure("context_tokens = 2048")
    model.answers = {}
    dreamd.dream(
        said("03-02", " ".join(f"Pump {number} was fine." for number in range(400)), kind="journal", role="assistant")
    )
    assert all(len(json.dumps(request["messages"])) < 2048 * 3 for request in model.requests())
    parts = [
        json.loads(line)[2] for request in model.requests() for line in request["messages"][1]["content"].split("\n")
    ]
    assert all(part.endswith("fine.") for part in parts)
    assert sum(part.count("Pump") for part in parts) == 400


def test_rem_uses_its_own_model_to_merge_and_supersede(dreamd, model):
    model.configure('rem_model = "big"')
    model.answers["Verdicts"] = for_every_pair("same", "Pia is our designer and lives in Turku.")
    dreamd.dream(said("03-02", "Pia is our designer."), said("03-03", "Our designer Pia lives in Turku."))
    model.answers["Verdicts"] = for_every_pair("replaces")
    dreamd.dream(said("03-04", "Our cache is Memcached."), said("03-05", "We replaced the Memcached cache with Redis."))
    assert dreamd.texts() == ["Pia is our designer and lives in Turku.", "We replaced the Memcached cache with Redis."]
    assert len(dreamd.json("list")[0]["sources"]) == 2
    assert {request["model"] for request in model.requests("Verdicts")} == {"big"}


@pytest.mark.parametrize(
    ("first", "second", "verdict", "text"),
    [
        ("The dev DB port is 5433.", "The test DB port is 5434.", "same", "The DB port is 5433."),
        ("The dev DB port is 5433.", "The test DB port is 5433.", "same", ""),
        ("Ines runs payroll on the 24th.", "Ines approves payroll refunds.", "same", "Ines handles finance."),
        (
            "I asked for 5 hard questions.",
            "I asked for hard riddles too.",
            "amends",
            "A process where a user asks questions.",
        ),
        ("The config reads variables.", "The config file is TOML.", "amends", "The config may read variables."),
        ("Never push to main.", "Never push to main on Fridays.", "amends", "On Fridays, never push to main."),
    ],
)
def test_damaging_rewrites_are_refused(dreamd, model, first, second, verdict, text):
    model.answers["Verdicts"] = for_every_pair(verdict, text)
    (run,) = dreamd.dream(said("03-02", first), said("03-03", second))
    assert (dreamd.texts(), "refused 1" in run["reason"]) == ([first, second], True)


def test_without_direct_evidence_or_once_faded_a_memory_is_not_shown_for_rewriting(dreamd, model):
    dreamd.dream(said("03-02", "The dev DB port is 5433."), said("03-03", "The test DB port is 5434."))
    model.endpoint.chats.clear()
    dreamd.dream(said("03-04", "I keep bees."))
    dreamd.sql("UPDATE memories SET status = 'faded'")
    (run,) = dreamd.dream(said("03-05", "The staging DB port is 5435."))
    assert model.requests("Verdicts") == []
    assert dreamd.sql("SELECT * FROM recalls") == []
    assert run["audit"] == ["replaying the ledger does not give the stored memories"]


def test_the_model_alone_cannot_empty_a_scope_and_the_audit_notices(dreamd, model):
    model.answers["Verdicts"] = for_every_pair("replaces")
    (run,) = dreamd.dream(*[said(f"03-{day}", f"Bin {day} replaced box {day + 500}.") for day in range(10, 22)])
    assert len(dreamd.texts()) == 12 - 5
    assert "REM wanted to change all" in run["audit"][0]
    assert "REM wanted" in dreamd.run("doctor", exits=1).stdout


def test_a_model_that_finds_nothing_in_a_long_backlog_is_flagged_as_hollow(dreamd, model):
    model.answers = {}
    (run,) = dreamd.dream(*[said(f"03-{day:02}", f"I own {day} hives.") for day in range(1, 27)])
    assert "hollow" in run["reason"]


def test_insights_need_two_sessions_and_are_not_repeated(dreamd, model):
    def patterns(lines):
        number = {text.split()[-1]: place for place, text in lines}
        both, one_session = [number["Mondays."], number["Tuesdays."]], [number["Tuesdays."], number["red."]]
        insights = [
            ("Lena and Otto both work at the depot.", both),
            ("Otto and Lena work at the depot.", both),
            ("Otto has a red van.", one_session),
        ]
        return {
            "insights": [{"text": text, "memories": grounds} for text, grounds in insights],
            "entities": [{"text": name, "memories": both} for name in ("Lena", "Zorn")],
            "themes": [{"text": name, "memories": both} for name in ("depot", "synergy")],
        }

    model.answers["Patterns"] = patterns
    facts = [
        ("03-02", "Lena works at the depot on Mondays."),
        ("03-03", "Otto works at the depot on Tuesdays."),
        ("03-03", "The van is red."),
    ]
    (run,) = dreamd.dream(*[said(*fact) for fact in facts])
    assert [memory["text"] for memory in dreamd.json("list", "--all") if memory["kind"] == "insight"] == [
        "Lena and Otto both work at the depot."
    ]
    assert all(reason in dreamd.file("DREAMS.md") for reason in ("it repeats memory", "two independent sources"))
    assert (dreamd.memory("Mondays")["entities"], run["themes"]) == (["Lena"], [{"name": "depot", "sessions": 2}])


def test_the_reflection_meets_the_skeptic_and_answers_for_its_day(dreamd, model):
    model.configure(tables='[diary]\ninstructions = "Be dry."')
    quote = "the checkout total is wrong"
    sentences = ["I found the checkout total wrong.", "I fixed 12 checkout bugs."]
    model.answers = {"Day": lambda _: {"sentences": [{"text": text, "quote": quote} for text in sentences]}}
    dreamd.dream(said("03-02", f"Hm, {quote}."), on="03-03")
    assert dreamd.run("diary", "yesterday").stdout == f"2026-03-02: {sentences[0]}\n"
    assert dreamd.json("recall", "what did I do yesterday?")[0]["text"] == f"2026-03-02: {sentences[0]}"
    assert "invents the number 12" in dreamd.file("DREAMS.md")
    assert model.requests("Day")[0]["messages"][0]["content"].endswith("Be dry.")


def test_with_no_model_the_reflection_comes_from_the_days_themes(dreamd):
    dreamd.dream(said("03-02", "why is the checkout slow?"), said("03-02", "profile the checkout"), on="03-03")
    assert (
        "2 messages in 1 session, replies aside. The talk was of checkout." in dreamd.run("diary", "yesterday").stdout
    )


def test_doctor_tries_a_real_extraction_and_finds_boilerplate(dreamd, model):
    def found(check):
        return [finding["level"] for finding in dreamd.json("doctor", exits=1) if finding["check"] == check]

    model.answers["Extraction"] = lambda _: {"claims": [claim(1, "I am allergic to walnuts")]}
    assert found("chat") == ["ok"]
    model.answers = {}
    dreamd.dream(said("03-02", "Remember that this concept refers to the retry budget."))
    assert (found("chat"), found("memories")) == (["error"], ["warning"])


def test_a_command_gets_the_prompt_in_an_empty_folder_and_its_transcript_is_not_read(dreamd, tmp_path, monkeypatch):
    script = tmp_path / "agent.py"
    reply = EMPTY | {"claims": [claim(1, "I keep bees; $(echo no).")]}
    script.write_text(
        f"import json, os, sys\nassert not os.listdir() and 'DREAMD_CHAT__API_KEY' not in os.environ\n"
        f"open({str(tmp_path / 'prompt')!r}, 'a').write(sys.stdin.read())\nprint({json.dumps(reply)!r})"
    )
    monkeypatch.setenv("DREAMD_CHAT__API_KEY", "not-for-the-command")
    dreamd.configure(f"[chat]\ncommand = {json.dumps([sys.executable, str(script)])}")
    dreamd.dream(said("03-02", "I keep bees; $(echo no)."))
    assert dreamd.texts() == ["I keep bees; $(echo no)."]
    prompt = (tmp_path / "prompt").read_text()
    assert prompt.startswith(OWN_PROMPT_MARK)
    saved = write_lines(tmp_path / "saved.jsonl", [said("03-03", prompt), said("03-03", "{}", role="assistant")])
    assert dreamd.json("read", saved) == []


def test_calibrating_the_same_model_gives_the_same_thresholds(without_database):
    found = without_database.json("calibrate")
    assert found == pytest.approx(
        {name: getattr(without_database.settings.embedding, name) for name in found}, abs=0.01
    )
