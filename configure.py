#!/usr/bin/env python3
"""Sets up .venv and Bazel's settings; builds the patched wheels or runs the tests on request.

Needs only the standard library, and asks no questions.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).absolute().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OFFICIAL = VENV / "official-wheels"
STAMP = VENV / "tfpatch-configure.json"


class Failure(Exception):
    pass


def run(*command: object) -> None:
    words = [str(word) for word in command]
    status = subprocess.run(words, cwd=ROOT, check=False).returncode
    if status:
        raise Failure(f"`{' '.join(words)}` failed with status {status}; see its message above")


def ask(python: object, code: str) -> str:
    try:
        return subprocess.check_output([str(python), "-c", code], text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"cannot run the interpreter {python}: {error}") from None


def releases() -> dict[str, dict[str, Any]]:
    """The rows of `release` in series.toml, read as JSON: Python 3.10 has no TOML reader."""
    text = (ROOT / "series.toml").read_text(encoding="utf-8")
    lines = re.findall(r'^ *({ name = "[\d.]+", python = .*})', text, re.MULTILINE)
    rows = [json.loads(re.sub(r"(\w+) = ", r'"\1": ', line)) for line in lines]
    if not rows:
        raise Failure("series.toml lists no release")
    return {row["name"]: row for row in rows}


def numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))


def requirements(release: str | None, python: str) -> list[str]:
    """TensorFlow's requirement first, then those that go with it, if they suit `python`."""
    rows = releases()
    newest = max(rows, key=numbers)
    release = release or newest
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", release):
        raise Failure(f"--tensorflow takes a release such as {newest}, not {release!r}")
    minor = ".".join(release.split(".")[:2])
    oldest = min((name for name in rows if "3.10" in rows[name]["python"]), key=numbers)
    if numbers(minor) < numbers(oldest):
        raise Failure(
            f"TensorFlow {release} is too old for Python 3.10, which the tool needs; "
            f"configure.py starts at {oldest}. docs/releases.md says how to patch older releases"
        )
    row = rows.get(minor, {})  # A release newer than the series is left to pip.
    version = ask(python, "import sys; print(*sys.version_info[:2], sep='.')")
    if version not in row.get("python", [version]):
        raise Failure(
            f"TensorFlow {release} has no wheel for Python {version}; "
            f"pass --python python{row['python'][0]}"
        )
    result = [f"tensorflow=={release}{'.*' * (release == minor)}", *row.get("pins", [])]
    if numbers(minor) >= (2, 16):  # Older releases pin their own Keras 2.
        (keras,) = [wheel for wheel in rows[newest]["wheels"] if wheel.startswith("keras==")]
        major, last = numbers(keras.removeprefix("keras==").removesuffix(".*"))
        result += [f"keras<{major}.{last + 1}", f"tf-keras=={minor}.*"]
    return result


def interpreter(name: str) -> str:
    """The real interpreter behind a name, a shim or a virtual environment."""
    code = "import sys; print(sys.version_info >= (3, 10), sys._base_executable)"
    recent, _, path = ask(shutil.which(name) or name, code).partition(" ")
    if recent != "True":
        raise Failure(f"{name} is older than Python 3.10; choose another with --python")
    return os.path.realpath(path)


def set_up(python: str | None, release: str | None) -> None:
    """Makes .venv, unless the one that is there suits. Earlier choices stand."""
    if VENV.exists() and not STAMP.exists():
        raise Failure(f"{VENV} was not made by configure.py; move it away and run this again")
    before = json.loads(STAMP.read_text()) if STAMP.exists() else {}
    release = release or before.get("release")
    python = interpreter(python or before.get("python") or sys.executable)
    packages = requirements(release, python)
    wanted = {
        "python": python,
        "release": release,
        "packages": packages,
        "root": str(ROOT),
        "project": hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest(),
    }
    if before == wanted and PYTHON.exists():
        print(f"Reusing {VENV}", flush=True)
        return

    print(f"Setting up {VENV} with {', '.join(packages)}", flush=True)
    if any(before.get(key) != wanted[key] for key in ("python", "packages", "root")):
        shutil.rmtree(VENV, ignore_errors=True)
    VENV.mkdir(exist_ok=True)
    STAMP.write_text(json.dumps({**wanted, "project": "unfinished"}))
    try:
        run(wanted["python"], "-m", "venv", VENV)
        pip = (PYTHON, "-m", "pip", "--disable-pip-version-check")
        download = (*pip, "download", "--no-deps", "--only-binary=:all:", "--dest", OFFICIAL)
        # The large wheel is fetched once, to install and to patch.
        run(*download, packages[0])
        large = OFFICIAL.glob("tensorflow-*.whl")
        run(*pip, "install", *large, *packages[1:], "--editable", ".[test]")
    except Failure:
        STAMP.write_text(json.dumps({"project": "unfinished"}))  # Forget a choice that failed.
        raise
    pins = ask(
        PYTHON,
        "from tfpatch import installed, series\n"
        "for i in installed.find(series.load()):\n"
        "    print(f'{i.plan.distribution}==={i.plan.version}')",
    ).split()
    run(*download, *pins)
    STAMP.write_text(json.dumps(wanted))


def configure_bazel() -> None:
    lines = [f'common --repo_env=TFPATCH_PYTHON="{PYTHON.as_posix()}"']
    # Bazel's sandbox has a /tmp of its own.
    if any(path.as_posix().startswith("/tmp/") for path in (ROOT.resolve(), PYTHON.resolve())):
        lines.append("build --sandbox_add_mount_pair=/tmp")
    (ROOT / ".tf_configure.bazelrc").write_text("\n".join(lines) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", action="store_true", help="build the wheels into dist/")
    parser.add_argument("--test", action="store_true", help="run the tests on the patched code")
    parser.add_argument(
        "--python",
        default=os.environ.get("PYTHON_BIN_PATH"),
        help="the interpreter (default: $PYTHON_BIN_PATH, else the last choice, else this one)",
    )
    parser.add_argument(
        "--tensorflow",
        metavar="X.Y",
        help="the release (default: the last choice, else the newest supported)",
    )
    args = parser.parse_args()
    tfpatch = (PYTHON, "-m", "tfpatch")
    try:
        set_up(args.python, args.tensorflow)
        configure_bazel()
        if args.build:
            # pip finds the wheels of set_up there, and fetches nothing.
            os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=OFFICIAL.as_uri(), PIP_QUIET="1")
            run(*tfpatch, "wheel")
            print(flush=True)
            # Its status 1, for the stock code in .venv, has to differ from that of a crash.
            run(PYTHON, "-c", "from tfpatch import cli; raise SystemExit(cli.main(['check']) > 1)")
        if args.test:
            count = min((os.cpu_count() or 1) + 1, 4)  # Tests of workers spend much time waiting.
            options = f"-n={count}", "--dist=loadfile", "-m", "sample or not slow"
            run(*tfpatch, "run", "--", "pytest", *options)
    except Failure as error:
        print(f"configure.py: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
