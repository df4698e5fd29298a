import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from installer.sources import WheelFile

from tfpatch import series
from tfpatch.conftest import CORE, PAINT, TOY, make_wheel
from tfpatch.wheels import archive, wheel

INFO = "tensorflow-2.20.0+tfpatch.3.dist-info/"


def members(path):
    with WheelFile.open(path) as source:
        source.validate_record()
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def compressed(path):
    with zipfile.ZipFile(path) as opened:
        return {i.filename: (i.compress_type, i.compress_size, i.CRC) for i in opened.infolist()}


@pytest.fixture
def refused(tfpatch, here):
    """Builds a good wheel and a bad one. Neither may appear, and neither may change."""

    def run(path, message):
        before = path.read_bytes() if path.is_file() else None
        printed = tfpatch("wheel", make_wheel(here, "keras", "3.16.0", PAINT), path, status=2)
        assert message in printed
        assert path.name in printed
        assert list(here.glob("dist/*")) == []
        assert before == (path.read_bytes() if path.is_file() else None)

    return run


def test_version_note_and_instructions(env, here):
    printed = env.tfpatch("wheel", make_wheel(here))
    built = members(here / "dist/tensorflow-2.20.0+tfpatch.3-py3-none-any.whl")
    assert b"return ANSWER" in built["toy/core.py"] and b'"hello"' in built["toy/core.py"]
    assert built["toy/helper.py"] == b"ANSWER = 42\n"
    assert built[INFO + "METADATA"].endswith(b"+tfpatch.3\n\nVersion: in the description\n")
    assert list(json.loads(built[INFO + "tfpatch.json"])["patches"]) == ["answer", "greeting"]
    assert f"pip install {Path('dist/tensorflow-2.20.0+tfpatch.3-')}" in printed
    assert "--force-reinstall --no-deps tensorflow===2.20.0" in printed


NAMES = st.from_regex(r"(toy/|tensorflow-2\.20\.0\.data/data/)[xé,' ]{1,4}\.bin", fullmatch=True)


@settings(
    derandomize=True, database=None, deadline=None, max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)  # fmt: skip
@given(
    others=st.dictionaries(NAMES, st.binary(max_size=300), max_size=8),
    above=st.integers(0, 5),
    newline=st.sampled_from(["\n", "\r\n"]),
    shuffle=st.randoms(use_true_random=False),
)
def test_only_the_intended_members_change(root, others, above, newline, shuffle):
    core = (b"# Above.\n" * above + CORE).replace(b"\n", newline.encode())
    files = [*(TOY | others | {"toy/core.py": core}).items()]
    shuffle.shuffle(files)
    with tempfile.TemporaryDirectory() as scratch:
        source = make_wheel(Path(scratch), files=dict(files), newline=newline)
        ((first, _),) = wheel.build(series.load(root), [source], Path(scratch, "a"))
        ((second, _),) = wheel.build(series.load(root), [source], Path(scratch, "b"))
        assert first.read_bytes() == second.read_bytes()
        before = {k.replace("0.d", "0+tfpatch.3.d"): v for k, v in compressed(source).items()}
        after = compressed(first)
        built = members(first)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    notes = {INFO + name for name in ("METADATA", "RECORD", "tfpatch.json")}
    assert changed == {"toy/core.py", "toy/helper.py", *notes}
    for name in ("toy/core.py", "toy/helper.py", INFO + "METADATA"):
        assert built[name].count(b"\n") == built[name].count(newline.encode())


def test_zip64_and_no_kernel_copy(tfpatch, here, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # Stands in for 4 GB of members.
    monkeypatch.delattr(os, "copy_file_range", raising=False)  # As on Windows and macOS.
    tfpatch("wheel", make_wheel(here))
    assert members(next(here.glob("dist/*")))["toy/lib.so"] == TOY["toy/lib.so"]


def test_moved_file_and_patch_that_does_not_apply(tfpatch, here):
    tfpatch("wheel", make_wheel(here, version="2.12.1", files={"toy/old_core.py": CORE}))
    core = members(next(here.glob("dist/*")))["toy/old_core.py"]
    assert b"return ANSWER" in core and b'"hi"' in core


def test_newer_release_is_patched_with_a_warning(tfpatch, here):
    assert "untested" not in tfpatch("wheel", make_wheel(here, version="2.22.9"))
    assert "tensorflow 2.23.0rc1 is untested" in tfpatch(
        "wheel", make_wheel(here, version="2.23.0rc1")
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"name": "numpy", "files": {"numpy/__init__.py": b""}}, "numpy is not a package that"),
        ({"version": "2.11.1"}, "tensorflow 2.11.1 is too old"),
        (
            {"tamper": {"toy/core.py": CORE + b"#\n"}},
            "toy/core.py disagrees with the wheel's RECORD",
        ),
        (
            {"version": "2.30.0", "files": {"toy/core.py": CORE.replace(b"41", b"40")}},
            "patch answer does not fit toy/core.py in tensorflow 2.30.0",
        ),
        ({"files": TOY | {"toy/helper.py": b""}}, "adds toy/helper.py"),
        ({"files": TOY | {"../x.py": b""}}, "outside the install"),
        ({"files": TOY | {"/x.py": b""}}, "outside the install"),
        ({"files": TOY | {"C:x.py": b""}}, "outside the install"),
        ({"files": TOY | {"a\\..\\..\\x.py": b""}}, "outside the install"),
        ({"files": {}}, "holds no code"),
        (
            {
                "files": {},
                "tag": "cp311-cp311-win_amd64",
                "metadata": "Requires-Dist: tensorflow-macos ==2.20.0\n"
                "Requires-Dist: tensorflow-intel (==2.20.0) ; platform_system == 'Windows'\n",
            },
            "holds no code; patch tensorflow-intel==2.20.0",
        ),
    ],
)
def test_unsuitable_wheels(refused, here, options, message):
    refused(make_wheel(here, **options), message)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-30], "truncated"),
        (lambda data: data[:200] + data[400:], "damaged"),
        (lambda data: b"<html>Not found</html>", "not a zip archive"),
        (lambda data: data.replace(b"METADATA", b"METADATB"), "not a wheel"),
        (lambda data: data.replace(b"RECORD", b"RECORE"), "has no tensorflow-2.20.0.dist-info/REC"),
    ],
)
def test_damaged_files(refused, here, damage, message):
    path = make_wheel(here)
    path.write_bytes(damage(path.read_bytes()))
    refused(path, message)


def test_missing_and_misnamed_files(refused, here):
    refused(here / "tensorflow-2.20.0-py3-none-any.whl", "No such file")
    refused(make_wheel(here).rename(here / "download.whl"), "name is not that of a wheel")
    refused(make_wheel(here).rename(here / "tensorflow-2.21.0-py3-none-any.whl"), "do not agree")


def test_never_patched_twice(tfpatch, refused, here):
    tfpatch("wheel", make_wheel(here), "--out", "once")
    built = next(here.glob("once/*"))
    refused(built, "already patched")
    refused(built.rename(here / "tensorflow-2.20.0-py3-none-any.whl"), "already patched")


def test_member_beyond_the_size_limit(refused, here):
    refused(make_wheel(here, files={"toy/core.py": bytes(archive.MAX_READ + 1)}), "limit of 32 MiB")


@pytest.mark.parametrize("entries, message", [(200_001, "limit of 200,000"), (800_000, "32 MiB")])
def test_members_beyond_the_limit_whatever_count_is_claimed(refused, here, entries, message):
    directory = (b"PK\x01\x02" + bytes(42)) * entries
    end = b"PK\x05\x06" + bytes(4) + b"\1\0\1\0" + len(directory).to_bytes(4, "little") + bytes(6)
    path = here / "tensorflow-2.20.0-py3-none-any.whl"
    path.write_bytes(directory + end)
    refused(path, message)


def test_output_folder_that_cannot_be_made(tfpatch, here):
    (here / "file").touch()
    printed = tfpatch("wheel", make_wheel(here), "--out", "file/dist", status=2)
    assert "cannot write to" in printed


def start(root, source, **kwargs):
    command = [sys.executable, "-m", "tfpatch", "--series", root, "wheel", source]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **kwargs)


def test_disk_that_fills_up(root, here):
    resource = pytest.importorskip("resource")
    source = make_wheel(here, files=TOY | {"toy/big": os.urandom(100_000)})
    build = start(
        root, source, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999,) * 2)
    )
    assert build.communicate()[1] == b"tfpatch: error: cannot write to dist: File too large\n"
    assert build.returncode == 2
    assert list(here.glob("dist/*")) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_build_that_is_stopped_halfway(root, here, name):
    # Opening a pipe blocks, which holds the build after its first wheel is written.
    stuck = here / "keras-3.16.0-py3-none-any.whl"
    os.mkfifo(stuck)
    command = [sys.executable, "-m", "tfpatch", "--series", root, "wheel", make_wheel(here), stuck]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as build:
        deadline = time.monotonic() + 60
        while not list(here.glob("dist/*/*")) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert list(here.glob("dist/*/*"))
        build.send_signal(getattr(signal, name))
        assert b"Traceback" not in build.communicate(timeout=60)[1]
    assert build.returncode != 0
    assert list(here.glob("dist/**/*.whl" if name == "SIGKILL" else "dist/*")) == []


def test_builds_into_one_folder_at_once(root, here):
    source = make_wheel(here, files=TOY | {"toy/big": os.urandom(5_000_000)})
    builds = [start(root, source) for _ in range(4)]
    assert [(build.communicate()[1], build.returncode) for build in builds] == [(b"", 0)] * 4
    (built,) = (here / "dist").iterdir()
    assert "toy/helper.py" in members(built)


def test_needs_no_other_program(tfpatch, here, monkeypatch):
    monkeypatch.setenv("PATH", "")
    make_wheel(here / "index")
    assert "answer, greeting" in tfpatch("wheel", "tensorflow")


@pytest.mark.parametrize("earlier", [None, b"an earlier build"])
def test_last_rename_that_fails(tfpatch, here, earlier):
    first = here / "dist/tensorflow-2.20.0+tfpatch.3-py3-none-any.whl"
    (here / "dist/keras-3.16.0+tfpatch.3-py3-none-any.whl").mkdir(parents=True)
    if earlier:
        first.write_bytes(earlier)
    sources = make_wheel(here), make_wheel(here, "keras", "3.16.0", PAINT)
    assert "is a folder" in tfpatch("wheel", *sources, status=2)
    assert (first.read_bytes() if first.exists() else None) == earlier


def test_a_crash_is_not_taken_for_a_finding(tfpatch, monkeypatch):
    monkeypatch.setattr(series, "load", lambda _: 1 / 0)  # No input is known to do this.
    assert "ZeroDivisionError" in tfpatch("status", status=2)
