import re

import pytest
from packaging.version import Version

from tfpatch import plan, series
from tfpatch.conftest import SERIES_FILES, make_wheel, write

REAL = series.load()


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        ("series.toml", "revision = 3", "revision = ", "series.toml: Invalid value"),
        ("series.toml", "revision = 3", 'revision = "3"', "wrong type for 'revision'"),
        ("series.toml", "modules =", "module =", "patch answer has the unknown key 'module'"),
        ("series.toml", 'package = "keras"', "", "patch colour lacks the key 'package'"),
        ("series.toml", 'package = "keras"', 'package = "jax"', "unknown package 'jax'"),
        ("series.toml", '"colour"', '"answer"', "two patches are named answer"),
        ("series.toml", '">=2.22"', '"2.22"', "Invalid specifier"),
        ("series.toml", '"3.16"', '"new"', "Invalid version"),
        ("series.toml", 'modules = ["toy/helper.py"]', 'needs = ["greeting"]', "not before it"),
        ("series.toml", '"toy/helper.py"', '"toy/absent.py"', "toy/absent.py does not exist"),
        ("series.toml", '"toy/helper.py"', '"../helper.py"', "not a relative path"),
        ("series.toml", "toy/answer.patch", "toy/absent.patch", "cannot read"),
        ("toy/answer.patch", " # Next.\n", "", "toy/answer.patch is malformed: the hunk at line 5"),
        ("toy/answer.patch", "/toy/core.py", "/../core.py", "not a relative path"),
    ],
)
def test_malformed_series(tfpatch, root, file, old, new, message):
    write(root, {file: SERIES_FILES[file].replace(old, new)})
    assert message in tfpatch("status", status=2)


def test_clone_with_crlf_and_bom_builds_the_same_wheel(tfpatch, here):
    windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in SERIES_FILES.items()}
    source = make_wheel(here)
    tfpatch("wheel", source, "--out", "a")
    tfpatch("wheel", source, "--out", "b", series=write(here / "windows", windows))
    assert next(here.glob("a/*")).read_bytes() == next(here.glob("b/*")).read_bytes()


def test_real_series_names_every_patch_file():
    named = {variant.file for patch in REAL.patches for variant in patch.variants}
    folders = [REAL.root / name for name in ("tensorflow", "keras", "tf_keras")]
    found = {p.relative_to(REAL.root).as_posix() for f in folders for p in f.rglob("*.patch")}
    assert found == named


def test_real_headers_read_as_commit_messages():
    for variant in (variant for patch in REAL.patches for variant in patch.variants):
        assert re.match(r".{10,72}\n\n\S", variant.header), variant.file
        assert re.search(r"^(Forwarded|Applied-Upstream): ", variant.header, re.M), variant.file


def test_real_series_says_why_wherever_a_patch_stops():
    limits = {patch.name: patch.limit for patch in REAL.patches}
    for package in REAL.packages:
        for minor in range(package.oldest.minor, package.newest.minor + 1):
            version = Version(f"{package.oldest.major}.{minor}")
            todo = plan.make(REAL, package.distributions[0], version)
            assert todo.steps
            assert all(limits[n] for n, why in todo.skipped.items() if why == plan.NOT_APPLICABLE)
