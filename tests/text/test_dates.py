from datetime import date

import pytest

from dreamd.text.dates import Period, absolute_dates, last_day, period_in

MONDAY = date(2026, 3, 2)


def test_letters_that_match_i_and_s_resolve_as_those():
    assert absolute_dates("thıs evening, or next FRİDAY", MONDAY) == "On 2026-03-02, or on 2026-03-06"
    assert last_day("my flight is on frıday", MONDAY) == date(2026, 3, 6)
    assert period_in("auguſt 2025", MONDAY) == Period(date(2025, 8, 1), date(2025, 8, 31))


def test_many_titles_do_not_each_search_all_before_them():
    text = "USA Today " * 30_000  # over a minute, if they do
    assert absolute_dates(text, MONDAY) == text


@pytest.mark.parametrize(("year", "last"), [(2024, date(2023, 2, 28)), (2025, date(2024, 2, 29))])
def test_last_february_has_its_own_length(year, last):
    assert period_in("in February", date(year, 1, 10)).last == last
