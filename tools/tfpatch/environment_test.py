"""Tests `status`, and which packages are found, on real installs of small wheels."""

import json

import pytest

from tfpatch.conftest import CORE, SERIES, SHOW, TOY, make_wheel, write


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


def test_check_without_a_working_tensorflow(stock):
    assert "No module named 'tensorflow'" in stock.tfpatch("check", status=2)


def test_require_is_the_only_gate(env, here):
    env.tfpatch("status", "--require", status=1)
    env.unpack(make_wheel(here))
    env.tfpatch("status")
    env.tfpatch("status", "--require", status=1)
    gate = env.command("status", "--require")
    assert "missing" not in env.tfpatch("run", "--", *gate)
    env.tfpatch("run", "--without", "greeting", "--", *gate, status=1)


def test_require_judges_the_code_that_would_be_imported(patched, here):
    patched.tfpatch("status", "--require")
    patched.tfpatch("run", "--stock", "--", *patched.command("status", "--require"), status=1)
    write(here, {"toy/__init__.py": ""})
    assert f"toy is imported from {here}" in patched.tfpatch("status", "--require", status=1)


@pytest.mark.parametrize(
    "name, version", [("tensorflow_rocm", "2.20.0"), ("acme_ml", "2.23.0.dev20261201")]
)
def test_distributions_are_found_by_the_package_that_they_provide(env, here, name, version):
    env.unpack(make_wheel(here / "index", name, version))
    assert f"{name.replace('_', '-')} {version}" in env.tfpatch("status", "--require", status=1)
    assert "42" in env.tfpatch("run", "--", "python", "-c", SHOW)
    env.tfpatch("wheel", "--install")
    env.tfpatch("status", "--require")


def test_such_a_distribution_that_does_not_fit(env, here):
    env.unpack(make_wheel(here, "acme_ml", files=TOY | {"toy/core.py": b"pass\n"}))
    assert "patch answer does not fit" in env.tfpatch("status", "--require", status=1)


def test_a_wheel_undoes_itself_for_a_series_that_has_dropped_a_patch(patched, root):
    answer = SERIES[SERIES.index("[[patch]]") : SERIES.index('[[patch]]\nname = "greeting"')]
    write(root, {"series.toml": SERIES.replace(answer, "")})
    assert patched.tfpatch("run", "--", "python", "-c", SHOW) == "41 hello\n"
    patched.tfpatch("run", "--", "python", "-c", "import toy.helper", status=1)
