"""What lasts, what replaces what, and when a thing stops being true, with no chat model."""

from datetime import date

import pytest

from dreamd.models.cutter import cut_out
from dreamd.models.meaning import mentions, repeats, replaces
from dreamd.text.dates import absolute_dates
from dreamd.text.plans import last_day
from dreamd.text.statements import statements
from harness import said

MONDAY = date(2026, 3, 2)


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("I work as a video editor, what laptop should I buy?", ["I work as a video editor."]),
        ("Find a bakery nearby, since my daughter is coeliac.", ["My daughter is coeliac."]),
        ("Use pytest here, not unittest.", ["Use pytest here, not unittest."]),
        ("When you commit, sign it with my key.", ["When you commit, sign it with my key."]),
        ("If I were vegan, what would I cook?", []),
        ("Should we always squash, or do we merge?", []),
        ("ok, ../../parser is my other checkout", ["../../parser is my other checkout."]),
        ("❯ make test --always", []),
    ],
)
def test_a_statement_is_cut_out_whole(message, kept):
    assert [each.text for each in filter(None, map(cut_out, statements(message, questions=True)))] == kept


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
    assert [(each.text, each.explicit) for each in statements(message)] == [(kept, True)]


@pytest.mark.parametrize(
    ("older", "newer", "verdict"),
    [
        ("We keep sessions in Redis.", "We've stopped using Redis.", "surely"),
        ("Marek works at Brindle.", "Marek has left Brindle.", "surely"),
        ("I drive a Skoda.", "I now drive a Subaru.", "surely"),
        ("Marek is head of sales.", "Marek also runs the wiki.", None),
        ("I like rowing.", "I like chess.", None),
        ("My sister lives in Leeds.", "My brother lives in York.", None),
    ],
)
def test_only_what_is_replaced_is_retired(older, newer, verdict):
    assert replaces(older, newer, newer) == verdict


def test_one_word_for_another_is_no_paraphrase():
    assert repeats("Marisol manages the product.", "The product is managed by Marisol.", close=False)
    assert not repeats("I like tea.", "I like coffee.", close=True)
    assert not mentions("the tests", "Run the tests before every commit.")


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


def test_a_doubtful_statement_is_long_term_only_while_it_can_hold_a_slot(dreamd):
    dreamd.configure("[memory]\nslots = 1")
    dreamd.dream(said("03-02", "My sister lives in Leeds."))
    assert len(dreamd.texts()) == 1
    dreamd.dream(said("03-03", "Remember that I row."))
    assert (dreamd.texts(), dreamd.dream()[0]["outcome"]) == (["I row."], "quiet")
    assert "win a slot" in dreamd.json("why", dreamd.memory("Leeds")["id"])["held_back"]
    dreamd.configure()
    dreamd.dream()
    assert len(dreamd.texts()) == 2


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
    assert not any(each.explicit for each in statements(message))
