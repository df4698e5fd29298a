"""`tfpatch run --workers`: shows the workers' output, passes signals on, and restarts them."""

import contextlib
import itertools
import os
import signal
import sys
from collections.abc import Callable, Iterator

from tfpatch import Error, warn
from tfpatch.workers.processes import Failed, Line, Workers


def show(line: Line) -> None:
    """Writes a line to our own stream of its name, marked with its worker."""
    out = getattr(sys, line.stream).buffer
    out.write(f"[worker {line.worker}] {line.text}".encode("utf-8", "surrogateescape"))
    out.flush()


@contextlib.contextmanager
def _passing_signals(running: list[Workers]) -> Iterator[None]:
    """Stands in for the workers, which neither a terminal nor a scheduler knows of."""

    def forward(number: int, _: object) -> None:
        # Not to their children, which have no handler for it and would die.
        for process in (process for workers in running for process in workers.processes):
            process.send_signal(number)

    def terminate(number: int, _: object) -> None:
        # It comes twice if it is sent to a whole job, in which a wrapper passes it on.
        signal.signal(number, lambda *_: None)
        sys.exit(128 + number)

    def suspend(number: int, _: object) -> None:
        try:
            for workers in running:
                workers.signal_group(number)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)  # Returns at `fg` or `bg`.
        finally:
            signal.signal(number, suspend)
            for workers in running:
                workers.signal_group(signal.SIGCONT)

    with contextlib.ExitStack() as stack:
        if os.name == "posix":
            handlers = {signal.SIGUSR1: forward, signal.SIGUSR2: forward, signal.SIGTSTP: suspend}
            handlers[signal.SIGTERM] = terminate
            for number, handler in handlers.items():
                if signal.getsignal(number) != signal.SIG_IGN:  # Workers inherit that.
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _show_all(workers: Workers) -> None:
    try:
        for line in workers.lines():
            show(line)
    except (KeyboardInterrupt, SystemExit) as stop:  # The second comes from `terminate`.
        workers.end(signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGTERM)
        with contextlib.suppress(Failed):
            for line in workers.lines():
                show(line)
        raise


def run(start: Callable[[], Workers], restarts: int = 0) -> int:
    """Returns 0, or the status of the worker that ended the last try."""
    if restarts < 0:
        raise Error(f"the number of restarts has to be 0 or more, not {restarts}")
    if "TF_CONFIG" in os.environ:
        warn("--workers replaces the TF_CONFIG that is set, and starts no worker elsewhere")
    running: list[Workers] = []
    with _passing_signals(running):
        for restart in itertools.count(1):
            try:
                with start() as workers:
                    running[:] = [workers]
                    _show_all(workers)
                break
            except Failed as failure:
                if restart > restarts:
                    print(f"tfpatch: error: {failure}", file=sys.stderr)
                    return failure.status
                warn(f"{failure}; starting all workers again ({restart} of {restarts})")
    return 0
