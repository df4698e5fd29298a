"""Tests `tfpatch run` and its overlays."""

import os
import signal
import subprocess
import sys

import pytest

from tfpatch.conftest import CORE, SERIES, SHOW, make_wheel, write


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


def test_without_leaves_out_and_names_what_needs_the_patch(stock, root):
    write(root, {"series.toml": SERIES.replace("upstream =", 'needs = ["answer"]\nupstream =')})
    printed = stock.tfpatch("run", "--without", "answer", "--", "python", "-c", SHOW)
    assert printed.startswith("41 hi\n") and "what needs answer: greeting" in printed


def test_what_tests_import_is_there_on_stock_too(stock, root):
    series = SERIES.replace("modules =", 'support = ["toy/a_test_util.py"]\nmodules =')
    write(root, {"series.toml": series, "toy/a_test_util.py": "print('here')\n"})
    code = "import toy.a_test_util"
    assert stock.tfpatch("run", "--stock", "--", "python", "-c", code) == "here\n"


def test_a_worker_outlives_the_command(stock):
    worker = f"import sys; sys.stdin.read(); {SHOW}"
    spawn = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {worker!r}])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(stock.command("run", "--", "python", "-c", spawn), **pipes) as run:
        assert run.wait(60) == 0
        assert run.communicate()[0] == b"42 hello\n"


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGTERM"])
def test_signals_reach_the_command(stock, name):
    code = f"import signal as s, sys, time; s.signal(s.{name}, lambda *_: sys.exit(9))"
    command = stock.command("run", "--", "python", "-uc", f"{code}; print(); time.sleep(60)")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.send_signal(getattr(signal, name))
        assert run.wait(60) == 9


def test_main_returns_to_a_program_that_calls_it(stock, root):
    arguments = ["--series", str(root), "run", "--", "python", "-c", "exit(3)"]
    code = f"from tfpatch import cli; print(cli.main({arguments!r}))"
    assert subprocess.check_output([stock.python, "-c", code]) == b"3\n"


def test_empty_pythonpath_entries_are_kept(stock, here, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"] + os.pathsep)
    write(here, {"mine.py": "print('found')", "elsewhere/main.py": "import mine"})
    assert stock.tfpatch("run", "--", "python", "elsewhere/main.py") == "found\n"


def test_many_at_once_share_one_overlay_and_mend_a_damaged_one(stock, here):
    command = stock.command("run", "--", "python", "-c", SHOW)
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    assert [run.communicate()[0] for run in runs] == [b"42 hello\n"] * 4
    (folder,) = (here / "cache").iterdir()
    (folder / "sitecustomize.py").unlink()  # As a killed process leaves it.
    (folder / "files/toy/helper.py").write_text("ANSWER = 4")
    assert subprocess.check_output(command) == b"42 hello\n"


def test_without_a_cache_that_can_be_written_to(stock, here, monkeypatch):
    write(here, {"cache": ""})
    monkeypatch.setenv("TMPDIR", str(here))
    printed = stock.tfpatch("run", "--", "python", "-c", SHOW)
    assert printed.startswith("42 hello\n") and "set TFPATCH_CACHE" in printed


def test_an_overlay_is_never_laid_over_a_later_upgrade(stock, here):
    newer = make_wheel(here, version="2.21.0", files={"toy/core.py": CORE + b"# New.\n"})
    code = f"import zipfile; zipfile.ZipFile({str(newer)!r}).extractall({str(stock.site)!r}); "
    assert "was reinstalled" in stock.tfpatch("run", "--", "python", "-c", code + SHOW, status=1)
