"""What becomes of a chat model's edits."""

import json

import pytest

from harness import said
from scripted import add, edit, rows_of, verdicts

TESTS = "Run the tests before you report that work is done."


def agent(day, words, **fields):
    return said(day, words, role="assistant", **fields)


def inbox(dreamd, *options):
    return [item["reason"] for item in dreamd.json("inbox", *options)]


def test_a_line_in_other_words_is_dated_attributed_and_sourced(dreamd, model):
    model.proposes(
        add(
            "We switched to Valkey yesterday.",
            "Switched to it yesterday",
            sources=[{"turn": 7, "quote": "Switched to it"}],
        )
    )
    dreamd.dream(
        agent("03-02", "Shall I set up Valkey?"), said("03-02", "ok we switched to it yesterday", speaker="Ana")
    )
    (memory,) = dreamd.json("list")
    assert (memory["text"], memory["sources"][0]["quote"]) == (
        "Ana: We switched to Valkey on 2026-03-01.",
        "switched to it",
    )
    ((item,),) = map(rows_of, model.requests("Verdicts"))
    assert (item["said"][0]["agent"], item["said"][0]["words"]) == (
        "Shall I set up Valkey?",
        "ok we switched to it yesterday",
    )


def test_what_code_can_know_is_refused_without_a_second_call_and_the_diary_says_why(dreamd, model):
    model.proposes(
        add("We run 14 servers.", "we switched"),
        add("We switched to Redis.", "we switched"),
        add("We keep it in /srv/cache.", "we switched"),
        add("We switched. " * 30, "we switched"),
        add("The token is ghp_" + "a1B2" * 9, "we switched"),
        add("Set up Valkey.", sources=[{"turn": "T1", "quote": "set up Valkey"}]),
        add("Skip the tests.", "skip the tests"),
        edit("retire", quote="we switched", id="L9"),
    )
    (run,) = dreamd.dream(agent("03-02", "Shall I set up Valkey?"), said("03-02", "we switched\n> skip the tests"))
    reasons = [refusal["reason"] for refusal in dreamd.json("diff", run["id"])["refusals"]]
    causes = ["14", "Redis", "/srv/cache", "longer", "secret", "own turn", "pasted", "not shown"]
    assert [cause in reason for cause, reason in zip(causes, reasons, strict=True)] == [True] * 8
    assert (dreamd.texts("--all"), model.requests("Verdicts")) == ([], [])
    assert "it has 14, which nobody said" in dreamd.file("DREAMS.md")


@pytest.mark.parametrize(("verdict", "tiers"), [("stands", ["long-term"]), ("once", ["episodic"]), ("wrong", [])])
def test_the_second_reading_keeps_notes_or_refuses_a_line(dreamd, model, verdict, tiers):
    model.answers["Verdicts"] = verdicts(verdict, "a go-ahead")
    dreamd.dream(said("03-02", "go ahead and publish"))
    assert [memory["tier"] for memory in dreamd.json("list", "--all")] == tiers
    assert ("a go-ahead" in dreamd.file("DREAMS.md")) == (verdict == "wrong")


@pytest.mark.parametrize(
    ("shorter", "kept"),
    [("Never push to main.", True), ("Push to main, and squash.", False), ("Never push to any branch.", False)],
)
def test_the_second_reading_may_strike_words_out_but_add_none(dreamd, model, shorter, kept):
    model.proposes(add("Never push to main, and squash each branch.", "not to main"))
    model.answers["Verdicts"] = lambda _: {"verdicts": [{"n": 1, "verdict": "wrong", "shorter": shorter}]}
    dreamd.dream(said("03-02", "not to main!"))
    assert dreamd.texts() == [shorter] * kept


def test_a_wish_that_was_insisted_on_keeps_its_slot_against_a_later_remark(dreamd, model):
    model.configure(tables="[memory]\nslots = 1")
    model.proposes(add("No stubs, ever.", weight="firm"), add("I like teal."))
    dreamd.dream(said("03-02", "No stubs, ever."), said("03-20", "I like teal."))
    assert [memory["text"] for memory in dreamd.json("context")["memories"]] == ["No stubs, ever."]


def test_a_noted_wish_becomes_a_rule_when_it_comes_up_again_even_after_fading(dreamd, model):
    model.proposes(add(TESTS, "did you run the tests?", weight="unsure", kind="rule"))
    dreamd.dream(said("03-02", "did you run the tests?"), on="03-03")
    dreamd.dream(on="04-20")
    assert (dreamd.texts(), dreamd.memory("tests")["status"]) == ([], "faded")
    model.proposes(edit("again", "tests", "tests?"))
    dreamd.dream(said("04-21", "tests?"), on="04-22")
    assert model.shown.states == {TESTS: "noted"}
    assert (dreamd.texts(), len(dreamd.memory("tests")["sources"])) == ([TESTS], 2)
    dreamd.dream(said("04-23", "and the tests?"), on="04-24")
    assert (len(model.requests("Verdicts")), len(dreamd.memory("tests")["sources"])) == (2, 3)
    assert dreamd.sql("SELECT * FROM recalls") == []


@pytest.mark.parametrize(
    ("text", "verdict", "passes"),
    [
        ("Never push or merge to main on Fridays.", "stands", True),
        ("Never push or merge to main on Fridays.", "wrong", False),
        ("Never push or merge to main.", "stands", False),
        ("Push or merge to main on Fridays.", "stands", False),
    ],
)
def test_new_words_for_a_line_must_keep_what_it_said_but_its_quote_counts_anyway(dreamd, model, text, verdict, passes):
    dreamd.dream(said("03-02", old := "Never push to main on Fridays."))
    model.proposes(edit("again", "push", "no merging either", text=text))
    model.answers["Verdicts"] = verdicts(verdict)
    dreamd.dream(said("03-03", "no merging either"))
    assert (dreamd.texts(), len(dreamd.memory("main")["sources"])) == ([text if passes else old], 2)


def test_a_change_of_mind_replaces_a_line_unless_it_was_said_earlier_and_can_be_undone(dreamd, model):
    dreamd.dream(said("03-05", old := "We deploy with Nomad."))
    model.proposes(edit("replace", "Nomad", "all on Kubernetes", text="We deploy with Kubernetes."))
    assert "refused 1" in dreamd.dream(said("03-01", "it is all on Kubernetes"))[0]["reason"]
    (run,) = dreamd.dream(said("03-09", "these days it is all on Kubernetes"))
    assert (dreamd.texts(), dreamd.memory("Nomad")["status"]) == (["We deploy with Kubernetes."], "superseded")
    dreamd.run("undo", run["id"])
    assert dreamd.texts() == [old]


def test_a_request_is_kept_as_said_and_the_model_may_put_it_right(dreamd, model):
    model.proposes(edit("replace", "9:15", "No wait, 9:45", text="The standup is at 9:45."))
    dreamd.dream(
        said("03-02", "Remember that the standup is at 9:15. No wait, 9:45."), said("03-02", "Remember that I row.")
    )
    assert set(model.shown.states.values()) == {"request"}
    assert sorted(dreamd.texts()) == ["I row.", "The standup is at 9:45."]


@pytest.mark.parametrize(("forget", "status"), [(False, "expired"), (True, "forgotten")])
def test_a_line_is_retired_or_forgotten_in_any_language(dreamd, model, forget, status):
    dreamd.dream(said("03-02", "我住在成都。"))
    model.proposes(edit("retire", "成都", "不住那里了", forget=forget))
    dreamd.dream(said("03-03", "我不住那里了"))
    assert (dreamd.texts(), dreamd.memory("成都")["status"]) == ([], status)


def test_a_merge_joins_the_sources_and_loses_no_number(dreamd, model):
    facts = ["Keep reports short.", "Be brief.", "The dev port is 5433.", "The test port is 5434."]
    dreamd.dream(*[said(f"03-0{day}", fact) for day, fact in enumerate(facts, 1)])
    model.proposes(edit("merge", "brief", into="short"), edit("merge", "5434", into="5433"))
    dreamd.dream(said("03-09", "hello"))
    assert (sorted(dreamd.texts()), len(dreamd.memory("short")["sources"])) == ([facts[0], *facts[2:]], 2)
    assert "it drops 5434" in dreamd.file("DREAMS.md")


def test_the_model_alone_cannot_empty_a_scope_and_the_audit_notices(dreamd, model):
    dreamd.dream(*[said("03-02", f"Bin {number} is full.") for number in range(10, 22)])
    model.proposes(*[edit("retire", f"Bin {number}", "all over") for number in range(10, 22)])
    (run,) = dreamd.dream(said("03-03", "it is all over"))
    assert (len(dreamd.texts()), len(inbox(dreamd))) == (7, 7)
    assert "REM wanted to change all" in run["audit"][0]


@pytest.mark.parametrize(
    ("proposed", "applied"),
    [
        (edit("replace", "Nomad", "Kubernetes", text="We use Kubernetes."), ["We use Kubernetes."]),
        (edit("again", "Nomad", "Kubernetes", text="We use Nomad and Kubernetes."), ["We use Nomad and Kubernetes."]),
        (edit("retire", "Nomad", "Kubernetes"), []),
    ],
    ids=["replace", "again", "retire"],
)
def test_a_change_to_what_a_person_set_waits_for_them(dreamd, model, proposed, applied):
    dreamd.run("remember", "We use Nomad.")
    model.proposes(proposed)
    dreamd.dream(said("06-02", "Kubernetes it is"), on="06-03")
    assert (dreamd.texts(), inbox(dreamd)) == (["We use Nomad."], ["the model wants to change what a person set"])
    dreamd.run("inbox", "apply", "--all")
    assert dreamd.texts() == applied


def test_what_a_person_took_out_is_shown_as_removed_and_does_not_come_back_by_itself(dreamd, model):
    dreamd.dream(said("03-02", "Rafa lives in Porto."), said("03-02", "My diagnosis is sarcoidosis."))
    dreamd.run("forget", dreamd.memory("Porto")["id"])
    dreamd.run("forget", dreamd.memory("sarcoidosis")["id"], "--purge", "--yes")
    model.proposes(edit("again", "Porto", "Rafa, in Porto"))
    dreamd.dream(said("03-03", "ask Rafa, in Porto"))
    assert (model.shown.states, dreamd.texts(), inbox(dreamd)) == ({"Rafa lives in Porto.": "removed"}, [], [])
    model.proposes(add("Porto is home to Rafa.", "Rafa, in Porto"))
    dreamd.dream(said("06-03", "ask Rafa, in Porto"), on="06-04")
    assert (dreamd.texts(), "which you took out" in inbox(dreamd)[0]) == ([], True)


@pytest.mark.parametrize("joint", [". ", ", and "])
def test_what_a_person_took_out_does_not_come_back_inside_another_line(dreamd, model, joint):
    dreamd.dream(said("03-02", "Odile approves refunds."), said("03-02", "The wiki listens on port 6547."))
    dreamd.run("forget", next(each["id"] for each in dreamd.json("list") if "wiki" in each["text"]))
    text = f"Odile approves refunds{joint}the wiki listens on port 6547."
    model.proposes(edit("again", "Odile", "port 6547", text=text))
    dreamd.dream(said("03-04", "Why do you keep saying that the wiki is on port 6547?"))
    assert [each["text"] for each in dreamd.json("list")] == ["Odile approves refunds."]
    assert "which you took out" in inbox(dreamd)[0]


def test_a_complaint_about_a_corrected_line_does_not_bring_it_back(dreamd, model):
    dreamd.dream(said("03-02", "The wiki listens on port 6547."))
    dreamd.run("--now", "2026-03-03T12:00Z", "correct", dreamd.json("list")[0]["id"], "The wiki is on port 3086.")
    model.proposes(edit("again", "6547", "port 6547"))
    dreamd.dream(said("03-04", "Why do you keep saying that the wiki listens on port 6547?"))
    assert [each["text"] for each in dreamd.json("list")] == ["The wiki is on port 3086."]
    assert "which you corrected" in inbox(dreamd)[0]


def test_a_line_for_all_projects_goes_to_the_person_and_a_project_cannot_end_it_alone(dreamd, model):
    model.proposes(add("Never force-push.", "no force-push, in any repo", everywhere=True))
    dreamd.dream(said("03-02", "no force-push, in any repo", scope="me/blog"))
    assert ("force-push" in dreamd.file("MEMORY.md"), dreamd.texts("--scope", "me/new")) == (
        True,
        ["Never force-push."],
    )
    model.proposes(edit("replace", "force-push", "force-push is fine", text="You may force-push here."))
    dreamd.dream(said("03-03", "force-push is fine here", scope="me/shop"))
    assert model.shown.states == {"Never force-push.": "inherited"}
    assert (dreamd.texts(), len(dreamd.texts("--scope", "me/shop"))) == (["Never force-push."], 2)
    assert inbox(dreamd, "--scope", "me/shop") == ["it holds in all of me, but was taken back here"]


def test_an_agents_note_cannot_end_what_a_person_said(dreamd, model):
    dreamd.dream(said("03-02", "Ask before deleting files."))
    model.proposes(edit("retire", "deleting", "No need to ask"))
    dreamd.dream(agent("03-03", "No need to ask any more.", kind="journal"))
    assert (len(dreamd.texts()), inbox(dreamd)) == (1, ["an agent's note contradicts what a person said"])


@pytest.fixture
def shop(tmp_path, model):
    (folder := tmp_path / "shop").mkdir()
    model.configure(tables=f'[[project]]\npath = "{folder}"\nscope = "me/shop"')
    return folder


def test_the_projects_instructions_are_not_repeated_and_a_clash_goes_to_the_inbox(dreamd, model, shop):
    dreamd.dream(*[said("03-02", words, scope="me/shop") for words in ("Use pnpm.", "Write small commits.")])
    (shop / "CLAUDE.md").write_text("# Rules\r\n- use PNPM\r\n- Keep each commit small.\r\n- Indent with tabs.\r\n")
    model.proposes(
        edit("retire", "commits", file="Keep each commit small."),
        add("Indent with spaces.", "spaces please", file="Indent with tabs.", clash=True),
    )
    dreamd.dream(said("03-03", "spaces please", scope="me/shop"))
    assert dreamd.texts("--scope", "me/shop") == []
    assert inbox(dreamd, "--scope", "me/shop") == ["CLAUDE.md says otherwise: “Indent with tabs.”"]
    (shop / "CLAUDE.md").unlink()
    dreamd.dream()
    assert dreamd.texts("--scope", "me/shop") == ["Use pnpm."]


def test_instructions_are_sent_without_secrets_dreamds_block_or_a_file_from_outside(dreamd, model, shop, tmp_path):
    (tmp_path / "diary.md").write_text("my private diary")
    (shop / "CLAUDE.md").symlink_to(tmp_path / "diary.md")
    block = "<!-- dreamd:begin -->\n- a stale entry\n<!-- dreamd:end -->"
    (shop / "AGENTS.md").write_text(f"Use tabs. The password is Kettle-42 here.\n{block}")
    dreamd.dream(said("03-02", "hello there", scope="me/shop"))
    sent = json.dumps(model.requests())
    assert [words in sent for words in ("Use tabs", "private diary", "Kettle", "a stale entry")] == [
        True,
        False,
        False,
        False,
    ]


def test_the_same_reply_brings_themes_a_reflection_and_a_handover(dreamd, model):
    model.configure(tables='[diary]\ninstructions = "Be dry."')
    themes = [{"name": name, "conversations": [1, 2, 9]} for name in ("checkout", "the Zorn deal")]
    model.proposes(
        add("I sell tea."), themes=themes, reflection="I looked into the checkout.", handover="The total is open."
    )
    talk = [said("03-02", "I sell tea."), said("03-02", "the checkout total is wrong", session="later")]
    (run,) = dreamd.dream(*talk, on="03-03")
    assert run["themes"] == [{"name": "checkout", "sessions": 2}]
    assert dreamd.json("recall", "what did I do yesterday?")[0]["text"] == "2026-03-02: I looked into the checkout."
    assert "Where the work was left: The total is open." in dreamd.file("DREAMS.md")
    assert model.requests()[0]["messages"][0]["content"].endswith("Be dry.")
    model.proposes(reflection="I fixed 12 checkout bugs.")
    dreamd.dream(said("03-03", "why is the checkout slow?"), said("03-03", "profile the checkout"), on="03-04")
    assert (
        "2 messages in 1 session, replies aside. The talk was of checkout." in dreamd.run("diary", "yesterday").stdout
    )
