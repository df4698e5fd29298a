"""Counts the instructions of the calls and steps of calls.py, patched against stock.

Run it as `python benchmarks/instructions.py`. It needs valgrind, and no quiet machine.
Only the calling thread counts: the patched Python runs there, and the executor's threads
spin for a varying time.
"""

import gc
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import calls

CASES = [case for case in calls.CASES if not case.startswith("fit")]


def count() -> None:
    """Runs under callgrind, and has it write one file for each case."""

    def control(*args: str) -> None:
        subprocess.run(["callgrind_control", *args, str(os.getpid())], check=True)

    functions = dict(zip(calls.CASES, calls.workloads()[0], strict=True))
    for case in CASES * 3:
        functions[case]()
    gc.disable()  # A collection would land in one count and not in the other.
    control("--instr=on")
    for case in CASES:
        control("--zero")
        for _ in range(5 * calls.CASES[case][0]):
            functions[case]()
        control("--dump")
    os._exit(0)


def measure(flags: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tfpatch", "run", *flags, "--", "valgrind"]
        command += ["--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={folder}/%p"]
        command += ["--separate-threads=yes", sys.executable, __file__, "--count"]
        env = dict(os.environ, PYTHONHASHSEED="0")
        subprocess.run(command, env=env, capture_output=True, check=True)
        dumps = [path.read_text() for path in sorted(Path(folder).glob("*.*-01"))]
    totals = [int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) for dump in dumps]
    return [total / (5 * calls.CASES[case][0]) for case, total in zip(CASES, totals, strict=True)]


def main() -> None:
    print(f"{'':31}stock, instructions  patched / stock  stock again / stock")
    counts = map(measure, (["--stock"], [], ["--stock"]))
    for case, stock, patched, again in zip(CASES, *counts, strict=True):
        print(f"{case:31}{stock:19,.0f}{patched / stock:17.4f}{again / stock:21.4f}")


if __name__ == "__main__":
    count() if "--count" in sys.argv else main()
