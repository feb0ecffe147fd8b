"""`dreamd tidy` on small, messy folders."""

import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dreamd.files import replace_if_unchanged
from dreamd.tidy import folder as limits
from dreamd.tidy import in_place
from harness import said
from jobs import serve
from service.test_schedule import RARELY, at


def note(body, day=None, kind="project", description="Notes"):
    dated = f"date: 2026-{day}\n" if day else ""
    return f"---\nname: A note\ndescription: {description}\ntype: {kind}\n{dated}---\n\n{body}"


def write(files, folder="old"):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def read(folder="old"):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(file.relative_to(folder)): file.read_bytes().decode(errors="replace") for file in files}


@pytest.fixture
def cli(without_database):
    return without_database


@pytest.fixture
def tidy(cli):
    """Also checks what holds for every folder: the input stays, nothing is damaged, and one pass is enough."""

    def run(files, *options):
        write(files)
        before = read()
        report = cli.json("tidy", "old", "--out", "new", *options)
        assert read() == before
        if "--sessions" not in options:
            cli.run("compare", "old", "new")
        assert cli.json("tidy", "new", "--out", "again", *options)["edits"] == []
        assert read("again") == read("new")
        return read("new"), [each["reason"] for each in report["refusals"]]

    return run


MESSY = {
    "MEMORY.md": "- [Deploys](deploy.md) — Deploys go out on Fridays\n- [gone.md](gone.md) — Lena has the VPN key\n",
    "deploy.md": note("- Deploys go out on Fridays.\n- We moved to Nomad yesterday.\n", "01-10"),
    "release.md": note("- Deploys now go out on Tuesdays.\n", "03-02", description="How we release"),
}


def test_a_newer_note_wins_and_the_index_follows(tidy):
    assert tidy(MESSY)[0] == MESSY | {
        "MEMORY.md": "- [Deploys](deploy.md) — Deploys now go out on Tuesdays.\n"
        "- [A note](release.md) — How we release\n- Lena has the VPN key\n",
        "deploy.md": note("- We moved to Nomad on 2026-01-09.\n", "01-10"),
    }


def test_a_merged_rule_brings_its_reasons_along(tidy):
    kept = "Use pnpm, not npm.\n**Why:** The lockfile is made by pnpm, and nothing else reads it.\n"
    other = "Use pnpm instead of npm.\n**Why:** CI broke twice.\n"
    new, _ = tidy({"a.md": note(kept, kind="feedback"), "b.md": note(other, kind="feedback")})
    assert new["a.md"].endswith(kept + "**Why:** CI broke twice.\n")
    assert new["b.md"] == note("See [a.md](a.md).\n", kind="feedback")


def test_an_outdated_rule_with_reasons_is_marked(tidy):
    old = note("Deploys go out on Fridays.\n**Why:** Ines is on call then.\n", "01-10")
    new, _ = tidy({"deploy.md": old, "release.md": MESSY["release.md"]})
    assert new["deploy.md"] == old.replace(
        "Deploys", "Outdated since 2026-03-02 (see [release.md](release.md)): Deploys"
    )


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("Dev DB port is 5433.", "Test DB port is 5434."),
        ("Worker 1 uses port 80.", "Worker 2 uses port 80."),
        ("Host web-1 listens on port 80.", "Host web-2 listens on port 80."),
        ("Ines sends the invoices to Tamsin.", "Odile sends the invoices to Tamsin."),
        ("Run tests on push.", "Run slow tests on push."),
        ("Copy data to the archive.", "Copy data from the archive."),
        ("Always run `git push`.", "Never run `git push -f`."),
        ("Deploys go out on Fridays.", "Maybe deploys go out on Tuesdays now."),
        ("Upgraded the cluster to 1.30.", "Upgraded the cluster to 1.31."),
        ("# Staging\nThe cache holds 500 items.", "# Production\nThe cache holds 500 items."),
        ("For the shop:\n- The cache holds 500 items.", "For the blog:\n- The cache holds 900 items."),
    ],
)
def test_two_facts_that_look_alike_both_stay(tidy, older, newer):
    files = {"a.md": note(older, "01-10"), "b.md": note(newer, "03-02")}
    assert tidy(files)[0] == files


def test_without_a_date_it_reports_and_does_not_guess(tidy):
    files = {
        "a.md": "The deploy window is on Fridays.\nWe froze the API yesterday.\n",
        "b.md": "The deploy window is on Mondays.\n",
    }
    new, reasons = tidy(files)
    assert new == files
    assert reasons == ["nothing tells on which day it was written", "they disagree, and nothing tells which is newer"]


def test_links_are_mended_and_no_fact_goes_with_them(tidy):
    index = "- [Keys](Key-Notes.md)\n- [VPN](vpn.md) — Ask Lena\n- [Van](van.md) — The van is blue\n- [x_y](x_y.md)\n"
    outside = "\n[Up](../up.md), [web](https://example.com/a.md) and `[code](c.md)`.\n"
    new, _ = tidy({"MEMORY.md": index + outside, "sub/key_notes.md": "The van is blue.\n"})
    assert new["MEMORY.md"] == "- [Keys](sub/key_notes.md)\n- VPN — Ask Lena\n" + outside


def test_all_else_stays_byte_for_byte(tidy, tmp_path):
    line = "We met Otto yesterday."
    closed = (
        f"\r\n```\r\n{line}\r\n```\r\n\r\n| a |\r\n|---|\r\n| {line} |\r\n\r\n> {line}\r\n\r\n"
        f"<!-- dreamd:begin -->\r\n\r\n- {line}\r\n<!-- dreamd:end -->\r\n"
        f"<!-- openclaw:dreaming:rem:start -->\r\n\r\n- {line}\r\n<!-- openclaw:dreaming:rem:end -->"
    )
    dated = f"## 2026-01-10\n{line}\n"
    others = {"DREAMS.md": dated, "dreaming/a.md": dated, "AGENTS.md": dated, "a.txt": dated, "latin.md": b"caf\xe9"}
    write({"2026-01-10.md": f"\ufeff* {line}  \r\n{closed}", "../outside.md": dated})
    Path("old/2026-01-10.md").chmod(0o640)
    Path("old/link.md").symlink_to("../outside.md")
    new, reasons = tidy(others)
    assert new == read() | {"2026-01-10.md": f"\ufeff* We met Otto on 2026-01-09.  \r\n{closed}"}
    assert Path("new/2026-01-10.md").stat().st_mode & 0o777 == 0o640
    assert reasons == ["it is a symlink", "it is not UTF-8"]


@pytest.mark.parametrize(
    "lines",
    [
        [f"- Shelf s{number} holds box b{number}" for number in range(250)],
        [f"- [T{number}](t{number}.md) — {f'第{number}号客户每月付款，' * 60}" for number in range(20)],
        [f"## Host h{number}\n\nRack r{number} is full.\n" for number in range(70)],
    ],
)
def test_a_long_index_is_shortened_and_loses_nothing(tidy, lines):
    block = "<!-- dreamd:begin -->\n" + "- A published line.\n" * 30 + "<!-- dreamd:end -->\n"
    topics = {f"t{number}.md": f"Client c{number} pays.\n" for number in range(20) if "](" in lines[0]}
    new, _ = tidy({"MEMORY.md": "\n".join(["# Notes", "- Never push to main.", *lines, block])} | topics)
    index = new["MEMORY.md"]
    assert index.count("\n") < 200 and len(index.encode()) <= 25_000
    assert block in index and "Never push" in index
    assert all(line.split(" — ")[-1].strip() in "".join(new.values()) for line in lines)


WORKSPACE = {"SOUL.md": "Be brief.\n", "AGENTS.md": "Read the notes.\n"}


def test_openclaws_index_has_its_own_cap(tidy):
    files = WORKSPACE | {"MEMORY.md": "".join(f"- 第{number}号架子{'很满' * 20}\n" for number in range(250))}
    assert tidy(files)[0] == files


def test_what_leaves_openclaws_index_goes_where_it_searches(tidy, cli):
    lines = [f"- Shelf s{number} holds box b{number}{', then more' * 20}" for number in range(90)]
    new, _ = tidy(WORKSPACE | {"MEMORY.md": "\n".join(lines)})
    assert new.keys() - WORKSPACE.keys() == {"MEMORY.md", "memory/more_notes.md"}
    assert len(new["MEMORY.md"]) <= 20_000 and all(line in "".join(new.values()) for line in lines)
    cli.run("tidy", "old", "--in-place")
    assert read() == new
    cli.run("tidy", "old", "--undo")
    assert read() == WORKSPACE | {"MEMORY.md": "\n".join(lines)}


def test_what_may_be_a_length_of_time_stays(tidy):
    files = {"2026-03-02.md": "- The glue will cure in three days.\n- We are cycling to Rome in ten days.\n"}
    assert tidy(files) == (files, ["it may give a length of time, and not a date"])


def test_only_a_persons_later_words_correct_a_note(tidy, cli):
    sessions = cli.transcript(
        said("02-01", "The audit starts tomorrow."),
        said("03-02", "Deploys now go out on Tuesdays."),
        said("03-03", "The standup moved to 10:00.", role="assistant"),
        said("01-02", "The retro moved to 15:00."),
    )
    rest = "- The standup is at 9:30.\n- The retro is at 14:00.\n"
    files = {
        "deploy.md": note(f"- Deploys go out on Fridays.\n{rest}", "01-10"),
        "b.md": "The audit starts tomorrow.\n",
    }
    assert tidy(files, "--sessions", sessions)[0] == {
        "deploy.md": note(f"- Deploys now go out on Tuesdays. (said 2026-03-02)\n{rest}", "01-10"),
        "b.md": "The audit starts on 2026-02-02.\n",
    }


def test_a_files_time_shows_only_that_its_lines_are_no_younger(tidy):
    write({"deploy.md": "Deploys go out on Fridays.\n\nWe froze the API yesterday.\n"})
    os.utime("old/deploy.md", (0, datetime(2026, 1, 10, tzinfo=UTC).timestamp()))
    assert tidy({"release.md": MESSY["release.md"]})[0]["deploy.md"] == "We froze the API yesterday.\n"


def test_past_the_cap_nothing_is_removed(tidy):
    new, reasons = tidy(MESSY, "--max-removals", "0")
    assert "Fridays" in new["deploy.md"]
    assert "--max-removals" in reasons[0]


@pytest.mark.parametrize(
    "damaged",
    [
        {"release.md": ""},
        {"deploy.md": "- Deploys go out on Fridays.\n- We moved to Nomad on 2026-01-08.\n"},
        {"deploy.md": "- We moved to Nomad yesterday.\n", "release.md": "", "MEMORY.md": "- Lena has the VPN key\n"},
        {"release.md": "Outdated since 2026-04-01: Deploys now go out on Tuesdays.\n"},
        {"MEMORY.md": "- [Deploys](deploy.md) — Deploys go out on Fridays\n"},
        {"MEMORY.md": MESSY["MEMORY.md"] + "- [A note](release.md) — Otto signs each invoice\n"},
    ],
)
def test_compare_still_finds_what_only_looks_like_tidying(cli, damaged):
    write(MESSY)
    write(MESSY | damaged, "new")
    assert "damaged" in [row["verdict"] for row in cli.json("compare", "old", "new", exits=1)]


def test_wrong_use_is_refused(cli, monkeypatch):
    write(MESSY)
    write(MESSY, "full")
    assert "inside" in cli.run("tidy", "old", "--out", "old/new", exits=2).stderr
    assert "not an empty" in cli.run("tidy", "old", "--out", "full", exits=2).stderr
    assert "one of" in cli.run("tidy", "old", exits=2).stderr
    assert "dreamd's own" in cli.run("tidy", ".", "--in-place", exits=2).stderr
    monkeypatch.setattr(limits, "MOST_BYTES", 10)
    assert "a part of it" in cli.run("tidy", "old", "--out", "new", exits=2).stderr
    assert not Path("new").exists()


def test_in_place_is_undone_except_where_the_agent_wrote_since(cli):
    write(MESSY)
    assert "-- Deploys go out on Fridays." in cli.run("tidy", "old", "--in-place").stdout
    assert cli.json("tidy", "old", "--in-place")["backup"] is None
    cli.run("tidy", "old", "--undo")
    assert read() == MESSY
    cli.run("tidy", "old", "--in-place")
    write({"deploy.md": "Newer.\n"})
    assert cli.json("tidy", "old", "--undo", exits=1) == {"restored": ["MEMORY.md"], "changed": ["deploy.md"]}
    assert read() == MESSY | {"deploy.md": "Newer.\n"}


@pytest.mark.parametrize("edited", ["Newer.\n", MESSY["deploy.md"] + "- Newer.\n"], ids=["rewritten", "appended"])
def test_an_edit_at_the_last_moment_is_kept(cli, monkeypatch, edited):
    write(MESSY)
    replace, pending = Path.replace, [edited]

    def while_the_agent_writes(temporary, path):
        if pending and path == Path("old/deploy.md").resolve():
            write({"deploy.md": pending.pop()})
        return replace(temporary, path)

    monkeypatch.setattr(Path, "replace", while_the_agent_writes)
    assert "deploy.md was edited" in cli.run("tidy", "old", "--in-place", exits=1).stderr
    assert read() == MESSY | {"deploy.md": edited}


def test_a_pass_that_was_cut_short_can_be_undone(cli, monkeypatch):
    def until_the_disk_is_full(path, *rest):
        if path.name == "deploy.md":
            raise OSError("no space left")
        return replace_if_unchanged(path, *rest)

    write(MESSY)
    with monkeypatch.context() as patch:
        patch.setattr(in_place, "replace_if_unchanged", until_the_disk_is_full)
        cli.run("tidy", "old", "--in-place", exits=1)
    assert read() != MESSY
    cli.run("tidy", "old", "--undo")
    assert read() == MESSY


def test_the_schedule_does_not_redo_what_was_undone(dreamd, store, tmp_path):
    write(MESSY)
    dreamd.configure(f'{RARELY}deep = "0 0 1 1 *"\n[[tidy]]\npath = "{tmp_path / "old"}"')
    serve(dreamd, store, at("2026-06-01 12:00"))
    assert serve(dreamd, store, at("2026-06-02 04:30")) == ["tidy"]
    assert "Fridays" not in read()["deploy.md"]
    dreamd.run("tidy", "old", "--undo")
    assert serve(dreamd, store, at("2026-06-03 04:30")) == ["tidy"]
    assert read() == MESSY
    assert not list(dreamd.home.glob("tidy/*/0*"))
    write({"2026-06-03.md": "Otto left today.\n"})
    serve(dreamd, store, at("2026-06-04 04:30"))
    assert read() == MESSY | {"2026-06-03.md": "Otto left on 2026-06-03.\n"}


def test_a_stamp_at_the_end_dates_only_its_own_sentence(tidy):
    files = {"a.md": "We met Otto yesterday. The van is blue (said 2026-03-02)\n\nSee [the plan](gone.md).\n"}
    assert tidy(files)[0]["a.md"] == files["a.md"].replace("[the plan](gone.md)", "the plan")
