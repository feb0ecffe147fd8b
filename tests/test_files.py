"""Writing files whole, also while another program edits them."""

import itertools
import os
import time
from pathlib import Path

import pytest

from dreamd.files import atomic_write, read_if_there, replace_if_unchanged, rewrite


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "notes/CLAUDE.md").parent.mkdir()
    path.write_bytes(b"Mine\n")
    return path


def signed(content):
    return content.replace(b"Ours\n", b"") + b"Ours\n"


def append_before(monkeypatch, owner, moment, path, lines):
    """Another program appends the next of its lines just before each call."""
    original, lines = getattr(owner, moment), iter(lines)

    def append_first(*args, **options):
        if line := next(lines, None):
            with path.open("ab") as file:
                file.write(line)
        return original(*args, **options)

    monkeypatch.setattr(owner, moment, append_first)


def test_a_file_appears_whole_and_private_or_not_at_all(path):
    with pytest.raises(KeyError), atomic_write(path) as file:
        file.write(b"Half")
        raise KeyError
    assert path.read_bytes() == b"Mine\n" and list(path.parent.iterdir()) == [path]
    with atomic_write(path) as file:
        file.write(b"Whole")
    assert path.read_bytes() == b"Whole" and path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("owner", "moment"), [(os, "fsync"), (Path, "replace")])
def test_concurrent_edits_are_not_lost(path, monkeypatch, owner, moment):
    append_before(monkeypatch, owner, moment, path, [b"One\n", b"Two\n", b"Three\n"])
    rewrite(path, signed)
    assert path.read_bytes() == b"Mine\nOne\nTwo\nThree\nOurs\n"


def test_giving_up_on_a_busy_file_loses_no_line(path, monkeypatch):
    numbers = itertools.count()
    append_before(monkeypatch, Path, "replace", path, (b"%d\n" % number for number in numbers))
    with pytest.raises(OSError, match="keeps changing"):
        rewrite(path, signed)
    assert [int(word) for word in path.read_bytes().split() if word.isdigit()] == list(range(next(numbers)))


@pytest.mark.parametrize(("moment", "content"), [("replace", b"Ours\n"), ("unlink", None)])
def test_a_file_that_is_edited_at_the_last_moment_is_put_back(path, monkeypatch, moment, content):
    append_before(monkeypatch, Path, moment, path, [b"Late\n"])
    assert not replace_if_unchanged(path, b"Mine\n", content)
    assert path.read_bytes() == b"Mine\nLate\n"
    assert replace_if_unchanged(path, b"Mine\nLate\n", content)
    assert read_if_there(path) == content


def test_an_editor_that_has_emptied_the_file_is_given_time_to_save(path, monkeypatch):
    with path.open("r+b", buffering=0) as editor:
        steps = [editor.truncate, lambda: editor.write(b"Saved\n")]
        monkeypatch.setattr(time, "sleep", lambda _: steps and steps.pop(0)())
        assert not replace_if_unchanged(path, b"Mine\n", b"Ours\n")
    assert path.read_bytes() == b"Saved\n"


def test_a_full_disk_or_a_read_only_mode_leaves_the_file_whole(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    for mode, cause in ((0o644, "No space"), (0o444, "read-only")):
        path.chmod(mode)
        with pytest.raises(OSError, match=cause):
            rewrite(path, signed)
    assert path.read_bytes() == b"Mine\n" and list(path.parent.iterdir()) == [path]
