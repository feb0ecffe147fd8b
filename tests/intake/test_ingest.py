import json

from harness import said, write_lines


def test_an_unchanged_file_is_not_read_again_and_a_grown_one_gives_only_what_is_new(dreamd, tmp_path):
    first, second = said("03-02", "one"), json.dumps(said("03-02", "two"))
    path = write_lines(tmp_path / "chat.jsonl", [first])

    def ingest():
        report = dreamd.json("ingest", path)
        return report["files_read"], report["messages_new"], report["skipped"]

    assert [ingest(), ingest()] == [(1, 1, 0), (0, 0, 0)]
    path.write_text(f"{json.dumps(first)}\n{second[:-5]}")
    assert ingest() == (1, 0, 1)
    path.write_text(f"{second}\n")
    assert ingest() == (1, 1, 0)
    assert dreamd.sql("SELECT text FROM messages ORDER BY id") == [("one",), ("two",)]


def test_a_missing_source_is_an_error_and_the_others_are_still_dreamed(dreamd):
    path = dreamd.transcript(said("03-02", "Remember that I row on Sundays."))
    dreamd.configure(f'[[source]]\npath = "gone"\n[[source]]\npath = "{path}"\nscope = "me/boat"')
    assert "gone: No such file" in dreamd.run("dream", exits=1).stderr
    assert "row on Sundays" in dreamd.file("MEMORY.md", "me/boat")


def test_a_file_that_cannot_be_opened_is_an_error(dreamd, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link.jsonl").symlink_to("nowhere")
    assert "link.jsonl" in dreamd.run("ingest", "in", exits=1).stderr


def test_secrets_reach_neither_the_store_the_embedder_the_files_nor_the_logs(dreamd, endpoint):
    dreamd.configure(endpoint.config() + '[log]\nlevel = "debug"')
    path = dreamd.transcript(
        said("03-02", "Remember that the mirror is at ftp://ops:Kettle-42@files.invalid and holds builds."),
        said("03-02", "Remember that my password is Kettle-42."),
    )
    logs = dreamd.run("dream", path).stderr
    dreamd.run("recall", "my password is Kettle-42")
    assert dreamd.texts() == ["The mirror is at ftp://ops:[secret]@files.invalid and holds builds."]
    assert "it says nothing but a secret" in dreamd.file("DREAMS.md")
    assert "dream ended" in logs
    assert "mirror" not in logs
    for place in (dreamd.run("export").stdout, str(endpoint.requests), dreamd.file("DREAMS.md"), logs):
        assert "Kettle" not in place


def test_the_default_scope_is_the_project_of_the_working_directory(dreamd, tmp_path, monkeypatch):
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/src").mkdir()
    message = {"content": "Remember that orders ship on Mondays."}
    dreamd.dream({"type": "user", "sessionId": "s", "uuid": "u", "cwd": str(tmp_path / "shop"), "message": message})
    assert "me/shop" in dreamd.run("list").stderr
    monkeypatch.chdir(tmp_path / "shop/src")
    assert dreamd.texts() == ["orders ship on Mondays."]


def test_dreamds_own_output_is_never_evidence(dreamd):
    dreamd.dream(said("03-02", "Remember that I row on Sundays."))
    before = dreamd.memory("row")
    (dreamd.home / "memory/me/export.jsonl").write_text(dreamd.run("export").stdout)
    echo = dreamd.transcript(said("03-09", dreamd.run("context").stdout + "What is 2 + 2?"))
    assert [run["outcome"] for run in dreamd.json("dream", dreamd.home, echo)] == ["quiet"]
    assert dreamd.memory("row") == before
