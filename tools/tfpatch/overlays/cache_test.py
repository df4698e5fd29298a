"""Tests that root's copy of an overlay gives other users nothing but the right to read it."""

import os
import tempfile
from pathlib import Path

import pytest

from tfpatch.overlays import cache, memo
from tfpatch.overlays.overlay_hook import with_copy

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root makes a copy")

NOBODY = 65534


@pytest.fixture
def shared(public, monkeypatch):
    """The temporary folder. Root's cache lies in a home beside it, which is closed."""
    (public / "home").mkdir(0o700)
    monkeypatch.setenv("TFPATCH_CACHE", str(public / "home/tfpatch"))
    for name in ("tmp", "spare"):
        (public / name).mkdir()
        (public / name).chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(public / "tmp"))
    monkeypatch.setattr(cache, "_SHARED", public / "spare")
    return public / "tmp"


def stored():
    """The folders that go on PYTHONPATH."""
    return [*map(Path, with_copy(str(cache.store("name", {"a.py": b""}))))]


@pytest.mark.parametrize("mode, owner", [(0o777, 0), (0o775, 0), (0o755, NOBODY), (0o1777, NOBODY)])
@pytest.mark.parametrize("below", ["", "roots"])
def test_no_copy_where_another_user_could_replace_it(shared, monkeypatch, mode, owner, below):
    (shared / below).mkdir(0o755, exist_ok=True)
    monkeypatch.setattr(tempfile, "tempdir", str(shared / below))
    shared.chmod(mode)
    os.chown(shared, owner, NOBODY)
    assert stored()[1] == shared.with_name("spare") / "tfpatch-root/name"


def test_a_link_to_the_temporary_folder_stays_off_the_path(shared, monkeypatch):
    shared.with_name("link").symlink_to(shared)  # Its owner could turn it elsewhere.
    monkeypatch.setattr(tempfile, "tempdir", str(shared.with_name("link")))
    assert stored()[1] == shared / "tfpatch-root/name"


def test_a_link_that_appears_at_the_last_moment_is_not_followed(shared, monkeypatch):
    home, mkdir = shared.with_name("home"), Path.mkdir

    def overtaken(folder, *args, **kwargs):
        if folder.name == "tfpatch-root":
            folder.symlink_to(home)
        mkdir(folder, *args, **kwargs)

    monkeypatch.setattr(Path, "mkdir", overtaken)
    assert stored()[1].parent == shared
    assert home.stat().st_mode & 0o777 == 0o700 and os.listdir(home) == ["tfpatch"]


@pytest.mark.parametrize("home_mode, shared_mode", [(0o755, 0o1777), (0o700, 0o700)])
def test_an_earlier_copy_leaves_the_path(shared, capfd, home_mode, shared_mode):
    folder, copy = stored()
    os.chown(copy.parent, NOBODY, NOBODY)  # Anyone can take the name after a restart.
    shared.with_name("home").chmod(home_mode)
    for parent in (shared, shared.with_name("spare")):
        parent.chmod(shared_mode)
    assert stored() == [folder]
    assert ("would run stock code" in capfd.readouterr().err) == (home_mode == 0o700)


def test_activate_does_not_recall_a_copy_that_has_changed(shared):
    folder, copy = stored()
    memo.remember(None, folder, [], [])
    assert memo.recall(None) == folder
    (copy / "a.py").write_text("changed = True\n")
    assert memo.recall(None) is None
