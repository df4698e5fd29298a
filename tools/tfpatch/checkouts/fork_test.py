"""`wheel --fork` and `run --fork`, on small checkouts."""

import json
import subprocess
import zipfile

import pytest

from tfpatch.checkouts.export_test import OPS, SERIES, UPSTREAM, commit, repository
from tfpatch.conftest import git, make_wheel, write

API = '@tf_export("math.add", v1=["add"])\n@dispatch\ndef add():\n  return 1\n'
LONG = "".join(f"L{n} = {n}\n" for n in range(9))
SHIPPED = {
    "tensorflow/python/__init__.py": "",
    OPS + "__init__.py": "",
    OPS + "init_ops.py": UPSTREAM[OPS + "init_ops.py"],
    OPS + "long.py": LONG,
    OPS + "old.py": "OLD = 1\n",
    OPS + "api.py": API,
    OPS + "test_util.py": "def test_helper(): pass\n",
}
SOURCES = {
    "tensorflow/__init__.py": "raise ImportError('the source folder')\n",
    "tensorflow/core/op.cc": "// One.\n",
    OPS + "unshipped.py": "HELP = 1\n",
    ".gitignore": "ignored.*\n",
}


@pytest.fixture
def root(here):
    return write(here / "series", SERIES)


@pytest.fixture
def fork(here):
    folder = repository(here / "fork", UPSTREAM | SHIPPED | SOURCES)
    git(folder, "tag", "v2.20.0")
    git(folder, "tag", "v2.20.0-rc1")
    return folder


def release(here, version="2.20.0", more=None, name="tensorflow", newline="\n"):
    files = {"tensorflow/__init__.py": ""} | SHIPPED | (more or {})
    data = {k: v.replace("\n", newline).encode() for k, v in files.items() if v is not None}
    return make_wheel(here / "index", name, version, data)


def sources(path):
    with zipfile.ZipFile(path) as archive:
        return {n: archive.read(n).decode() for n in archive.namelist() if ".dist-info" not in n}


@pytest.fixture
def build(tfpatch, fork, here):
    def run(*args):
        out = here / f"out{len(list(here.glob('out*')))}"
        tfpatch("wheel", "--fork", fork, "--out", out, *args)
        (built,) = out.iterdir()
        return built

    return run


@pytest.fixture
def refused(tfpatch, fork, here):
    def run(*args):
        printed = tfpatch("wheel", "--fork", fork, "--out=dist", *args, status=2)
        assert not list(here.glob("dist/*"))
        return printed

    return run


def test_an_export_gives_the_sources_of_the_plain_wheel(tfpatch, fork, build, here):
    official = release(here)
    tfpatch("export", fork, "--all")
    tfpatch("wheel", official, "--out=plain")
    assert sources(build(official)) == sources(*(here / "plain").iterdir())


def test_every_kind_of_change_committed_or_not(fork, build, here):
    official = release(here)
    git(fork, "mv", OPS + "old.py", OPS + "renamed.py")
    commit(fork, {OPS + "long.py": "Committed.\n"})
    git(fork, "tag", "v9.0.0-mine")
    write(fork, {OPS + "staged.py": "Staged.\n"})
    git(fork, "add", ".")
    reworded = API.replace(" 1", " 2").replace('"add"]', "\n 'add',]") + "# Not tf_export(x).\n"
    taken = {OPS + "api.py": reworded, OPS + "test_util.py": "", OPS + "néw/my file.py": "New.\n"}
    others = ["BUILD", "a_test.py", "a_test.cc", "a.md", "testdata/a.pb", "a.py.orig", "ignored.cc"]
    write(fork, taken | {OPS + name: "x" for name in [*others, "unshipped.py"]})
    write(fork, {OPS + "test_mine.py": "def test(): pass\n", "train.py": "x"})
    write(fork, {OPS + "test_inherited.py": "test.main()\n"})
    (fork / OPS / "init_ops.py").unlink()

    expected = sources(official) | taken | {OPS + "néw/__init__.py": ""}
    expected |= {OPS + "long.py": "Committed.\n", OPS + "staged.py": "Staged.\n"}
    expected[OPS + "renamed.py"] = expected.pop(OPS + "old.py")
    del expected[OPS + "init_ops.py"]
    assert sources(build(official)) == expected


def test_the_version_follows_the_content(fork, build, here):
    official = release(here)
    write(fork, {OPS + "old.py": "OLD = 2\n"})
    first = build(official)
    assert first.name.startswith("tensorflow-2.20.0+tfpatch.fork.")
    commit(fork, {OPS + "old.py": "OLD = 2\r\n", OPS + "long.py": LONG.replace("\n", "\r\n")})
    assert build(official).read_bytes() == first.read_bytes()
    write(fork, {OPS + "old.py": "OLD = 3\n"})
    assert build(official).name != first.name


def test_a_windows_wheel_keeps_its_line_ends(fork, build, here):
    write(fork, {OPS + "old.py": "OLD = 2\n"})
    assert sources(build(release(here, newline="\r\n")))[OPS + "old.py"] == "OLD = 2\r\n"


def test_the_tag_names_the_wheel(fork, build, refused, here):
    write(fork, {OPS + "old.py": "OLD = 2\n"})
    release(here)
    newer = release(here, "2.21.0")
    assert build("tensorflow").name.startswith("tensorflow-2.20.0+")
    assert "add --since v2.20.0" in refused(newer)
    assert build(newer, "--since=v2.20.0").name.startswith("tensorflow-2.21.0+")


def test_what_needs_a_build_is_refused_by_name(fork, refused, here):
    files = {
        "tensorflow/core/op.cc": "// Two.\n",
        "tensorflow/core/new.proto": "",
        "tensorflow/__init__.py": "",
        "third_party/xla/a.h": "",
        OPS + "long.py": LONG + API,
        OPS + "api.py": API.replace("def add", "def plus"),
    }
    write(fork, files | {OPS + "old.py": "OLD = 2\n"})
    printed = refused(release(here))
    assert "real build" in printed and "old.py" not in printed
    assert all(f"\n  {path}: " in printed for path in files)


def test_a_fork_of_the_main_branch(fork, build, refused, here):
    git(fork, "tag", "--delete", "v2.20.0", "v2.20.0-rc1")
    commit(fork, {OPS + "long.py": LONG.replace("= 0", "= 'main'")})
    git(fork, "switch", "-qc", "mine", "main")
    git(fork, "switch", "-q", "main")
    commit(fork, {"tensorflow/core/op.cc": "// Upstream moves on.\n"})
    git(fork, "switch", "-q", "mine")
    official = release(here, more={OPS + "long.py": "# Moved.\n" + LONG})
    assert "no release tag" in refused(official)
    assert "names no commit" in refused(official, "--since=absent")
    assert "changed no Python source" in refused(official, "--since=main")

    write(fork, {OPS + "long.py": LONG.replace("= 0", "= 'main'").replace("= 5", "= 'mine'")})
    merged = "# Moved.\n" + LONG.replace("= 5", "= 'mine'")
    assert sources(build(official, "--since=main"))[OPS + "long.py"] == merged

    misfits = {OPS + "long.py": LONG, OPS + "old.py": "OLD = 2\n", OPS + "new.py": "Mine.\n"}
    write(fork, misfits)
    theirs = {OPS + "long.py": "Other.\n", OPS + "old.py": None, OPS + "new.py": "Theirs.\n"}
    printed = refused(release(here, more=theirs), "--since=main")
    assert "do not fit" in printed and all(f"\n  {path}: " in printed for path in misfits)


def test_a_new_import_next_to_one_that_the_release_changed(fork, build, here):
    commit(fork, {OPS + "long.py": "import a\nimport c\n"})
    write(fork, {OPS + "long.py": "import a\nimport b\nimport c\n"})
    built = build(release(here, more={OPS + "long.py": "import aa\nimport c\n"}), "--since=HEAD")
    assert sources(built)[OPS + "long.py"] == "import aa\nimport b\nimport c\n"


@pytest.mark.parametrize("edited", [["old.py"], ["old.py", "moved.py"]])
def test_a_file_that_upstream_is_moving(fork, build, root, here, edited):
    move = f'moved = [{{ releases = "<2.15", path = "{OPS}moved.py", to = "{OPS}old.py" }}]\n'
    write(root, {"series.toml": SERIES["series.toml"].replace("extras", move + "extras")})
    commit(fork, {OPS + "moved.py": "OLD = 1\n"})
    write(fork, {OPS + name: "OLD = 2\n" for name in edited})
    official = release(here, more={OPS + "old.py": None, OPS + "moved.py": "OLD = 1\n"})
    expected = sources(official) | {OPS + "moved.py": "OLD = 2\n"}
    assert sources(build(official, "--since=HEAD")) == expected


def test_a_keras_fork(tfpatch, here):
    marker = "keras/src/initializers/random_initializers.py"
    files = {marker: b"A = 1\n", "keras/src/version.py": b'__version__ = "3.9.0"\n'}
    fork = repository(here / "keras", files)
    git(fork, "tag", "v3.9.0")
    official = make_wheel(here, "keras", "3.9.0", files | {OPS + "init_ops.py": b""})
    write(fork, {marker: "A = 2\n"})
    tfpatch("wheel", "--fork", fork, official)
    assert sources(*here.glob("dist/*"))[marker] == "A = 2\n"
    assert "fork's project" in tfpatch("wheel", "--fork", fork, release(here), status=2)
    write(fork, {"keras/api/ops/__init__.py": "from keras.src import new\n"})
    assert "keras/api/ops/__init__.py" in tfpatch("wheel", "--fork", fork, official, status=2)


THEIR_TEST = """\
from tensorflow.python.ops import long, unshipped
from tensorflow.python.ops.sub import new
try:
  from tensorflow.python.ops import old
except ImportError:
  print(long.L0, new.NEW, unshipped.HELP)
"""


def test_run_and_status_on_official_and_forked_wheels(env, fork, here, monkeypatch):
    env.install(release(here, name="tensorflow_cpu"))
    files = {OPS + "long.py": "L0 = 'first'\n", OPS + "sub/new.py": "NEW = 7\n"}
    write(fork, files | {OPS + "their_test.py": THEIR_TEST})
    (fork / OPS / "old.py").unlink()
    monkeypatch.chdir(fork)
    command = ["run", "--fork=.", "--", "python", "-m", "tensorflow.python.ops.their_test"]
    assert env.tfpatch(*command) == "first 7 1\n"

    monkeypatch.chdir(here)
    env.tfpatch("wheel", "--fork", fork)
    (built,) = here.glob("dist/tensorflow_cpu-2.20.0+*")
    env.install(built)
    (package,) = json.loads(env.tfpatch("status", "--json"))["packages"]
    assert package["version"] in built.name and not package["edited"]

    # What the installed wheel changed, and the fork no longer does, is official again.
    monkeypatch.chdir(fork)
    git(fork, "restore", OPS + "long.py")
    assert env.tfpatch(*command) == "0 7 1\n"


def test_an_unresolved_merge(fork, refused, here):
    official = release(here)
    git(fork, "switch", "-qc", "theirs")
    commit(fork, {OPS + "old.py": "OLD = 2\n"})
    git(fork, "switch", "-q", "main")
    commit(fork, {OPS + "old.py": "OLD = 3\n"})
    with pytest.raises(subprocess.CalledProcessError):
        git(fork, "merge", "theirs")
    assert f"unresolved conflicts, as in {OPS}old.py" in refused(official)
    git(fork, "add", ".")
    assert "old.py has unresolved conflicts" in refused(official)


@pytest.mark.parametrize("committed", [False, True])
def test_a_submodule_and_a_linked_folder(fork, refused, here, committed):
    repository(fork / OPS / "inner", {"a.py": ""})
    (fork / OPS / "linked").symlink_to(here / "series")
    if committed:
        commit(fork, {})
    printed = refused(release(here))
    assert ": a submodule" in printed and "linked: a symbolic link" in printed


def test_a_sparse_checkout(tfpatch, fork, build, here):
    official = release(here)
    git(fork, "sparse-checkout", "set", "tensorflow/core")
    tfpatch("export", fork, "--all")
    assert not (fork / OPS).exists()
    tfpatch("wheel", official, "--out=plain")
    assert sources(build(official)) == sources(*(here / "plain").iterdir())
