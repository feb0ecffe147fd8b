"""The service's own scheduling code, on a fake clock."""

import itertools
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from dreamd.intake.message import Message
from dreamd.intake.storing import store_messages
from dreamd.service.jobs import Failure, perform
from dreamd.service.schedule import CronTrigger
from harness import said
from jobs import serve

RARELY = '[schedule]\nlight = "0 0 1 1 *"\nrem = "0 0 1 1 *"\nlift = "0 0 1 1 *"\n'


def at(text, zone=UTC):
    return datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)


def idle(job, app):
    """Stands for a job that goes well. Embedding is really done, since it is queued until then."""
    return perform(job, app) if job.phase == "embed" else None


def let_minutes_pass(dreamd, minutes):
    """Retries follow the database's clock, so their times are moved instead."""
    dreamd.sql(f"UPDATE procrastinate_jobs SET scheduled_at = scheduled_at - interval '{minutes} minutes'")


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

    def dreams_only(job, app):
        return perform(job, app) if job.phase == "deep" and job.scope else idle(job, app)

    serve(dreamd, store, at("2027-01-01 12:00", zone))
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
                serve(dreamd, store, now + timedelta(seconds=number * 7 % 15), dreams_only)

    runs = dreamd.sql("SELECT started_at, outcome FROM runs WHERE kind = 'dream' AND outcome <> 'skipped'")
    asleep = [date(2027, 2, day) for day in (10, 11, 12)] + [date(2027, 7, day) for day in range(2, 15)]
    expected = set(days) - set(asleep)
    assert Counter(time.astimezone(zone).date() for time, _ in runs) == dict.fromkeys(expected, 1)
    assert {outcome for _, outcome in runs} == {"quiet"}


def test_each_phase_keeps_its_own_cron_and_catches_up_once(dreamd, store):
    dreamd.run("ingest", dreamd.transcript(said("03-02", "hello")))
    looks = ["03-02 02:10", "03-02 02:29", "03-02 02:30", "03-02 03:00", "03-02 03:01", "03-02 04:00", "03-09 09:00"]
    assert [serve(dreamd, store, at(f"2026-{time}"), idle) for time in looks] == [
        ["light", "light me"],
        [],
        ["light", "light me"],
        ["deep", "deep me", "light", "light me"],
        [],
        ["light", "light me", "rem me"],
        ["deep", "deep me", "light", "light me", "rem me"],
    ]


def test_a_late_catch_up_costs_no_night_even_where_the_stamp_is_lost(dreamd, store):
    dreamd.configure(f"{RARELY}[gates]\nmin_sessions = 0")
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    for time in ("03-01 12:00", "03-02 21:00"):
        serve(dreamd, store, at(f"2026-{time}"))
    (dreamd.home / "memory/me/.last-dream").unlink()
    serve(dreamd, store, at("2026-03-03 03:00"))
    assert [run["outcome"] for run in dreamd.json("runs")] == ["quiet", "quiet"]


def test_reading_and_retries_go_on_after_the_clock_goes_back(dreamd, store):
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    serve(dreamd, store, at("2026-03-02 02:00"))
    serve(dreamd, store, at("2026-03-02 13:00"), lambda job, _: job.scope and Failure("no"))
    looks = [serve(dreamd, store, at(f"2026-03-02 {time}"), idle) for time in ("12:59", "03:10", "03:30")]
    assert looks == [[], ["deep me"], ["light"]]


def test_a_failing_scope_backs_off_and_holds_up_nothing_else(dreamd, store):
    def ana_fails(job, _):
        return Failure("no") if job.scope == "ana" else None

    def after(minutes, do=ana_fails):
        let_minutes_pass(dreamd, minutes)
        return serve(dreamd, store, at("2026-03-02 03:01"), do)

    dreamd.configure(RARELY)
    dreamd.run("ingest", dreamd.transcript(*(said("03-01", "hi", scope=scope) for scope in ("ana", "ana/x", "ben"))))
    serve(dreamd, store, at("2026-03-02 02:00"), idle)
    assert after(0) == ["deep", "deep ana", "deep ana/x", "deep ben"]
    status = dreamd.json("status")
    assert [bool(scope["retry_at"]) for scope in status["scopes"]] == [True, False, False]
    assert status["phases"]["deep"]["problem"] == "ana: no"
    for wait in (5, 10, 20, 40, 80, 160, 240, 240):
        assert (after(wait - 2), after(2)) == ([], ["deep ana"])
    # The next night does not wait for the back-off, and takes the retry's place.
    assert serve(dreamd, store, at("2026-03-03 03:00"), idle) == ["deep", "deep ana", "deep ana/x", "deep ben"]
    assert (after(240), dreamd.json("status")["phases"]["deep"]["problem"]) == ([], None)


def test_a_failing_phase_is_announced_once_and_shown_until_it_works(dreamd, store, endpoint):
    dreamd.configure(f'[notify]\nwebhook = "http://127.0.0.1:{endpoint.server_port}/hook"')
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi")))
    for time in ("01:00", "01:30"):
        serve(dreamd, store, at(f"2026-03-02 {time}"), lambda job, _: Failure("full" if job.scope else "unreadable"))
    assert [event["reason"] for event in endpoint.hooks] == ["light: unreadable", "light: full"]
    assert dreamd.json("status")["phases"]["light"]["problem"] == "unreadable; me: full"
    serve(dreamd, store, at("2026-03-02 02:00"))
    assert dreamd.json("status")["phases"]["light"]["problem"] is None


def test_dreams_wait_for_a_busy_agent_and_then_run(dreamd, store):
    def dreams_at(minute):
        let_minutes_pass(dreamd, 1)
        return serve(dreamd, store, at(f"2026-03-02 03:{minute}"))

    dreamd.configure(RARELY)
    dreamd.run("ingest", dreamd.transcript(said("03-01", "hi", scope="me/shop"), said("03-01", "hi", scope="ben")))
    serve(dreamd, store, at("2026-03-02 02:00"))
    dreamd.now = "2026-03-02T02:50:00Z"
    dreamd.run("busy", 30, "--scope", "me")
    dreamd.run("busy", 9999, exits=2)
    assert [dreams_at(minute) for minute in ("00", "19", "20")] == [["deep", "deep ben"], [], ["deep me/shop"]]


def test_evidence_is_copied_in_and_foreseen_while_the_gates_are_closed(dreamd, store):
    path = dreamd.transcript(said("03-01", "Never row alone."))
    dreamd.configure(f'[[source]]\npath = "{path.parent}"')
    serve(dreamd, store, at("2026-03-02 02:00"))
    path.unlink()
    serve(dreamd, store, at("2026-03-02 04:00"))
    (scope,) = dreamd.json("status")["scopes"]
    assert (scope["last_skip"]["reason"], scope["outlook"], dreamd.texts()) == ("1 of 5 new sessions", "kept 1", [])
    serve(dreamd, store, at("2026-03-09 03:00"))
    assert dreamd.texts() == ["Never row alone."]


def test_nothing_runs_while_it_is_switched_off(dreamd, store):
    dreamd.configure("enabled = false")
    assert serve(dreamd, store, at("2026-03-02 03:00")) == []
    (run,) = dreamd.json("dream", dreamd.transcript(*[said(f"03-0{day}", "hi") for day in range(1, 7)]), "--if-due")
    assert (run["outcome"], run["reason"]) == ("skipped", "enabled = false")


def test_the_weekly_pass_lifts_only_what_the_projects_share(dreamd, store):
    shared = ["Never commit generated files.", "Always use tabs in this repo.", "Remember that the port is 8080."]
    dreamd.dream(*[said("03-02", words, scope=scope) for words in shared for scope in ("me/a", "me/b")])
    dreamd.dream(said("03-02", "Never squash commits.", scope="me/c"))
    for day in ("06-02", "06-08", "06-15"):
        serve(dreamd, store, at(f"2026-{day} 05:00"))
    (lifted,) = dreamd.json("list", "--scope", "me")
    assert (lifted["text"], len(lifted["sources"])) == (shared[0], 2)
    assert [dreamd.file("MEMORY.md", scope).count("generated") for scope in ("me/a", "me/c")] == [1, 1]
    assert dreamd.file("DREAMS.md").count("It holds in several projects.") == 1
