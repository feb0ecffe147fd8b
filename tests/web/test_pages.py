"""The site, in Chromium where a browser matters."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from chromium import chromium
from doors import served
from dreamd.web.access import Signer, sign_in_path
from dreamd.web.site.graph import Edge, Node, lay_out
from dreamd.web.site.visit import word_diff
from harness import EXECUTABLE, said

HOSTILE = """My banner is <script>document.title = 'taken'</script><img src=x onerror="document.title = 'taken'">"""


@pytest.fixture
def page():
    with chromium() as browser:
        # The policy is a second defence, and must not hide a hole in the first.
        yield browser.new_context(bypass_csp=True).new_page()


def test_a_morning_in_the_browser(dreamd, page):
    dreamd.dream(said("03-02", "Remember that the port is 7010."), said("03-03", f"Remember this: {HOSTILE}"))
    source = dreamd.transcript(said("03-09", "Remember that the port is now 7020."))
    dreamd.configure(f'[[source]]\npath = "{source}"')

    def press(name):
        page.get_by_role("button", name=name).press("Enter")

    def visit(name):
        page.get_by_role("link", name=name).first.click()

    with subprocess.Popen([EXECUTABLE, "--home", dreamd.home, "web", "--no-open"], stdout=subprocess.PIPE) as web:
        try:
            page.goto(web.stdout.readline().decode())
            page.get_by_role("switch", name="Dreaming").click()
            expect(page.get_by_role("switch")).not_to_be_checked()
            assert dreamd.json("status")["paused"]

            press("Consolidate now")
            expect(page.get_by_role("heading", name="Consolidating")).to_be_visible()
            expect(page.get_by_role("status")).to_contain_text("superseded 1", timeout=120_000)
            assert (page.inner_text("del"), page.inner_text("ins")) == ("7010", "now 7020")

            page.locator(".replaced a").click()
            expect(page.locator("mark")).to_have_text("Remember that the port is now 7020.")
            page.get_by_label("The right words").fill("The port is 7030.")
            press("Correct")
            expect(page.get_by_role("status")).to_contain_text("Corrected")
            assert "7030" in dreamd.file("MEMORY.md")
            press("Undo")
            expect(page.get_by_role("status")).to_contain_text("Undid run")
            assert "7020" in dreamd.file("MEMORY.md")

            with (dreamd.home / "memory/me/MEMORY.md").open("a") as file:
                file.write("- Invoices go to <b>Odile</b>.\n")
            visit("Inbox")
            press("Apply")
            expect(page.get_by_role("heading", name="Nothing waits")).to_be_visible()
            assert "Invoices go to <b>Odile</b>." in dreamd.texts()

            for link in ("Last night", "All runs", "2026-06-01", "Graph", "Memories", "My banner"):
                visit(link)
                expect(page.locator("main")).to_be_visible()
                assert (page.locator("script, main img, main b:text('Odile')").count(), page.title() == "taken") == (
                    0,
                    False,
                )
            expect(page.get_by_role("heading", level=1)).to_contain_text("<script>document.title")
        finally:
            web.terminate()


def test_only_a_fresh_link_signs_in_and_only_its_own_forms_are_taken(dreamd):
    dreamd.run("remember", "I keep bees.")
    forget = f"/memories/{dreamd.memory('bees')['id']}/forget"
    with served(dreamd) as server:
        browser, other, signer = server.client(), server.client(), Signer(server.secret)
        assert browser.get("/memories").status_code == 401
        assert browser.get("/sign-in", params={"ticket": signer.issue("ticket", -1)}).status_code == 401
        link = sign_in_path(server.secret)
        assert [each.get(link).status_code for each in (browser, other)] == [303, 401]
        assert other.post("/sign-in", data={"token": server.token("phone")}).status_code == 401
        assert other.post("/sign-in", data={"token": server.secret}).status_code == 303

        shown = browser.get("/memories")
        assert "default-src 'none'" in shown.headers["Content-Security-Policy"]
        form = {"form_token": re.search(r'name="form_token" value="(\w+)"', shown.text)[1]}
        forged = [
            browser.post(forget),
            other.post(forget, data=form),
            browser.post(forget, data=form, headers={"Origin": "http://127.0.0.1:1"}),
        ]
        assert ([reply.status_code for reply in forged], dreamd.texts()) == ([403] * 3, ["I keep bees."])
        assert "Forgotten" in browser.post(forget, data=form, follow_redirects=True).text
        assert not [path for path in ("/", "/runs/1", "/runs/2", "/graph") if "bees" in browser.get(path).text]


def test_every_page_says_what_to_do_when_empty_and_finds_things_when_not(dreamd):
    with served(dreamd) as server:
        browser = server.client()
        browser.get(sign_in_path(server.secret))
        for path in ("/", "/runs", "/memories", "/graph", "/inbox", "/health"):
            assert 'class="empty card"' in browser.get(path).text, path
        dreamd.run("remember", "I am allergic to walnuts.")
        dreamd.run("feedback", "down", "Never deploy to Nomad on Fridays.", "--scope", "me/shop")

        def found(path="/memories", **query):
            text = browser.get(path, params=query).text
            return [word for word in ("walnuts", "Fridays") if word in text.replace(f'value="{query.get("q")}"', "")]

        assert (found(), found(q="deploying"), found(q="nut allergy")) == (
            ["walnuts", "Fridays"],
            ["Fridays"],
            ["walnuts"],
        )
        assert (found(kind="rule"), found(only="me"), found(tier="core")) == (["Fridays"], ["walnuts"], [])
        assert (found(scope="me/blog"), found("/graph", name="nomad")) == (["walnuts"], ["Fridays"])
        assert "Mood: frustration" in browser.get("/health").text
        wrong = (
            "/memories/nonesuch",
            "/runs/99",
            "/memories?tier=x",
            "/?scope=.x",
            "/runs?page=0",
            "/graph?around=%00",
        )
        assert [browser.get(path).status_code for path in wrong] == [404, 404, 400, 400, 422, 404]


def test_a_run_shows_each_memory_once_and_whether_it_stands_undone(dreamd):
    dreamd.dream(said("03-02", "Remember that the port is 7010."))
    (run,) = dreamd.dream(said("03-09", "Remember that the port is now 7020."), said("03-09", "Remember that I row."))
    with served(dreamd) as server:
        browser = server.client()
        browser.get(sign_in_path(server.secret))

        def shown():
            return browser.get(f"/runs/{run['id']}").text

        assert re.findall(r"<h3>(.*)</h3>", shown()) == ["Replaced", "Kept"]
        assert re.findall(r'class="change (\w+)"', shown()) == ["replaced", "new"]
        undo = dreamd.json("undo", run["id"])
        assert f'href="/runs/{undo["id"]}">undone<' in shown()
        dreamd.run("undo", undo["id"])
        assert ">undone<" not in shown()


def test_a_cluster_lies_around_its_centre():
    nodes = [Node(str(key), "A memory", "fact", "current", key == 4) for key in range(9)]
    boxes = lay_out(nodes, [Edge("4", str(key), "related") for key in range(9) if key != 4]).boxes
    assert (boxes[4].node.key, len({box.x for box in boxes}), len({box.y for box in boxes})) == ("4", 3, 3)


def test_no_two_labels_of_the_graph_share_a_place():
    nodes = [Node(str(key), "A memory " * 20, "fact", "current", False) for key in range(48)]
    edges = [Edge(str(key), str(key * 7 % 30), "related") for key in range(1, 30) if key != key * 7 % 30]
    drawing = lay_out(nodes, [*edges, *(Edge("30", str(key), "related") for key in range(31, 44))])
    assert len({(box.x, box.y) for box in drawing.boxes}) == len(nodes)
    assert all(0 < box.x < drawing.width and 0 < box.y < drawing.height for box in drawing.boxes)


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        ("The demo is on 2026-03-20.", "The demo is on 2026-03-21.", ["2026-03-20", "2026-03-21"]),
        ("We host on big Linode boxes.", "We host on small Hetzner boxes.", ["big Linode", "small Hetzner"]),
        ("Then the repo goes to the target.", "Then our repo goes to the target.", ["the", "our"]),
        ("我每周三去游泳", "我每周四去游泳", ["三", "四"]),
    ],
)
def test_a_diff_marks_whole_words(old, new, marked):
    assert [text for fate, text in word_diff(old, new) if fate != "same"] == marked
