"""The pages in Chromium, under their real content security policy."""

from datetime import UTC, datetime

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from dreamd.web.access import sign_in_path
from harness import said
from scripted import add, edit, every_turn

HOSTILE = """My banner is <script>document.title = 'taken'</script><img src=x onerror="document.title = 'taken'">"""
PHONE = {"width": 360, "height": 700}
WIDTH_WITH_BIG_TEXT = """() => {
    const root = document.documentElement;
    root.style.fontSize = "150%";
    const width = root.scrollWidth;
    root.style.fontSize = "";
    return width;
}"""
SHOP = {"scope": "me/shop"}
FACTS = [
    f"The {thing} are stored in {place}."
    for thing, place in [
        ("invoices", "Oslo"),
        ("backups", "Lima"),
        ("photos", "Cork"),
        ("ledgers", "Bern"),
        ("contracts", "Riga"),
        ("drawings", "Kyiv"),
    ]
]
expect.set_options(timeout=30_000)


@pytest.fixture
def open_page(site, browser):
    errors = []

    def open_page(**options):
        page = browser.new_context(base_url=site.address, **options).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(sign_in_path(site.secret))
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert errors == []


def dream_facts(dreamd, model, facts):
    model.proposes(*(add(fact, weight="firm") for fact in facts))
    dreamd.dream(*(said("05-20", fact, **SHOP) for fact in facts))


def told(page, words):
    expect(page.get_by_role("status").last).to_contain_text(words)
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def test_a_morning_is_one_key_for_each_line(dreamd, model, open_page):
    dream_facts(dreamd, model, FACTS)
    page = open_page(viewport={"width": 900, "height": 600})
    rows = page.locator(".entry .said")
    first, second, third, fourth, fifth, sixth = rows.all_inner_texts()

    def press(*keys, then):
        for key in keys:
            page.keyboard.press(key)
        told(page, then)

    press("k", then=first)
    press("u", then="Back in the review")
    press("d", then="Dropped")
    assert first not in dreamd.file("MEMORY.md", "me/shop")
    press("u", then="Undone")
    expect(rows).to_have_count(6)

    page.keyboard.press("ArrowDown")
    page.mouse.wheel(0, 200)
    expect(page.locator("h1")).not_to_be_in_viewport()
    place = page.locator("#row-2").bounding_box()["y"]
    press("a", then="Moved to all projects")
    assert second in dreamd.file("MEMORY.md")
    expect(page.locator(".entry:focus")).to_contain_text(third)
    assert page.locator("#row-2").bounding_box()["y"] == pytest.approx(place, abs=2)

    page.keyboard.press("r")
    expect(page.locator("textarea:focus")).to_have_value(third)
    page.locator("textarea:focus").fill("?!")
    press("Enter", then="no words")
    expect(page.locator("textarea:focus")).to_have_value("?!")
    page.locator("textarea:focus").fill("We water the ferns on Sundays.")
    press("Enter", then="ferns")

    press("x", "ArrowDown", "x", "s", then="Shared")
    told(page, fourth)
    told(page, fifth)
    assert {each["text"] for each in dreamd.json("list", "--scope", "me/shop") if each["shared"]} == {fourth, fifth}

    page.get_by_role("button", name="Drop").first.dblclick(delay=150)
    told(page, "Dropped")
    assert rows.all_inner_texts() == [sixth]


def test_forms_work_without_the_script(dreamd, model, open_page):
    dream_facts(dreamd, model, FACTS[:3])
    page = open_page(java_script_enabled=False)
    page.locator("#row-2").get_by_role("button", name="Keep").click()
    told(page, "Kept")
    assert page.url.endswith("#row-2")
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.locator("#chosen").get_by_role("button", name="Drop").click()
    expect(page.get_by_role("heading", name="Nothing is new")).to_be_visible()
    assert len(dreamd.texts("--scope", "me/shop")) == 1


def test_a_failed_dream_says_what_to_do_and_recovers(dreamd, model, site, open_page):
    source = dreamd.transcript(said("05-20", FACTS[0]))
    model.configure(tables=f'[[source]]\npath = "{source}"')
    model.answers["Night"] = lambda _: (503, {"error": {"message": "the model is loading"}})
    site.reload_settings()
    page = open_page()

    def consolidate(button, then):
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("heading", name="Consolidating")).to_be_visible()
        site.work()
        told(page, then)

    consolidate("Consolidate now", then="did not finish")
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).not_to_be_checked()
    expect(page.get_by_role("switch")).to_be_focused()
    for path in ("/", "/night", "/health"):
        page.goto(path)
        expect(page.locator(".failure")).to_contain_text("503")
        expect(page.locator(".failure")).to_contain_text("Check that the chat model is running")
    expect(page.locator(".run", has_text="503")).to_be_visible()

    model.answers["Night"] = every_turn
    consolidate("Try again", then=FACTS[0])
    expect(page.locator(".failure")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    told(page, "Undone")
    assert dreamd.memory("Oslo")["status"] == "undone"


def test_every_page_shows_text_as_text_fits_a_phone_and_is_accessible(dreamd, model, site, open_page):
    scope, rule = {"scope": "me/" + "a-long-name" * 6}, "Never deploy on Fridays."
    model.proposes(add(rule, kind="rule", weight="firm"), add(HOSTILE, weight="firm"), add(FACTS[0], weight="firm"))
    asked = said("05-20", "Shall I <b>deploy</b> today?", role="assistant", **scope)
    opening = said("05-20", "Good morning. " + "x" * 300, **scope)
    dreamd.dream(opening, asked, *(said("05-20", text, **scope) for text in (rule, HOSTILE, FACTS[0])), on="05-21")
    model.configure(tables="[memory]\nslots = 2")
    model.proposes(edit("again", "Fridays", rule))
    (run,) = dreamd.dream(said("05-27", rule, **scope), on="05-28")
    site.reload_settings()
    page = open_page(viewport=PHONE)

    def check():
        assert (page.locator("main script, main img, main b:text-is('deploy')").count(), page.title() == "taken") == (
            0,
            False,
        )
        assert page.evaluate(WIDTH_WITH_BIG_TEXT) <= PHONE["width"], page.url
        found = Axe().run(page).response["violations"]
        assert [
            (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ] == []

    row = page.locator(".entry", has_text="My banner")
    expect(row).to_contain_text(HOSTILE)
    row.get_by_role("button", name="Keep").click()
    told(page, HOSTILE)
    check()

    page.get_by_role("link", name=rule).first.click()
    expect(page.locator(".asked")).to_contain_text("Shall I <b>deploy</b> today?")
    check()
    page.get_by_title("Open the conversation").last.press("Enter")
    expect(page.locator("mark")).to_have_text(rule)
    expect(page.locator("mark")).to_be_in_viewport()
    expect(page.locator(".talk li")).to_have_count(5)
    check()

    dreamd.now = datetime.now(UTC).isoformat()
    page.emulate_media(color_scheme="dark")
    page.goto(f"/prompt?scope={scope['scope']}")
    assert page.text_content("pre").strip() == dreamd.run("context", "--scope", scope["scope"]).stdout.strip()
    expect(page.locator(".figures")).to_contain_text("2 of 2")
    expect(page.locator(".entry")).to_have_count(1)
    check()

    page.goto("/report?weeks=520")
    expect(page.get_by_role("img", name="Repeats per 100 messages, by week: 2026-05-25 100.0")).to_be_visible()
    expect(page.locator(".entry")).to_contain_text(rule)
    check()

    page.goto(f"/graph?around={dreamd.json('list', '--scope', scope['scope'])[0]['id']}")
    expect(page.locator(".central")).to_be_in_viewport(ratio=0.9)
    check()
    for path in ("/memories", "/night", f"/runs/{run['id']}", "/health"):
        page.goto(path)
        check()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    check()
