"""The pages, where no browser is needed."""

import html
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from dreamd.web.access import Signer, sign_in_path
from harness import EXECUTABLE, said
from scripted import add, edit


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def notice(reply):
    return words(reply.text.partition('id="notices"')[2].partition("</aside>")[0])


def test_the_command_prints_a_link_that_signs_in(dreamd, site):
    with subprocess.Popen([EXECUTABLE, "--home", dreamd.home, "web", "--no-open"], stdout=subprocess.PIPE) as web:
        try:
            page = site.stranger().get(web.stdout.readline().decode().strip(), follow_redirects=True)
        finally:
            web.terminate()
    assert "<h1>Review</h1>" in page.text


def test_only_a_fresh_link_signs_in_and_only_its_own_forms_are_taken(dreamd, site):
    dreamd.run("remember", "I keep bees.")
    other, link = site.stranger(), sign_in_path(site.secret)
    assert other.get("/sign-in", params={"ticket": Signer(site.secret).issue("ticket", -1)}).status_code == 401
    assert [each.get(link).status_code for each in (site.stranger(), other)] == [303, 401]
    assert other.post("/sign-in", data={"token": dreamd.run("token", "add", "phone").stdout}).status_code == 401
    policy = other.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert other.post("/sign-in", data={"token": site.secret}).status_code == 303

    drop = {"action": "drop", "entry": dreamd.memory("bees")["id"]}
    forged = [
        site.http.post("/decide", data=drop),
        other.post("/decide", data=site.form() | drop),
        site.http.post("/decide", data=site.form() | drop, headers={"Origin": "http://127.0.0.1:1"}),
    ]
    assert ([reply.status_code for reply in forged], dreamd.texts()) == ([403] * 3, ["I keep bees."])
    assert "I keep bees." in notice(site.post("/decide", **drop))
    assert not [path for path in ("/", "/night", "/runs/1", "/runs/2", "/graph") if "bees" in site.get(path)]


def test_signing_in_returns_to_the_page_and_signing_out_ends_the_session(site):
    visitor = site.stranger()
    asked = re.search(r'name="back" value="(.*)"', visitor.get("/memories?kind=rule").text)[1]
    for back, wanted in ((asked, "/memories?kind=rule"), ("//127.0.0.1:1/x", "/x"), ("/\\x", "/x"), ("//[", "/")):
        assert visitor.post("/sign-in", data={"token": site.secret, "back": back}).headers["Location"] == wanted
    visitor.cookies = dict(site.http.cookies)
    assert site.post("/sign-out").status_code == visitor.get("/").status_code == 401


def test_every_page_says_what_to_do_when_empty_and_finds_things_when_not(dreamd, site):
    dreamd.run("remember", "I row.", "--scope", "ana")
    for path in ("/", "/night", "/memories", "/graph", "/report"):
        assert f'href="{path}?scope=ana"' in site.get(path).partition('class="empty card"')[2], path
    dreamd.run("remember", "I am allergic to walnuts.", "--scope", "me/blog")
    dreamd.run("feedback", "down", "Never deploy to Nomad on Fridays.", "--scope", "me/shop")

    def found(path="/memories", **query):
        return [word for word in ("walnuts", "Fridays") if word in site.get(path, **query)]

    assert found() == found(page=9) == ["walnuts", "Fridays"]
    assert (found(q="deploying"), found(q="nut allergy")) == (["Fridays"], ["walnuts"])
    assert (found(kind="rule"), found(only="me/blog"), found(tier="core")) == (["Fridays"], ["walnuts"], [])
    assert (found(scope="me/blog"), found("/graph", name="nomad")) == (["walnuts"], ["Fridays"])
    assert "Mood: frustration" in site.get("/health")
    wrong = {
        "/memories/nonesuch": 404,
        "/runs/99": 404,
        "/memories?tier=x": 400,
        "/?scope=.x": 400,
        "/runs?page=0": 422,
        "/graph?around=%00": 404,
        "/conversations/99": 404,
        "/conversations/2?page=0": 422,
        "/report?weeks=0": 400,
    }
    assert {path: site.http.get(path).status_code for path in wrong} == wrong


def test_a_form_sent_twice_acts_once_and_returns_to_its_place(dreamd, site):
    back = "/memories?only=me%2Fblog&kind=any"
    form = site.form() | {"text": "I row on Sundays.", "into": "me/blog", "back": back}
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: site.http.post("/remember", data=form).headers["Location"], range(2))
    assert first == second and first.startswith(f"{back}&notice=")
    assert [(run["scope"], run["kind"]) for run in dreamd.json("runs")] == [("me/blog", "remember")]
    assert 'value="?!"' in site.post("/remember", text="?!", back=back).text


@pytest.mark.parametrize(
    ("action", "reverse"),
    [("core", "uncore"), ("dispute", "restore"), ("drop", "restore"), ("reword", "restore"), ("share", "unshare")],
)
def test_one_button_takes_a_decision_back(dreamd, site, action, reverse):
    dreamd.run("remember", "The port is 7010.")
    key = dreamd.memory("7010")["id"]
    site.post("/decide", action=action, entry=key, text="The port is 7020.")
    assert f'value="{reverse}"' in site.get(f"/memories/{key}")
    assert re.search("7010.* Undo", notice(site.post("/decide", action=reverse, entry=key)))
    assert [(each["id"], each["tier"], each["shared"]) for each in dreamd.json("list")] == [(key, "long-term", False)]


def test_a_memory_can_be_filed_as_another_kind(dreamd, site):
    dreamd.run("remember", "The port is 7010.")
    site.post("/decide", action="kind", kind="rule", entry=dreamd.memory("7010")["id"])
    assert "## Rules\n- The port is 7010." in dreamd.file("MEMORY.md")


def test_a_run_shows_each_memory_once_and_whether_it_stands_undone(dreamd, site):
    dreamd.dream(said("03-02", "Remember that the port is 7010."))
    (run,) = dreamd.dream(said("03-09", "Remember that the port is now 7020."), said("03-09", "Remember that I row."))
    path, last = f"/runs/{run['id']}", run
    assert re.findall(r"<h3>(.*)</h3>", site.get(path)) == ["Replaced", "Kept"]
    assert re.findall(r'class="change (\w+)"', site.get(path)) == ["replaced", "new"]
    assert "<del>7010</del>" in site.get("/")
    for is_undone in (True, False, True, False):
        last = dreamd.json("undo", last["id"])
        assert (">undone<" in site.get(path)) == is_undone
    dreamd.run("correct", dreamd.memory("I row")["id"], "I sail.")
    assert "Left as it is: I row. was superseded later" in notice(site.post("/undo", run=run["id"]))


def test_the_last_dream_that_changed_something_leads_in_every_scope(dreamd, site):
    dreamd.dream(
        *(said("03-02", "Remember that I row.", scope=f"me/p{each}", session=f"s{each}") for each in range(7)),
        on="03-03",
    )
    dreamd.dream(on="03-04")
    assert site.get("/night").count("Undo this dream") >= 7


def test_a_proposal_is_told_in_its_own_words(dreamd, site):
    dreamd.run("remember", "I keep bees.")
    with (dreamd.home / "memory/me/MEMORY.md").open("a") as file:
        file.write("- Invoices go to <b>Odile</b>.\n")
    (item,) = re.findall(r'type="hidden" name="entry" value="(\d+)"', site.get("/inbox"))
    assert "can only be applied or rejected" in notice(site.post("/decide", action="share", entry=item))
    assert re.search("Rejected.* <b>Odile</b>", notice(site.post("/decide", action="drop", entry=item)))
    rejection = dreamd.json("runs")[0]["id"]
    assert re.search("Rejected a proposal .* Rejected Invoices go to", words(site.get(f"/runs/{rejection}")))
    assert "no longer waits" in notice(site.post("/decide", action="keep", entry=item))
    site.post("/undo", run=rejection)
    site.post("/decide", action="keep", entry=item)
    assert "Invoices go to <b>Odile</b>." in dreamd.texts()


def test_a_held_line_is_applied_and_moved_in_one_step_that_one_undo_takes_back(dreamd, model, site):
    fact = "The invoices are stored in Oslo."
    model.configure(top='review = "all"')
    model.proposes(add(fact, weight="firm"))
    dreamd.dream(said("05-20", fact, scope="me/shop"))
    (item,) = dreamd.json("inbox")
    moved = site.post("/decide", action="everywhere", entry=item["id"])
    assert dreamd.texts() == [fact]
    site.post("/undo", run=re.findall(r'name="run" value="(\d+)"', moved.text))
    assert (dreamd.texts("--scope", "me/shop"), len(dreamd.json("inbox"))) == ([], 1)


def test_a_kept_line_returns_with_what_a_dream_changed_in_it(dreamd, model, site):
    first, fuller = "The invoices are stored in Oslo.", "The invoices are stored in Oslo, encrypted."
    model.proposes(add(first, weight="firm"))
    dreamd.dream(said("05-20", first))
    site.post("/decide", action="keep", entry=dreamd.memory("Oslo")["id"])
    model.proposes(edit("again", "Oslo", fuller, text=fuller))
    dreamd.dream(said("05-21", fuller))
    assert "<ins>, encrypted</ins>" in site.get("/")


def test_what_is_forgotten_leaves_the_reflection_and_the_conversation(dreamd, model, site):
    fact, other = "My therapist is Doctor Quill.", "The invoices are stored in Oslo."
    model.proposes(add(fact), add(other), reflection="The talk was of Quill, and of invoices.")
    dreamd.dream(said("05-20", fact), said("05-20", other))
    assert "The talk was of Quill" in site.get("/night")
    dreamd.run("forget", dreamd.memory("Quill")["id"])
    night = site.get("/night")
    talk = site.get(re.search(r"/conversations/\d+", night)[0])
    assert ("Quill" in night + talk, "and of invoices" in night, other in talk) == (False, True, True)


def test_what_was_not_read_is_named(dreamd, site):
    broken = dreamd.transcript(said("03-02", "Good morning."))
    broken.write_text(broken.read_text() + "{not json\n" + broken.read_text())
    dreamd.configure(f'[[source]]\npath = "{broken}"\n[[source]]\npath = "{dreamd.home.parent}/missing"')
    site.reload_settings()
    progress = site.post("/dreams").url
    site.work()
    told = notice(site.http.get(progress, follow_redirects=True))
    assert [words in told for words in ("not everything was read", str(broken), "/missing")] == [True] * 3


def test_a_dead_dream_a_refused_config_and_a_disabled_service_are_shown(dreamd, site):
    dreamd.dream(said("03-02", "Remember that I row."))
    dreamd.sql("UPDATE runs SET outcome = 'running', seconds = NULL")
    dreamd.configure("enabled = false")
    site.reload_settings()
    site.service.config_problem = "unknown key gatez"
    health = site.get("/health")
    assert [part in health for part in ("gatez", "enabled = false", 'aria-checked="false"', "over me died")] == [
        True
    ] * 4
    assert all("died before it ended" in site.get(path) for path in ("/", "/night", "/runs"))
