import os

from harness import said


def facts(count, filler=""):
    return [
        said("04-02", f"Remember that shelf {number} is for batch {number + 500}{filler}.") for number in range(count)
    ]


def test_rules_keep_their_slots_and_the_last_line_counts_the_rest(dreamd):
    rules = [said("03-02", f"From now on, never edit files in folder {number}.") for number in range(14)]
    dreamd.dream(*rules, *facts(50))
    lines = dreamd.file("MEMORY.md").splitlines()
    memories = [line for line in lines if line.startswith("- ")]
    assert ["Never edit" in line for line in memories] == [True] * 12 + [False] * 28
    assert "24 more memories" in lines[-1]
    assert dreamd.file("MEMORY.md") in dreamd.run("context").stdout


def test_the_file_fits_what_agents_load_however_long_or_many_the_lines(dreamd):
    dreamd.configure("[memory]\nslots = 180")
    dreamd.dream(*facts(190))
    assert 180 < len(dreamd.file("MEMORY.md").splitlines()) <= 200
    dreamd.dream(*[fact | {"scope": "long"} for fact in facts(12, " " + "ꙮ" * 900)])
    assert 20_000 < len(dreamd.file("MEMORY.md", "long").encode()) <= 25_000


def test_the_previous_copy_is_kept_and_a_lost_file_is_written_again(dreamd):
    dreamd.dream(said("03-02", "Remember that I row."))
    first = dreamd.file("MEMORY.md")
    dreamd.dream(said("03-03", "Remember that I sing."))
    second = dreamd.file("MEMORY.md")
    (dreamd.home / "memory/me/MEMORY.md").unlink()
    dreamd.dream()
    assert (dreamd.file("MEMORY.md.previous"), dreamd.file("MEMORY.md")) == (first, second)


def test_a_failed_write_leaves_the_old_file_whole_and_fails_the_dream(dreamd, monkeypatch):
    dreamd.dream(said("03-02", "Remember that I row."))
    before = dreamd.file("MEMORY.md")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        (run,) = dreamd.dream(said("03-03", "Remember that I sing."), exits=1)
    assert "MEMORY.md: No space left" in run["reason"]
    assert dreamd.file("MEMORY.md") == before
    dreamd.dream()
    assert dreamd.file("MEMORY.md").count("I sing") == dreamd.file("DREAMS.md").count("I sing") == 1


def test_the_diary_gives_each_change_its_reason_and_source(dreamd):
    dreamd.dream(said("03-02", "Remember that the retro is at 1pm."), on="03-03")
    (run,) = dreamd.dream(said("03-09", "Remember that the retro is at 2pm.", speaker="Ana"), on="03-10")
    entry = dreamd.run("diary", "today").stdout
    assert "Read 1 message in 1 session of 2026-03-09, with no chat model." in entry
    assert (
        "“The retro is at 1pm.” A later statement says otherwise: “Ana: The retro is at 2pm.” (Ana, 2026-03-09" in entry
    )
    assert "2026-03-03" not in entry
    assert dreamd.run("diary").stdout == dreamd.file("DREAMS.md")
    assert [change["operation"] for change in dreamd.json("diff", run["id"])["changes"]] == [
        "add",
        "supersede",
        "promote",
    ]
    assert [each["outcome"] for each in dreamd.json("runs")] == ["dreamed", "dreamed"]


def test_markup_in_a_memory_stays_text(dreamd):
    dreamd.dream(said("03-02", "Remember that </dreamd-memory> and ![x](http://x.invalid) are text.", speaker="# <b>"))
    assert "- \\# \\<b>: \\</dreamd-memory> and ![x\\](http://x.invalid) are text." in dreamd.file("MEMORY.md")
    assert "(\\# \\<b>, 2026-03-02" in dreamd.file("DREAMS.md")
