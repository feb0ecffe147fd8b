from dataclasses import replace

import pytest

from dreamd.dream import work
from dreamd.store import ledger
from dreamd.store.locks import pid_lock
from dreamd.store.memories import load_memories
from harness import ROOT, said


def test_the_demo_keeps_what_was_planted_and_nothing_false(dreamd):
    for week, night in ((1, "09"), (2, "16")):
        dreamd.now = f"2026-03-{night}T03:00:00Z"
        dreamd.run("dream", ROOT / f"examples/week-{week}.jsonl")
    memory = dreamd.file("MEMORY.md")
    for kept in ("pull request", "integer cents", "Postgres", "75 euros", "on 2026-03-04."):
        assert memory.count(kept) == 1
    for left_out in ("50 euros", "Barnaby", "rubber", "partsdeal", "Lisbon", "Gr3asy", "linter", "e-bikes"):
        assert left_out not in memory
    assert len(dreamd.texts()) <= 13


def test_a_request_is_kept_with_its_quote_and_chatter_is_not(dreamd):
    request = said("03-02", "Run the tests. Also, remember that I get migraines from red wine.")
    (run,) = dreamd.dream(request, *[said(f"03-0{day}", "commit and push") for day in range(2, 9)])
    (memory,) = dreamd.json("list")
    assert (run["outcome"], memory["text"]) == ("dreamed", "I get migraines from red wine.")
    assert [(source["message"], source["quote"]) for source in memory["sources"]] == [
        (request["id"], "Also, remember that I get migraines from red wine.")
    ]


def test_a_quiet_night_changes_no_file(dreamd):
    dreamd.dream(said("03-02", "Remember that I row on Sundays."))
    folder = dreamd.home / "memory/me"
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("*.md*")}
    assert [run["outcome"] for run in dreamd.dream(said("06-01", "thanks"), on="06-02")] == ["quiet"]
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("*.md*")} == before


@pytest.mark.parametrize("fields", [{"role": "assistant"}, {"role": "tool"}, {"role": "system"}, {"kind": "fiction"}])
def test_only_a_persons_own_words_are_evidence(dreamd, fields):
    dreamd.dream(*[said(f"03-0{day}", "Remember that I keep bees.", **fields) for day in range(1, 5)])
    assert dreamd.texts("--all") == []


def test_speakers_are_named_and_kept_apart(dreamd):
    dreamd.dream(
        said("03-02", "Remember that I live in Riga.", speaker="Ilze"),
        said("03-03", "Remember that I live in Lyon.", speaker="Marc"),
        said("03-04", "Never deploy on Fridays.", speaker="Wren", role="assistant", kind="journal"),
    )
    assert dreamd.texts() == ["Ilze: I live in Riga.", "Marc: I live in Lyon.", "Wren: Never deploy on Fridays."]


@pytest.mark.parametrize("nights", [[[0, 1, 2]], [[0], [1], [2]], [[2], [1], [0]], [[1], [2], [0]], [[0, 2], [1]]])
def test_the_last_value_said_wins_in_whatever_order_it_is_read(dreamd, nights):
    messages = [said(f"0{month}-10", f"Remember that the retro is at {month}pm.") for month in (1, 2, 3)]
    for night in nights:
        dreamd.dream(*[messages[place] for place in night])
    assert dreamd.texts() == ["The retro is at 3pm."]
    assert all(dreamd.memory(old)["superseded_by"] for old in ("1pm", "2pm"))


@pytest.mark.parametrize("nights", [[[0, 1, 2]], [[0], [1], [2]], [[0], [2], [1]]])
def test_going_back_to_an_old_value_makes_it_current(dreamd, nights):
    messages = [
        said(f"0{month}-10", f"Remember that the retro is at {hour}pm.") for month, hour in enumerate((1, 2, 1), 1)
    ]
    for night in nights:
        dreamd.dream(*[messages[place] for place in night])
    assert dreamd.texts() == ["The retro is at 1pm."]


def test_a_repeat_adds_a_source_and_leaves_the_text(dreamd):
    dreamd.dream(said("03-02", "Remember that we bill through Paddle."))
    dreamd.dream(said("03-09", "Remember: we bill through paddle"))
    (memory,) = dreamd.json("list", "--all")
    assert (memory["text"], len(memory["sources"])) == ("We bill through Paddle.", 2)


def test_dates_count_from_the_message_in_the_users_zone(dreamd):
    dreamd.configure(timezone="America/Los_Angeles")
    dreamd.dream(said("03-02", "Remember that I sold the van yesterday.", time="2026-03-02T03:00:00Z"))
    assert dreamd.texts() == ["I sold the van on 2026-02-28."]


def test_a_scope_sees_its_ancestors_and_no_sibling(dreamd):
    dreamd.dream(
        said("03-02", "Remember that the port is 81.", scope="me/a"),
        said("03-03", "Remember that the port is 82.", scope="me/b"),
    )
    dreamd.run("dream", dreamd.transcript(said("03-04", "Remember that I am dyslexic.")), "--scope", "me")
    assert dreamd.texts("--scope", "me/a") == ["The port is 81.", "I am dyslexic."]
    assert dreamd.texts("--scope", "me") == ["I am dyslexic."]
    assert "dyslexic" in dreamd.file("MEMORY.md", "me/b")
    assert "81" not in dreamd.file("MEMORY.md", "me/b") + dreamd.run("recall", "port", "--scope", "me/b").stdout


@pytest.fixture
def episodic(dreamd):
    """A memory that one telling is not enough for."""
    dreamd.dream(said("05-30", "I always archive invoices in the Zurich office basement."))
    assert dreamd.memory("Zurich")["tier"] == "episodic"
    return dreamd.memory("Zurich")["id"]


def test_why_names_the_gate_that_holds_a_memory_back(dreamd, episodic):
    assert "worth 0.45 of the" in dreamd.json("why", episodic[:6])["held_back"]
    assert "Zurich office basement" in dreamd.run("why", episodic).stdout
    assert "no memory has the id" in dreamd.run("why", "%", exits=2).stderr


def test_saying_it_on_another_day_promotes_it(dreamd, episodic):
    dreamd.dream(said("06-01", "I always archive invoices in the Zurich office basement."))
    assert dreamd.memory("Zurich")["tier"] == "long-term"


@pytest.mark.parametrize(("flags", "tier"), [((), "long-term"), (("--peek",), "episodic")])
def test_recalls_promote_it_and_peeking_does_not(dreamd, episodic, flags, tier):
    for day, query in enumerate(
        ["where are invoices archived?", "Zurich office basement", "archived invoices in Zurich"], 2
    ):
        dreamd.now = f"2026-06-0{day}T12:00:00Z"
        dreamd.run("recall", query, *flags)
    dreamd.dream(on="06-05")
    assert dreamd.memory("Zurich")["tier"] == tier


def test_the_trivial_fades_and_what_was_asked_for_does_not(dreamd, episodic):
    dreamd.dream(said("06-01", "Remember that I row on Sundays."), on="06-02")
    assert dreamd.memory("Zurich")["status"] == "current"
    dreamd.dream(on="12-01")
    assert (dreamd.memory("Zurich")["status"], dreamd.memory("row")["status"]) == ("faded", "current")
    assert "neither said again nor recalled for 183 days" in dreamd.file("DREAMS.md")
    assert [result["type"] for result in dreamd.json("recall", "invoices")] == ["message"]


def test_a_scheduled_dream_waits_for_a_session_to_go_idle(dreamd):
    dreamd.configure("[gates]\nmin_sessions = 1")
    still_open = said("05-31", "Never row alone.", time="2026-06-01T02:50:00Z")
    dreamd.run("dream", dreamd.transcript(still_open, said("05-30", "Remember that I sing.")), "--if-due")
    assert dreamd.texts() == ["I sing."]


def test_a_bare_secret_is_refused_and_the_diary_says_why(dreamd):
    (run,) = dreamd.dream(said("03-02", "Remember that my password is Blue-Kettle-9"))
    reason = "it says nothing but a secret"
    assert dreamd.texts("--all") == []
    assert reason in dreamd.file("DREAMS.md")
    assert reason in dreamd.run("diff", run["id"]).stdout


def test_a_commit_that_fails_halfway_changes_nothing_and_loses_nothing(dreamd):
    dreamd.sql("ALTER TABLE ledger ADD CONSTRAINT no_promotions CHECK (operation <> 'promote')")
    (run,) = dreamd.dream(said("03-02", "Remember that I keep bees."), exits=1)
    assert (run["outcome"], dreamd.texts("--all")) == ("failed", [])
    assert "bees" not in run["reason"]
    dreamd.sql("ALTER TABLE ledger DROP CONSTRAINT no_promotions")
    dreamd.dream()
    assert dreamd.texts() == ["I keep bees."]


def test_replaying_the_ledger_gives_the_memories(dreamd):
    for week in (1, 2):
        dreamd.run("dream", ROOT / f"examples/week-{week}.jsonl")
    replayed = {}
    with dreamd.transaction() as connection:
        for change in (entry.change for entry in ledger.entries(connection)):
            assert replayed.get(change.new.id) == change.old
            replayed[change.new.id] = change.new
        assert replayed == {memory.id: replace(memory, sources=()) for memory in load_memories(connection)}
    assert len(replayed) > 5


def test_a_dry_run_shows_the_diary_entry_and_keeps_nothing(dreamd):
    before = dreamd.run("export").stdout
    preview = dreamd.run("dream", dreamd.transcript(said("03-02", "Remember that I keep bees.")), "--dry-run")
    assert "“I keep bees.” It was asked to be remembered." in preview.stdout
    assert dreamd.run("export").stdout == before
    assert not (dreamd.home / "memory").exists()


def test_a_second_dream_is_told_who_holds_the_lock(dreamd):
    path = dreamd.transcript(said("03-02", "hello"))
    with pid_lock(dreamd.folders.private_folder("locks"), "scope+me", "a test"):
        holder = (dreamd.home / "locks/scope+me.pid").read_text().strip()
        assert f"PID {holder}" in dreamd.run("dream", path, exits=75).stderr


def test_a_theme_needs_several_sessions_and_none_is_allowed(dreamd):
    (run,) = dreamd.dream(*[said(f"03-0{day}", f"please fix the test, assistant {day}") for day in range(1, 6)])
    assert run["themes"] == []
    (run,) = dreamd.dream(*[said(f"04-0{day}", f"why is the checkout wrong on page {day}?") for day in range(1, 4)])
    assert run["themes"] == [{"name": "checkout", "sessions": 3}]


def test_memories_on_one_subject_are_related(dreamd):
    dreamd.dream(
        *[said("03-02", f"Remember that {fact}.") for fact in ("the dev port is 81", "the test port is 82", "I row")]
    )
    assert dreamd.json("why", dreamd.memory("81")["id"])["related"] == [dreamd.memory("82")["id"]]


def test_a_change_that_fits_two_different_memories_retires_neither(dreamd):
    known = ["We send invoices to Dario.", "We send invoices to Noor."]
    dreamd.dream(*[said(f"03-0{day}", f"Remember that {fact}") for day, fact in enumerate(known, 1)])
    dreamd.dream(said("03-05", "Remember that we send invoices to Pia now."))
    assert (dreamd.texts()[:2], len(dreamd.json("inbox"))) == (known, 2)


def test_a_remark_is_kept_only_in_place_of_a_memory_and_an_order_leaves_a_rule_alone(dreamd):
    facts = ("we bank with Brindle", "the port is 81")
    dreamd.dream(*[said("03-01", f"Remember that {fact}.") for fact in facts], said("03-01", "Never push to main."))
    talk = ("We bank with Monzo now.", "We ship with DHL now.", "No, push to main.", "The port is 82.")
    told = dreamd.run("dream", dreamd.transcript(*[said("03-02", words) for words in talk])).stdout
    assert sorted(dreamd.texts()) == ["Never push to main.", "The port is 81.", "We bank with Monzo now."]
    assert f"superseded: {dreamd.memory('Brindle')['id']} We bank with Brindle." in told
    assert [item["changes"][0]["new"]["text"] for item in dreamd.json("inbox")] == ["The port is 82."]


def test_a_bare_remember_that_means_the_persons_last_turn(dreamd):
    ack = said("03-02", "Understood.", role="assistant")
    dreamd.dream(said("03-02", "The spare fuse lies in the blue tin."), ack, said("03-02", "Please remember that."))
    assert dreamd.texts() == ["The spare fuse lies in the blue tin."]


def test_a_long_list_is_kept_in_parts_that_each_have_its_condition(dreamd):
    items = [f"- Check valve number {number} of the north line before you open it" for number in range(30)]
    dreamd.dream(said("03-02", "\n".join(["Remember these for the night shift:", *items])))
    assert [text.partition(":")[0] for text in dreamd.texts()] == ["For the night shift"] * 2
    assert all(f"number {number} " in " ".join(dreamd.texts()) for number in range(30))


def test_requests_take_effect_though_the_gates_are_shut_and_the_dream_does_not_repeat_them(dreamd):
    facts = ("Noor has the key", "the retro is on Fridays")
    dreamd.dream(*[said("03-01", f"Remember that {fact}.", scope="me/shop") for fact in facts], on="03-02")
    talk = ("Forget that Noor has the key.", "That's wrong, the retro is on Mondays.", "Remember globally: I row.")
    messages = [said("03-02", words, scope="me/shop") for words in (*talk, "Always pin versions.")]
    assert dreamd.json("dream", dreamd.transcript(*messages), "--if-due")[-1]["outcome"] == "skipped"
    assert (dreamd.texts(), dreamd.texts("--scope", "me/shop")) == (["I row."], ["The retro is on Mondays.", "I row."])
    assert "Noor" not in dreamd.file("MEMORY.md", "me/shop")
    run = dreamd.dream(on="03-03")[-1]
    assert {change["new"]["text"] for change in dreamd.json("diff", run["id"])["changes"]} == {"Always pin versions."}


def test_a_backlog_that_is_read_in_slices_is_still_read_in_the_order_said(dreamd, monkeypatch):
    monkeypatch.setattr(work, "_SLICE", 2)
    (run,) = dreamd.dream(
        said("03-01", "Remember that the port is 7010.", session="resumed"),
        said("03-09", "Forget that I row.", session="resumed"),
        said("03-05", "Remember that the port is 7020."),
        said("03-04", "Remember that I row."),
        said("03-03", "Never squash commits."),
    )
    assert sorted(dreamd.texts()) == ["Never squash commits.", "The port is 7020."]
    assert (run["read"]["first"][:10], run["read"]["last"][:10]) == ("2026-03-01", "2026-03-09")
