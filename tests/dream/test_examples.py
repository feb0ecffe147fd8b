"""The two weeks in examples/, read by a strong model whose replies are kept as a fixture."""

import json

from harness import ROOT

NIGHTS = json.loads((ROOT / "tests/fixtures/example-replies.json").read_text(encoding="utf-8"))["nights"]


def test_a_strong_models_lines_get_through(dreamd, model):
    model.configure("context_tokens = 100000")
    for week, (day, night) in enumerate(zip(("09", "16"), NIGHTS, strict=True), 1):
        model.answers = {
            "Night": lambda _, night=night: night["reading"],
            "Verdicts": lambda _, night=night: night["second_reading"],
        }
        dreamd.now = f"2026-03-{day}T03:00:00Z"
        (run,) = dreamd.json("dream", ROOT / f"examples/week-{week}.jsonl")
        assert {row[0]: row[-1] for row in model.shown.rows if row[0].startswith("L")} == night["lines"]
        assert (run["spend"]["calls"], dreamd.json("diff", run["id"])["refusals"]) == (2, [])
    memory = dreamd.file("MEMORY.md")
    assert "## Asked most often\n- After fixing a checkout bug, add a test for it" in memory
    assert ("75 euros" in memory, "50 euros" in memory, len(dreamd.texts())) == (True, False, 11)
