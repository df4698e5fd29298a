"""Exports a small series, and the real one, to scratch repositories."""

import posixpath
import re
import shutil
import subprocess
import textwrap

import pytest

from tfpatch import installed, series
from tfpatch.checkouts.build_files_test import check_with_buildifier
from tfpatch.conftest import git, write

OPS = "tensorflow/python/ops/"
RELEASE = """\
# Release {}

### Bug Fixes and Other Changes

* An earlier line.

## Thanks

# Release 2.0.0

### Bug Fixes and Other Changes
"""
LOAD = 'load("//tensorflow:strict.default.bzl", "py_strict_library", "py_strict_test")\n'
TARGET = '\npy_strict_{0}(\n    name = "{1}",\n    srcs = ["{1}.py"],\n)\n'
TEST = """\
from tensorflow.python.ops import {}
from tensorflow.python.platform import test


class {}Test(test.TestCase):
  pass


if __name__ == "__main__":
  test.main()
"""
UPSTREAM = {
    "RELEASE.md": RELEASE.format("2.20.0"),
    "LICENSE": "Theirs.\n",
    OPS + "BUILD": LOAD + TARGET.format("library", "init_ops") + TARGET.format("test", "ops_test"),
    OPS + "init_ops.py": "A = 1\n# One.\nB = 1\n# Two.\nC = 1\n# Three.\n",
    OPS + "ops_test.py": TEST.format("init_ops", "Their"),
}
DIFF = f"\n\n--- a/{OPS}init_ops.py\n+++ b/{OPS}init_ops.py\n"
SERIES = {
    "series.toml": f"""\
revision = 1

[[package]]
name = "tensorflow"
distributions = ["tensorflow", "tensorflow-cpu"]
oldest = "2.12"
newest = "2.22"
extras = ["NOTES.md", "docs/plot.png", "{OPS}demo.py"]

[[package]]
name = "keras"
distributions = ["keras"]
oldest = "3.0"
newest = "3.16"

[[patch]]
name = "first"
package = "tensorflow"
diff = "first.patch"
variant."<2.15" = "first_zero.patch"
tests = ["{OPS}first_test.py"]

[[patch]]
name = "second"
package = "tensorflow"
diff = "second.patch"
modules = ["{OPS}helper.py"]
support = ["{OPS}shared_test_util.py"]
tests = ["{OPS}ops_test.py"]
needs = ["first"]

[[patch]]
name = "legacy"
package = "tensorflow"
diff = "legacy.patch"
modules = ["{OPS}helper.py"]
tests = ["{OPS}first_test.py"]
frozen = "it is frozen"

[[patch]]
name = "other"
package = "keras"
diff = "legacy.patch"
tests = ["{OPS}first_test.py"]
""",
    "first.patch": "Raise A\n\nIt was low.\n\nRelease-Note: `tf.a` is 2.\n"
    "Bug: https://github.com/tensorflow/tensorflow/issues/7\nForwarded: no"
    f"{DIFF}@@ -1,2 +1,2 @@ a\n-A = 1\n+A = 2\n # One.\n",
    "first_zero.patch": f"A was 0.{DIFF}@@ -1,2 +1,2 @@ a\n-A = 0\n+A = 2\n # One.\n",
    "second.patch": f"Compute A{DIFF}@@ -1,2 +1,3 @@\n-A = 2\n"
    "+from tensorflow.python.ops import helper\n+A = helper.A\n # One.\n",
    "legacy.patch": f"Raise C{DIFF}@@ -5,2 +5,2 @@\n-C = 1\n+C = 2\n # Three.\n",
    OPS + "helper.py": "A = 2\n",
    OPS + "shared_test_util.py": "SHARED = 1\n",
    OPS + "demo.py": "import tensorflow as tf\n",
    OPS + "first_test.py": TEST.format("init_ops", "First"),
    OPS + "ops_test.py": TEST.format("shared_test_util", "Our"),
    "docs/plot.png": b"\x89PNG\r\n\x1a\n",
    "NOTES.md": f"[a]({OPS}helper.py) ![b](docs/plot.png) [c](http://a) [d](#d) `e[0](x)`\n"
    "[the cost](docs/cost.md#top), [LICENSE](LICENSE)\n",
}


def commit(folder, files, message="Upstream"):
    write(folder, files)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", message)
    return folder


def repository(folder, files):
    git(folder.parent, "init", "-q", "--initial-branch=main", folder)
    return commit(folder, files)


def state(folder):
    return [git(folder, *args) for args in (["show-ref", "--head"], ["status", "-sb"], ["diff"])]


def subjects(folder):
    return git(folder, "log", "--reverse", "--format=%s", "main..").splitlines()


@pytest.fixture
def root(here):
    return write(here / "series", SERIES)


@pytest.fixture
def fork(here):
    return repository(here / "fork", UPSTREAM)


def test_a_commit_for_each_fix_and_one_text_for_the_branch(tfpatch, fork):
    printed = tfpatch("export", fork)
    assert subjects(fork) == ["Raise A", "Compute A"]
    assert git(fork, "status", "-sb") == "## tfpatch"
    bug = "Bug: https://github.com/tensorflow/tensorflow/issues/7"
    assert git(fork, "log", "-1", "--format=%B", "HEAD~") == f"Raise A\n\nIt was low.\n\n{bug}"
    notes = "* An earlier line.\n* `tf.a` is 2 (#7).\n* Compute A.\n\n## Thanks"
    assert notes in (fork / "RELEASE.md").read_text()
    assert re.findall("Title: (.*)", printed) == ["Compute A"]
    for part in ("Left out legacy: it is frozen", "It was low.", "CLA", "Language models"):
        assert part in printed
    assert not (fork / "NOTES.md").exists()


def test_our_tests_join_upstreams_file_and_target(tfpatch, fork):
    tfpatch("export", fork, "second")
    classes = re.findall(r"class (\w+)", (fork / OPS / "ops_test.py").read_text())
    assert classes == ["TheirTest", "OurTest"]
    build = (fork / OPS / "BUILD").read_text()
    assert '["ops_test.py"],\n    deps = [":shared_test_util"],' in build
    assert '["init_ops.py"],\n    deps = [":helper"],' in build
    check_with_buildifier(build)


def test_tests_that_clash_get_a_file_of_their_own(tfpatch, fork):
    theirs = TEST.format("init_ops", "Our").replace("pass", "x = 1")
    commit(fork, {OPS + "ops_test.py": theirs})
    tfpatch("export", fork, "second")
    assert (fork / OPS / "ops_test.py").read_text() == theirs
    assert (fork / OPS / "second_test.py").read_text() == SERIES[OPS + "ops_test.py"]
    assert 'name = "second_test"' in (fork / OPS / "BUILD").read_text()


def test_all_takes_frozen_patches_and_extras_with_valid_links(tfpatch, here):
    crlf = {path: text.replace("\n", "\r\n") for path, text in UPSTREAM.items()}
    fork = repository(here / "fork", crlf)
    tfpatch("export", fork, "--all")
    assert subjects(fork)[:-1] == ["Raise A", "Compute A", "Raise C"]
    assert (fork / "docs/plot.png").read_bytes() == SERIES["docs/plot.png"]
    assert (fork / "NOTES.md").read_text().splitlines() == [
        SERIES["NOTES.md"].splitlines()[0],
        "the cost (see tfpatch's `docs/cost.md`), tfpatch's `LICENSE`",
    ]
    for path in [*(fork / OPS).iterdir(), *fork.glob("*.md")]:
        assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n"), path
    before = state(fork)
    assert tfpatch("export", fork, "--all").count("Already there: ") == 6
    assert state(fork) == before


def test_a_frozen_patch_that_is_named(tfpatch, fork):
    assert "Upstream will not take it: it is frozen" in tfpatch("export", fork, "legacy")
    assert subjects(fork) == ["Raise C"]


@pytest.mark.parametrize("start", ["tfpatch", "main"])
def test_exporting_again_adds_what_is_missing(tfpatch, fork, start):
    tfpatch("export", fork)
    git(fork, "switch", "-q", start)
    printed = tfpatch("export", fork, "second", "legacy")
    assert re.findall(r"Already there: (\w+), as commit \w+\.", printed) == ["first", "second"]
    assert subjects(fork) == ["Raise A", "Compute A", "Raise C"]
    assert re.findall("Title: (.*)", printed) == ["Compute A, and 2 more fixes"]


def test_exporting_again_keeps_a_reviewers_changes(tfpatch, fork):
    tfpatch("export", fork)
    source = (fork / OPS / "init_ops.py").read_text().replace("helper.A", "helper.B")
    commit(fork, {OPS + "init_ops.py": source, OPS + "helper.py": "B = 2\n"}, "Review")
    assert "its lines now differ" in tfpatch("export", fork, "second", "legacy")
    assert (fork / OPS / "init_ops.py").read_text() == source.replace("C = 1", "C = 2")
    assert (fork / OPS / "helper.py").read_text() == "B = 2\n"


def test_squashed_and_reverted_commits(tfpatch, fork):
    tfpatch("export", fork)
    git(fork, "revert", "--no-edit", "HEAD")
    assert "Added second" in tfpatch("export", fork)
    git(fork, "reset", "-q", "--soft", "main")
    git(fork, "commit", "-qm", "Squashed")
    for branch in ("tfpatch", "more"):
        assert tfpatch("export", fork, "--branch", branch).count("in this fork") == 2
        assert subjects(fork) == ["Squashed"]


def test_a_checkout_between_releases_takes_the_variant_that_fits(tfpatch, fork):
    commit(fork, {OPS + "init_ops.py": UPSTREAM[OPS + "init_ops.py"].replace("A = 1", "A = 0")})
    assert "first fits only in another form" in tfpatch("export", fork, "first")
    assert (fork / OPS / "init_ops.py").read_text().startswith("A = 2\n")


def test_release_notes_without_the_section(tfpatch, fork):
    commit(fork, {"RELEASE.md": "# Release 2.20.0\n\nText.\n\n## Thanks\n"})
    tfpatch("export", fork, "first")
    added = "Text.\n\n### Bug Fixes and Other Changes\n\n* `tf.a` is 2 (#7).\n\n## Thanks\n"
    assert (fork / "RELEASE.md").read_text().endswith(added)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_commits_are_signed_if_the_user_signs(tfpatch, fork, here):
    git(fork, "config", "commit.gpgsign", "yes")
    git(fork, "config", "gpg.format", "ssh")
    git(fork, "config", "user.signingkey", here / "key")
    before = state(fork)
    assert "commit-tree failed" in tfpatch("export", fork, status=2)
    assert state(fork) == before
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    tfpatch("export", fork)
    assert all("\ngpgsig " in git(fork, "cat-file", "commit", c) for c in ("HEAD", "HEAD~"))


def test_a_failing_hook_does_not_cost_the_text(tfpatch, fork):
    write(fork, {".git/hooks/post-checkout": "#!/bin/sh\necho Grumble >&2; exit 1\n"})
    (fork / ".git/hooks/post-checkout").chmod(0o755)
    printed = tfpatch("export", fork)
    assert "Title: " in printed and "hook failed. Grumble" in printed
    assert git(fork, "status", "-sb") == "## tfpatch"


def test_refusals_leave_the_checkout_as_it_was(tfpatch, fork, here):
    def refused(message, *args, where=fork):
        before = state(fork)
        assert message in tfpatch("export", where, *args, status=2)
        assert state(fork) == before

    refused("already has a branch main", "--branch=main")
    refused("not a valid branch name", "--branch=a b")
    refused("no patch is named 'x'", "x")
    refused("is a patch for keras", "other")
    for other in (here, here / "absent", fork / "tensorflow"):
        refused("not the top of a TensorFlow or Keras", where=other)
    write(fork, {".git/info/exclude": "helper.py\n", OPS + "helper.py": "Mine.\n"})
    refused("helper.py")
    write(fork, {OPS + "init_ops.py": "# Rewritten.\n"})
    refused("uncommitted changes")
    git(fork, "commit", "-qam", "Rewrite")
    refused("conflict: patch first does not fit")
    commit(fork, {OPS + "init_ops.py": b"A = 1\n# One.\n# caf\xe9\n"})
    refused("init_ops.py is not UTF-8 text")


def test_keras_imports_are_in_order_in_any_order_of_export(tfpatch, root, here):
    file = "keras/src/initializers/random_initializers.py"
    long = "from keras.src.a import (\n    long,\n)\n"
    ours = {"b": "from keras.src.b.c import D\n", "c": "from keras.src.b import d\n", "a": long}
    files = {"series.toml": SERIES["series.toml"], "a_test.py": ""}
    for name, statement in ours.items():
        entry = f'name = "{name}"\npackage = "keras"\ntests = ["a_test.py"]\n'
        files["series.toml"] += f"[[patch]]\n{entry}"
        added = textwrap.indent(statement, "+")
        files[f"{name}.patch"] = (
            f"Use {name}\n\n--- a/{file}\n+++ b/{file}\n@@ -2 +2,{added.count('+') + 1} @@\n{added}"
            f" from keras.src.z import z\n@@ -4 +4 @@\n-{name} = 0\n+{name} = 1\n"
        )
    write(root, SERIES | files)
    theirs = "from keras.src.m import m\nfrom keras.src.z import z\n\na = 0\nb = 0\nc = 0\n"
    version = {"keras/src/version.py": '__version__ = "3.16.0"\n'}
    fork = repository(here / "fork", version | {file: theirs})
    tfpatch("export", fork, "c")
    assert "differ" not in tfpatch("export", fork, "a", "b", "c")
    assert (fork / file).read_text() == long + ours["c"] + ours["b"] + theirs.replace("0", "1")
    git(fork, "reset", "--soft", "main")
    git(fork, "commit", "-qm", "Squashed")
    assert tfpatch("export", fork, "a", "b", "c").count("already upstream, or in this fork") == 3


def test_a_test_of_upstream_that_asserts_the_fault_is_named(tfpatch, root, here):
    field = "Outdates-Test: `test_a` in ops_test.py\n  has to expect 2.\nForwarded:"
    write(root, SERIES | {"first.patch": SERIES["first.patch"].replace("Forwarded:", field)})
    fork = repository(here / "fork", UPSTREAM)
    for _ in "ab":
        said = "of first, change a test of upstream: `test_a` in ops_test.py has to expect 2.\n"
        assert said in tfpatch("export", fork)
    assert "expect 2" not in git(fork, "log")


def but_for_import_order(source):
    block = rb"(?m)(^from keras.*\n(    \w+,\n\)\n)?)+"
    return re.sub(block, lambda found: b"".join(sorted(found[0].splitlines(True))), source)


@pytest.mark.parametrize("package", ["tensorflow", "keras"])
@pytest.mark.slow
def test_the_real_series_gives_the_code_of_the_wheel(tfpatch, here, package):
    real = series.load()
    found = installed.find(real) if installed.versions(real) else []
    install = next((i for i in found if i.plan.package.name == package), None)
    if install is None:
        pytest.skip(f"needs the files of {package}")
    release, files = install.plan, install.stock()
    if package == "keras":
        files["keras/src/version.py"] = f'__version__ = "{release.version}"\n'
        # While upstream moves a file, it has both copies.
        for move in (move for move in release.package.moves if move.path in files):
            files.setdefault(move.to, files[move.path])
    else:
        for path in [*release.targets, *release.modules, *real.tests]:
            folder, name = posixpath.split(path.removesuffix(".py"))
            target = TARGET.format("library", name) * (path in release.targets)
            files[f"{folder}/BUILD"] = files.get(f"{folder}/BUILD", LOAD) + target
        files["RELEASE.md"] = RELEASE.format(release.version)
    fork = repository(here / "fork", files)
    assert "tfpatch: warning" not in tfpatch("export", fork, "--all", series=real.root)

    expected = [step.variant.header.splitlines()[0] for step in release.steps]
    assert subjects(fork)[: len(expected)] == expected
    patched = release.apply(install.stock())
    for move in (m for m in release.package.moves if m.path in patched and m.to in files):
        patched[move.to] = patched[move.path]
    for path, data in patched.items():
        assert but_for_import_order((fork / path).read_bytes()) == but_for_import_order(data)
    again = tfpatch("export", fork, "--all", series=real.root)
    assert "with no new commits" in again and "now differ" not in again
    for page in fork.glob("*.md"):
        for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
            assert (fork / link).is_file()
    for build in fork.glob("tensorflow/**/BUILD"):
        check_with_buildifier(build.read_text())


@pytest.mark.parametrize("rebasing", [False, True])
def test_a_branch_that_another_worktree_uses(tfpatch, fork, here, rebasing):
    tfpatch("export", fork, "first")
    git(fork, "switch", "-q", "main")
    git(fork, "worktree", "add", "-q", here / "other", "tfpatch")
    if rebasing:
        git(here / "other", "-c", "sequence.editor=echo break >", "rebase", "-qi", "main")
    before = state(fork), state(here / "other")
    printed = tfpatch("export", fork, status=2)
    assert "branch tfpatch is in use" in printed and str(here / "other") in printed
    assert (state(fork), state(here / "other")) == before


def test_a_commit_on_a_detached_head_is_not_left_behind(tfpatch, fork):
    tfpatch("export", fork, "first")
    git(fork, "switch", "-q", "--detach", "main")
    before = state(commit(fork, {"mine": ""}, "Mine"))
    assert "(Mine) of" in tfpatch("export", fork, status=2)
    assert state(fork) == before
    tfpatch("export", fork, "first", "--branch=new")
    assert subjects(fork) == ["Mine", "Raise A"]


@pytest.mark.parametrize("kind", ["a symbolic link", "a submodule"])
@pytest.mark.parametrize("file", ["first.patch", "series.toml"])
def test_a_link_or_a_submodule_is_not_replaced(tfpatch, root, fork, kind, file):
    old = OPS + ("init_ops.py" if file == "first.patch" else "first_test.py")
    write(root, {file: SERIES[file].replace(old, "tensorflow/far/a.py"), "tensorflow/far/a.py": ""})
    if kind == "a submodule":
        repository(fork / "tensorflow/far", {"a.py": ""})
    else:
        (fork / "tensorflow/far").symlink_to("python/ops")
    before = state(commit(fork, {}))
    assert f"tensorflow/far is {kind}" in tfpatch("export", fork, "first", status=2)
    assert state(fork) == before
