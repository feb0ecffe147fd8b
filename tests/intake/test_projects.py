"""Which project a directory belongs to, and which are left out."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dreamd.api import connect
from dreamd.checkouts import remote_key
from dreamd.intake.projects import Projects
from dreamd.text.clean import slug_of
from harness import ROOT, write_lines

ATLAS = "https://forge.invalid/ida/atlas.git"


def git(*args):
    identity = ["-c", "user.name=Ida", "-c", "user.email=ida@example.invalid"]
    subprocess.run(["git", *identity, *map(str, args)], check=True, capture_output=True)


def repository(name, remote=None):
    git("init", name)
    if remote:
        git("-C", name, "remote", "add", "origin", remote)
    return Path(name).absolute()


def worktree(main, name):
    git("-C", main, "commit", "--allow-empty", "-m", "start")
    git("-C", main, "worktree", "add", "--detach", Path(name).absolute())
    return Path(name).absolute()


def claude(name, *directories):
    """A session with a prompt in each directory, whose texts are the name and a number."""
    turns = [
        {"type": "user", "sessionId": name, "uuid": f"{name}{at}", "cwd": str(Path(directory).absolute())}
        | {"message": {"content": f"{name}{at}"}}
        for at, directory in enumerate(directories)
    ]
    return write_lines(Path(f"in/{name}.jsonl"), turns)


def codex(name, directory, remote):
    header = {"id": name, "cwd": str(directory), "git": {"repository_url": remote}}
    rows = [("session_meta", header), ("event_msg", {"type": "user_message", "message": f"{name}0"})]
    return write_lines(Path(f"in/{name}.jsonl"), [{"type": kind, "payload": payload} for kind, payload in rows])


def note(name, directory):
    path = Path("in", slug_of(str(directory)), "memory/a.md")
    path.parent.mkdir(parents=True)
    path.write_text(name)


def read(dreamd):
    return {message["text"]: message["scope"] for message in dreamd.json("read", "in")}


def ingested(dreamd):
    dreamd.run("ingest", "in")
    return dreamd.sql("SELECT text, scope FROM messages ORDER BY text")


def exclude(dreamd, *patterns, more=""):
    dreamd.configure(f'[[source]]\npath = "../in"\nexclude = {json.dumps(list(map(str, patterns)))}\n{more}')


@pytest.fixture
def scope_in(store, monkeypatch):
    def scope(directory):
        with monkeypatch.context() as patch:
            patch.chdir(directory)
            return Projects([], store).working_scope(str(Path.cwd()))

    return scope


def test_every_spelling_of_a_remote_is_one_and_shows_no_credentials():
    same = [
        "git@forge.invalid:ida/atlas.git",
        "ssh://git@forge.invalid:2222/Ida/Atlas",
        "https://ida:Kettle/4@2@forge.invalid/ida/atlas.git/",
        "https://forge.invalid/ida/atlas?token=Kettle",
    ]
    assert set(map(remote_key, same)) == {remote_key(ATLAS)}
    others = ["https://forge.invalid/bo/atlas", "https://other.invalid/ida/atlas", ATLAS]
    assert len(set(map(remote_key, others))) == 3
    assert [remote_key(each) for each in (None, "", "https://ida:Kettle@forge.invalid", "a/\0")] == [""] * 4


def test_a_repository_keeps_its_scope_when_cloned_moved_or_linked(dreamd, scope_in):
    assert scope_in(repository("a/atlas", "https://ida:Kettle-42@forge.invalid/ida/atlas")) == "me/atlas"
    assert scope_in(repository("b/atlas", "https://forge.invalid/bo/atlas")) == "me/atlas-2"
    assert scope_in(repository("c/atlas")) == "me/atlas-3"
    shutil.rmtree("a")
    assert scope_in(repository("again", "git@forge.invalid:ida/atlas.git")) == "me/atlas"
    Path("c/atlas").rename("renamed")
    assert scope_in("renamed") == "me/atlas-3"
    git("clone", "renamed", "local")
    assert scope_in("local") == "me/atlas-3"
    shutil.copytree("renamed", "disk/copy")
    shutil.rmtree("renamed")
    Path("renamed").symlink_to("disk/copy")
    assert scope_in("renamed") == "me/atlas-3"
    assert scope_in(repository("d/atlas")) == "me/atlas-4"
    assert "kettle" not in dreamd.run("export").stdout.lower()


def test_a_new_remote_keeps_the_scope_and_frees_the_template(scope_in):
    assert scope_in(repository("first", ATLAS)) == "me/first"
    git("-C", "first", "remote", "set-url", "origin", "https://forge.invalid/ida/first")
    assert scope_in("first") == "me/first"
    assert scope_in(repository("second", ATLAS)) == "me/second"


def test_another_repository_in_the_same_place_gets_none_of_the_first(dreamd, scope_in):
    first = claude("a", repository("work", ATLAS))
    assert ingested(dreamd) == [("a0", "me/work")]
    shutil.rmtree("work")
    claude("b", repository("work", "https://forge.invalid/bo/ledger"))
    codex("c", Path("work").absolute(), ATLAS)
    first.touch()
    assert ingested(dreamd) == [("a0", "me/work"), ("b0", "me/work-2"), ("c0", "me/work")]
    assert scope_in(repository("elsewhere", ATLAS)) == "me/work"


def test_a_command_takes_a_new_repository_for_a_project_and_a_plain_folder_for_none(dreamd, scope_in, monkeypatch):
    repository("user", "https://forge.invalid/ida/dotfiles")
    Path("user/plain").mkdir()
    assert scope_in("user/plain") == "me"
    odd = Path(os.fsdecode(b"caf\xe9/.git"))
    odd.mkdir(parents=True)
    assert scope_in(odd.parent) == "me/caf"
    other = repository("b/atlas")
    monkeypatch.chdir(repository("a/atlas"))
    dreamd.run("remember", "Tiles are 512 pixels wide.")
    with connect(dreamd.home) as client:
        assert [memory.scope for memory in client.memories()] == ["me/atlas"]
    dreamd.run("rename", "me/atlas", "me/maps")
    monkeypatch.chdir(other)
    assert dreamd.texts() == []


def test_namesakes_first_seen_at_once_stay_apart(store):
    places = [str(repository(f"{number}/atlas")) for number in range(4)]
    loaded = [Projects([], store) for _ in places]
    with ThreadPoolExecutor(len(places)) as pool:
        assert len(set(pool.map(Projects.assign, loaded, places))) == len(places)


def test_a_store_of_an_earlier_format_keeps_its_scopes(dreamd, scope_in):
    first, second = repository("a/atlas", ATLAS), repository("b/atlas", ATLAS)
    *lines, last = (ROOT / "tests/fixtures/export-0003.jsonl").read_text().splitlines()
    for place, scope in ((first, "me/atlas"), (second, "me/atlas-2")):
        row = {"person": "me", "directory": str(place), "scope": scope}
        lines.append(json.dumps({"table": "projects", "row": row}))
    Path("old.jsonl").write_text("\n".join([*lines, json.dumps({"rows": json.loads(last)["rows"] + 2})]))
    dreamd.run("import", "old.jsonl")
    assert [scope_in(each) for each in (repository("c", ATLAS), first, second)] == ["me/atlas"] * 2 + ["me/atlas-2"]


def test_a_removed_worktree_is_known_by_its_remote_or_by_gits_list(without_database):
    main = repository("atlas", ATLAS)
    codex("a", "/gone/trees/fix", "git@forge.invalid:ida/atlas.git")
    claude("b", main)
    claude("c", worktree(main, "deleted") / "src")
    shutil.rmtree("deleted")
    assert read(without_database) == dict.fromkeys(["a0", "b0", "c0"], "me/atlas")


def test_unseen_repositories_in_one_folder_stay_apart_unless_one_was_renamed(without_database):
    repository("user", "https://forge.invalid/ida/dotfiles")
    codex("a", "/gone/app", "https://forge.invalid/ida/mill")
    codex("b", "/gone/app", "https://forge.invalid/ida/ledger")
    codex("c", "/gone/atlas", ATLAS)
    codex("d", "/gone/atlas", "https://forge.invalid/guild/maps")
    codex("e", Path("user/taxes").absolute(), "https://forge.invalid/ida/dotfiles")
    assert list(read(without_database).values()) == ["me/mill", "me/ledger", "me/atlas", "me/atlas", "me/taxes"]


def test_a_plain_subfolder_sees_its_parent_and_not_its_sibling(without_database):
    for name, folder in {"a": "book", "b": "book/maps", "c": "book/index", "d": repository("book/tool")}.items():
        claude(name, folder)
    assert list(read(without_database).values()) == ["me/book", "me/book/maps", "me/book/index", "me/tool"]


def test_a_session_follows_a_move_to_another_repository_and_no_detour(without_database):
    atlas, mill = repository("atlas"), repository("mill")
    claude("a", atlas, repository("atlas/vendor/lib"), "/tmp", "/gone/scratch", mill / "src", atlas)
    claude("b", "user", mill)
    claude("c", "book", "book/maps")
    scopes = [scope.removeprefix("me/") for scope in read(without_database).values()]
    assert scopes == ["atlas"] * 4 + ["mill", "atlas", "me", "mill", "book", "book"]


def test_a_directory_named_by_a_slug_or_a_hash_is_found(without_database):
    atlas = repository("my.src/old atlas")
    note("note", atlas)
    claude("a", atlas / "web")
    for name, place in {"known": atlas, "unknown": "/gone/mill"}.items():
        header = {"sessionId": name, "projectHash": hashlib.sha256(str(place).encode()).hexdigest()}
        write_lines(Path(f"in/{name}.jsonl"), [header, {"id": "1", "type": "user", "content": name}])
    claude("z", "/gone/mill")
    found = read(without_database)
    assert {found[text] for text in ("note", "a0", "known")} == {"me/old-atlas"}
    assert found["unknown"] == found["z0"] != "me"


def test_the_hook_knows_a_new_worktree_without_the_database_and_tells_the_next_reading(without_database, monkeypatch):
    dreamd, main, scratch = without_database, repository("atlas"), Path.cwd()
    program = "import sys, dreamd.cli as c; c.dreamd(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    with connect(dreamd.home):  # keeps the embedded server up between the commands
        monkeypatch.chdir(main)
        dreamd.run("remember", "Tiles are 512 pixels wide.")
        slow = dreamd.json("context")["text"]
        monkeypatch.chdir(scratch)
        tree = worktree(main, "fix")
        argv = [sys.executable, "-c", program, "--home", dreamd.home, "context"]
        *lines, modules = subprocess.check_output(argv, cwd=tree, text=True).splitlines()
        assert "\n".join(lines) == slow and "512" in slow
        assert not {"pydantic", "sqlalchemy"} & set(modules.split())
        git("-C", main, "worktree", "remove", tree)
        dreamd.run("ingest", claude("a", tree))
        assert {run["scope"] for run in dreamd.json("dream")} == {"me/atlas"}


@pytest.mark.parametrize(
    "pattern",
    ["~/clients/*", "$CLIENTS/n?rd", "${CLIENTS}/[mn]*", "~/**/nord", "*ord", "~/linked/*", "~/clients/nord/"],
)
def test_an_exclusion_takes_patterns_and_variables(without_database, monkeypatch, pattern):
    monkeypatch.setenv("CLIENTS", str(Path("user/clients").absolute()))
    Path("user/clients").mkdir(parents=True)
    Path("user/linked").symlink_to("clients")
    claude("a", "user/clients/nord/src")
    claude("b", "user/clientele/nordic")
    assert list(read(without_database)) == ["a0", "b0"]
    exclude(without_database, pattern)
    assert list(read(without_database)) == ["b0"]


def test_an_exclusion_with_an_unset_variable_is_refused(without_database, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    for pattern, words in {"$NONESUCH/a": "NONESUCH", "$EMPTY/a": "EMPTY", "/a/5$": "write $$"}.items():
        exclude(without_database, pattern)
        assert words in without_database.run("ingest", exits=2).stderr
    exclude(without_database, "/a/5$$")
    assert without_database.settings.source[0].exclude == [Path("/a/5$")]


def test_an_exclusion_holds_wherever_the_repository_is_worked_on(without_database):
    nord, mono = repository("user/clients/eu/nord", ATLAS), repository("mono")
    codex("a", "/gone/trees/fix", ATLAS)
    claude("b", worktree(nord, "deleted"))
    shutil.rmtree("deleted")
    claude("c", clone := repository("clone", ATLAS))
    claude("d", mono, nord, mono)
    claude("e", nord, mono)
    claude("f", worktree(mono, "tree") / "payroll")
    note("note", Path("user/clients/gone").absolute())
    patterns = ("~/clients/*", mono / "payroll")
    exclude(without_database, *patterns)
    assert list(read(without_database)) == ["d0", "d2"]
    assert str(clone) in without_database.run("read", "in").stderr
    exclude(without_database, *patterns, more=f'[[project]]\npath = "{clone}"\nscope = "me/open"')
    assert list(read(without_database)) == ["c0", "d0", "d2"]


def test_a_worktree_stays_out_once_it_is_removed_until_the_exclusion_is_lifted(dreamd):
    nord = repository("user/clients/nord")
    claude("a", tree := worktree(nord, "fix"))
    exclude(dreamd, "~/clients/nord")
    assert ingested(dreamd) == []
    git("-C", nord, "worktree", "remove", tree)
    shutil.rmtree(nord)
    claude("b", worktree(repository("atlas"), "fix"))
    exclude(dreamd, "~/clients/*")
    assert ingested(dreamd) == []
    exclude(dreamd)
    assert len(ingested(dreamd)) == 2


def test_an_exclusion_that_matches_nothing_is_named(dreamd):
    Path("user/empty").mkdir(parents=True)
    claude("a", "/gone/nord")
    claude("drafts/b", "/gone/atlas")
    exclude(dreamd, "/gone/n*", "~/empty", "**/drafts", "~/cleints/*")
    for command in ("ingest", "dream"):
        (warning,) = [line for line in dreamd.run(command).stderr.splitlines() if "matches no" in line]
        assert "cleints/*" in warning
    (finding,) = [each for each in dreamd.json("doctor", exits=1) if "matches no" in each["detail"]]
    assert "cleints/*" in finding["detail"]
