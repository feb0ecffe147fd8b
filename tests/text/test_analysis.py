"""Words, and what the sentence analyser reads from them."""

import pytest

from dreamd.text.analysis import analyse, content_terms, same_polarity
from dreamd.text.lexicon import Qualifier
from dreamd.text.words import search_terms, words


@pytest.mark.parametrize(
    "sentence",
    [
        "मुझे मूंगफली से एलर्जी है",
        "আমি বাংলায় লিখি",
        "நான் சென்னையில் வசிக்கிறேன்",
        "أَنَا أَكْتُبُ",
        "שָׁלוֹם עוֹלָם",
        "Ẹ̀kọ́ dára",
    ],
)
def test_a_word_keeps_its_combining_marks(sentence):
    assert words(f"{sentence}।") == sentence.split()


def test_words_that_differ_in_their_vowel_signs_are_not_alike():
    assert content_terms("राम").isdisjoint(content_terms("रीमा"))


@pytest.mark.parametrize(("word", "sentence"), [("ເຂົ້າ", "ຂ້ອຍກິນເຂົ້າ"), ("បាយ", "ខ្ញុំញ៉ាំបាយ"), ("ထမင်း", "ကျွန်တော်ထမင်းစားတယ်")])
def test_a_word_is_found_in_a_script_without_spaces(word, sentence):
    assert set(search_terms(word)) <= set(search_terms(sentence))


@pytest.mark.parametrize(
    ("text", "denied"),
    [
        ("Use pnpm instead of npm.", {"npm"}),
        ("I prefer tea over coffee.", {"coffe"}),
        ("Ship without docs, but test.", {"doc"}),
        ("Nobody signs it.", {"sign"}),
        ("I don't ski. I row.", {"ski"}),
    ],
)
def test_a_negation_denies_the_rest_of_its_clause(text, denied):
    assert analyse(text).denied == denied


def test_numbers_units_names_and_qualifiers_are_read():
    analysis = analyse("Perhaps Lena sends twenty-five kilos on Monday. Only 1,200 are left.")
    assert (analysis.numbers, analysis.units) == ({"25", "1200"}, {"kg"})
    assert list(analysis.names.values()) == ["Lena", "Monday"]
    assert analysis.qualifiers == {Qualifier.HEDGE, Qualifier.LIMIT}


@pytest.mark.parametrize(
    ("one", "other"), [("Convert tabs to spaces.", "Convert spaces to tabs."), ("Turn hints on.", "Turn hints off.")]
)
def test_the_same_words_can_point_the_other_way(one, other):
    assert same_polarity(one, one) and not same_polarity(one, other)


def test_the_terms_of_which_a_purge_stores_a_digest_do_not_change():
    text = "Nobody stopped my twelve or thirteen Goats, because 1,000 always prefer figs over nuts at noon."
    expected = ("nobodi", "12", "thirteen", "goat", "1", "000", "prefer", "fig", "nut", "12:00")
    assert analyse(text).terms == expected
