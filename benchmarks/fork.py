"""Times `tfpatch wheel --fork` against a plain `tfpatch wheel`. The limit is twice the time.

Run it as `python benchmarks/fork.py [WHEEL [CHECKOUT [REF]]]`, on Linux. CHECKOUT is a fork of
that release, or one that is based on REF. Without it, the wheel's sources are padded to the size
of TensorFlow's repository, tagged, and given every patch.
"""

import functools
import os
import sys
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from wheels import REPEATS, TFPATCH, compare, measure

from tfpatch import series
from tfpatch.checkouts.git import Git
from tfpatch.wheels import download

FILES, FOLDERS = 35_000, 2_000
LIBRARY = 'py_strict_library(\n    name = "{0}",\n    srcs = ["{0}.py"],\n)\n'


def checkout_of(wheel: Path, folder: Path) -> Path:
    version = wheel.name.split("-")[1]
    with zipfile.ZipFile(wheel) as archive:
        names = [n for n in archive.namelist() if n.startswith("tensorflow/python/")]
        sources = [PurePosixPath(name) for name in names if name.endswith(".py")]
        archive.extractall(folder, map(str, sources))
    for source in sources:
        with (folder / source.parent / "BUILD").open("a") as build:
            build.write(LIBRARY.format(source.stem))
    for index in range(FILES - len(sources)):
        path = folder / f"tensorflow/core/part{index % FOLDERS}/file{index}.cc"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("// Padding.\n" * 100)
    (folder / "RELEASE.md").write_text(f"# Release {version}\n")
    git = Git(folder)
    git("init")
    for key, value in {"user.name": "a", "user.email": "a@localhost", "gc.auto": "0"}.items():
        git("config", key, value)
    git("add", ".")
    git("commit", "--message=Upstream")
    git("tag", f"v{version}")
    measure(*TFPATCH, "export", folder, "--all")
    return folder


def main() -> None:
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    source = download.wheels(series.load(), sys.argv[1:2] or ["tensorflow-cpu==2.22.0"])
    with source as (wheel,), tempfile.TemporaryDirectory() as scratch:
        checkout = Path(sys.argv[2]) if sys.argv[2:] else checkout_of(wheel, Path(scratch, "fork"))
        files = len(Git(checkout)("ls-files").splitlines())
        plain = functools.partial(measure, *TFPATCH, "wheel", wheel, "--out", Path(scratch, "out"))
        fork = functools.partial(plain, "--fork", checkout, *(f"--since={r}" for r in sys.argv[3:]))
        jobs = {"tfpatch wheel": plain, "tfpatch wheel again": plain, "tfpatch wheel --fork": fork}
        base, again, ours = compare(jobs, REPEATS)
    for name, cost in {f"{files} files": ours, "noise": again}.items():
        print(f"  {name}: {cost.wall / base.wall:.2f} x, CPU {cost.cpu / base.cpu:.2f} x")


if __name__ == "__main__":
    main()
