from datetime import UTC, datetime, timedelta

from harness import said
from jobs import serve


def jobs_at(dreamd, store, minutes):
    return serve(dreamd, store, datetime(2026, 6, 1, 4, 1, tzinfo=UTC) + timedelta(minutes=minutes))


def test_crossing_a_threshold_brings_rem_forward_once(dreamd, store):
    dreamd.configure("[affect]\nhalf_life_hours = 0.25\nthresholds = {frustration = 0.5}")
    dreamd.now = "2026-06-01T04:01Z"
    jobs_at(dreamd, store, 0)
    dreamd.run("affect", "Curiosity", "0.6")
    dreamd.run("focus", "the flaky login test")
    dreamd.run("feedback", "down")
    assert "rem me" not in jobs_at(dreamd, store, 14)
    assert len(dreamd.json("status")["scopes"][0]["focus"]) == 1
    dreamd.run("feedback", "down")
    assert jobs_at(dreamd, store, 15) == ["rem me"]
    assert (dreamd.json("affect"), dreamd.json("focus")) == ({"curiosity": 0.3, "frustration": 0.25}, [])
    assert "rem me" not in jobs_at(dreamd, store, 28)


def test_the_week_is_set_against_the_usual(dreamd):
    usual = [said(f"05-{day:02}", f"Tidy invoice {day}.") for day in (4, 11, 18, 19)]
    week = [said("05-28", "No, the webhook is late."), said("05-29", "That's wrong, see webhook logs.")]
    dreamd.dream(*usual, *week)
    found = dreamd.json("diary", "--week")
    assert found["themes"] == [{"name": "webhook", "week": 1, "usual": 0}]
    assert found["moods"] == [{"name": "frustration", "week": 0.15, "usual": 0}]
    assert "webhook: 100% (usually 0%)" in dreamd.run("diary", "--week").stdout
