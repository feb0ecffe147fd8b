import pytest

from dreamd.dream import skeptic
from dreamd.text.analysis import Wording


@pytest.mark.parametrize(
    ("said", "line", "invented"),
    [
        ("did you run the tests?", "Run the tests before reporting that work is done.", None),
        ("we moved to postgress", "Use Postgres for the queue.", None),
        ("always open a pull request", "Open a PR, e.g. for fixes. Never skip it.", None),
        ("retry three times, up to 10000 rows", "Retry 3 times, and stop at 10,000 rows.", None),
        ("update the readme", "Keep README.md current.", None),
        ("hast du getestet?", "Führe vor jedem Commit die Tests aus.", None),
        ("сервер стоит в Москве", "Наш город — Москва, сервер там.", None),
        ("先跑pytest再提交", "提交前先執行 pytest。", None),
        ("the limit is 500", "The limit is 50.", "50"),
        ("we deploy with Nomad", "We deploy with Kubernetes.", "Kubernetes"),
        ("we host on GCP", "We host on AWS.", "AWS"),
        ("logs are in /var/log", "Logs go to /var/lib/app.", "/var/lib/app"),
        ("run the linter", "Run `ruff` first.", "ruff"),
        ("hast du getestet?", "Teste immer mit PyTest.", "PyTest"),
        ("сервер стоит в Москве", "Сервер стоит в Казани.", "Казани"),
        ("端口是８０８０", "端口是9090。", "9090"),
    ],
)
def test_a_line_may_use_any_words_but_no_number_path_or_name_from_nowhere(said, line, invented):
    assert skeptic.fault_of_text(line, Wording(said)) == (invented and f"it has {invented}, which nobody said")


@pytest.mark.parametrize(
    ("quote", "text", "found"),
    [
        ("don't  PUSH", "please don’t\npush", "don’t push"),
        ("B", "but b, then", "b"),
        ("B", "but why", None),
        ("再提交", "先跑測試再提交", "再提交"),
        ("", "anything", None),
    ],
)
def test_a_quote_is_found_as_the_person_typed_it(quote, text, found):
    assert skeptic.find_quote(quote, text) == found


@pytest.mark.parametrize(
    ("old", "new", "quote", "fault"),
    [
        ("Never push to main.", "Do not push or merge to main.", "merges too", None),
        ("Use pnpm.", "Use pnpm, not npm.", "not npm!", None),
        ("I merge myself.", "I merge myself, so never run a merge.", "leave it", None),
        (
            "Never rebase, and squash the fixups.",
            "Never rebase, and do not squash the fixups.",
            "ok",
            "it flips a negation",
        ),
        ("Use Node 20.", "Use Node 22.", "22 instead of 20", None),
        ("Use Node 20.", "Use Node.", "use node", "it drops 20"),
        ("Never push to main.", "Push to main.", "push to main", "it flips a negation"),
        ("不要直接提交。", "直接提交。", "提交", "it flips a negation"),
        ("Пиши тесты.", "Не пиши тесты.", "тесты", "it flips a negation"),
    ],
)
def test_new_wording_keeps_what_the_line_said_unless_a_quote_changes_it(old, new, quote, fault):
    assert skeptic.fault_of_rewording(old, new, [quote]) == fault


def test_a_replacement_that_loses_something_needs_a_quote_on_the_subject():
    assert skeptic.fault_of_replacing("Never push to main.", "Push to main.", ["pushing is fine now"]) is None
    assert "about neither" in skeptic.fault_of_replacing("Never push to main.", "Push to main.", ["thanks"])


def test_a_negation_of_new_words_is_no_flip():
    old = "Review each change, and keep the logs short."
    assert not skeptic.fault_of_rewording(
        old, "Review each change until no comments remain, and keep the logs short.", []
    )
    assert skeptic.fault_of_rewording(old, "Review each change, and do not keep the logs short.", [])


def test_a_replacement_goes_on_citing_only_what_it_keeps():
    old, new = (
        "We test with Playwright; the suite runs on port 3000.",
        "We test with Playwright; the suite runs on port 4000.",
    )
    quotes = ["let's settle on playwright", "run the suite on port 3000"]
    assert [skeptic.bears_out_what_stays(quote, old, new) for quote in quotes] == [True, False]
    assert not skeptic.bears_out_what_stays("I love long answers", "I love long answers.", "I hate long answers.")
