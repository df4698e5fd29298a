"""Tests `tfpatch run` and its overlays."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tfpatch.conftest import CORE, SERIES, SHOW, Environment, make_wheel, write
from tfpatch.overlays import cache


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


@pytest.mark.parametrize("flags", [[], ["-O"]])
def test_truncated_bytecode_is_rebuilt(stock, here, monkeypatch, flags):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    command = ["run", "--", "python", *flags, "-c", SHOW]
    stock.tfpatch(*command)
    compiled = [p for p in here.glob("cache/**/*.pyc") if "opt" not in p.name or "site" in p.name]
    assert compiled
    for path in compiled:
        path.write_bytes(path.read_bytes()[:40])
    assert stock.tfpatch(*command) == "42 hello\n"


def test_an_overlay_damaged_under_a_command_stops_its_children(stock):
    damage = 'echo > "${PYTHONPATH%%:*}/tfpatch-overlay.json"; python -c "$0"'
    printed = stock.tfpatch("run", "--", "sh", "-c", damage, SHOW, status=2)
    assert "is damaged" in printed and "\n41 " not in f"\n{printed}"


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_others_may_read_an_overlay_and_never_write_it(stock, here, umask):
    subprocess.run(stock.command("run", "--", "python", "-c", SHOW), umask=umask, check=True)
    for path in [here / "cache", *here.glob("cache/**/*")]:
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644), path


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can change its user")
@pytest.mark.parametrize("home_mode, squatted", [(0o755, False), (0o700, False), (0o700, True)])
def test_a_command_that_drops_to_another_user(root, here, public, monkeypatch, home_mode, squatted):
    python = shutil.which("python3", path=os.defpath)  # Ours may lie in root's home.
    if not python:
        pytest.skip("needs a Python that every user can run")
    env = Environment(public / "env", root)
    env.unpack(make_wheel(here))
    (public / "home/.cache").mkdir(parents=True)
    (public / "home").chmod(home_mode)
    monkeypatch.setenv("TFPATCH_CACHE", str(public / "home/.cache/tfpatch"))
    if squatted:
        (public / "tfpatch-root").mkdir()
        os.chown(public / "tfpatch-root", 65534, 65534)
    child = [python, "-c", f"import sys; sys.path.append({str(env.site)!r}); {SHOW}"]
    drop = f"import subprocess; subprocess.run({child!r}, user=65534, group=65534, extra_groups=[])"
    activated = f"import tfpatch; tfpatch.activate({str(root)!r}); {drop}"
    for command in (env.command("run", "--", "python"), [env.python], [env.python]):
        code = drop if command[1:] else activated
        assert subprocess.check_output([*command, "-c", code], umask=0o077) == b"42 hello\n"
        assert not (squatted and any((public / "tfpatch-root").iterdir()))
        for hook in public.glob("tfpatch-*/**/sitecustomize.py"):
            hook.unlink()  # As a cleaner of temporary files would.


def test_a_sitecustomize_package_stays_importable(stock):
    files = {"__init__.py": "from . import one\nprint('ran')", "one.py": "", "two.py": "N = 7"}
    write(stock.site / "sitecustomize", files)
    code = f"from sitecustomize import one, two; print(two.N); {SHOW}"
    assert stock.tfpatch("run", "--", "python", "-c", code).endswith("ran\n7\n42 hello\n")


def test_a_launcher_whose_sitecustomize_hands_on(stock, here):
    hand_on = """import sys, importlib.machinery as m, importlib.util as u
spec = m.PathFinder.find_spec("sitecustomize", sys.path[1:])
spec.loader.exec_module(u.module_from_spec(spec))
print("launched")"""
    write(here, {"launcher/sitecustomize.py": hand_on})
    launch = 'PYTHONPATH=launcher:$PYTHONPATH python -c "$0"'
    assert stock.tfpatch("run", "--", "sh", "-c", launch, SHOW) == "launched\n42 hello\n"


@pytest.mark.parametrize(
    "flags, warns", [("-I", True), ("-X utf8 -uE", True), ("-Wignore::ImportWarning -u", False)]
)
def test_flags_that_shut_the_overlay_out(stock, flags, warns):
    printed = stock.tfpatch("run", "--", "python", *flags.split(), "-c", SHOW, "-I")
    assert ("41 hi" in printed, "runs the installed code" in printed) == (warns, warns)


def test_a_file_that_another_process_wrote_and_holds_open_on_windows(here, monkeypatch):
    def replace(part, target):
        target.write_bytes(b"theirs")
        raise PermissionError

    monkeypatch.setattr(os, "replace", replace)
    cache.fill(here / "overlay", {"a": b"theirs"})
    with pytest.raises(PermissionError):
        cache.fill(here / "overlay", {"b": b"ours"})
    assert sorted(os.listdir("overlay")) == ["a", "b"]
