"""`tfpatch verify` leaves the user's files alone, and no process outlives it."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tfpatch.verify.sandbox import fence

VERIFY = [sys.executable, "-m", "tfpatch", "verify", "--xla", "--", "python"]
FILES = ["log.txt", "out/old.txt", "out/deep/old.txt", "../beside/old.txt"]
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def project(tmp_path, monkeypatch):
    pytest.importorskip("numpy")
    if not any(Path(folder, "tensorflow/python").is_dir() for folder in sys.path):
        pytest.skip("needs TensorFlow")
    for name in FILES:
        path = Path(os.path.normpath(tmp_path / "project" / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old")
    (tmp_path / "project/link").symlink_to("../beside")
    (tmp_path / "keras/datasets").mkdir(parents=True)
    (tmp_path / "keras/models").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    return tmp_path / "project"


def state(folder):
    paths = folder.rglob("*")
    return {p: (p.lstat().st_mode, p.lstat().st_ctime_ns, p.lstat().st_size) for p in paths}


def run(project, body, new=()):
    """The output of `verify` on a script that has to reach its end, or say why not."""
    Path("train.py").write_text(f"import os, shutil\nfrom pathlib import Path\n{body}\n")
    before = state(project.parent)
    done = subprocess.run([*VERIFY, "train.py"], capture_output=True, text=True)
    after = state(project.parent)
    assert {p.name for p in {*before, *after} if before.get(p) != after.get(p)} == {*new}
    assert done.returncode == 2, done.stderr
    return done.stderr


def ends(project, body, new=()):
    assert "the script ended without" in (text := run(project, body, new)), text


PYTHON = """
import glob, sqlite3, subprocess, sys, tempfile, zipfile
here = os.getcwd()
assert __file__ == here + "/train.py" and os.listdir(base + "link") == ["old.txt"]
with open(base + "log.txt", "a") as log:
    log.write(" new")
assert Path(base, "log.txt").read_text() == "old new" and log.name == base + "log.txt"
Path(base, "link/old.txt").write_text("through")
assert open(base + "../beside/old.txt").read() == "through" and os.path.islink(base + "link")

os.rename(base + "out", base + "kept")
os.makedirs(base + "out/deep")
assert [f for _, _, files in os.walk(base + "kept") for f in files] == ["old.txt"] * 2
shutil.copytree(base + "kept", base + "copy")
shutil.make_archive(base + "packed", "zip", base + "copy")
shutil.rmtree(base + "kept")
assert not os.path.exists(base + "kept") and os.listdir(base + "out") == ["deep"]
zipfile.ZipFile(base + "packed.zip").extractall(base + "out")
assert len(glob.glob(base + "out/**/*.txt", recursive=True)) == 2
os.chmod(base + "train.py", 0o600), os.utime(base + "train.py", (1, 1))
assert os.stat("train.py").st_mtime == 1
os.replace(tempfile.mkstemp(dir=base or ".")[1], base + "log.txt")
assert not os.path.getsize("log.txt")
try:
    open(base + "train.py", "x")
    assert False
except FileExistsError as error:
    assert error.filename == base + "train.py"
sqlite3.connect(base + "runs.db").execute("create table t(x)")
open(os.devnull, "w").close()

Path(base, "made.py").write_text("VALUE = 3")
import made
subprocess.run([sys.executable, "-c", "import os; os.remove('made.py')"], check=True)
assert not os.path.exists("made.py")
os.chdir(base + "out/deep")
assert os.getcwd() == here + "/out/deep" and os.path.exists("../../packed.zip")
"""


@pytest.mark.parametrize("base", ["''", "os.getcwd() + '/'"])
def test_the_script_sees_its_writes_and_the_user_does_not(project, base):
    ends(project, f"base = {base}{PYTHON}")


LIBRARIES = """
import h5py, keras, numpy as np, tensorflow as tf
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
value, gfile = tf.Variable(1.0), tf.io.gfile
for base in ["out/", os.path.abspath("../beside") + "/"]:
    for name in ["best.weights.h5", "best.keras"]:
        (model.save if "keras" in name else model.save_weights)(base + name)
        model.load_weights(base + name)
    with h5py.File(base + "old.txt", "w") as file:
        file["x"] = 1
    assert h5py.File(base + "old.txt")["x"][()] == 1
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=value), base + "deep", 1)
    manager.save(), manager.save(), value.assign(2)
    manager.checkpoint.restore(tf.train.latest_checkpoint(base + "deep"))
    assert value == 1 and len(gfile.glob(base + "deep/*.index")) == 1
    tf.saved_model.save(manager.checkpoint, base)
    assert tf.saved_model.load(base).v == 1
    with tf.summary.create_file_writer(base + "deep").as_default():
        tf.summary.write("x", 1.0, 0)
    assert any(name.startswith("events") for name in gfile.listdir(base + "deep"))
    tf.function(lambda path: tf.io.write_file(path, "text") and None)(tf.constant(base + "a.bin"))
    names = tf.data.Dataset.list_files(base + "*.bin")
    assert [*names] == [base + "a.bin"] and [*names.map(tf.io.read_file)] == ["text"]
    with tf.io.TFRecordWriter(base + "a.records") as writer:
        writer.write(b"row")
    rows = tf.data.TFRecordDataset(base + "a.records").cache(base + "cached")
    assert [*rows] == [*rows] == ["row"]
    rows.save(base + "rows")
    assert [*tf.data.Dataset.load(base + "rows")] == ["row"]
    with gfile.GFile("log.txt", "a") as log:
        log.write("+")
    gfile.copy("log.txt", base + "copy.txt")
    gfile.rename(base + "copy.txt", base + "old.txt", True)
    assert open(base + "old.txt").read().startswith("old+")
    gfile.rmtree(base)
    assert not gfile.exists(base)
gfile.GFile("nowhere://bucket/x", "w").write("x")
"""


@pytest.mark.slow
def test_libraries_that_write_from_c(project):
    text = run(project, LIBRARIES)
    assert "stopped before" in text and "writes to nowhere://bucket/x" in text, text


def test_a_download_cache_fills_and_loses_nothing(project):
    (project / "../keras/datasets/mine").write_text("old")
    body = """
os.chdir(os.environ["KERAS_HOME"])
Path("datasets/part").write_text("new"), os.rename("datasets/part", "datasets/fetched")
shutil.rmtree("datasets/absent", ignore_errors=True), os.remove("datasets/mine")
"""
    ends(project, body, new=["datasets", "fetched"])


def test_a_write_that_cannot_be_kept_away_is_not_made(project):
    text = run(project, "import io\nio.FileIO('log.txt', 'w')")
    assert f"stopped before {project}/train.py:4 writes to {project}/log.txt" in text


@pytest.mark.skipif(not fence.has_landlock(), reason="needs Landlock")
def test_other_programs_can_only_add_and_remove_in_scratch_space(project):
    body = """
assert os.system("echo new >> log.txt") and os.system(f"rm -r {os.getcwd()}/out")
assert not os.system("rm -r out && mkdir out && echo new > out/new.txt")
assert os.listdir("out") == ["new.txt"]
"""
    ends(project, body)


def test_without_landlock_only_python_is_started(project, monkeypatch, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", f"{site}:{os.environ.get('PYTHONPATH', '')}")
    (site / "sitecustomize.py").write_text(
        "import sys\n"
        "if hook := sys.modules.get('tfpatch.verify.inside.hook'):\n"
        "    hook.fence.has_landlock = lambda: False\n"
        "    hook.fence.watch(hook.os.open._view, hook.refuse)\n"
    )
    body = "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])\nos.system('rm *')"
    assert "train.py:4 starts a program that could write anywhere" in run(project, body)


def processes(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * (path.read_bytes() == f"sleep\0{mark}\0".encode())
    return found


@linux
@pytest.mark.parametrize("number", [0, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(project, number, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path_factory.mktemp("scratch")))
    mark = f"999.{os.getpid()}{int(number)}"
    script = f"import os; os.system('env -i setsid sleep {mark} &'); input()"

    def heed():  # Background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*VERIFY, "-c", script], stdin=subprocess.PIPE, preexec_fn=heed) as tool:
        while not processes(mark):
            assert tool.poll() is None
            time.sleep(0.1)
        tool.send_signal(number)
        tool.wait() if number else tool.communicate(b"\n")
    if number == signal.SIGKILL:
        deadline = time.monotonic() + 60
        while processes(mark) and time.monotonic() < deadline:
            time.sleep(0.1)
    else:
        assert tool.returncode == (128 + number if number else 2) and not [*scratch.iterdir()]
    assert not processes(mark)
