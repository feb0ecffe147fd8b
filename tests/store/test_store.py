import json
from urllib.parse import quote

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from dreamd.recall import vectors
from dreamd.store.database import connection_options
from dreamd.store.migrate import HEAD, migrations_folder
from dreamd.store.tables import metadata
from harness import ROOT, Dreamd, said


def test_the_migrations_equal_the_tables(dreamd):
    assert ScriptDirectory(migrations_folder()).get_current_head() == HEAD
    with dreamd.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_server_can_run_pgvectors_index_code(dreamd):
    dreamd.sql("CREATE TABLE t (v vector(3)); CREATE INDEX ON t USING hnsw (v vector_cosine_ops)")
    dreamd.sql("INSERT INTO t VALUES ('[0,1,0]'), ('[1,1,0]'), ('[1,0,0]')")
    assert dreamd.sql("SELECT v::text FROM t ORDER BY v <=> '[1,0,0]'") == [("[1,0,0]",), ("[1,1,0]",), ("[0,1,0]",)]


def test_a_role_that_cannot_enable_pgvector_is_told_what_to_do(tmp_path, new_database):
    admin = Dreamd(tmp_path / "admin", new_database("template0"))
    admin.sql("CREATE ROLE plain LOGIN; GRANT ALL ON SCHEMA public TO plain")
    plain = Dreamd(tmp_path / "plain", admin.url.set(username="plain"))
    assert "As a superuser, run in database" in plain.run("list", exits=1).stderr
    admin.sql("CREATE EXTENSION vector")
    assert plain.json("list") == []


def test_a_server_that_is_down_is_named_without_its_password(without_database, tmp_path):
    without_database.configure(f'[database]\nurl = "postgres://me:hush-hush@/x?host={tmp_path}"')
    error = without_database.run("list", exits=1).stderr
    assert str(tmp_path) in error
    assert "hush" not in error


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_cannot_hold_unicode_is_refused(tmp_path, new_database, encoding):
    url = new_database(f"template0 ENCODING '{encoding}' LOCALE_PROVIDER libc LOCALE 'C'")
    assert f"encoding is {encoding}" in Dreamd(tmp_path / "home", url).run("list", exits=1).stderr


def test_a_url_may_name_several_hosts_and_any_password(dreamd, tmp_path, monkeypatch):
    hosts = ",".join(f"{quote(str(folder), safe='')}:5432" for folder in (tmp_path, dreamd.url.query["host"]))
    monkeypatch.setenv("DREAMD_DATABASE__URL", f"postgresql://dreamd:a/b%40@{hosts}/{dreamd.url.database}")
    assert dreamd.json("list") == []
    assert connection_options("postgres://me@work:a/b%40@h")["password"] == "a/b@"
    monkeypatch.setenv("DREAMD_DATABASE__URL", "postgresql:///x?hush=1")
    assert "hush" not in dreamd.run("list", exits=2).stderr


def test_a_newer_store_is_refused(dreamd):
    dreamd.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "upgrade dreamd" in dreamd.run("list", exits=1).stderr


def test_export_and_import_lose_nothing(dreamd, tmp_path, new_database):
    dreamd.run("dream", ROOT / "examples")
    found = dreamd.json("recall", "shipping")
    export = dreamd.run("export").stdout
    copy = Dreamd(tmp_path / "copy", new_database())
    copy.run("import", stdin="\ufeff" + export.replace("\n", "\r\n\r\n"))
    assert copy.run("export").stdout == export
    assert [copy.file(name) for name in ("MEMORY.md", "DREAMS.md")] == [
        dreamd.file("MEMORY.md"),
        dreamd.file("DREAMS.md"),
    ]
    assert copy.json("recall", "shipping") == found
    assert copy.dream(said("03-20", "Remember that I row."))[0]["id"] == 2
    assert "needs an empty store" in copy.run("import", stdin=export, exits=1).stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[:-1], "incomplete"),
        (lambda lines: [*lines[:3], "{", *lines[3:]], "line 4"),
        (lambda lines: [*lines[:3], json.dumps({"table": "pg_authid", "row": {}}), *lines[3:]], "names a table"),
        (lambda lines: lines[1:], "not the output of"),
    ],
)
def test_a_damaged_export_imports_nothing(dreamd, tmp_path, new_database, damage, cause):
    dreamd.dream(said("03-02", "Remember that I row."))
    copy = Dreamd(tmp_path / "copy", new_database())
    assert (
        cause in copy.run("import", stdin="\n".join(damage(dreamd.run("export").stdout.splitlines())), exits=1).stderr
    )
    assert copy.sql("SELECT count(*) FROM messages") == [(0,)]


@pytest.mark.parametrize("repeat", [1, 8])
def test_vectors_of_two_models_are_never_mixed(dreamd, endpoint, repeat):
    dreamd.dream(said("03-02", "Remember that I am allergic to penicillin."))
    endpoint.repeat = repeat  # 384 dimensions as before, or 3,072
    dreamd.configure(endpoint.config())
    assert "dreamd reembed" in dreamd.run("recall", "medicine", exits=2).stderr
    assert "dreamd reembed" in dreamd.dream(said("03-03", "Remember that I row."), exits=1)[0]["reason"]
    dreamd.run("reembed")
    dreamd.dream()
    assert dreamd.sql("SELECT DISTINCT vector_dims(embedding) FROM passages") == [(384 * repeat,)]
    assert "penicillin" in dreamd.json("recall", "medicine")[0]["text"]
    assert "I row." in dreamd.texts()


def test_reembed_resumes(dreamd, endpoint, monkeypatch):
    monkeypatch.setattr(vectors, "_BATCH", 4)
    dreamd.run("ingest", dreamd.transcript(*[said("03-02", f"note {number}") for number in range(10)]))
    dreamd.configure(endpoint.config())
    endpoint.fault = lambda texts: (401, {}) if "note 4" in texts else None
    dreamd.run("reembed", exits=1)
    endpoint.fault = lambda _: None
    assert dreamd.json("reembed")["embedded"] == 6


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {"error": {"message": "bad key"}}), "check embedding.api_key"),
        ((200, {"error": {"message": "overloaded"}}), "holds no vectors: overloaded"),
        ((400, {"error": "no such task"}), "400: no such task"),
        ((200, {"data": [{"embedding": [1.0]}]}), "1 vectors for 2 texts"),
        ((200, {"data": [{"embedding": [0.0]}] * 2}), "zero"),
    ],
)
def test_a_bad_endpoint_fails_loudly_and_the_evidence_waits(dreamd, endpoint, reply, cause):
    dreamd.configure(endpoint.config())
    endpoint.fault, kept = lambda _: reply, ["I keep bees.", "I row."]
    assert cause in dreamd.dream(*(said("03-02", f"Remember that {text}") for text in kept), exits=1)[0]["reason"]
    endpoint.fault = lambda _: None
    dreamd.dream()
    assert sorted(dreamd.texts()) == kept


def small_server(texts):
    if len(texts) > 4:
        return 413, {"error": f"batch size {len(texts)} > maximum allowed batch size 4"}
    return (413, {"error": "inputs must have less than 512 tokens"}) if max(map(len, texts)) > 300 else None


def test_doctor_names_each_limit_of_a_small_server_and_dreams_work_meanwhile(dreamd, endpoint):
    def finding(more):
        dreamd.configure(endpoint.config(more=more))
        return next(each for each in dreamd.json("doctor", exits=1) if each["check"] == "models")

    endpoint.fault = small_server
    found = finding("")
    assert ("embedding.batch_size" in found["remedy"], "allowed batch size 4" in found["detail"]) == (True, True)
    pasted = said("03-02", json.dumps({f"key{number}": number for number in range(200)}, separators=",:"))
    dreamd.dream(pasted, *(said("03-02", f"note {n}") for n in range(9)), said("03-02", "Remember that I row."))
    assert (dreamd.texts(), dreamd.sql("SELECT id FROM passages WHERE embedding IS NULL")) == (["I row."], [])
    assert "embedding.longest_characters" in finding("batch_size = 4")["remedy"]
    assert finding("batch_size = 4\nlongest_characters = 300")["level"] == "ok"
    endpoint.requests.clear()
    dreamd.dream(said("03-03", pasted["text"][1:]), *(said("03-03", f"line {n}") for n in range(9)))
    assert not any(small_server(texts) for _, texts in endpoint.requests)


@pytest.mark.parametrize("status", [400, 500])
def test_a_rejected_text_blocks_nothing_and_is_not_sent_again(dreamd, endpoint, status):
    dreamd.configure(endpoint.config())
    rejection = status, {"error": "cannot embed I milk goats."}, {"retry-after-ms": "1"}
    endpoint.fault = lambda texts: rejection if "milk goats" in str(texts) else None
    path = dreamd.transcript(said("03-02", "I milk goats."), said("03-02", "Remember that I keep bees."))
    logs = dreamd.run("dream", path).stderr
    assert ("cannot embed" in logs, "goats" in logs, "I keep bees." in dreamd.texts()) == (True, False, True)
    endpoint.requests.clear()
    dreamd.dream(said("03-03", "Remember that I row."))
    assert "goats" not in str(endpoint.requests)
    assert "I milk goats." in [each["text"] for each in dreamd.json("recall", "milk goats")]
    assert "goats" not in str(dreamd.json("recall", "honey"))


def test_a_text_is_not_given_up_when_the_server_only_stumbled(dreamd, endpoint):
    dreamd.configure(endpoint.config())
    endpoint.fault = lambda _: (200, {"error": "overloaded"}) if len(endpoint.requests) == 1 else None
    dreamd.run("ingest", dreamd.transcript(said("03-02", "I keep bees.")))
    assert "bees" in dreamd.json("recall", "honey")[0]["text"]


def test_questions_and_texts_get_their_own_prefix_and_a_new_one_needs_new_vectors(dreamd, endpoint):
    dreamd.configure(endpoint.config())
    dreamd.run("ingest", dreamd.transcript(said("03-02", "I keep bees.")))
    dreamd.configure(endpoint.config(more='query_prefix = "query: "\ndocument_prefix = "passage: "'))
    assert "dreamd reembed" in dreamd.run("recall", "honey", exits=2).stderr
    dreamd.run("reembed")
    dreamd.run("recall", "honey")
    assert [texts for _, texts in endpoint.requests[-2:]] == [["passage: I keep bees."], ["query: honey"]]


def test_an_export_of_the_first_format_opens_whole_and_its_dreams_can_be_undone(dreamd):
    dreamd.run("import", ROOT / "tests/fixtures/export-0001.jsonl")
    assert (sorted(dreamd.texts()), dreamd.dream()[0]["audit"]) == (["I row.", "The port is 7020."], [])
    assert "7020" in dreamd.json("recall", "port")[0]["text"]
    dreamd.run("undo", 2)
    assert (sorted(dreamd.texts()), len(dreamd.memory("row")["sources"])) == (["I row.", "The port is 7010."], 1)


def test_an_export_of_the_second_format_opens_whole_and_its_acts_can_be_undone(dreamd):
    dreamd.run("import", ROOT / "tests/fixtures/export-0002.jsonl")
    assert (dreamd.texts(), dreamd.dream()[0]["audit"]) == (["The port is 7020."], [])
    dreamd.run("inbox", "apply", 1)
    for run in (3, 2):
        dreamd.run("undo", run)
    assert sorted(dreamd.texts()) == ["Deploys go out on Tuesdays.", "I row.", "The port is 7010."]


def test_an_export_of_the_third_format_opens_whole_and_its_waiting_claims_are_read_again(dreamd, model):
    dreamd.run("import", ROOT / "tests/fixtures/export-0003.jsonl")
    assert dreamd.texts() == ["We deploy with Nomad.", "The port is 7020."]
    assert dreamd.dream()[0]["audit"] == []
    assert list(model.shown.turns.values()) == ["Remember that I sing.", "I keep bees."]
    dreamd.run("undo", 2)
    assert sorted(dreamd.texts()) == ["I keep bees.", "I sing.", "The port is 7010.", "We deploy with Nomad."]


def test_an_export_of_the_fourth_format_opens_whole_and_its_acts_can_be_undone(dreamd):
    dreamd.run("import", ROOT / "tests/fixtures/export-0004.jsonl")
    assert sorted(dreamd.texts()) == ["I row.", "The port is 7020."]
    assert dreamd.dream()[0]["audit"] == []
    assert "parseInvoice" in dreamd.json("recall", "invoice")[0]["text"]
    dreamd.run("undo", 2)
    assert sorted(dreamd.texts()) == ["I row.", "The port is 7010."]


def test_secrets_that_an_older_version_stored_are_redacted_on_upgrade(dreamd, tmp_path):
    old = (ROOT / "tests/fixtures/export-0003.jsonl").read_text(encoding="utf-8")
    (tmp_path / "old.jsonl").write_text(old.replace("with Nomad", "with Nomad <private>at Quill's</private>"))
    dreamd.run("import", tmp_path / "old.jsonl")
    assert (dreamd.dream()[0]["audit"], "Quill" in dreamd.run("export").stdout) == ([], False)
    assert "Nomad" in dreamd.json("recall", "how do we deploy?")[0]["text"]


def test_words_that_an_older_version_split_at_vowel_signs_are_indexed_again(dreamd, tmp_path):
    old = (ROOT / "tests/fixtures/export-0003.jsonl").read_text(encoding="utf-8")
    (tmp_path / "old.jsonl").write_text(old.replace("with Nomad", "with Nomad किताब"), encoding="utf-8")
    dreamd.run("import", tmp_path / "old.jsonl")
    indexed = dreamd.sql("SELECT terms FROM passages WHERE text LIKE '%Nomad%'")
    assert indexed and all("किताब" in terms for (terms,) in indexed)
