"""The checks beyond `configure.py --test`. Run `.venv/bin/nox --list`."""

import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import nox

ROOT = Path(__file__).absolute().parent
RESULTS = ROOT / ".nox" / "results"

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint"]

# Each TensorFlow minor release with a Keras that it takes, spread over Keras's range.
RELEASES = {
    "2.12": ["tensorflow-cpu==2.12.*", "keras==2.12.*"],
    "2.13": ["tensorflow-cpu==2.13.*", "keras==2.13.*"],
    "2.14": ["tensorflow-cpu==2.14.*", "keras==2.14.*"],
    "2.15": ["tensorflow-cpu==2.15.*", "keras==2.15.*"],
    "2.15-tf-keras": ["tensorflow==2.15.*", "keras==2.15.*", "tf-keras==2.15.*"],
    "2.16": ["tensorflow==2.16.*", "keras==3.0.*", "tf-keras==2.16.*"],
    "2.17": ["tensorflow==2.17.*", "keras==3.4.*", "tf-keras==2.17.*"],
    "2.18": ["tensorflow==2.18.*", "keras==3.7.*", "tf-keras==2.18.*"],
    "2.19": ["tensorflow==2.19.*", "keras==3.11.*", "tf-keras==2.19.*"],
    "2.20": ["tensorflow==2.20.*", "keras==3.16.*", "tf-keras==2.20.*"],
    "2.21": ["tensorflow==2.21.*", "keras==3.16.*", "tf-keras==2.21.*"],
    "2.22": ["tensorflow==2.22.*", "keras==3.16.*", "tf-keras==2.22.*"],
}


@nox.session(python=False)
def lint(session: nox.Session) -> None:
    """Runs ruff on all new code, and mypy on the source."""
    session.run(sys.executable, "-m", "ruff", "check")
    session.run(sys.executable, "-m", "mypy")


@nox.session(python=False)
def fit(session: nox.Session) -> None:
    """Checks that the series applies and compiles wherever the touched code changes."""
    session.run(sys.executable, "tools/ci/fit.py", *session.posargs)


@nox.session(python=False)
def prove(session: nox.Session) -> None:
    """Checks that each patch has a test that fails without it, on what is installed."""
    session.run(sys.executable, "tools/ci/prove.py", *session.posargs)


@nox.session
@nox.parametrize("name", list(RELEASES), ids=list(RELEASES))
def release(session: nox.Session, name: str) -> None:
    """Builds and installs a release's wheels, and runs the in-tree tests with any arguments."""
    scratch = Path(session.create_tmp()).absolute()
    session.install("--quiet", "--upgrade", "pip")
    session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ".")
    with session.chdir(scratch):
        session.install("--quiet", *map(str, scratch.glob("tfpatch-*.whl")))
        session.run("tfpatch", "wheel", *RELEASES[name])
        wheels = sorted(scratch.glob("dist/*.whl"))
        session.install("--no-compile", *map(str, wheels), "pytest", "pytest-xdist", "scipy")
        session.run("pip", "check")
        session.run("tfpatch", "status")
    for wheel in wheels:
        wheel.unlink()

    RESULTS.mkdir(parents=True, exist_ok=True)
    report = RESULTS / f"{name}.xml"
    # Each worker process imports TensorFlow anew, so it should find bytecode.
    env: dict[str, str | None] = {"PYTHONDONTWRITEBYTECODE": None}
    # Keras 2.15 and tf-keras 2.15 cannot share a process (docs/releases.md), so each has a row.
    trees = ["tf_keras"] if name.endswith("tf-keras") else ["tensorflow", "keras", "tf_keras"]
    pytest = ["pytest", "-q", "-n=auto", "--maxprocesses=4", "--dist=loadfile"]
    try:
        session.run(*pytest, f"--junitxml={report}", *session.posargs, *trees, env=env)
    finally:
        if report.exists() and not session.posargs:  # The table is of full runs.
            counts = next(ElementTree.parse(report).iter("testsuite")).attrib
            failed, skipped = int(counts["failures"]) + int(counts["errors"]), counts["skipped"]
            passed = int(counts["tests"]) - failed - int(skipped)
            built = ", ".join(" ".join(w.name.split("+")[0].split("-")) for w in wheels)
            report.with_suffix(".md").write_text(f"| {built} | {passed} | {skipped} | {failed} |")


@nox.session(python=False)
def table(session: nox.Session) -> None:
    """Prints the table of docs/releases.md from the last run of each release."""
    print("| Patched wheels | Passed | Skipped | Failed |\n|---|---|---|---|")
    for name in RELEASES:
        row = RESULTS / f"{name}.md"
        print(row.read_text() if row.exists() else f"| {name}: not run | | | |")


@nox.session(python=["3.10", "3.11", "3.12", "3.13"])
def tool(session: nox.Session) -> None:
    """Installs the tool from a git URL, without TensorFlow, and runs its tests."""
    session.install("--quiet", f"git+{ROOT.as_uri()}", "pytest", "hypothesis", "installer")
    scratch = Path(session.create_tmp()).absolute()
    with session.chdir(scratch):
        session.run("tfpatch", "wheel", "keras==3.10.0")
        for package in ("tensorflow", "keras", "tf_keras"):  # The series must not pose as these.
            absent = f"import importlib.util as u; assert not u.find_spec({package!r})"
            session.run("python", "-c", absent)
    session.run("pytest", "-q", *(session.posargs or ["tools"]))
