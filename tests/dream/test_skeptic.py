import json

import pytest

from dreamd.dream import skeptic
from dreamd.text.particulars import Wording
from dreamd.tidy.rewrites import damage
from harness import ROOT, write_lines


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("I ran 4 drills and 2 failed.", "I ran drills and some failed.", "drops the number 2, 4"),
        ("The quota is 20 GB.", "The quota is 20 TB.", "changes a unit"),
        ("I met Lena at the depot.", "I met Lena and Otto at the depot.", "invents the name Otto"),
        ('Lena wrote "hold the train".', "Lena wrote to wait.", "drops a quotation"),
        ("I cycle to the depot.", "The user cycles to the depot.", "who is speaking"),
        ("Never restart the pump.", "Restart the pump.", "flips a negation"),
        ("Lena trains Otto.", "Otto trains Lena.", "swaps two roles"),
        ("The pump leaks.", "The pump probably leaks.", "adds a hedge"),
        ("Otto claims that the pump leaks.", "Otto: the pump leaks.", "drops who said it"),
        ("I test pumps.", "I test pumps and audit supplier contracts.", "it adds audit"),
        ("Pump tests", "This concept refers to pump tests.", "boilerplate"),
        ("We test pumps before each delivery run.", "We test pumps before each", "cut off"),
    ],
)
def test_each_kind_of_damage_is_named(old, new, reason):
    assert reason in "; ".join(damage(old, new))


def test_only_settled_evidence_excuses_a_change():
    old, new = "The depot opens at 7.", "The depot opens at 8."
    assert damage(old, new, ["The depot opens at 8 from today."]) == []
    assert damage(old, new, ["Maybe the depot should open at 8."])


def test_entailment_takes_the_place_of_counting_words():
    old, new = "I adore hiking.", "I love long walks in the hills."
    assert damage(old, new, entails=lambda *_: 0.99) == []
    assert damage(old, new, entails=lambda premise, _: float(premise == old)) == [
        "the old text does not follow from it"
    ]


def test_compare_stops_most_damage_and_passes_most_paraphrase(without_database):
    path = ROOT / "tests/fixtures/rewrites.jsonl"
    labels = [json.loads(line)["verdict"] for line in path.read_text(encoding="utf-8").splitlines()]
    verdicts = [row["verdict"] for row in without_database.json("compare", "--pairs", path, exits=1)]
    for label, least in (("damaged", 0.9), ("faithful", 0.8)):
        assert list(zip(labels, verdicts, strict=True)).count((label, label)) >= least * labels.count(label)


def test_compare_follows_sentences_between_files(without_database, tmp_path):
    files = {
        "old/a.md": "---\nname: a\n---\n# N\n- Lena runs payroll on the 24th.\n- The van is blue.\n- Otto has the key.",
        "same/b.md": "\ufeff* Otto has the key.\r\n* **The van** is blue.\r\n* On the 24th, Lena runs payroll.",
        "worse/a.md": "- Lena runs payroll.\n- The van is blue.\n- Quarterly audits are due.",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert [row["verdict"] for row in without_database.json("compare", "old", "same")] == ["faithful"]
    reasons = [row["reasons"][0] for row in without_database.json("compare", "old", "worse", exits=1)]
    assert reasons == ["it drops the number 24", "it was removed", "nothing in the old memory says it"]
    assert (
        "p.jsonl:1"
        in without_database.run("compare", "--pairs", write_lines(tmp_path / "p.jsonl", [{}]), exits=2).stderr
    )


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


def test_a_merge_cannot_drop_the_name_that_opens_a_sentence():
    old, other = "Ines sends the Heron invoices to Tamsin.", "Odile sends the Heron invoices to Tamsin."
    assert damage(old, other, [other], replacing=False) == ["it drops the name Ines"]
