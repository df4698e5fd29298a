"""Tests that `tfpatch wheel` and `status` give no harmful advice."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tfpatch.conftest import PAINT, SHOW, TOY, make_wheel, write
from tfpatch.wheels import swap


def line_after(title, printed):
    return printed.partition(f"{title}:\n")[2].splitlines()[0]


@pytest.mark.parametrize(
    "version, installer, name",
    [("2.20.0", "conda", "conda's build"), ("2.20.0+nv25.2", "pip", "a vendor's build")],
)
def test_other_builds_are_named_and_not_swapped(env, here, version, installer, name):
    make_wheel(here / "index")
    env.unpack(make_wheel(here, version=version), installer)
    for printed in (env.tfpatch("status"), env.tfpatch("wheel", status=2)):
        assert name in printed and "activate()" in printed and "tfpatch run" in printed
        assert "official" not in printed and "pip install" not in printed
    assert env.tfpatch("run", "--", "python", "-c", SHOW) == "42 hello\n"
    env.unpack(make_wheel(here / "index", "keras", "3.16.0", PAINT))
    assert name in env.tfpatch("wheel")
    assert [path.name[:6] for path in here.glob("dist/*")] == ["keras-"]


def test_a_build_of_ones_own_under_the_official_version(env, here):
    make_wheel(here / "index")
    env.unpack(make_wheel(here, files=TOY | {"toy/lib.so": b"tuned"}))
    assert "is another build" in env.tfpatch("wheel", status=2)


def test_a_vendors_file_keeps_its_local_version(tfpatch, here):
    source = make_wheel(here, version="2.20.0+nv25.2")
    source = source.rename(here / source.name.replace("25.2", "25.02"))
    printed = tfpatch("wheel", source)
    assert "dist/tensorflow-2.20.0+nv25.2.tfpatch.3-py3" in printed
    assert source.name in line_after("Roll back", printed)


def test_printed_lines_work_after_the_series_changed_under_one_version(patched, root):
    write(root, {"toy/helper.py": "ANSWER = 43\n"})
    printed = patched.tfpatch("wheel")
    for title, shown in [("Install", b"43 hello\n"), ("Roll back", b"41 hi\n")]:
        subprocess.run(line_after(title, printed), shell=True, check=True)
        assert subprocess.check_output([patched.python, "-c", SHOW]) == shown


def test_install_after_an_upgrade_takes_only_the_new_wheels(patched, here):
    patched.install(make_wheel(here / "index", version="2.21.0"))
    patched.tfpatch("wheel", "--install")
    assert "tensorflow 2.21.0+tfpatch.3" in patched.tfpatch("status", "--require")


def test_uv_users_are_told_that_a_swap_does_not_hold(env, here):
    env.unpack(make_wheel(here / "index"), "uv")
    assert "`uv run`" in env.tfpatch("status") and "`uv run`" in env.tfpatch("wheel")


def test_powershell_calls_a_quoted_interpreter():
    command = [r"C:\Program Files\python.exe", "-m", "pip", r"dist\a+b.whl", "a$ b"]
    expected = r'& "C:\Program Files\python.exe" -m pip dist\a+b.whl "a`$ b"'
    assert swap.shell_line(command, windows=True) == expected
    assert swap.shell_line([r"C:\python.exe", "-m"], windows=True) == r"C:\python.exe -m"


@pytest.mark.parametrize("platform", ["manylinux_2_28_x86_64", "linux_x86_64"])
@pytest.mark.parametrize("tag", ["manylinux_2_27_x86_64", "manylinux2014_x86_64"])
def test_linux_platforms_take_older_tags(tfpatch, here, platform, tag):
    make_wheel(here / "index", tag=f"py3-none-{tag}")
    printed = tfpatch("wheel", "tensorflow", "--platform", platform)
    assert tag in printed and sys.executable not in line_after("Install", printed)


def test_uv_installs_our_copy_of_a_zip64_wheel(tfpatch, env, here):
    uv = pytest.importorskip("uv").find_uv_bin()
    if not shutil.which("zip"):
        pytest.skip("needs zip")
    source = make_wheel(here)
    with zipfile.ZipFile(source) as archive:
        archive.extractall("tree")
    source.unlink()
    subprocess.run(["zip", "-qr", "-fz", source, "."], cwd="tree", check=True)
    tfpatch("wheel", source)
    install = [uv, "pip", "install", "--offline", "--no-cache", "--python", env.python]
    subprocess.run([*install, *here.glob("dist/*")], check=True)
    assert subprocess.check_output([env.python, "-c", SHOW]) == b"42 hello\n"


def test_a_path_that_the_terminal_cannot_show(env, here, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = env.command("wheel", make_wheel(here), "--out", "轮子")
    done = subprocess.run(command, capture_output=True, check=True)
    assert b"cp1252 cannot show" in done.stderr and os.listdir("轮子")
