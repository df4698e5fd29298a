"""Exports the real series to scratch repositories made from the installed wheels' files."""

import ast
import posixpath

import pytest

from tfpatch import installed, series
from tfpatch.conftest import git, write

REAL = series.load()
OPS = "tensorflow/python/ops/"
RELEASE = """\
# Release {}

### Bug Fixes and Other Changes

* An earlier line.

## Thanks

# Release 2.0.0

### Bug Fixes and Other Changes
"""
LIBRARY = """
py_strict_library(
    name = "{}",
    srcs = ["{}"],
    deps = [
        ":array_ops",  # A comment.
        "//third_party/py/numpy",
    ],
)
"""


@pytest.fixture
def export(tfpatch):
    return lambda *args, **kwargs: tfpatch("export", *args, series=REAL.root, **kwargs)


def checkout(folder, package, newline=b"\n", more=None):
    found = installed.find(REAL) if installed.versions(REAL) else []
    install = next((i for i in found if i.plan.package.name == package), None)
    if install is None:
        pytest.skip(f"needs the files of {package}")
    files = install.stock()
    if package == "keras":
        files["keras/src/version.py"] = f'__version__ = "{install.plan.version}"\n'.encode()
    else:
        load = b'load("//tensorflow:strict.default.bzl", "py_strict_library")\n'
        for path in [*files, "tensorflow/python/framework/ops.py"]:
            build, name = posixpath.dirname(path) + "/BUILD", posixpath.basename(path)
            files[build] = files.get(build, load) + LIBRARY.format(name[:-3], name).encode()
        files["RELEASE.md"] = RELEASE.format(install.plan.version).encode()
    write(folder, {k: v.replace(b"\n", newline) for k, v in (files | (more or {})).items()})
    git(folder, "init", "-q", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Upstream")
    return folder, install


def state(folder):
    return [git(folder, *args) for args in (["show-ref", "--head"], ["status", "-sb"], ["diff"])]


def changed(folder, commit):
    return git(folder, "show", "--format=", "--name-only", commit).splitlines()


@pytest.mark.parametrize("package", ["tensorflow", "keras"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_one_commit_per_fix_with_the_code_of_the_wheel(export, here, package, newline):
    folder, install = checkout(here / "upstream", package, newline)
    printed = export(folder)
    frozen = [patch.name for patch in REAL.patches if patch.frozen]
    steps = [step for step in install.plan.steps if step.patch.name not in frozen]
    commits = git(folder, "rev-list", "--reverse", "main..tfpatch").split()
    for step, commit in zip(steps, commits, strict=True):
        subject = step.variant.header.splitlines()[0]
        assert git(folder, "log", "-1", "--format=%s", commit) == subject
        assert f"Title: {subject}" in printed
        assert {*step.hunks, *step.patch.tests} <= set(changed(folder, commit))
    for path, data in install.plan.apply(install.stock(), frozen).items():
        assert (folder / path).read_bytes() == data.replace(b"\n", newline)
    for path in git(folder, "diff", "--name-only", "main").splitlines():
        data = (folder / path).read_bytes()
        assert data.count(b"\n") == data.count(newline)
        assert b"tfpatch" not in data
    for name, why in install.plan.skipped.items():
        assert f"Left out {name}: " in printed, why
    assert ("Left out legacy_constant_fans: upstream has frozen" in printed) == (package != "keras")
    assert all(word in printed for word in ("CLA", "review", "language models"))
    assert "Forwarded:" not in git(folder, "log")
    assert git(folder, "status", "-sb") == "## tfpatch"


def targets(path):
    calls = [node.value for node in ast.parse(path.read_text()).body]
    fields = [{k.arg: ast.literal_eval(k.value) for k in call.keywords} for call in calls]
    return {field["name"]: field for field in fields if field}


def test_named_fix_brings_what_it_needs_and_declares_it(export, here):
    folder, _ = checkout(here / "upstream", "tensorflow")
    export(folder, "symbolic_shapes", "--branch", "shapes")
    assert git(folder, "rev-list", "--count", "main..shapes") == "2"
    build = targets(folder / OPS / "BUILD")
    assert build["init_ops"]["deps"] == [
        ":array_ops",
        ":initializer_shapes",
        "//tensorflow/python/framework:tensor_util",
        "//third_party/py/numpy",
    ]
    assert ":linalg_ops_gen" in build["initializer_shapes"]["deps"]
    assert "//tensorflow:tensorflow_py" in build["initializer_shapes_test"]["deps"]
    text = (folder / OPS / "BUILD").read_text()
    assert '"py_strict_library", "py_strict_test")' in text and "# A comment." in text
    notes = "* An earlier line.\n* Accept constant tensors in _compute_fans (#105334).\n* Let "
    assert notes in (folder / "RELEASE.md").read_text()
    assert "Left out constant_fans: already upstream" in export(folder, "constant_fans")


def test_upstream_test_file_is_not_overwritten(export, here):
    theirs = OPS + "test_xla_initializers_dynamic_shapes.py"
    folder, _ = checkout(here / "upstream", "tensorflow", more={theirs: b"theirs\n"})
    export(folder, "constant_fans")
    assert (folder / theirs).read_text() == "theirs\n"
    assert OPS + "constant_fans_test.py" in changed(folder, "HEAD")
    assert "constant_fans_test" in targets(folder / OPS / "BUILD")


def test_both_copies_of_a_file_that_upstream_is_moving(export, here):
    folder, _ = checkout(here / "upstream", "keras")
    (core,) = folder.rglob("core.py")
    copies = [f"keras/src/backend/tensorflow/{name}" for name in ("core.py", "ops/core.py")]
    write(folder, dict.fromkeys(copies, core.read_bytes()))
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Begin to move")
    export(folder, "keras_isolate_shape_inference")
    assert set(copies) <= set(changed(folder, "HEAD"))


def test_refusals_leave_the_checkout_as_it_was(export, here):
    folder, _ = checkout(here / "upstream", "tensorflow")

    def refused(message, *args, where=folder):
        before = state(folder)
        assert message in export(where, *args, status=2)
        assert state(folder) == before

    refused("already has a branch main", "--branch=main")
    refused("not a valid branch name", "--branch=a b")
    refused("no patch is named 'x'", "x")
    refused("is a patch for keras", "keras_constant_fans")
    for other in (here, here / "absent", folder / "tensorflow"):
        refused("not the top of a TensorFlow or Keras", where=other)
    write(folder, {OPS + "losses/util.py": "# Rewritten.\n"})
    refused("uncommitted changes")
    git(folder, "commit", "-qam", "Rewrite")
    refused("conflict: patch half_precision_loss does not fit")
