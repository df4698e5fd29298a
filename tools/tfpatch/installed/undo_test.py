"""Tests the tool beside wheels of each release. `nox -s upgrade` does so at full size."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tfpatch import installed, series
from tfpatch.conftest import TOOLS, Environment, make_wheel

# The commit, and its number of patches.
RELEASES = {1: ("a437d3b", 16), 2: ("db34019", 56), 3: ("c1c9ac6", 153)}


@pytest.fixture(params=RELEASES)
def revision(request):
    return request.param


@pytest.fixture
def released(here, revision):
    commit, _ = RELEASES[revision]
    command = ["git", "-C", TOOLS.parent, "archive", "--output", here / "old.tar", commit]
    if subprocess.run(command).returncode:
        pytest.skip("needs the project's history")
    shutil.unpack_archive("old.tar", "old")
    return here / "old"


def test_the_released_series_loads(released, revision):
    names = [patch.name for patch in series.load(released).patches]
    assert len(names) == RELEASES[revision][1]
    series.load().require(names)


@pytest.mark.slow
def test_commands_beside_released_wheels(released, revision, here):
    current = series.load()
    taken, refused = installed.survey(series.load(released))
    if refused or not taken:
        pytest.skip("needs a TensorFlow that the release took")
    # The real files that either revision touches, in wheels that hold nothing else.
    files = {}
    for old, new in zip(taken, installed.find(current), strict=True):
        own = old.stock() | new.stock() | {f"{new.plan.top}/__init__.py": b""}
        name = new.plan.distribution.replace("-", "_")
        make_wheel(here / "index", name, str(new.plan.version), own)
        sides = new.stock(), new.plan.apply(new.stock())
        files[new.plan.top] = [new.plan.support | side for side in sides]
    build = [sys.executable, "-m", "tfpatch", "wheel", "--out", "first", *here.glob("index/*")]
    subprocess.run(build, env=dict(os.environ, PYTHONPATH=str(released / "tools")), check=True)
    env = Environment(here / "env", current.root)
    for wheel in here.glob(f"first/*+tfpatch.{revision}-*"):
        env.unpack(wheel)

    report = env.tfpatch("status")
    assert f"an older series (revision {revision};" in report and "einstall" not in report
    show = (
        "import json; from tfpatch import installed, series\n"
        "from tfpatch.overlays import overlay\n"
        "print(json.dumps({path: data.decode() for i in installed.find(series.load())"
        " for path, data in overlay.visible(i).items() if 'test_' not in path}))"
    )
    for flags, side in [(["--stock"], 0), ([], 1)]:
        served = json.loads(env.tfpatch("run", *flags, "--", "python", "-c", show))
        wanted = {p: d.decode() for both in files.values() for p, d in both[side].items()}
        assert served == {path: text for path, text in wanted.items() if "test_" not in path}
    env.tfpatch("wheel", "--install")
    env.tfpatch("status", "--require")
