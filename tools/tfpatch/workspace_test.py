"""Tests `edit` and `refresh` together."""

import shutil

import pytest

from tfpatch import installed, series
from tfpatch.conftest import CORE, PAINT, SERIES, TOY, git, make_wheel, write


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def edit(tfpatch, here):
    git(here, "init", "-q")  # The workspace lies inside another repository.
    tfpatch("edit", make_wheel(here))
    return here / "edit"


def amend(edit, old, new, path="toy/core.py"):
    (edit / path).write_text((edit / path).read_text().replace(old, new))
    git(edit, "commit", "-qa", "--amend", "--no-edit")


def test_one_commit_per_patch_and_a_round_trip_changes_nothing(tfpatch, edit, root):
    log = git(edit, "log", "--format=%s").splitlines()
    assert log == ["Greet warmly", "Give the right answer", "Official tensorflow 2.20.0"]
    before = contents(root)
    git(edit, "rebase", "-q", "--force-rebase", "official")
    assert tfpatch("refresh") == "Nothing has changed.\n"
    assert contents(root) == before


def test_round_trip_of_the_real_series(tfpatch, here):
    real = series.load()
    if not installed.versions(real):
        pytest.skip("needs TensorFlow's files")
    copy = here / "real"
    for name in ("tensorflow", "keras", "tf_keras"):
        shutil.copytree(real.root / name, copy / name)
    shutil.copy(real.root / "series.toml", copy)
    before = contents(copy)
    tfpatch("edit", series=copy)
    assert tfpatch("refresh", series=copy) == "Nothing has changed.\n"
    assert contents(copy) == before


def test_amended_commit_is_written_back(tfpatch, edit, root, here):
    amend(edit, "hello", "howdy")
    assert tfpatch("refresh") == "Wrote toy/greeting.patch\n"
    text = (root / "toy/greeting.patch").read_text()
    assert text.startswith("Greet warmly\n\n# of greetings: one.\n\n--- a/toy/core.py")
    shutil.rmtree(edit)
    tfpatch("edit", make_wheel(here))
    assert "howdy" in (edit / "toy/core.py").read_text()


def test_new_fix_in_a_further_file(tfpatch, here, root):
    tfpatch("edit", make_wheel(here, files=TOY | {"toy/more.py": b"a\nb\n"}), "--add=toy/more.py")
    edit = write(here / "edit", {"toy/more.py": "A\nb\n", "toy/new.py": "NEW = 1\n"})
    git(edit, "add", ".")
    git(edit, "commit", "-qm", "Shout")
    assert "needs one line 'Patch-File:" in tfpatch("refresh", status=2)
    git(edit, "commit", "-q", "--amend", "-m", "Shout\n\nPatch-File: toy/shout.patch")
    printed = tfpatch("refresh")
    assert "Add toy/shout.patch to series.toml" in printed and "Add toy/new.py" in printed
    assert (root / "toy/shout.patch").read_text().endswith("@@\n-a\n+A\n b\n")
    assert (root / "toy/new.py").read_text() == "NEW = 1\n"


def test_edit_on_a_release_with_a_moved_file(tfpatch, here, root):
    tfpatch("edit", make_wheel(here, version="2.13.0", files={"toy/old_core.py": CORE}))
    amend(here / "edit", "hello", "howdy", "toy/old_core.py")
    tfpatch("refresh")
    assert "--- a/toy/core.py" in (root / "toy/greeting.patch").read_text()


def test_mending_a_hunk_for_a_new_release(tfpatch, here):
    files = {"paint/pot.py": PAINT["paint/pot.py"].replace(b"red", b"pink")}
    release = make_wheel(here, "keras", "3.17.0", files)
    assert "pot.py.colour.rej" in tfpatch("edit", release, status=1)
    assert "apply it by hand" in tfpatch("refresh", status=2)
    git(here / "edit", "rm", "-q", "paint/pot.py.colour.rej")
    amend(here / "edit", "pink", "blue", "paint/pot.py")
    tfpatch("refresh")
    assert "colour" in tfpatch("wheel", release)


def test_edit_keeps_unsaved_work(tfpatch, edit, here):
    source = make_wheel(here)
    write(edit, {"notes.txt": "mine"})
    assert "not saved" in tfpatch("edit", source, status=2)
    assert "not committed: notes.txt" in tfpatch("refresh", status=2)
    git(edit, "stash", "-u")
    assert "not saved" in tfpatch("edit", source, status=2)
    git(edit, "stash", "drop")
    amend(edit, "hello", "howdy")
    assert "not saved" in tfpatch("edit", source, status=2)
    tfpatch("refresh")
    tfpatch("edit", source)
    assert "howdy" in (edit / "toy/core.py").read_text()


def test_edit_keeps_a_folder_that_is_not_its_own(tfpatch, here):
    write(here, {"edit/thesis.tex": "mine"})
    assert "not a folder that `tfpatch edit` made" in tfpatch("edit", make_wheel(here), status=2)
    assert (here / "edit/thesis.tex").read_text() == "mine"


def test_refresh_keeps_changes_made_in_the_series(tfpatch, edit, root):
    patch = root / "toy/greeting.patch"
    patch.write_text(patch.read_text().replace("hello", "salut"))
    write(root, {"toy/helper.py": "ANSWER = 43\n", "series.toml": SERIES + "# Mine.\n"})
    before = contents(root)
    for _ in range(2):
        tfpatch("refresh")
    amend(edit, "hello", "howdy")
    assert "changed both in the series and in" in tfpatch("refresh", status=2)
    assert contents(root) == before


def test_refresh_wants_fixups_squashed(tfpatch, edit):
    write(edit, {"toy/helper.py": "ANSWER = 43\n"})
    git(edit, "commit", "-qa", "--fixup=HEAD~")
    assert "--autosquash" in tfpatch("refresh", status=2)
    git(edit, "-c", "sequence.editor=true", "rebase", "-qi", "--autosquash", "official")
    assert tfpatch("refresh") == "Wrote toy/helper.py\n"


@pytest.mark.parametrize("command", [["edit"], ["refresh"], ["export", "."]])
def test_without_git(tfpatch, monkeypatch, command):
    monkeypatch.setenv("PATH", "")
    assert "needs git" in tfpatch(*command, status=2)
