"""A small series and small wheels, for tests that need no TensorFlow."""

import base64
import hashlib
import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tfpatch import cli

TOOLS = Path(__file__).absolute().parents[1]

SERIES = """\
revision = 3

[[package]]
name = "tensorflow"
distributions = ["tensorflow", "tensorflow-cpu", "tensorflow-intel"]
oldest = "2.12"
newest = "2.22"
moved = [{ releases = "<2.15", path = "toy/core.py", to = "toy/old_core.py" }]

[[package]]
name = "keras"
distributions = ["keras"]
oldest = "3.0"
newest = "3.16"

[[patch]]
name = "answer"
package = "tensorflow"
diff = "toy/answer.patch"
modules = ["toy/helper.py"]
tests = ["toy/toy_test.py"]

[[patch]]
name = "greeting"
package = "tensorflow"
diff.">=2.13" = "toy/greeting.patch"
tests = ["toy/toy_test.py"]
upstream = ">=2.22"
limit = "there is no greeting before 2.13"

[[patch]]
name = "colour"
package = "keras"
diff = "paint/colour.patch"
tests = ["toy/toy_test.py"]
"""

SERIES_FILES = {
    "series.toml": SERIES,
    "toy/helper.py": "ANSWER = 42\n",
    "toy/toy_test.py": "",
    "toy/answer.patch": """\
Give the right answer

--- a/toy/core.py
+++ b/toy/core.py
@@ -1,3 +1,4 @@
 def answer():
-    return 41
+    from toy.helper import ANSWER
+    return ANSWER
 # Next.
""",
    "toy/greeting.patch": """\
Greet warmly

# of greetings: one.

--- a/toy/core.py
+++ b/toy/core.py
@@ -6,2 +6,2 @@
-    return "hi"
+    return "hello"
 # End.
""",
    "paint/colour.patch": """\
Be blue

--- a/paint/pot.py
+++ b/paint/pot.py
@@ -1,2 +1,2 @@
-COLOUR = "red"
+COLOUR = "blue"
 # End.
""",
}

CORE = b'def answer():\n    return 41\n# Next.\ndef greeting():\n    return "hi"\n# End.\n'
TOY = {"toy/__init__.py": b"", "toy/core.py": CORE, "toy/lib.so": bytes(range(256)) * 64}
SHOW = "from toy import core; print(core.answer(), core.greeting())"
PAINT = {"paint/__init__.py": b"", "paint/pot.py": b'COLOUR = "red"\n# End.\n'}


def make_wheel(
    folder, name="tensorflow", version="2.20.0", files=TOY, tag="py3-none-any", **options
):
    """Options: `metadata` to append, `newline`, and `tamper`, members that RECORD misses."""
    stem, newline = f"{name}-{version}", options.get("newline", "\n")
    fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    fields += options.get("metadata", "") + "\nVersion: in the description\n"
    members = {
        f"{stem}.dist-info/METADATA": fields.replace("\n", newline).encode(),
        **files,
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
        + f"Tag: {tag}\n".encode(),
    }
    rows = []
    for member, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.append(f'"{member}",sha256={digest},{len(data)}')
    rows.append(f"{stem}.dist-info/RECORD,,")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(f"{stem}.dist-info/", b"")
        archive.writestr(f"{stem}.dist-info/RECORD", "\r\n".join(rows) + "\r\n")
        for member, data in (members | options.get("tamper", {})).items():
            archive.writestr(member, data)
    return path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def git(folder, *args):
    return subprocess.check_output(["git", "-C", folder, *args], text=True).strip()


@pytest.fixture
def public():
    """A folder that other users can enter, which pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/tmp" if os.name == "posix" else None) as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, public):
    """No index and nobody's git settings; a folder with a space and an accent."""
    folder = tmp_path / "mon café"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    settings = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": (folder / "index").as_uri(),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "PYTHONPATH": str(TOOLS),
        "TMPDIR": str(public),
        "TFPATCH_CACHE": str(folder / "cache"),
    }
    for role in ("AUTHOR", "COMMITTER"):
        settings |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@localhost"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def here(_isolated):
    return Path.cwd()


@pytest.fixture
def root(here):
    return write(here / "series", SERIES_FILES)


@pytest.fixture
def tfpatch(root, capfd):
    """Runs the command line on the small series, and returns all that it printed."""

    def run(*args, status=0, series=root):
        capfd.readouterr()
        result = cli.main(["--series", str(series), *map(str, args)])
        printed = "".join(capfd.readouterr())
        assert result == status, printed
        return printed

    return run


class Environment:
    """A virtual environment that has the tool's dependencies and what a test installs."""

    def __init__(self, folder, root):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.python = folder / "bin/python"
        (self.site,) = folder.glob("lib/*/site-packages")
        for name in ["msgspec", "packaging", "pip"] + ["tomli"] * (sys.version_info < (3, 11)):
            (self.site / name).symlink_to(Path(__import__(name).__file__).parent)
        self.root = root

    def install(self, *wheels):
        command = [self.python, "-m", "pip", "install", "--quiet", "--no-compile", *wheels]
        subprocess.run(command, check=True)

    def unpack(self, wheel, installer="pip"):
        """Installs as a tool of that name would, and much sooner."""
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
        stem = "-".join(wheel.name.split("-")[:2])
        (self.site / f"{stem}.dist-info/INSTALLER").write_text(f"{installer}\n")

    def command(self, *args):
        return [self.python, "-m", "tfpatch", "--series", self.root, *args]

    def tfpatch(self, *args, status=0):
        done = subprocess.run(self.command(*args), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr or args[0] == "run"
        return done.stdout + done.stderr


@pytest.fixture
def env(here, root):
    return Environment(here / "env", root)


@pytest.fixture
def stock(env, here):
    env.unpack(make_wheel(here / "index"))
    env.unpack(make_wheel(here / "index", "keras", "3.16.0", PAINT))
    return env


@pytest.fixture
def patched(stock, here):
    stock.tfpatch("wheel", *here.glob("index/*"), "--install")
    return stock
