"""`dreamd compare`, and the damage that it finds in a rewrite."""

import json

import pytest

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
        ("I never weld without a mask.", "I weld without a mask.", "flips a negation"),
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
