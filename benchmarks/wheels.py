"""Times `tfpatch wheel` against `cp` and `wheel unpack` + `pack`.

Run it as `python benchmarks/wheels.py [WHEEL]`, on Linux, with 20 GB free.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tfpatch import series
from tfpatch.wheels import download

PYTHON = sys.executable
TFPATCH = [PYTHON, "-m", "tfpatch"]
REPEATS = 7


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(*command: object, status: int = 0) -> Cost:
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen([*map(str, command)], stdout=quiet, stderr=quiet, env=env)
    _, ended, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(ended)
    if child.returncode != status:
        sys.exit(f"{command} failed with status {child.returncode}")
    wall = time.perf_counter() - start
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def compare(jobs: Mapping[str, Callable[[], Cost]], repeats: int) -> list[Cost]:
    """Runs the jobs in turns, after one turn to fill the caches, and prints their medians."""
    turns = [[job() for job in jobs.values()] for _ in range(repeats + 1)][1:]
    costs = [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)
    ]
    for name, cost in zip(jobs, costs, strict=True):
        show(name, cost)
    return costs


def show(name: str, cost: Cost) -> None:
    print(f"{name:28}{cost.wall:8.2f} s{cost.cpu:8.2f} s CPU{cost.megabytes:7.0f} MB", flush=True)


def copy_and_patch(wheel: Path, out: Path, label: str, repeats: int) -> list[Cost]:
    def fresh(*command: object) -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return measure(*command)

    jobs = {
        f"cp{label}": lambda: fresh("cp", wheel, out),
        f"cp again{label}": lambda: fresh("cp", wheel, out),
        f"tfpatch wheel{label}": lambda: fresh(*TFPATCH, "wheel", wheel, "--out", out),
    }
    return compare(jobs, repeats)


def enlarge(wheel: Path, folder: Path) -> Path:
    """A copy with large members added, to ten times the size and past 4 GiB."""
    large = Path(shutil.copy(wheel, folder))
    block, blocks = os.urandom(2**20), 512
    with zipfile.ZipFile(large, "a") as archive:
        while large.stat().st_size < max(10 * wheel.stat().st_size, 2**32):
            with archive.open(f"padding/{large.stat().st_size}", "w") as member:
                for _ in range(blocks):
                    member.write(block)
    return large


def wheels(wheel: Path, scratch: Path) -> None:
    out = scratch / "out"
    cp, _, ours = copy_and_patch(wheel, out, "", REPEATS)
    unpack = measure(PYTHON, "-m", "wheel", "unpack", wheel, "--dest", scratch / "tree")
    pack = measure(PYTHON, "-m", "wheel", "pack", *scratch.glob("tree/*"), "--dest-dir", out)
    both = Cost(unpack.wall + pack.wall, unpack.cpu + pack.cpu, max(unpack[2], pack[2]))
    show("wheel unpack + pack", both)
    print(f"  CPU: 1/{both.cpu / ours.cpu:.0f} of unpack + pack, {ours.cpu / cp.cpu:.1f} x cp\n")

    large = enlarge(wheel, scratch)
    factor = large.stat().st_size / wheel.stat().st_size
    cp_large, _, ours_large = copy_and_patch(large, out, f", {factor:.1f} x the size", 3)
    print(
        f"  CPU: {ours_large.cpu / ours.cpu:.1f} x the real wheel's, "
        f"{ours_large.cpu / cp_large.cpu:.2f} x cp\n"
    )
    if subprocess.run([PYTHON, "-m", "zipfile", "-t", *out.iterdir()], check=False).returncode:
        sys.exit("The large wheel is damaged.")


def main() -> None:
    source = download.wheels(series.load(), sys.argv[1:] or ["tensorflow-cpu==2.22.0"])
    with source as (wheel,), tempfile.TemporaryDirectory() as scratch:
        wheels(wheel, Path(scratch))


if __name__ == "__main__":
    main()
