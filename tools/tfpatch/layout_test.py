"""Tests groups, subpackages, and patches that are for forks only."""

import dataclasses
import json
import subprocess

import pytest

from tfpatch import series
from tfpatch.checkouts.export_test import repository, subjects
from tfpatch.conftest import SERIES, SERIES_FILES, SHOW, git, make_wheel, write

HEAD = SERIES[: SERIES.index("[[patch]]")]
GROUPED = f"""{HEAD}
[group.tensorflow.manners]
folder = "toy"
releases = ">=2.13"
limit = "there is no greeting before 2.13"

[[patch]]
name = "answer"
group = "tensorflow.manners"
releases = ""
modules = ["helper.py"]
tests = ["/toy/toy_test.py"]

[[patch]]
name = "greeting"
group = "tensorflow.manners"
tests = ["toy_test.py"]
upstream = ">=2.22"

[[patch]]
name = "colour"
package = "keras"
folder = "paint"
tests = ["../toy/toy_test.py"]
"""

SRC = "keras/src/"
POT = SRC + "initializers/random_initializers.py"
OFFICIAL = {
    "keras/__init__.py": "",
    SRC + "__init__.py": "",
    SRC + "initializers/__init__.py": "",
    SRC + "version.py": '__version__ = "3.16.0"\n',
    POT: "A = 1\n# One.\nB = 1\n# Two.\n",
}
DIFF = f"\n\n--- a/{POT}\n+++ b/{POT}\n@@ -1,2 +1,2 @@\n"
MOVED = {
    "series.toml": f"""{HEAD}
[group.keras.parts]
folder = "keras/src/parts"
support = ["shared_test_util.py"]

[[patch]]
name = "keras_a"
group = "keras.parts"
modules = ["one.py", "two.py"]
tests = ["a_test.py"]

[[patch]]
name = "keras_b"
group = "keras.parts"
tests = ["b_test.py"]
needs = ["keras_a"]
""",
    SRC + "parts/__init__.py": '"""The map."""\n',
    SRC + "parts/one.py": "ONE = 1\n",
    SRC + "parts/two.py": "_TWO = 2\nafter = 3\n",
    SRC + "parts/shared_test_util.py": "SHARED = 4\n",
    SRC + "parts/a_test.py": "# A.\n",
    SRC + "parts/b_test.py": "# B.\n",
    SRC + "parts/a.patch": f"Raise A{DIFF}-A = 1\n+from keras.src.parts.two import after as A\n"
    " # One.\n",
    SRC + "parts/b.patch": f"Raise B{DIFF}-B = 1\n+B = 2\n # Two.\n",
}
NEW = "from keras.src.initializers.random_initializers import A, B; print(A, B)"
PARTS = """
from keras.src import parts
from keras.src.parts import one, shared_test_util, two
print(one.ONE, two._TWO, two.after, shared_test_util.SHARED, parts.__doc__)
"""


def test_groups_give_the_same_patches(root):
    plain = series.load(root).patches
    grouped = series.load(write(root, {"series.toml": GROUPED})).patches
    assert [patch.group for patch in grouped] == ["manners", "manners", ""]
    assert [dataclasses.replace(patch, group="") for patch in grouped] == plain


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('= "keras.parts"', '= "parts"', "unknown group 'parts'; known: keras.parts"),
        ("needs =", 'package = "tensorflow"\nneeds =', "its group is for keras"),
        ("needs =", 'releases = "<4"\ndiff."<4" = "b.patch"\nneeds =', "keep one"),
        ('["a_test.py"]', '["../../../../a_test.py"]', "not a relative path"),
    ],
)
def test_malformed(tfpatch, root, old, new, message):
    write(root, MOVED | {"series.toml": MOVED["series.toml"].replace(old, new)})
    assert message in tfpatch("status", status=2)


def test_status_counts_a_group_and_names_what_stands_out(stock, root):
    write(root, {"series.toml": GROUPED})

    def status(*flags, more=()):
        return " ".join(stock.tfpatch("run", *flags, "--", *stock.command("status", *more)).split())

    assert "manners 2 applied keras 3.16.0 colour applied" in status()
    assert "manners 1 applied, 1 missing greeting missing keras" in status("--only=answer")
    assert "manners 2 applied answer applied greeting applied" in status(more=["--all"])
    package = json.loads(stock.tfpatch("status", "--json"))["packages"][0]
    assert package["patches"] == {"answer": "missing", "greeting": "missing"}


def test_only_takes_the_needs_and_no_other_package(patched, root):
    show = ["--", "python", "-c", f"{SHOW}; from paint import pot; print(pot.COLOUR)"]
    assert patched.tfpatch("run", "--only=greeting", *show) == "41 hello\nred\n"
    needy = SERIES_FILES["series.toml"].replace("upstream =", 'needs = ["answer"]\nupstream =')
    write(root, {"series.toml": needy})
    assert patched.tfpatch("run", "--only=greeting", *show) == "42 hello\nred\n"
    assert "no patch is named 'x'" in patched.tfpatch("run", "--only=x", *show, status=2)


@pytest.fixture
def moved(env, root, here):
    write(root, MOVED)
    files = {path: text.encode() for path, text in OFFICIAL.items()}
    env.unpack(make_wheel(here / "index", "keras", "3.16.0", files))
    return env


@pytest.mark.parametrize("wheels", [False, True])
def test_a_subpackage_in_overlays_and_wheels(moved, wheels):
    expected = "1 2 3 4 The map.\n"
    if wheels:
        moved.tfpatch("wheel", "--install")
        assert "*" not in moved.tfpatch("status", "--require")
    code = PARTS if wheels else f"import tfpatch; tfpatch.activate('series'){PARTS}"
    assert subprocess.check_output([moved.python, "-c", code], text=True) == expected
    assert moved.tfpatch("run", "--", "python", "-c", PARTS) == expected
    code = f"from keras.src.parts import shared_test_util; {NEW}; import keras.src.parts.two"
    for flag in ("--stock", "--without=keras_a"):
        printed = moved.tfpatch("run", flag, "--", "python", "-c", code, status=1)
        assert printed.startswith("1 1\n") and "No module named 'keras.src.parts.two'" in printed


def test_a_subpackage_is_edited_and_refreshed(moved, root, here):
    moved.tfpatch("edit")
    assert moved.tfpatch("refresh") == "Nothing has changed.\n"
    write(here / "edit", {SRC + "parts/__init__.py": '"""New."""\n'})
    assert moved.tfpatch("run", "--edit=edit", "--", "python", "-c", PARTS) == "1 2 3 4 New.\n"
    git(here / "edit", "commit", "-qa", "--amend", "--no-edit")
    assert moved.tfpatch("refresh") == f"Wrote {SRC}parts/__init__.py\n"


def test_an_export_has_the_subpackage(moved, here):
    fork = repository(here / "fork", OFFICIAL)
    git(fork, "tag", "v3.16.0")
    moved.tfpatch("export", fork)
    added = git(fork, "diff", "--name-only", "--diff-filter=A", "main").split()
    assert added == sorted(path for path in MOVED if path.endswith(".py"))
    code = f"{NEW}; import keras.src.parts.a_test"
    assert moved.tfpatch("run", "--fork", fork, "--", "python", "-c", code) == "3 2\n"
    moved.tfpatch("wheel", "--fork", fork, "--install")
    assert subprocess.check_output([moved.python, "-c", NEW]) == b"3 2\n"


def test_a_patch_for_forks_and_one_that_needs_it(tfpatch, root, here):
    marked = MOVED["series.toml"].replace("modules =", 'fork_only = "it reads frames"\nmodules =')
    write(root, MOVED | {"series.toml": marked})
    fork = repository(here / "fork", OFFICIAL)
    printed = tfpatch("export", fork)
    assert "Left out keras_a: it is for forks only, since it reads frames" in printed
    assert "Left out keras_b: it needs keras_a" in printed and subjects(fork) == []
    assert "no pull request that holds keras_a, keras_b" in tfpatch("export", fork, "keras_b")
    git(fork, "switch", "-q", "main")
    tfpatch("export", fork, "--all", "--branch=all")
    assert subjects(fork) == ["Raise A", "Raise B"]
