"""BUILD edits in each of upstream's styles. buildifier has to leave them as they are."""

import os
import shutil
import subprocess

import pytest

from tfpatch.checkouts import build_files
from tfpatch.checkouts.checkout import Tree
from tfpatch.checkouts.git import Git
from tfpatch.conftest import git, write

HEADER = "# Licensed as the rest.\n\n"
XLA = 'load("@xla//third_party/rules_python/python:{0}.bzl", "{0}")\n'
CC = 'load("@rules_cc//cc:cc_library.bzl", "cc_library")\n'
STRICT = 'load("//tensorflow:strict.default.bzl", {})\n'
DEFAULT = 'load("//tensorflow:tensorflow.default.bzl", "tf_py_strict_test")\n'
PLAIN = 'load("//tensorflow:py.default.bzl", "py_library")\n'
OLD = 'py_strict_library(\n    name = "core",\n    srcs = ["core.py"],\n{})\n'
NEW = 'py_library(\n    name = "core",\n    srcs = ["core.py"],\n    strict_deps = True,\n{})\n'
OLD_BUILD = HEADER + STRICT.format('"py_strict_library"') + "\n" + OLD
NEW_BUILD = HEADER + CC + XLA.format("py_library") + "\n" + NEW
OTHERS = """\
py_library(
    name = "testlib",
    srcs = ["test.py"],
)

py_library(
    name = "other",
    srcs = [
        "__init__.py",
        "sub/deep.py",
    ],
)
"""
IMPORTS = """\
import os
import numpy as np
from absl.testing import parameterized
from tensorflow.python.other import test
from tensorflow.python.other.sub.deep import name
from tensorflow.python.ops import gen_math_ops
from tensorflow.python.here import core
try:
  from tensorflow.python.other import gone
except ImportError:
  pass
"""
DEPS = """\
    deps = [
        ":core",
        "//tensorflow/python/ops:math_ops_gen",
        "//tensorflow/python/other",
        "//tensorflow/python/other:testlib",
        "//third_party/py/numpy",
        "@absl_py//absl/testing:parameterized",
    ],
"""


def check_with_buildifier(text):
    if not shutil.which("buildifier"):
        assert "CI" not in os.environ, "CI has to install buildifier"
        pytest.skip("needs buildifier")
    command = ["buildifier", "--type=build"]
    assert subprocess.check_output(command, input=text, text=True) == text


@pytest.fixture
def declared(here):
    def declare(build, files, model=""):
        builds = {"here/BUILD": build, "other/BUILD": OTHERS, "ops/BUILD": model}
        write(here / "tensorflow/python", builds)
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Upstream"]):
            git(here, *command)
        tree = Tree(Git(here), "HEAD")
        for name, text in files.items():
            path = f"tensorflow/python/here/{name}"
            tree.write(path, text)
            build_files.declare(tree, path, "" if name == "core.py" else None, "_test." in name)
        return tree.text("tensorflow/python/here/BUILD")

    return declare


@pytest.mark.parametrize(
    ("build", "model", "top", "library", "test"),
    [
        (
            OLD_BUILD,
            "",
            HEADER + STRICT.format('"py_strict_library", "py_strict_test"'),
            "py_strict_library",
            "py_strict_test",
        ),
        (
            NEW_BUILD,
            "",
            HEADER + CC + XLA.format("py_library") + XLA.format("py_test"),
            "py_library",
            "py_test",
        ),
        (
            NEW_BUILD,
            DEFAULT,
            HEADER + CC + XLA.format("py_library") + DEFAULT,
            "py_library",
            "tf_py_strict_test",
        ),
        (
            HEADER + 'filegroup(name = "core")\n',
            NEW_BUILD,
            HEADER + XLA.format("py_library") + XLA.format("py_test"),
            "py_library",
            "py_test",
        ),
    ],
    ids=["strict rules", "strict_deps", "rule of the tree", "no load yet"],
)
def test_new_targets_follow_the_file(declared, build, model, top, library, test):
    files = {"new.py": "import numpy\n", "new_test_util.py": "", "new_test.py": IMPORTS}
    text = declared(build.format(""), files, model.format(""))
    strict = "    strict_deps = True,\n"
    assert text.startswith(top + "\n")
    assert f'{library}(\n    name = "new_test_util",\n    testonly = True,\n' in text
    assert (
        f'{library}(\n    name = "new",\n    srcs = ["new.py"],\n'
        f"{strict * (library == 'py_library')}"
        '    visibility = ["//tensorflow:internal"],\n    deps = ["//third_party/py/numpy"],\n)\n'
    ) in text
    assert text.endswith(
        f'\n\n{test}(\n    name = "new_test",\n    srcs = ["new_test.py"],\n'
        f"{strict * (test == 'py_test')}{DEPS})\n"
    )
    check_with_buildifier(text)


def test_a_file_without_strict_deps_gets_none(declared):
    build = PLAIN + "\n" + NEW.format("").replace("    strict_deps = True,\n", "")
    text = declared(build, {"new.py": ""}, NEW_BUILD.format(""))
    assert text.count("\npy_library(") == 2 and "strict" not in text
    check_with_buildifier(text)


def test_a_load_of_several_lines(declared):
    load = 'load(\n    "//tensorflow:strict.default.bzl",\n    "py_strict_library",\n{})\n\n'
    text = declared(load.format("") + OLD.format(""), {"new_test.py": ""})
    assert text.startswith(load.format('    "py_strict_test",\n'))
    check_with_buildifier(text)


A, Z, NUMPY = '        ":a",\n', '        "@z",\n', '        "//third_party/py/numpy",\n'


@pytest.mark.parametrize("build", [OLD_BUILD, NEW_BUILD], ids=["strict rules", "strict_deps"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", '["//third_party/py/numpy"]'),
        ('[":a"]', f"[\n{A}{NUMPY}    ]"),
        (f"[\n{A}        # Why.\n{Z}    ]", f"[\n{A}{NUMPY}        # Why.\n{Z}    ]"),
        (f'[\n{Z}    ] + if_x([":b"])', f'[\n{NUMPY}{Z}    ] + if_x([":b"])'),
    ],
    ids=["none", "one line", "comment", "sum"],
)
def test_a_new_import_becomes_a_dep(declared, build, before, after):
    deps = "    deps = {},\n".format
    text = declared(build.format(before and deps(before)), {"core.py": "import numpy\n"})
    assert text == build.format(deps(after))
    check_with_buildifier(text)
