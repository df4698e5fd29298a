"""Tests that a proof can fail, on a small package that stands where TensorFlow would."""

import os
import subprocess
from pathlib import Path

import pytest

from tfpatch import conftest as small
from tfpatch.conftest import _isolated, here, public  # noqa: F401 - Fixtures.

SERIES = small.SERIES[: small.SERIES.index("[[patch]]")] + "".join(
    f'[[patch]]\nname = "{name}"\npackage = "{package}"\ntests = ["{name}_test.py"]\n'
    for name, package in [("tf", "tensorflow"), ("a", "keras"), ("b", "keras")]
)
CODE = {
    "tensorflow": b"try: import keras.code\nexcept ImportError: pass\n",  # As the real one does.
    "keras": b"",
}
PROVE = f"""import runpy, sys; from pathlib import Path; from tfpatch import series
series.load.__defaults__ = (Path.cwd(),); sys.path.insert(0, {str(Path(__file__).parent)!r})
runpy.run_module("prove", run_name="__main__")"""


@pytest.fixture
def prove(here):  # noqa: F811
    env = small.Environment(here / "env", here)
    (env.site / "pytest.pth").write_text(str(Path(pytest.__file__).parents[1]))
    for top, version in [("tensorflow", "2.20.0"), ("keras", "3.16.0")]:
        files = {f"{top}/__init__.py": CODE[top], f"{top}/code.py": b"tf = 0\na = 0\nb = 0\n"}
        env.unpack(small.make_wheel(here / "index", top, version, files))
    small.write(here, {"series.toml": SERIES, ".gitignore": "env\nindex\n"})
    for name, top in [("tf", "tensorflow"), ("a", "keras"), ("b", "keras")]:
        hunk = f"--- a/{top}/code.py\n+++ b/{top}/code.py\n@@ -1 +1 @@\n-{name} = 0\n+{name} = 1\n"
        test = f"import {top}.code\ndef test(): assert {top}.code.{name}\n"
        small.write(here, {f"{name}.patch": f"Set\n\n{hunk}", f"{name}_test.py": test})

    def run(*args):
        environment = dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        command = [env.python, "-c", PROVE, *args]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        assert done.returncode == ("NOT PROVED" in done.stdout), done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize(
    "body, half",
    [
        ("assert keras.code.b and keras.code.a", "passes with only"),
        ("assert keras.code.b and tensorflow.code.tf", "passes with only"),
        ("assert not keras.code.b or __import__('pytest').skip() or 0; 1 / 0", "passes with only"),
        ("pass", "fails without"),
        ("keras.code.b or absent", "fails without"),
    ],
)
def test_a_test_that_proves_too_little(prove, body, half):
    Path("b_test.py").write_text(f"import keras.code, tensorflow.code\ndef test(): {body}\n")
    printed = prove("a", "b")
    assert f"NOT PROVED: {half} b" in printed and "3 passed, 1 failed" in printed


def test_a_sample_takes_the_changed_patch_first(prove):
    for args in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        small.git(".", *args)
    small.git(".", "commit", "-qm", "Empty", "--allow-empty")
    for name in ("tf", "b"):
        small.write(Path(), {f"{name}.patch": "Re" + Path(f"{name}.patch").read_text()})
        small.git(".", "commit", "-qam", "Reword")
        printed = prove("--sample=1")
        assert f"ok: fails without {name}\n" in printed and "2 passed, 0 failed" in printed
