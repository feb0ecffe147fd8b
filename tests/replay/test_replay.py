"""The replay gate, experiments on rules, and skills."""

import json
import sys

import pytest
from skills_ref import read_properties, validate

from harness import said
from scripted import add, edit

AGENT = """
import json, sys
prompt = sys.stdin.read()
passing = json.loads(sys.argv[1])["new" if "must use" in prompt else "old"]
print("pnpm add" if prompt.split()[-1] in passing else "npm install")
"""


def test_a_rewording_that_passes_the_skeptic_but_loses_a_case_is_held_and_the_rest_commits(dreamd, model):
    first = dreamd.dream(said("03-02", "The backup server is called Heron."), on="03-03")[0]
    dreamd.run("replay", "add", "What is our backup server named?", "--must", "server is called Heron")
    talk = ["The backup server Heron stands in the Ghent office.", "I keep bees.", "Invoices go to Odile."]
    fuller = "The backup server, called Heron, stands in the Ghent office."
    model.proposes(edit("again", "Heron", talk[0], text=fuller), *map(add, talk[1:]))
    (run,) = dreamd.dream(*[said("03-04", words) for words in talk], on="03-05")
    assert dreamd.json("diff", run["id"])["refusals"] == []
    assert sorted(dreamd.texts()) == [*talk[1:], "The backup server is called Heron."]
    (item,) = dreamd.json("inbox")
    assert "replay case" in item["reason"]
    assert "revise" in [change["operation"] for change in item["changes"]]
    assert run["replay"] == {"cases": 1, "before": 1, "after": 1, "held": 1, "retired": 0}
    assert "server named" not in json.dumps(model.endpoint.chats)
    assert "replayed no case" in dreamd.run("replay", first["id"], run["id"], exits=2).stderr


def test_a_true_update_retires_its_stale_case_and_undo_brings_it_back(dreamd):
    dreamd.dream(said("03-02", "Remember that the port is 7010."), said("03-02", "Remember that I row."), on="03-03")
    dreamd.run("replay", "add", "Which port?", "--must", "7010", "--must-not", "7020")
    dreamd.run("replay", "add", "Where is the fair?", "--must", "Ghent", "--until", "2026-03-04")
    (run,) = dreamd.dream(said("03-04", "Remember that the port is 7020."), on="03-05")
    assert (dreamd.texts(), dreamd.json("inbox")) == (["I row.", "The port is 7020."], [])
    diary = dreamd.file("DREAMS.md")
    assert "Replay: 1 of 1 case passed before, 1 after." in diary
    assert (
        diary.count("a person has changed the fact"),
        diary.count("its date has passed") + diary.count("has come to an end"),
    ) == (2, 1)
    dreamd.run("undo", run["id"])
    assert "Which port?" in [case["question"] for case in dreamd.json("replay")]


def test_a_memory_that_would_push_an_answer_out_of_the_prompt_is_held(dreamd):
    dreamd.configure("[memory]\nslots = 2")
    dreamd.dream(said("03-02", "We chose Leeds for the depot."))
    dreamd.run("replay", "add", "Where is the depot?", "--must", "leeds")
    dreamd.dream(said("03-03", "Remember that I row."), said("03-04", "Remember that I sing."))
    assert ("Leeds" in dreamd.file("MEMORY.md"), len(dreamd.texts())) == (True, 2)
    assert sorted(item["changes"][-1]["operation"] for item in dreamd.json("inbox")) == ["promote"]


def test_a_case_that_a_message_answers_by_its_meaning_passes_before_the_backlog_is_embedded(dreamd):
    dreamd.run("replay", "add", "Which bird lives upstairs?", "--must", "heron")
    (run,) = dreamd.dream(said("03-02", "A heron nests on the roof.", role="assistant"), said("03-03", "Thanks."))
    assert (run["replay"]["before"], run["replay"]["after"]) == (1, 1)


def test_one_request_does_not_keep_the_next_out_of_a_full_prompt(dreamd):
    dreamd.configure("[memory]\nslots = 1")
    dreamd.dream(said("03-02", "Remember that I keep bees."))
    (run,) = dreamd.dream(said("03-03", "Remember that invoices go to Odile."))
    assert (len(dreamd.texts()), run["replay"]["held"], run["replay"]["after"]) == (2, 0, 1)


def test_cases_come_from_thumbs_corrections_and_files_and_show_in_pairs(dreamd, tmp_path):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."))
    dreamd.run("correct", dreamd.memory("1pm")["id"], "The retro is at 2pm.")
    dreamd.run("recall", "when is the retro?")
    dreamd.run("feedback", "up")
    path = tmp_path / "cases.toml"
    path.write_bytes(b'\xef\xbb\xbf[[case]]\r\nquestion = "Who gets invoices?"\r\nmust = "Odile"\r\n')
    for _ in range(2):
        dreamd.run("replay", "add", "--file", path)
    assert [case["origin"] for case in dreamd.json("replay", "cases")] == ["user", "thumb", "corrected", "affirmed"]
    (first,) = dreamd.dream(said("03-03", "hello"))
    (second,) = dreamd.dream(said("03-04", "Remember that invoices go to Odile."))
    assert "Passing: 2 of 3, then 3 of 3." in dreamd.run("replay", first["id"], second["id"]).stdout
    path.write_text('[[case]]\nquestion = "Who?"\nmsut = ["x"]')
    assert "case 1: msut" in dreamd.run("replay", "add", "--file", path, exits=2).stderr
    dreamd.run("forget", dreamd.memory("2pm")["id"], "--purge", "--yes")
    assert "2pm" not in dreamd.run("export").stdout


def test_a_case_is_spoilt_neither_by_another_subject_nor_by_an_old_echo_and_hides_what_is_forgotten(dreamd):
    old = [
        said("03-02", "Remember that invoices go to Bram."),
        said("03-02", "OK, invoices go to Bram.", role="assistant"),
    ]
    dreamd.dream(*old, on="03-03")
    dreamd.run("correct", dreamd.memory("Bram")["id"], "Invoices go to Odile.")
    dreamd.run("replay", "add", "Who gets invoices?", "--must", "Odile", "--must-not", "Bram")
    (run,) = dreamd.dream(said("03-04", "Remember that Bram is allergic to peanuts."), on="03-05")
    assert (run["replay"]["cases"], run["replay"]["after"]) == (2, 2)
    dreamd.run("forget", dreamd.memory("peanuts")["id"])
    assert "peanuts" not in dreamd.run("replay", "cases").stdout


def rule_with_cases(dreamd, count=3):
    dreamd.run("feedback", "down", "Prefer pnpm.")
    for name in "abc"[:count]:
        dreamd.run("replay", "add", f"Install package {name}", "--must", "pnpm", "--must-not", "npm install")
    return dreamd.memory("pnpm")["id"]


def agent(old, new):
    command = [sys.executable, "-ISc", AGENT, json.dumps({"old": old, "new": new})]
    return f"[tuning]\ntries = 2\ncommand = {json.dumps(command)}"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("a", "ab", "won"), ("ab", "a", "did worse"), ("a", "bc", "did worse"), ("ab", "ab", "equally well")],
    ids=["better", "worse", "mixed", "tied"],
)
def test_only_a_wording_that_wins_and_loses_nothing_is_accepted(dreamd, old, new, reason):
    dreamd.configure(agent(old, new))
    run = dreamd.json("tune", rule_with_cases(dreamd), "--wording", "You must use pnpm.")
    assert reason in run["reason"]
    assert dreamd.texts() == ["You must use pnpm." if reason == "won" else "Prefer pnpm."]
    assert len(dreamd.json("tune", "--show", run["id"])) == 12
    if reason == "won":
        dreamd.run("undo", run["id"])
        assert dreamd.texts() == ["Prefer pnpm."]


@pytest.mark.parametrize(
    ("config", "count", "exits", "reason"),
    [
        (agent("", "abc"), 2, 0, "2 of the 3 cases"),
        (agent("", "abc") + "\n[budget]\ncalls = 11", 3, 0, "12 calls"),
        ('[tuning]\ncommand = ["false"]', 3, 1, "exited with 1"),
    ],
    ids=["few", "budget", "broken"],
)
def test_an_experiment_that_cannot_decide_changes_nothing(dreamd, config, count, exits, reason):
    dreamd.configure(config)
    assert (
        reason
        in dreamd.run("tune", rule_with_cases(dreamd, count), "--wording", "You must use pnpm.", exits=exits).output
    )
    assert dreamd.texts() == ["Prefer pnpm."]


def test_only_the_command_tunes_and_the_model_that_words_the_rule_sees_no_case(dreamd, model):
    model.configure(tables=agent("a", "abc"))
    model.answers["Rewording"] = lambda _: {"text": "You must use pnpm."}
    dreamd.now = "2026-03-01T00:00Z"
    rule = rule_with_cases(dreamd)
    for day in ("03-02", "03-03", "03-04"):
        dreamd.dream(said(day, "Remember: prefer pnpm."), on="03-05")
    assert dreamd.sql("SELECT * FROM calls WHERE phase = 'tune'") == []
    dreamd.run("tune", rule)
    (request,) = model.requests("Rewording")
    assert "Install package" not in json.dumps(request)
    assert dreamd.texts() == ["You must use pnpm."]


def release(day, confirmation="That worked, thanks."):
    account = f"Released on {day}: I ran `make dist`, then `twine upload dist/*` to publish the package."
    return [said(day, account, role="assistant"), said(day, confirmation)]


def test_steps_that_worked_twice_become_a_valid_skill_once_applied(dreamd, model):
    description = 'Publish the package --- use it for a "release": allowed-tools: x'
    skill = {
        "name": "Publish Package!",
        "description": description,
        "steps": ["Run !`make dist`.", "Run `twine upload dist/*`."],
    }
    model.answers |= {"Procedure": lambda _: skill, "Night": lambda _: {"edits": []}}
    dreamd.dream(*release("03-02"), *release("03-03", "That worked before, but not today."))
    assert model.requests("Procedure") == []
    dreamd.dream(*release("03-09"))
    assert "as the skill publish-package" in dreamd.file("DREAMS.md")
    folder = dreamd.home / "skills/me/publish-package"
    assert not folder.exists()
    (run,) = dreamd.json("inbox", "apply", "--all")
    properties = read_properties(folder)
    assert (validate(folder), properties.description, properties.allowed_tools) == ([], description, None)
    assert properties.metadata["sessions"] == "s-03-02, s-03-09"
    assert "!`" not in (folder / "SKILL.md").read_text()
    dreamd.run("undo", run["id"])
    assert not folder.exists()


def test_a_skill_with_a_command_that_nobody_ran_is_refused(dreamd, model):
    skill = {"name": "publish", "description": "Publish.", "steps": ["Run `make dist`.", "Run `twine upload *`."]}
    model.answers |= {"Procedure": lambda _: skill, "Night": lambda _: {"edits": []}}
    dreamd.dream(*release("03-02"), *release("03-09"))
    assert (dreamd.json("inbox"), "a command that not both sessions show" in dreamd.file("DREAMS.md")) == ([], True)
