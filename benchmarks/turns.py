"""Times two ways to do one thing in turns, beside a second copy of the first as the noise."""

import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

Timer = Callable[[], float]
ARMS = {"stock": ["--stock"], "again": ["--stock"], "patched": []}


@contextlib.contextmanager
def servers(script: str) -> Iterator[dict[str, Any]]:
    """Runs `script --serve` for each arm. It answers a line of JSON with a number."""
    with contextlib.ExitStack() as stack:
        started = {}
        for arm, flags in ARMS.items():
            command = [sys.executable, "-m", "tfpatch", "run", *flags, "--"]
            server = subprocess.Popen(
                [*command, sys.executable, script, "--serve"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
            )  # fmt: skip
            started[arm] = stack.enter_context(server)
        yield started


def ask(server: Any, *request: object) -> float:
    print(json.dumps(request), file=server.stdin, flush=True)
    return float(server.stdout.readline())


def heading(base: str, ratio: str) -> None:
    print(f"{'':37}{base + ', ms':>10}{ratio:>19}  noise  rounds")


def report(name: str, base: Timer, again: Timer, other: Timer, seconds: float) -> None:
    """Prints the median ratios of `other` and `again` to `base`."""
    timers, rounds, end = (base, again, other), list[list[float]](), time.monotonic() + seconds
    orders = itertools.cycle(itertools.permutations(range(3)))  # So none has the warmer cache.
    while len(rounds) % 6 or time.monotonic() < end:
        times = {index: timers[index]() for index in next(orders)}
        rounds.append([times[index] for index in range(3)])
    milliseconds = 1000 * statistics.median(times[0] for times in rounds)
    noise, ratio = (statistics.median(r[index] / r[0] for r in rounds) for index in (1, 2))
    print(f"{name:37}{milliseconds:10.2f}{ratio:19.3f}{noise:7.3f}{len(rounds):8}", flush=True)
