"""The service's own scheduling code, on a fake clock."""

import itertools
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from dreamd.app import App
from dreamd.intake.message import Message
from dreamd.intake.storing import store_messages
from dreamd.service.cron import CronTrigger
from dreamd.service.jobs import Failure, perform, work_next
from harness import said

RARELY = '[schedule]\nlight = "0 0 1 1 *"\nrem = "0 0 1 1 *"\nlift = "0 0 1 1 *"\n'


def at(text, zone=UTC):
    return datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)


def look(dreamd, store, now, do=None):
    """What the service does each time it wakes. It holds no state between looks, so each is also a restart."""
    settings, done = dreamd.settings, []

    def really(job, now):
        return perform(job, App(store, settings, dreamd.folders, now))

    while work_next(store, settings, lambda: now, lambda job, now: done.append(job) or (do or really)(job, now)):
        pass
    return [job.scope or job.phase for job in done]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 3 * * 0", ["03-07", "03-14"]),
        ("0 3 * * 7", ["03-07", "03-14"]),
        ("0 3 5 * mon", ["03-05", "03-08"]),
    ],
)
def test_cron_has_its_standard_meaning(cron, expected):
    trigger = CronTrigger(cron, UTC)
    first = trigger.get_next_fire_time(None, at("2027-03-02"))
    assert [f"{time:%m-%d}" for time in (first, trigger.after(first))] == expected


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *", "0 3 * * *"])
@pytest.mark.parametrize("zone", ["Europe/Helsinki", "America/New_York", "America/Santiago"])
def test_a_daily_time_comes_once_a_day_from_wherever_it_is_asked(cron, zone):
    trigger = CronTrigger(cron, ZoneInfo(zone))
    times = {trigger.after(at("2027-01-01") + timedelta(minutes=40 * step)) for step in range(36 * 365)}
    days = sorted(time.astimezone(ZoneInfo(zone)).date() for time in times)
    assert {later - earlier for earlier, later in itertools.pairwise(days)} == {timedelta(days=1)}


# Each hour is skipped in spring or repeated in autumn. New York's is only skipped, so its year can end early.
@pytest.mark.parametrize(
    ("zone", "hour", "nights"),
    [pytest.param("Europe/Helsinki", 3, 365, marks=pytest.mark.year), ("America/New_York", 2, 75)],
)
def test_a_year_with_downtime_has_one_dream_a_night(dreamd, store, zone, hour, nights):
    dreamd.configure(
        f'{RARELY}deep = "0 {hour} * * *"\n[gates]\nmin_sessions = 1\n[retention]\nrun_days = 400', timezone=zone
    )
    zone = ZoneInfo(zone)
    down = [
        (at("2027-02-10 01:00", zone), at("2027-02-13 09:00", zone)),
        (at("2027-07-01 20:00", zone), at("2027-07-15 04:00", zone)),
    ]
    days = [date(2027, 1, 2) + timedelta(days=number) for number in range(nights)]
    settings = dreamd.settings

    def dreams_only(job, now):
        return job.scope and perform(job, App(store, settings, dreamd.folders, now))

    look(dreamd, store, at("2027-01-01 12:00", zone))
    for number, day in enumerate(days):
        midnight = at(f"{day} 00:00", zone)
        chat = Message(f"s{day}", "m", "user", "person", "ok", time=midnight - timedelta(hours=5), scope="me")
        with store.transaction() as connection:
            store_messages(connection, [(str(day), chat)], midnight)
        changes_clock = midnight.astimezone(zone).utcoffset() != at(f"{day} 12:00", zone).astimezone(zone).utcoffset()
        times = (
            [midnight + timedelta(minutes=20 * step) for step in range(18)]
            if changes_clock
            else [at(f"{day} {hour:02}:00", zone)]
        )
        # Wake-ups come a little late, and some nights less late than the night before.
        for now in sorted([*times, *(end for _, end in down if end.astimezone(zone).date() == day)]):
            if not any(start <= now < end for start, end in down):
                look(dreamd, store, now + timedelta(seconds=number * 7 % 15), dreams_only)

    runs = dreamd.sql("SELECT started_at, outcome FROM runs WHERE kind = 'dream' AND outcome <> 'skipped'")
    asleep = [date(2027, 2, day) for day in (10, 11, 12)] + [date(2027, 7, day) for day in range(2, 15)]
    expected = set(days) - set(asleep)
    assert Counter(time.astimezone(zone).date() for time, _ in runs) == dict.fromkeys(expected, 1)
    assert {outcome for _, outcome in runs} == {"quiet"}


def test_each_phase_keeps_its_own_cron_and_catches_up_once(dreamd, store):
    dreamd.run("ingest", dreamd.transcript(said("03-02", "hello")))
    looks = ["03-02 02:10", "03-02 02:29", "03-02 02:30", "03-02 03:00", "03-02 03:01", "03-02 04:00", "03-09 09:00"]
    assert [look(dreamd, store, at(f"2026-{time}"), lambda *_: None) for time in looks] == [
        *(["light"], [], ["light"], ["light", "me"], []),
        *(["light", "rem"], ["light", "me", "rem", "lift"]),
    ]


def test_a_late_catch_up_costs_no_night_even_where_the_stamp_is_lost(dreamd, store):
    dreamd.configure(f"{RARELY}[gates]\nmin_sessions = 0")
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    for time in ("03-01 12:00", "03-02 21:00"):
        look(dreamd, store, at(f"2026-{time}"))
    (dreamd.home / "memory/me/.last-dream").unlink()
    look(dreamd, store, at("2026-03-03 03:00"))
    assert [run["outcome"] for run in dreamd.json("runs")] == ["quiet", "quiet"]


def test_reading_and_retries_go_on_after_the_clock_goes_back(dreamd, store):
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    for time in ("02:00", "13:00"):
        look(dreamd, store, at(f"2026-03-02 {time}"), lambda job, _: job.scope and Failure("no"))
    looks = [look(dreamd, store, at(f"2026-03-02 {time}"), lambda *_: None) for time in ("12:59", "03:10", "03:30")]
    assert looks == [[], ["me"], ["light"]]


def test_a_failing_scope_backs_off_and_does_not_stop_the_rest(dreamd, store):
    dreamd.configure(RARELY)
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi", scope="ana"), said("03-01", "hi", scope="ben")))
    look(dreamd, store, at("2026-03-02 02:00"), lambda *_: None)
    start = at("2026-03-02 03:00")

    def ana_fails_at_first(job, now):
        return Failure("no") if job.scope == "ana" and now < start + timedelta(minutes=35) else None

    tries = {minute: look(dreamd, store, start + timedelta(minutes=minute), ana_fails_at_first) for minute in range(90)}
    assert {minute: jobs for minute, jobs in tries.items() if jobs} == {
        0: ["light", "ana", "ben"],
        5: ["ana"],
        15: ["ana"],
        35: ["ana"],
    }


def test_a_dream_cut_short_by_a_crash_is_tried_again(dreamd, store):
    dreamd.configure(RARELY)
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    look(dreamd, store, at("2026-03-02 02:00"))

    def power_cut(job, _):
        if job.scope:
            raise SystemExit

    with pytest.raises(SystemExit):
        look(dreamd, store, at("2026-03-02 03:00"), power_cut)
    assert look(dreamd, store, at("2026-03-02 03:05")) == ["me"]


def test_dreams_wait_for_a_busy_agent_and_then_run(dreamd, store):
    dreamd.configure(RARELY)
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi", scope="me/shop"), said("03-01", "hi", scope="ben")))
    look(dreamd, store, at("2026-03-02 02:00"))
    dreamd.now = "2026-03-02T02:50:00Z"
    dreamd.run("busy", 30, "--scope", "me")
    dreamd.run("busy", 9999, exits=2)
    assert [look(dreamd, store, at(f"2026-03-02 03:{minute}")) for minute in ("00", "19", "20")] == [
        ["light", "ben"],
        [],
        ["me/shop"],
    ]


def test_evidence_is_copied_in_and_foreseen_while_the_gates_are_closed(dreamd, store):
    path = dreamd.transcript(said("03-01", "Never row alone."))
    dreamd.configure(f'[[source]]\npath = "{path.parent}"')
    look(dreamd, store, at("2026-03-02 02:00"))
    path.unlink()
    look(dreamd, store, at("2026-03-02 04:00"))
    (scope,) = dreamd.json("status")["scopes"]
    assert (scope["last_skip"]["reason"], scope["outlook"], dreamd.texts()) == ("1 of 5 new sessions", "kept 1", [])
    look(dreamd, store, at("2026-03-09 03:00"))
    assert dreamd.texts() == ["Never row alone."]


def test_nothing_runs_while_it_is_switched_off(dreamd, store):
    dreamd.configure("enabled = false")
    assert look(dreamd, store, at("2026-03-02 03:00")) == []
    (run,) = dreamd.json("dream", dreamd.transcript(*[said(f"03-0{day}", "hi") for day in range(1, 7)]), "--if-due")
    assert (run["outcome"], run["reason"]) == ("skipped", "enabled = false")


def test_the_weekly_pass_lifts_only_what_the_projects_share(dreamd, store):
    shared = ["Never commit generated files.", "Always use tabs in this repo.", "Remember that the port is 8080."]
    dreamd.dream(*[said("03-02", words, scope=scope) for words in shared for scope in ("me/a", "me/b")])
    dreamd.dream(said("03-02", "Never squash commits.", scope="me/c"))
    for day in ("06-02", "06-08", "06-15"):
        look(dreamd, store, at(f"2026-{day} 05:00"))
    (lifted,) = dreamd.json("list", "--scope", "me")
    assert (lifted["text"], len(lifted["sources"])) == (shared[0], 2)
    assert [dreamd.file("MEMORY.md", scope).count("generated") for scope in ("me/a", "me/c")] == [1, 1]
    assert dreamd.file("DREAMS.md").count("It holds in several projects.") == 1
