"""`recall.rerank` and `skeptic.nli` with their real models. They need PyTorch, so `make test-nli` runs them."""

import sys

import pytest

from dreamd.models.cross_encoder import cross_encoder, entailment, relevances
from harness import said, write_lines


@pytest.mark.nli
def test_the_reranker_gives_logits_that_tell_an_answer_from_other_text():
    texts = ["Invoices go to Odile in accounts.", "The kettle is broken."]
    answer, unrelated = relevances("Who receives our invoices?", texts)
    assert -12 < unrelated < -5 < answer < 12


@pytest.mark.nli
def test_reranking_changes_the_scores_and_keeps_the_current_value_first(dreamd):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."), said("03-02", "The retro ran long."), on="03-03")
    dreamd.dream(said("03-09", "Remember that the retro is at 2pm."), on="03-10")
    plain = {each["text"]: each["score"] for each in dreamd.json("recall", "is the retro at 1pm?", "--peek")}
    dreamd.configure("[recall]\nrerank = true")
    reranked = {each["text"]: each["score"] for each in dreamd.json("recall", "is the retro at 1pm?", "--peek")}
    assert (next(iter(reranked)), reranked.keys()) == ("The retro is at 2pm.", plain.keys())
    gain = {text: score - plain[text] for text, score in reranked.items()}
    assert gain["The retro is at 1pm."] > gain["The retro ran long."] >= 0


@pytest.mark.nli
def test_entailment_is_read_from_the_right_label_and_has_a_direction():
    assert entailment("Odile owns two dogs.", "Odile has pets.") > 0.9
    assert entailment("Odile has pets.", "Odile owns two dogs.") < 0.1
    assert entailment("Odile owns two dogs.", "Odile has no pets.") < 0.1


@pytest.mark.nli
def test_compare_passes_a_paraphrase_and_stops_a_change_of_meaning(dreamd, tmp_path):
    old = "The meeting was called off because the manager was ill."
    news = ["The meeting was cancelled as the manager was sick.", "The meeting was moved because the manager was late."]
    pairs = write_lines(tmp_path / "pairs.jsonl", [{"old": old, "new": new} for new in news])
    dreamd.configure("[skeptic]\nnli = true")
    found = dreamd.json("compare", "--pairs", pairs, exits=1)
    assert [each["reasons"] for each in found] == [[], ["it does not follow from the old text"]]


def test_without_the_extra_the_error_names_it(dreamd, monkeypatch):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."))
    dreamd.configure("[recall]\nrerank = true")
    cross_encoder.cache_clear()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert "recall.rerank = true needs the extra" in dreamd.run("recall", "retro", exits=2).stderr
