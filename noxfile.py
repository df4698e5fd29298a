"""The checks beyond `configure.py --test`. Run `.venv/bin/nox --list`."""

import shutil
import site
import sys
import tempfile
from pathlib import Path

import nox

from tfpatch import series
from tfpatch.series.schema import Release

ROOT = Path(__file__).absolute().parent
RESULTS = ROOT / ".nox" / "results"
RELEASES = series.load(ROOT).releases
TFPATCH = (sys.executable, "-m", "tfpatch")
REVISIONS = {1: "a437d3b", 2: "db34019", 3: "c1c9ac6"}  # The released ones.
CONDA, CONDA_FORGE = "micromamba|mamba|conda", ["--quiet", "--channel=conda-forge"]

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint"]


def script(session: nox.Session, name: str, *args: str | Path) -> None:
    session.run(sys.executable, f"tools/ci/{name}.py", *args, *session.posargs, external=True)


def inherit_packages(session: nox.Session) -> None:
    """Lets the session's environment see what is installed beside nox, behind its own."""
    (own,) = Path(session.virtualenv.location).glob("lib/*/site-packages")
    (own / "inherited.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )


def session_id(row: Release) -> str:
    """nox compares these as numbers, to which 2.1 is 2.10."""
    return f"{row.name}.x" if row.name in ("2.1", "2.2") else row.name


@nox.session(python=False)
def lint(session: nox.Session) -> None:
    """Runs ruff on all new code and mypy on the source, and checks the tool's imports."""
    session.run(sys.executable, "-m", "ruff", "check")
    session.run(sys.executable, "-m", "mypy")
    session.run(str(Path(sys.executable).with_name("lint-imports")), "--no-cache")


@nox.session(python=False)
def slow(session: nox.Session) -> None:
    """Runs the slow tests, of which `configure.py --test` takes a sample. Arguments: paths."""
    options = ("-n=3", "--dist=loadfile", "-m", "slow", *session.posargs)
    session.run(*TFPATCH, "run", "--", "python", "-m", "pytest", *options)


@nox.session(python=False)
def fit(session: nox.Session) -> None:
    """Checks that the series applies, compiles and can be undone on every minor release."""
    script(session, "fit")


@nox.session(python=False)
def prove(session: nox.Session) -> None:
    """Checks that a patch's tests fail without it, and pass with only it and its needs."""
    script(session, "prove")


@nox.session(python=False)
def variants(session: nox.Session) -> None:
    """Tests each Keras 3 variant, and each patch now upstream, on a release that takes it."""
    script(session, "variants")


@nox.session(python=False)
@nox.parametrize("half", ["keras", "tf", "edge"], ids=["keras", "tf", "edge"])
def sweep(session: nox.Session, half: str) -> None:
    """Compares public ops and layers with eager execution. Takes --stock, and a pattern."""
    flags = [argument for argument in session.posargs if argument == "--stock"]
    pattern = [argument for argument in session.posargs if argument != "--stock"]
    command = ["python", "-m", f"sweep.{half}_sweep", *pattern]
    session.run(*TFPATCH, "run", *flags, "--", *command, env={"PYTHONPATH": str(ROOT / "tools")})


def upstream_tests(session: nox.Session, *args: str | Path) -> None:
    session.install("--quiet", "jax", "pandas", "grain")
    command = ("python", "-m", "upstream", *args, *session.posargs)
    session.run(*command, env={"PYTHONPATH": str(ROOT / "tools/ci")})


@nox.session(python=False)
def graphs(session: nox.Session) -> None:
    """Checks that changed graphs still allow what stock's allowed. Takes a pattern."""
    command = [sys.executable, "-m", "sweep.graph_sweep", *session.posargs]
    session.run(*command, env={"PYTHONPATH": str(ROOT / "tools")})


@nox.session
def upstream(session: nox.Session) -> None:
    """Fails if one of upstream's tests passes on stock only. Takes --keras CHECKOUT, and so on."""
    inherit_packages(session)
    session.install("--quiet", "torch==2.13.0", "portpicker", "tensorboard", "orbax-checkpoint")
    session.install("--quiet", "onnxruntime", "tf2onnx", "scikit-learn")
    upstream_tests(session)


@nox.session
def harm(session: nox.Session) -> None:
    """The same without a checkout, for the tests in a Keras wheel. Arguments: parts of paths."""
    inherit_packages(session)
    session.install("--quiet", "keras==3.15.1")
    (site_packages,) = Path(session.virtualenv.location).glob("lib/*/site-packages")
    upstream_tests(session, "--keras", site_packages)


@nox.session
def upgrade(session: nox.Session) -> None:
    """Runs the tool beside real wheels of each released revision, and replaces the last."""
    inherit_packages(session)
    scratch = Path(session.create_tmp()).absolute()
    official = sorted(Path(sys.prefix, "official-wheels").glob("*.whl"))
    tool = ("python", "-m", "tfpatch")
    gate = (*tool, "status", "--require")
    with session.chdir(scratch):
        for revision, commit in REVISIONS.items():
            old = scratch / commit
            session.run("git", "-C", ROOT, "archive", "-o", f"{old}.tar", commit, external=True)
            shutil.unpack_archive(f"{old}.tar", old)
            env = {"PYTHONPATH": str(old / "tools")}
            session.run(*tool, "wheel", *official, "--out", old, env=env, silent=True)
            session.install("--quiet", "--no-deps", "--no-compile", *map(str, old.glob("*.whl")))
            shutil.rmtree(old)
            report = str(session.run(*gate, success_codes=[1], silent=True))
            if report.count(f"an older series (revision {revision};") != len(official):
                session.error(report)
            session.run(*tool, "run", "--stock", "--", *gate, success_codes=[1], silent=True)
            session.run(*tool, "run", "--", *gate, silent=True)
        # Once is enough for the slow steps: undo_test.py swaps small wheels of each revision.
        session.run(*tool, "check", success_codes=[0, 1])
        session.run(
            *tool, "wheel", "--install", env={"PIP_FIND_LINKS": official[0].parent.as_uri()}
        )
        session.run(*gate, silent=True)
    shutil.rmtree(scratch)


@nox.session(python=False)
def resume(session: nox.Session) -> None:
    """Kills workers at seeded moments, and swaps backups with revisions 2 and 3. Takes seeds."""
    with tempfile.TemporaryDirectory() as old:
        for number in (2, 3):
            session.run("git", "-C", ROOT, "archive", "-o", f"{old}/old.tar", REVISIONS[number])
            shutil.unpack_archive(f"{old}/old.tar", f"{old}/{number}")
        tools = f"{old}/2/tools:{old}/3/tools"
        env = {"KILL_SEEDS": (session.posargs or ["40"])[0], "EARLIER_TOOLS": tools}
        tests = "keras/src/backend/tensorflow/backups"
        session.run(*TFPATCH, "run", "--", "python", "-m", "pytest", tests, env=env)


@nox.session(python=False)
def verify(session: nox.Session) -> None:
    """Runs `tfpatch verify` on every planted fault, and on the right scripts with five seeds."""
    command = ("python", "-m", "pytest", "tools/verify_proof", *session.posargs)
    session.run(*TFPATCH, "run", "--", *command, env={"WHOLE_PROOF": "1"})


@nox.session(venv_backend=CONDA, venv_params=CONDA_FORGE)
@nox.parametrize(
    "python, row",
    [nox.param(r.python[0], r, id=session_id(r), tags=["ci"] * r.ci) for r in RELEASES],
)
def release(session: nox.Session, row: Release) -> None:
    """Builds a release's wheels, installs them with pip, and tests them. Takes --fast."""
    dist = Path(session.create_tmp(), "dist")
    options = ("--python-version", row.python[0], "--out", dist)
    session.run(*TFPATCH, "wheel", *row.wheels, *options, external=True, silent=True)
    wheels = map(str, sorted(dist.glob("*.whl")))
    tests = ["pytest", "scipy", "msgspec; python_version >= '3.10'"]  # One test runs the tool.
    session.install("--quiet", "--no-compile", *wheels, *row.pins, *tests)
    session.run("python", "-m", "pip", "check")
    shutil.rmtree(dist)
    RESULTS.mkdir(parents=True, exist_ok=True)
    # Keras 2.15 and tf-keras 2.15 cannot share a process (docs/releases.md), so each has a row.
    trees = ["--only=tf_keras"] if row.name.endswith("tf-keras") else []
    script(session, "release", Path(session.bin, "python"), "--row", RESULTS / row.name, *trees)


@nox.session(python=False)
def table(session: nox.Session) -> None:
    """Prints the table of docs/releases.md from the last run of each release."""
    print("| Python | Wheels | Patches | Tests | Passed | Skipped | Failed | Files red on stock |")
    print("|---" * 8 + "|")
    for row in RELEASES:
        result = RESULTS / row.name
        cells = result.read_text() if result.exists() else f"{row.name} | | not run | | | |"
        print(f"| {row.python[0]} | {cells} |")


@nox.session
def nightly(session: nox.Session) -> None:
    """Reports which patches fit the nightlies and which bugs are fixed there, and tests them."""
    session.install("--quiet", "--pre", "--no-compile", "tf-nightly", "keras-nightly")
    session.install("--quiet", "--editable", ".", "pytest", "scipy")
    session.run("python", "tools/ci/nightly.py")


@nox.session(python=sorted(RELEASES[-1].python), venv_backend=CONDA, venv_params=CONDA_FORGE)
def tool(session: nox.Session) -> None:
    """Installs the tool from a git URL, without TensorFlow, and runs its tests."""
    session.install("--quiet", f"git+{ROOT.as_uri()}", "pytest", "hypothesis", "installer", "uv")
    scratch = Path(session.create_tmp()).absolute()
    with session.chdir(scratch):
        session.run("tfpatch", "wheel", "keras==3.10.0")
        for package in ("tensorflow", "keras", "tf_keras"):  # The series must not pose as these.
            absent = f"import importlib.util as u; assert not u.find_spec({package!r})"
            session.run("python", "-c", absent)
    session.run("pytest", "-q", *(session.posargs or ["tools"]))
