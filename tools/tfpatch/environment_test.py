"""Tests `status`, `run` and the argument-less `wheel` on real installs of small wheels."""

import json
import sys

import pytest

from tfpatch.conftest import CORE, PAINT, SERIES, make_wheel, write

SHOW = "from toy import core; print(core.answer(), core.greeting())"


@pytest.fixture
def stock(env, here):
    env.install(make_wheel(here / "index"), make_wheel(here / "index", "keras", "3.16.0", PAINT))
    return env


@pytest.fixture
def patched(stock, here):
    stock.tfpatch("wheel")
    stock.install(*here.glob("dist/*.whl"))
    return stock


def status(env):
    report = json.loads(env.tfpatch("status", "--json"))
    states = {name: s for package in report["packages"] for name, s in package["patches"].items()}
    return states, " ".join(report["notes"])


def test_nothing_installed(env):
    assert "Neither TensorFlow nor Keras" in env.tfpatch("status")
    for command in (["wheel"], ["check"], ["run", "--", "python"]):
        assert "neither TensorFlow nor Keras" in env.tfpatch(*command, status=2)


def test_patched_then_upgraded(patched, here):
    assert status(patched) == (dict.fromkeys(["answer", "greeting", "colour"], "applied"), "")
    patched.install(make_wheel(here, version="2.22.0"))
    states, notes = status(patched)
    assert states == {"answer": "missing", "greeting": "already upstream", "colour": "applied"}
    assert "an upgrade or a reinstall dropped the fixes" in notes
    assert "keras: patched, but tensorflow: not" in notes


def test_rebuilding_beside_patched_wheels_starts_from_the_official_ones(patched, here):
    for built in here.glob("dist/*"):
        built.rename(here / "index" / built.name)
    assert "tensorflow-2.20.0+tfpatch.3" in patched.tfpatch("wheel")


def test_status_says_where_a_patch_stops(env, here):
    env.install(make_wheel(here, version="2.12.0", files={"toy/old_core.py": CORE}))
    assert "not applicable (there is no greeting before 2.13)" in env.tfpatch("status")


def test_status_of_a_release_that_is_too_old(env, here):
    env.install(make_wheel(here, version="2.9.0"))
    assert "tensorflow 2.9.0 is too old" in status(env)[1]


def test_status_with_two_distributions(stock, here):
    stock.install(make_wheel(here, "tensorflow_cpu"))
    assert "Two TensorFlow distributions are installed" in status(stock)[1]


def test_patched_code_installs_beside_a_wheel_without_code(env, here):
    make_wheel(here / "index", "tensorflow_intel")
    pin = "Requires-Dist: tensorflow-intel==2.20.0\n"
    env.install(make_wheel(here, files={}, metadata=pin))
    env.tfpatch("wheel")
    env.install(*here.glob("dist/*"), "tensorflow==2.20.0")
    assert status(env) == ({"answer": "applied", "greeting": "applied"}, "")


def test_status_of_other_series(patched, root):
    write(root, {"toy/helper.py": "ANSWER = 43\n"})
    assert "an older or edited copy of series 3" in status(patched)[1]
    assert patched.tfpatch("run", "--", "python", "-c", SHOW) == "43 hello\n"
    assert patched.tfpatch("run", "--stock", "--", "python", "-c", SHOW) == "41 hi\n"
    write(root, {"series.toml": SERIES.replace("revision = 3", "revision = 10")})
    assert "an older series (revision 3; this is 10)" in status(patched)[1]


def test_status_of_files_edited_by_hand(patched):
    core = patched.site / "toy/core.py"
    core.write_text(core.read_text().replace("hello", "howdy"))
    states, notes = status(patched)
    assert (states["answer"], states["greeting"]) == ("applied", "missing")
    assert "edited by hand" in notes and "toy/core.py" in notes


@pytest.mark.parametrize("installed", ["stock", "patched"])
def test_run_gives_the_same_code_whatever_is_installed(request, installed):
    env = request.getfixturevalue(installed)
    before = {path: path.read_bytes() for path in env.site.glob("toy/*.py")}
    assert env.tfpatch("run", "--", "python", "-c", SHOW) == "42 hello\n"
    assert env.tfpatch("run", "--without", "answer", "--", "python", "-c", SHOW) == "41 hello\n"
    assert env.tfpatch("run", "--stock", "--", "python", "-c", SHOW) == "41 hi\n"
    hidden = env.tfpatch("run", "--stock", "--", "python", "-c", "import toy.helper", status=1)
    assert "ModuleNotFoundError" in hidden
    assert {path: path.read_bytes() for path in env.site.glob("toy/*.py")} == before


def test_run_reaches_subprocesses_and_can_be_nested(stock, root):
    spawn = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SHOW!r}])"
    assert stock.tfpatch("run", "--", "python", "-c", spawn) == "42 hello\n"
    inner = ["python", "-m", "tfpatch", "--series", root, "run", "--stock", "--"]
    assert stock.tfpatch("run", "--", *inner, "python", "-c", SHOW) == "41 hi\n"


def test_run_keeps_a_sitecustomize_and_the_exit_status(stock):
    write(stock.site, {"sitecustomize.py": "import sys; sys.customized = 7"})
    stock.tfpatch("run", "--", "python", "-c", "import sys; sys.exit(sys.customized)", status=7)


def test_run_warns_of_a_package_from_elsewhere(stock, here):
    write(here, {"toy/__init__.py": "", "toy/core.py": CORE})
    printed = stock.tfpatch("run", "--", sys.executable, "-c", SHOW)
    assert "41 hi" in printed and "another environment" in printed


def test_run_with_bad_arguments(stock):
    assert "name a command" in stock.tfpatch("run", status=2)
    assert "no such program" in stock.tfpatch("run", "--", "absent", status=2)
    assert "no patch is named 'x'" in stock.tfpatch("run", "--without=x", "--", "python", status=2)


def test_run_on_the_files_being_edited(stock, here):
    stock.tfpatch("edit")
    write(here, {"edit/toy/helper.py": "ANSWER = 7\n"})
    assert stock.tfpatch("run", "--edit", "edit", "--", "python", "-c", SHOW) == "7 hello\n"


def test_check_without_a_working_tensorflow(stock):
    assert "No module named 'tensorflow'" in stock.tfpatch("check", status=2)
