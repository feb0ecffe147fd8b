"""remember, correct, dispute, forget, purge, feedback and rename."""

import json
import re

import pytest
from sqlalchemy.dialects import postgresql

from dreamd.dream import deep
from dreamd.store.erasures import DERIVED, TEXT_COLUMNS
from dreamd.store.locks import lock_scope
from dreamd.store.tables import metadata
from harness import said
from scripted import edit


def recalled(dreamd, query, *args):
    return json.dumps(dreamd.json("recall", query, "--peek", *args), ensure_ascii=False)


def everything_kept(dreamd):
    files = [path.read_text() for path in (dreamd.home / "memory").rglob("*") if path.is_file()]
    return "\n".join([dreamd.run("export").stdout, *files]).lower()


def test_remember_shows_at_once_with_its_source_and_core_outlasts_everything(dreamd):
    dreamd.configure("[memory]\nslots = 2\nrule_slots = 1")
    dreamd.run("remember", "remember that the lease ends tomorrow", "--core")
    dreamd.run("remember", "My sister is called Maren.", "--core")
    dreamd.run("feedback", "down", "Ask before you push.")
    dreamd.run("remember", "I keep bees.")
    assert dreamd.memory("lease")["sources"][0]["quote"] == "remember that the lease ends tomorrow"
    shown = dreamd.file("MEMORY.md")
    assert "- the lease ends tomorrow (said 2026-06-01)" in shown
    assert ["Maren" in shown, "Ask before" in shown, "bees" in shown] == [True, True, False]
    dreamd.dream(on="12-31")
    assert dreamd.file("MEMORY.md") == shown


def test_remember_affirms_what_is_there_and_retires_what_it_contradicts(dreamd):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."), said("03-02", "Remember that I row."))
    dreamd.run("remember", "I row", "--core")
    dreamd.run("remember", "The retro is at 2pm.")
    assert sorted(dreamd.texts()) == ["I row", "The retro is at 2pm."]
    assert (dreamd.memory("I row")["tier"], len(dreamd.memory("I row")["sources"])) == ("core", 2)


def test_a_mistake_is_named_and_changes_nothing(dreamd):
    dreamd.run("remember", "I row.")
    before = dreamd.run("export").stdout
    for args, cause in [
        (["correct", "zzz", "x y"], "no memory has the id"),
        (["forget", ""], "no memory has the id"),
        (["remember", " … "], "no words"),
        (["remember", "word " * 300], "longer than"),
        (["forget"], "give one of"),
        (["forget", "--all"], "needs --scope"),
        (["forget", "b", "--purge"], "add --yes"),
        (["forget", "--session", "nope"], "no session"),
        (["undo", "99"], "no run 99"),
        (["inbox", "apply", "7"], "nothing waits"),
        (["rename", "me/a", "ana/a"], "stays its person's"),
        (["affect", "joy", "nan"], "between 0 and 1"),
    ]:
        assert cause in dreamd.run(*args, exits=2).stderr
        assert dreamd.run("export").stdout == before, args


def test_an_id_that_fits_two_memories_changes_neither(dreamd):
    dreamd.dream(*[said("03-02", f"Remember that shelf {number} holds box {number}.") for number in range(21)])
    starts = [memory["id"][0] for memory in dreamd.json("list")]
    assert "give more of it" in dreamd.run("forget", max(starts, key=starts.count), exits=2).stderr
    assert len(dreamd.texts()) == 21


def test_a_correction_holds_against_older_words_and_gives_way_to_newer(dreamd):
    dreamd.dream(said("03-02", "Remember that the kiln fires at 1200 degrees."), on="03-03")
    dreamd.run("correct", dreamd.memory("1200")["id"], "The kiln fires at 1240 degrees.")
    dreamd.dream(
        said("02-01", "Remember: 1200 degrees is the temperature at which we fire the kiln."),
        said("02-02", "Remember that the kiln fires at 1100 degrees."),
        said("03-04", "Remember that the kiln fires at 1240 degrees"),
        on="03-05",
    )
    assert dreamd.texts() == ["The kiln fires at 1240 degrees."]
    dreamd.dream(said("04-01", "Remember that the kiln fires at 1260 degrees."), on="04-02")
    assert dreamd.texts() == ["The kiln fires at 1260 degrees."]
    assert dreamd.texts("--as-of", "2026-03-20") == ["The kiln fires at 1240 degrees."]


def test_a_disputed_memory_is_marked_and_only_new_words_restore_it(dreamd):
    dreamd.dream(said("03-02", "Remember that I skip lunch on Thursdays."), on="03-03")
    dreamd.run("dispute", dreamd.memory("lunch")["id"])
    dreamd.dream(said("03-01", "Remember that on Thursdays I always skip lunch."), on="03-04")
    assert dreamd.texts() == []
    assert dreamd.run("recall", "lunch").stdout.count("[disputed]") == 1
    dreamd.dream(said("03-09", "Remember that I skip lunch on Thursdays."), on="03-10")
    assert dreamd.texts() == ["I skip lunch on Thursdays."]


def test_what_is_forgotten_leaves_recall_and_only_a_request_brings_it_back(dreamd):
    dreamd.dream(said("03-02", "Remember that Rafa lives in Porto. Also remember that Rafa plays oboe."), on="03-03")
    dreamd.run("forget", dreamd.memory("Porto")["id"])
    dreamd.dream(
        said("03-01", "Remember that Rafa is living in Porto these days."),
        said("03-05", "Since Rafa is based in Porto, you could visit.", role="assistant"),
        *[said(day, "My friend Rafa lives in Porto.") for day in ("03-06", "03-07", "03-08")],
        on="03-09",
    )
    assert dreamd.texts() == ["Rafa plays oboe."]
    found = recalled(dreamd, "Rafa") + recalled(dreamd, "Porto", "--as-of", "2026-03-02T20:00")
    assert ("oboe" in found, "Porto" in found) == (True, False)
    dreamd.dream(said("03-20", "Remember that Rafa lives in Porto."), on="03-21")
    assert "Rafa lives in Porto." in dreamd.texts()
    assert "Porto" in recalled(dreamd, "where does Rafa live?")


def test_a_change_by_hand_during_a_dream_stands_and_the_rest_commits(dreamd, monkeypatch):
    dreamd.dream(said("03-02", "Remember that Rafa lives in Porto."))
    forgets, plan = [dreamd.memory("Porto")["id"]], deep.plan_dream

    def slowly(*args):
        night = plan(*args)
        if forgets:
            dreamd.run("forget", forgets.pop())
        return night

    monkeypatch.setattr(deep, "plan_dream", slowly)
    dreamd.run("dream", dreamd.transcript(said("03-03", "Rafa lives in Porto."), said("03-03", "Remember that I row.")))
    assert dreamd.texts() == ["I row."]


def test_a_purge_erases_every_trace_and_survives_reading_again(dreamd):
    talk = [
        said("03-02", "I cycle to work. Remember that my diagnosis is sarcoidosis."),
        said("03-02", "I am sorry to hear it. Sarcoidosis often clears up by itself.", role="assistant"),
        said("03-03", "How is sarcoidosis treated?"),
        said("03-04", "Is sarcoidosis catching?", scope="me/health"),
        said("03-05", "Tell me more on sarcoidosis"),
    ]
    dreamd.dream(*talk, on="03-06")
    dreamd.run("focus", "read up on sarcoidosis")
    dreamd.run("remember", "I like plums.")
    backup = dreamd.json("backup")["path"]
    told = dreamd.run("forget", dreamd.memory("diagnosis")["id"], "--purge", "--yes").stdout
    assert backup in told
    assert "sarcoid" not in told + everything_kept(dreamd)
    late = said("02-01", "Remember: sarcoidosis is my diagnosis.")
    assert dreamd.dream(*talk, late, on="03-07")[0]["audit"] == []
    dreamd.run("dream", dreamd.transcript(*talk), "--scope", "me/other")
    assert "sarcoid" not in everything_kept(dreamd)
    assert "I cycle to work." in recalled(dreamd, "cycle")
    purge = next(run for run in dreamd.json("runs") if run["kind"] == "purge")
    assert "cannot be undone" in dreamd.run("undo", purge["id"], exits=2).stderr


def test_a_purge_does_not_race_a_dream(dreamd, store):
    dreamd.run("remember", "I row.")
    with lock_scope(store, dreamd.settings, dreamd.folders, "me"):
        assert dreamd.json("status")["dreaming"]
        dreamd.run("forget", dreamd.memory("row")["id"], "--purge", "--yes", exits=75)
    assert (dreamd.texts(), dreamd.json("status")["dreaming"]) == (["I row."], False)


def test_a_session_can_be_forgotten_restored_and_purged(dreamd):
    secret = [said("03-02", text) for text in ("Remember that I owe Quill money.", "Remember that I row.", "zebras!")]
    dreamd.dream(*secret, said("03-03", "Remember that I row."))
    run = dreamd.json("forget", "--session", "s-03-02")
    dreamd.dream(said("03-02", "Remember that Quill is angry."))
    assert dreamd.texts() == ["I row."]
    assert "s-03-02" not in recalled(dreamd, "Quill, zebras or row")
    dreamd.run("undo", run["id"])
    dreamd.dream()
    assert len(dreamd.texts()) == 3
    assert (len(dreamd.memory("row")["sources"]), "zebras" in recalled(dreamd, "zebras")) == (2, True)
    dreamd.run("forget", "--session", "s-03-02", "--purge", "--yes")
    assert dreamd.dream(*secret, said("03-02", "Quill again"))[0]["audit"] == []
    assert dreamd.texts() == ["I row."]
    assert not any(word in everything_kept(dreamd) for word in ("quill", "zebra"))


def test_forgetting_a_scope_spares_its_siblings(dreamd):
    scopes = ("me/a_b", "me/a_b/sub", "me/axb")
    dreamd.dream(*[said("03-02", "Remember that we use tabs.", scope=scope) for scope in scopes])
    dreamd.run("forget", "--all", "--scope", "me/a_b")
    assert ["tabs" in dreamd.file("MEMORY.md", scope) for scope in scopes] == [False, False, True]


def test_a_renamed_scope_keeps_its_history_and_its_transcripts_follow(dreamd):
    both = said("03-01", "Remember that we use tabs.")
    heron = [both | {"scope": "me/heron"}, said("03-02", "Remember that the port is 7010.", scope="me/heron")]
    dreamd.dream(*heron, both | {"scope": "me/egret"})
    dreamd.run("rename", "me/heron", "me/egret")
    assert "7010" in dreamd.file("MEMORY.md", "me/egret")
    assert not (dreamd.home / "memory/me/heron").exists()
    (run,) = dreamd.dream(*heron, said("03-05", "Remember that the port is 7020.", scope="me/heron"))
    assert (run["scope"], run["audit"], run["read"]["messages"]) == ("me/egret", [], 1)
    assert "7010" not in dreamd.file("MEMORY.md", "me/egret")


def test_only_a_thumbs_down_with_words_is_a_rule_and_it_stays_where_it_was_earned(dreamd):
    dreamd.run("feedback", "down")
    dreamd.run("feedback", "UP", "nice")
    dreamd.run("feedback", "down", "Ask before deleting any file.", "--scope", "me/shop")
    assert dreamd.texts() == []
    assert [memory["kind"] for memory in dreamd.json("list", "--scope", "me/shop")] == ["rule"]
    assert dreamd.sql("SELECT count(*) FROM messages") == [(3,)]


def test_no_undated_message_note_or_project_brings_a_corrected_value_back(dreamd):
    old = "Remember that the retro is on Mondays."
    dreamd.dream(said("03-01", old), on="03-02")
    dreamd.run("correct", dreamd.memory("Mondays")["id"], "The retro is on Fridays.")
    notes = [said("03-04", words, role="assistant", kind="journal") for words in (old, old.replace("Mon", "Sun"))]
    dreamd.dream(said("03-03", old, time=None), said("03-01", old, scope="me/shop"), *notes, on="03-05")
    assert dreamd.texts("--scope", "me/shop") == ["The retro is on Fridays."]


def test_a_purge_takes_earlier_wordings_and_spares_another_speaker(dreamd):
    words = "Remember that I am allergic to peanuts."
    dreamd.dream(said("03-02", words, speaker="Ana"), said("03-02", words, speaker="Ben"))
    dreamd.run("correct", dreamd.memory("Ana")["id"], "I am allergic to cashews.")
    dreamd.run("forget", dreamd.memory("cashews")["id"], "--purge", "--yes")
    assert [(each["text"], each["sources"][0]["quote"]) for each in dreamd.json("list", "--all")] == [
        ("Ben: I am allergic to peanuts.", words)
    ]
    assert "ana: i am" not in everything_kept(dreamd)
    assert dreamd.dream()[0]["audit"] == []


def test_a_purged_session_takes_its_words_out_of_a_memory_that_stays(dreamd, model):
    words = "I take my heart pills every morning before breakfast"
    dreamd.dream(said("03-02", words))
    model.proposes(edit("again", "pills", "reluctantly", text=f"{words}, reluctantly."))
    dreamd.dream(said("03-03", f"{words}, reluctantly."))
    assert "reluctantly" in dreamd.file("MEMORY.md")
    dreamd.run("forget", "--session", "s-03-03", "--purge", "--yes")
    assert (len(dreamd.texts()), "reluctantly" in everything_kept(dreamd)) == (1, False)


@pytest.mark.parametrize("act", [["forget"], ["dispute"], ["forget", "--purge", "--yes"]])
def test_an_act_takes_copies_and_lists_lookalikes_with_their_command(dreamd, act):
    for text, scope in [("Never upload .key files.", "me"), ("never upload .key files", "me/a")]:
        dreamd.run("remember", text, "--scope", scope)
    dreamd.run("remember", "Never upload .log files.")
    told = dreamd.run(act[0], dreamd.memory(".key")["id"], *act[1:]).stdout
    assert dreamd.texts("--scope", "me/a") == ["Never upload .log files."]
    dreamd.run(*re.search(r"`dreamd (.*)` removes that", told)[1].split(), *act[2:])
    assert dreamd.texts() == []


def test_what_resembles_a_forgotten_memory_waits_for_the_person(dreamd):
    dreamd.dream(said("03-01", "Never upload .key files."), on="03-02")
    dreamd.run("forget", dreamd.memory(".key")["id"])
    dreamd.dream(said("03-03", "Never upload .log files."), on="03-04")
    assert (dreamd.texts(), ".log" in recalled(dreamd, "upload")) == ([], True)
    dreamd.run("inbox", "apply", "--all")
    assert dreamd.texts() == ["Never upload .log files."]


def test_a_purge_shows_what_it_takes_and_leaves_everyday_words(dreamd):
    dreamd.dream(
        said("03-02", "Remember that my savings stay at KBC under the name wombatquartz."),
        said("03-02", "KBC, understood.", role="assistant"),
        said(
            "03-03", "Please stay on this branch, under that name.", session="Wombatquartz chat", tags=["wombatquartz"]
        ),
        said("03-04", "记住：我女儿的小名叫绿色长颈鹿"),
        said("03-04", "好，绿色长颈鹿。", role="assistant"),
    )
    ids, before = [dreamd.memory(part)["id"] for part in ("KBC", "长颈鹿")], everything_kept(dreamd)
    preview = dreamd.json("forget", *ids, "--purge", "--dry-run")
    assert (preview["words"], len(preview["passages"]), everything_kept(dreamd)) == (["wombatquartz"], 4, before)
    dreamd.run("forget", *ids, "--purge", "--yes")
    after = everything_kept(dreamd)
    assert [word in after for word in ("kbc", "wombatquartz", "长颈", "stay on this branch")] == [False] * 3 + [True]


def test_every_column_is_known_to_hold_words_or_not():
    plain = """person scope id name value host version problem outlook holder directory path_digest fingerprint old new
        digest role origin speaker kind agent stage phase outcome mode spend audit replay phases operation tier status
        superseded_by related memory_id actor query_digest memory_ids retired_because wording
        root remote stamp read_by file unread""".split()
    for table in set(metadata.sorted_tables) - set(DERIVED):
        textual = {
            each.name for each in table.c if re.match("TEXT|JSONB", str(each.type.compile(postgresql.dialect())))
        }
        assert textual <= {*TEXT_COLUMNS.get(table, ()), *plain}, table.name


def test_a_memory_moves_between_scopes_and_back(dreamd):
    dreamd.dream(said("03-01", "Always sign commits.", scope="me/a"), said("03-01", "hello", scope="me/b"))
    run = dreamd.json("move", dreamd.json("list", "--scope", "me/a")[0]["id"], "me")
    assert [dreamd.file("MEMORY.md", scope).count("sign") for scope in ("me", "me/a", "me/b")] == [1, 1, 1]
    assert "can move only" in dreamd.run("move", dreamd.memory("sign")["id"], "ana", exits=2).stderr
    dreamd.run("undo", run["id"])
    assert [dreamd.file("MEMORY.md", scope).count("sign") for scope in ("me", "me/a", "me/b")] == [0, 1, 0]
