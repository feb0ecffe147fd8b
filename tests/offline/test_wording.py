"""What lasts, what replaces what, and when a thing stops being true, with no chat model."""

from datetime import date

import pytest

from dreamd.text.changes import plain_change, text_key
from dreamd.text.dates import absolute_dates, last_day
from dreamd.text.statements import statements
from harness import said

MONDAY = date(2026, 3, 2)


def kept(message, *forms):
    return [each.text for each in statements(message) if each.form in (forms or ("request", "standing"))]


@pytest.mark.parametrize(
    "rule",
    [
        "Never rebase a shared branch.",
        "Always pin exact versions.",
        "Don't ever touch the vendor folder.",
        "You must never log card numbers.",
        "We always squash on merge.",
        "In the billing module, always use Decimal.",
        "When reviewing, be brief, and never approve your own work.",
        "Whenever you add a route, update the OpenAPI file.",
        "Run the type checker before every push.",
        "Don't deploy unless I ask.",
        "Use uv in this repo.",
        'Label the button "Save" from now on.',
        'Test on the 27" screen from now on.',
        "Migrations should never be edited by hand.",
        "We settled on Caddy because it renews certificates itself.",
    ],
)
def test_a_rule_or_decision_that_is_worded_as_standing_is_kept_whole(rule):
    assert kept(f"Fix the build. {rule}") == [rule]


@pytest.mark.parametrize(
    "message",
    [
        "Never mind, it works.",
        "Never seen this error before.",
        "Always fails on the second run.",
        "Never do that again.",
        'Who said "we deploy on Tuesdays going forward" in the first place, because I did not.',
        "The banner reads “Passwords must never be shared. Ask the help desk.” in red.",
        "You always break my imports and it annoys me.",
        "Should we always squash?",
        "Maybe we should always squash.",
        "For this task only, always answer in French.",
        "For now:\nAlways skip the slow tests.",
        "Requirements:\n- Always return JSON.",
        "Go ahead and publish, I will tell the team.",
        "Don't forget to push.",
        "I chose the blue one.",
        'The villain says: "Listen. Never trust a sailor."',
        "My landlord wrote this, what do you make of it?\n\nWe never return deposits. Always pay in cash.",
        "❯ make test --always",
    ],
)
def test_passing_talk_and_other_peoples_words_are_no_rule(message):
    assert kept(message) == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Remember that the proxy is:\n10.0.0.7:3128", ["The proxy is: 10.0.0.7:3128"]),
        ("Remember how:\nnothing", []),
        ("Remember that we release with:\n\n```sh\ncd ops\n./ship\n```", ["We release with: `cd ops`; `./ship`"]),
        ("Remember that we run ```make all``` before lunch.", ["We run `make all` before lunch."]),
        ("Remember that I avoid these:\n\n1. celery\n2. mustard\n\nNow a recipe.", ["I avoid these: celery; mustard."]),
        ("Remember these:\n- I row\n- I sing\nFix it.", ["I row.", "I sing."]),
        (
            "Remember that we have two sites. Ghent is live. Graz is cold.",
            ["We have two sites. Ghent is live. Graz is cold."],
        ),
        ("Remember that I row. The build is red. Fix the import.", ["I row."]),
        ("Remember that I row. Never push to main.", ["I row.", "Never push to main."]),
        ("Remember to tag every release.", ["Tag every release."]),
        ("Rules for the demo box:\n- Reset it daily.", ["Rules for the demo box: Reset it daily."]),
        ("Oh, and remember that I am left-handed", ["I am left-handed."]),
        ("Can you remember that my gate code changes monthly?", ["My gate code changes monthly."]),
        ("I am vegan. Remember that.", ["I am vegan."]),
        ("The key is in the shed. Make a note of that for the future.", ["The key is in the shed."]),
        ("Please note that I row.", ["I row."]),
        ("Fix it. Note that it is flaky.", []),
        ("Remember for this session that the port is 81.", []),
        ("Remember the outage last week?", []),
    ],
)
def test_a_request_is_kept_whole_and_without_the_work_around_it(message, expected):
    assert kept(message) == expected
    assert all(each.quote in message for each in statements(message))


@pytest.mark.parametrize(
    ("message", "everywhere"),
    [
        ("Remember this for every project: sign commits.", True),
        ("In all my repos, use conventional commits.", True),
        ("Never force-push in any of my projects.", True),
        ("Never install packages globally.", False),
        ("Remember that the linter runs in all projects of the monorepo.", False),
    ],
)
def test_only_what_is_said_to_hold_in_all_projects_does(message, everywhere):
    assert [each.everywhere for each in statements(message) if each.form != "remark"] == [everywhere]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Merk dir bitte: Ich wohne in Bonn.", "Ich wohne in Bonn."),
        ("N'oublie pas qu'Anne est végane.", "Anne est végane."),
        ("Por favor, recuerda que vivo en Lugo.", "vivo en Lugo."),
        ("Zapamiętaj, że mam kota.", "mam kota."),
        ("Запомни, что я живу в Твери.", "я живу в Твери."),
        ("金曜日に柔道をしていることを覚えておいてください。", "金曜日に柔道をしている"),
        ("기억해 줘: 나는 수영을 해.", "나는 수영을 해."),
        ("จำไว้ว่าฉันแพ้กุ้ง", "ฉันแพ้กุ้ง"),
    ],
)
def test_a_request_is_understood_in_other_languages(message, kept):
    assert [(each.text, each.form) for each in statements(message)] == [(kept, "request")]


@pytest.mark.parametrize(
    ("older", "newer", "verdict"),
    [
        ("Standup is at 3pm.", "Standup is at 4pm.", "surely"),
        ("The on-call lead is Dr Abara.", "The on-call lead is Dr Voss.", "surely"),
        ("The kiln fires at 1200 degrees.", "The kiln fires at 1240 degrees.", "surely"),
        ("We send mail through Mailgun.", "We send mail through Postmark now.", "surely"),
        ("Always format with black.", "From now on, always format with ruff.", "surely"),
        ("Always use npm for installs.", "From now on, use pnpm for installs.", "surely"),
        ("Use yarn, not npm.", "Use npm, not yarn.", "surely"),
        ("Always squash commits.", "Never squash commits.", "surely"),
        ("I run every morning before work.", "I don't run any more.", "surely"),
        ("Ich esse kein Fleisch.", "Ich esse Fleisch.", "surely"),
        ("My friend is Ana.", "My friend is Ben.", "perhaps"),
        ("We support Python 3.11.", "We support Python 3.12.", "perhaps"),
        ("I like jazz.", "I like opera now.", "perhaps"),
        ("I am allergic to nuts.", "I am allergic to sesame now.", "perhaps"),
        ("Always run the linter.", "From now on, always run the tests.", "perhaps"),
        ("Always use tabs in Go.", "From now on, always use tabs in Python.", "perhaps"),
        ("Never commit .key files.", "From now on, never commit .log files.", None),
        ("I am afraid of dogs.", "My son is afraid of dogs.", None),
        ("The library is closed on 1 May.", "The library is closed on 3 October.", "perhaps"),
        ("The dev port is 4000.", "The test port is 4000.", None),
        ("Server 1 is in Oslo.", "Server 2 is in Oslo.", None),
        ("Invoices for Acme go to Odile.", "Invoices for Brindle go to Odile now.", None),
        ("Marek is head of sales.", "Marek is also head of support.", None),
        ("I drink coffee.", "I don't drink coffee at night.", None),
        ("I like coffee cake.", "I don't like coffee any more.", None),
        ("I live in Turku.", "I live with Noor now.", None),
        ("Ana reports to Ben.", "Ben reports to Ana.", None),
    ],
)
def test_only_the_plain_case_is_sure(older, newer, verdict):
    assert plain_change(older, newer, newer) == verdict


def test_only_case_spacing_and_punctuation_may_differ_between_copies():
    assert text_key("Use  pnpm, not npm.") == text_key("use pnpm instead of npm")
    others = [
        "Guests can post.",
        "Only guests can post.",
        "Write C.",
        "Write C++.",
        "Skip .env",
        "Skip env",
        "राम",
        "रीमा",
    ]
    assert len(set(map(text_key, others))) == len(others)


@pytest.mark.parametrize(
    ("statement", "day"),
    [
        ("The audit is on 2026-04-07.", date(2026, 4, 7)),
        ("We are closed in the week of 2026-03-09.", date(2026, 3, 15)),
        ("I'm flying to Oslo on 9 January.", date(2027, 1, 9)),
        ("I'm seeing Noor on Friday.", date(2026, 3, 6)),
        ("I quit coffee on 2026-03-02.", None),
        ("My mother's birthday is on 14 March.", None),
        ("From 2026-04-01 invoices go to Odile.", None),
        ("In the meeting on 2026-03-02 we decided to use Postgres.", None),
        ("From April 2026 the rent is 900 euros.", None),
        ("My wedding was on 12 April.", None),
        ("I have a dentist appointment on Friday.", date(2026, 3, 6)),
        ("I am going to Anna's birthday party on 2026-03-03.", date(2026, 3, 3)),
        ("Rent is paid on 1 April.", None),
    ],
)
def test_only_what_looks_ahead_has_a_last_day(statement, day):
    assert last_day(statement, MONDAY) == day


@pytest.mark.parametrize("text", ["I write for USA Today.", "Always list what I did yesterday."])
def test_a_title_or_a_habit_holds_no_date(text):
    assert absolute_dates(text, MONDAY) == text


def test_a_plan_becomes_the_past_and_each_fact_has_its_span(dreamd):
    talk = ("I am flying to Oslo tomorrow", "the rent is 900 euros")
    dreamd.dream(*[said("03-02", f"Remember that {words}.") for words in talk], on="03-03")
    assert len(dreamd.texts()) == 2
    (run,) = dreamd.dream(said("03-20", "Remember that the rent is 950 euros."), on="03-21")
    spans = {each["status"]: (each["true_from"], each["true_until"]) for each in dreamd.json("list", "--all")}
    assert spans == {
        "expired": ("2026-03-02T12:00:00Z", "2026-03-03T23:59:59Z"),
        "superseded": ("2026-03-02T12:00:00Z", "2026-03-20T12:00:00Z"),
        "current": ("2026-03-20T12:00:00Z", None),
    }
    assert dreamd.run("recall", "Oslo").stdout.startswith("[expired] I am flying to Oslo on 2026-03-03.")
    dreamd.run("undo", run["id"])
    assert dreamd.dream(on="03-22")[0]["outcome"] == "quiet"


@pytest.mark.parametrize(
    "message",
    [
        "For the record type, use a dataclass.",
        "Can you remember my sister's name?",
        "记住密码功能坏了",
        "비밀번호를 기억해요.",
    ],
)
def test_not_every_remember_is_a_request(message):
    assert kept(message, "request") == []


@pytest.mark.parametrize("mark", ["**", "*", "__"])
def test_a_sentence_in_bold_leaves_no_stray_mark(mark):
    note = f"{mark}Never push to main.{mark} Always restart the gateway after a deploy."
    found = [statement.text for statement in statements(note, spoken=False)]
    assert found == ["Never push to main.", "Always restart the gateway after a deploy."]


def test_a_reminder_about_the_task_at_hand_is_no_request():
    assert [each.form for each in statements("Bear in mind it's a throwaway script.")] == ["remark"]
    assert [each.form for each in statements("Bear in mind that our scripts are throwaway.")] == ["request"]
