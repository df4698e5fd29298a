"""Tests `edit` and `refresh` together."""

import contextlib
import shutil
import textwrap

import pytest

from tfpatch import installed, series
from tfpatch.conftest import CORE, PAINT, SERIES, TOY, git, make_wheel, write
from tfpatch.wheels import download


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


@pytest.mark.slow
def test_round_trip_of_the_real_series(tfpatch, here):
    real = series.load()
    if not installed.versions(real):
        pytest.skip("needs TensorFlow's files")
    copy = here / "real"
    for name in ("tensorflow", "keras", "tf_keras", "docs", "examples"):
        shutil.copytree(real.root / name, copy / name)
    for file in [real.root / "series.toml", *real.root.glob("*.md")]:
        shutil.copy(file, copy)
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
    tfpatch("edit", source)
    assert git(edit, "show", "stash^3:notes.txt") == "mine"
    amend(edit, "hello", "howdy")
    assert "not saved" in tfpatch("edit", source, status=2)
    tfpatch("refresh")
    tfpatch("edit", source)
    assert "howdy" in (edit / "toy/core.py").read_text()


def test_edit_keeps_a_folder_that_is_not_its_own(tfpatch, here):
    write(here, {"edit/thesis.tex": "mine"})
    assert "not a folder that `tfpatch edit` made" in tfpatch("edit", make_wheel(here), status=2)
    assert (here / "edit/thesis.tex").read_text() == "mine"


def test_work_outlives_a_revert_of_the_clone(tfpatch, edit, root, here):
    before = contents(root)
    amend(edit, "hello", "howdy")
    for _ in range(2):
        assert tfpatch("refresh") == "Wrote toy/greeting.patch\n"
        write(root, before)
    mine = git(edit, "rev-parse", "HEAD")[:7]
    assert f"stay on the branch earlier-{mine}" in tfpatch("edit", make_wheel(here))
    assert "hello" in (edit / "toy/core.py").read_text()
    assert "howdy" in git(edit, "show", f"earlier-{mine}:toy/core.py")


def test_undoing_a_saved_change_is_saved_too(tfpatch, edit, root):
    for old, new in (("hello", "howdy"), ("howdy", "hello")):
        amend(edit, old, new)
        assert tfpatch("refresh") == "Wrote toy/greeting.patch\n"
        assert new in (root / "toy/greeting.patch").read_text()


def test_edit_keeps_a_file_saved_during_the_download(tfpatch, edit, here, monkeypatch):
    @contextlib.contextmanager
    def slow_download(*_):
        write(edit, {"toy/core.py": "mine"})
        yield [make_wheel(here)]

    monkeypatch.setattr(download, "wheels", slow_download)
    assert "not saved" in tfpatch("edit", "tensorflow", status=2)
    assert (edit / "toy/core.py").read_text() == "mine"


def test_edit_keeps_ignored_files(tfpatch, edit, here, monkeypatch):
    write(here, {"ignore": "*.txt\nmore.py\n"})
    git(here, "config", "--file=settings", "core.excludesFile", here / "ignore")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(here / "settings"))
    write(edit, {"notes.txt": "mine", "toy/more.py": "mine"})
    source = make_wheel(here, files=TOY | {"toy/more.py": b"theirs"})
    tfpatch("edit", source)
    assert "toy/more.py" in tfpatch("edit", source, "--add=toy/more.py", status=2)
    assert (edit / "notes.txt").read_text() == (edit / "toy/more.py").read_text() == "mine"


@pytest.mark.parametrize("name", [".", "../link"])
def test_the_folder_itself_stays(tfpatch, here, monkeypatch, name):
    source, folder = make_wheel(here), here / "folder"
    folder.mkdir()
    (here / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    before = folder.stat()
    for _ in range(2):
        tfpatch("edit", source, "--dir", name)
        assert "hello" in (folder / "toy/core.py").read_text()
    assert (folder.stat().st_mode, folder.stat().st_ino) == (before.st_mode, before.st_ino)
    assert (here / "link").is_symlink()


@pytest.mark.parametrize("path", ["toy/helper.py", "toy/core.py"])
def test_files_as_editors_save_them(tfpatch, edit, path):
    def save(data):
        write(edit, {path: data})
        git(edit, "commit", "-qa", "--amend", "--no-edit")

    text = (edit / path).read_bytes()
    save(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip())
    for _ in range(2):
        assert tfpatch("refresh") == "Nothing has changed.\n"
    save(b"#\n# caf\xe9\n" + text)
    assert f"{path} is not UTF-8 text, at line 2" in tfpatch("refresh", status=2)


POT = 'COLOUR = "red"\n# One.\n# Two.\n# Three.\nSIZE = 1\n# End.\n'
PAINT_HEADER = "--- a/paint/pot.py\n+++ b/paint/pot.py\n"
COLOUR_HUNK = '@@ -1,2 +1,2 @@ colour\n-COLOUR = "{}"\n+COLOUR = "blue"\n # One.\n'
SIZE_HUNK = "@@ -4,3 +4,3 @@\n # Three.\n-SIZE = 1\n+SIZE = 2\n # End.\n"


@pytest.fixture
def keras(root, here):
    """Makes a release for a patch of two hunks, the first of which differs before 3.5."""
    files = {
        "series.toml": SERIES + 'variant."<3.5" = "paint/pink.patch"\n',
        "paint/colour.patch": f"Be blue\n\n{PAINT_HEADER}{COLOUR_HUNK.format('red')}{SIZE_HUNK}",
        "paint/pink.patch": f"It was pink.\n\n{PAINT_HEADER}{COLOUR_HUNK.format('pink')}",
    }
    write(root, files)
    return lambda version, *swap: make_wheel(
        here, "keras", version, {"paint/pot.py": (POT.replace(*swap) if swap else POT).encode()}
    )


@pytest.mark.parametrize(
    ("version", "colour", "old", "new", "file"),
    [
        ("3.9.0", "red", '"blue"', '"navy"', "paint/colour.patch"),
        ("3.0.0", "pink", '"blue"', '"navy"', "paint/pink.patch"),
        ("3.0.0", "pink", "SIZE = 2", "SIZE = 3", "paint/colour.patch"),
    ],
)
def test_a_hunk_goes_back_to_its_file(tfpatch, keras, root, here, version, colour, old, new, file):
    tfpatch("edit", keras(version, "red", colour))
    before = (root / file).read_text()
    amend(here / "edit", old, new, "paint/pot.py")
    assert tfpatch("refresh") == f"Wrote {file}\n"
    narrowed = before.replace("-4,3 +4,3 @@\n # Three.", "-5,2 +5,2 @@")
    assert (root / file).read_text() == (narrowed if "SIZE" in old else before).replace(old, new)


def test_a_variant_that_loses_its_hunk_drops_the_label(tfpatch, keras, root, here):
    tfpatch("edit", keras("3.0.0", "red", "pink"))
    amend(here / "edit", "blue", "pink", "paint/pot.py")
    assert tfpatch("refresh") == "Wrote paint/pink.patch\n"
    assert (root / "paint/pink.patch").read_text().strip() == "It was pink.\nDrops: colour"
    assert tfpatch("refresh") == "Nothing has changed.\n"


def test_an_edit_of_reindented_hunks_is_refused(tfpatch, keras, root, here):
    write(root, {"paint/pink.patch": "Only the indentation differs.\nIndent: 2\n"})
    before = (root / "paint/colour.patch").read_text()
    tfpatch("edit", keras("3.0.0"))
    assert tfpatch("refresh") == "Nothing has changed.\n"
    amend(here / "edit", "blue", "navy", "paint/pot.py")
    assert "paint/pink.patch reindents colour for keras 3.0.0" in tfpatch("refresh", status=2)
    assert (root / "paint/colour.patch").read_text() == before


def test_one_edit_across_hunks_that_vary_apart(tfpatch, keras, here):
    tfpatch("edit", keras("3.9.0"))
    amend(here / "edit", "# One.\n# Two.\n# Three.\n", "", "paint/pot.py")
    assert "joins hunks that vary apart" in tfpatch("refresh", status=2)


def test_a_new_patch_file_makes_a_variant_of_one_hunk(tfpatch, keras, root, here):
    release, edit = keras("3.17.0", "SIZE = 1", "SIZE = 1.0"), here / "edit"
    tfpatch("edit", release, status=1)
    git(edit, "rm", "-q", "paint/pot.py.colour.rej")
    amend(edit, "1.0", "2.0", "paint/pot.py")
    git(edit, "commit", "-q", "--amend", "-m", "Be blue\n\nPatch-File: paint/float.patch")
    assert "as the last `variant` of colour" in tfpatch("refresh")
    hunk = "@@ -5,2 +5,2 @@ pot1\n-SIZE = 1.0\n+SIZE = 2.0\n # End.\n"
    assert (root / "paint/float.patch").read_text().endswith(PAINT_HEADER + hunk)
    with (root / "series.toml").open("a") as file:
        file.write('variant.">=3.17" = "paint/float.patch"\n')
    assert tfpatch("refresh") == "Nothing has changed.\n"
    for source, size in ((release, "2.0"), (keras("3.9.0"), "2")):
        tfpatch("edit", source)
        patched = POT.replace("red", "blue").replace("1", size)
        assert (edit / "paint/pot.py").read_text() == patched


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


def test_a_message_that_quotes_a_diff(tfpatch, edit, root, here):
    quote = "--- a/toy/core.py\n+++ b/toy/core.py\n@@ -1 +1 @@\n-x\n+y\n"
    message = "Greet warmly\n\n{}\nPatch-File: toy/greeting.patch"
    before = contents(root)
    git(edit, "commit", "-q", "--amend", "-m", message.format(quote))
    assert "quotes a diff" in tfpatch("refresh", status=2)
    assert contents(root) == before
    git(edit, "commit", "-q", "--amend", "-m", message.format(textwrap.indent(quote, "  ")))
    tfpatch("refresh")
    assert "greeting" in tfpatch("wheel", make_wheel(here))
