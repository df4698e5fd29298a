"""Starts a command as several TensorFlow workers on this machine, and leaves none behind."""

import contextlib
import functools
import io
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from tfpatch import Error
from tfpatch.workers import cluster, ports

GRACE = 30.0  # Seconds from a request to end until the kill, for a large model's save.

_BACKLOG = 1000  # Lines. Beyond it a worker waits for its reader, as it would on a pipe.
# Leads the workers' process group. Its input ends when we do, even if we are killed outright.
_LEADER = "import os; os.read(0, 1); os.killpg(0, 9)"


class Line(NamedTuple):
    worker: int
    stream: str  # "stdout" or "stderr".
    text: str  # With its end, which a progress bar makes a carriage return.


class Failed(Error):
    """The first worker that did not succeed. `status` is as a shell would give it."""

    def __init__(self, worker: int, returncode: int) -> None:
        self.worker, self.status = worker, 128 - returncode if returncode < 0 else returncode
        how = f"was killed by signal {-returncode}" if returncode < 0 else "failed"
        super().__init__(f"worker {worker} {how} (status {self.status})")


def _lead() -> None:
    os.setpgrp()
    for name in ("SIGINT", "SIGTERM", "SIGTSTP", "SIGHUP", "SIGUSR1", "SIGUSR2"):
        signal.signal(signal.Signals[name], signal.SIG_IGN)


def _thread(target: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


class Workers:
    """Running workers, as a context. When one fails, the others are ended.

    Leaving the context kills what is left of them, and on POSIX what they have started.

    Args:
        command: What each worker runs.
        count: Their number.
        env: Their environment. Under `tfpatch run`, the default keeps its choice of code.
        timeout: Seconds after which they are ended.
        stdin: `subprocess.PIPE` in order to write to those of `processes`.
        grace: Seconds that they have in order to end, before they are killed.
        open_ports: Whether to leave their ports unguarded, and so open to other hosts.
    """

    def __init__(
        self,
        command: Sequence[str],
        count: int,
        env: Mapping[str, str] = os.environ,
        timeout: float | None = None,
        stdin: int = subprocess.DEVNULL,
        grace: float = GRACE,
        open_ports: bool = False,
    ) -> None:
        if count < 1:
            raise Error(f"the number of workers has to be 1 or more, not {count}")
        if not grace >= 0:
            raise Error(f"the seconds of grace have to be 0 or more, not {grace:g}")
        self._grace = grace
        self._ports = contextlib.ExitStack()
        self.processes: list[subprocess.Popen[bytes]] = []
        self._lines: queue.SimpleQueue[Line] = queue.SimpleQueue()
        self._readers: list[threading.Thread] = []
        self._waiters: list[threading.Thread] = []
        self._leader: subprocess.Popen[bytes] | None = None
        self._failure: Exception | None = None
        self._ending = threading.Lock()  # Taken for good by the first cause to end them.
        self._killed = False
        self._closed = threading.Event()
        try:
            held = [self._ports.enter_context(cluster.free_port(open_ports)) for _ in range(count)]
            envs = cluster.environments([sock.getsockname()[1] for sock in held], env)
            if open_ports:
                self._ports.close()
                self._start(command, envs, stdin=stdin)
            else:
                envs = [own | ports.VARIABLES for own in envs]
                self._start(command, envs, stdin=stdin, pass_fds=[sock.fileno() for sock in held])
            if timeout is not None:
                late = TimeoutError(f"the workers did not finish in {timeout:g} s")
                _thread(self._after, timeout, functools.partial(self.end, failure=late))
        except BaseException:
            self.close()
            raise

    def _start(self, command: Sequence[str], envs: list[dict[str, str]], **options: Any) -> None:
        options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if os.name == "posix":
            leader = [sys.executable, "-I", "-S", "-c", _LEADER]
            self._leader = subprocess.Popen(leader, stdin=subprocess.PIPE, preexec_fn=_lead)
            options["preexec_fn"] = functools.partial(os.setpgid, 0, self._leader.pid)
        for index, env in enumerate(envs):
            process = subprocess.Popen(command, env=env, bufsize=0, **options)
            self.processes.append(process)
            for stream in ("stdout", "stderr"):
                self._readers.append(_thread(self._read, index, stream, getattr(process, stream)))
        self._waiters = [_thread(self._wait, index) for index in range(len(envs))]

    def _read(self, index: int, stream: str, pipe: IO[bytes]) -> None:
        with io.TextIOWrapper(pipe, "utf-8", "surrogateescape", newline="") as texts:
            for text in texts:
                while self._lines.qsize() > _BACKLOG:
                    if self._closed.wait(0.01):
                        return
                self._lines.put(Line(index, stream, text if text[-1] in "\r\n" else f"{text}\n"))

    def _wait(self, index: int) -> None:
        if returncode := self.processes[index].wait():
            self.end(failure=Failed(index, returncode))

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        while seconds > 0:  # In steps, so that the time under Ctrl-Z does not count.
            if self._closed.wait(min(seconds, 1)):
                return
            seconds -= 1
        action()

    def _kill(self) -> None:
        self._killed = True
        self.signal_group(getattr(signal, "SIGKILL", 0))
        for process in self.processes:  # One may have left the group, and Windows has none.
            process.kill()

    def signal_group(self, number: int) -> None:
        """Signals the workers and their children."""
        # The group's number is ours until its leader has been waited for.
        if self._leader and not self._closed.is_set():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader.pid, number)

    def end(self, number: int = signal.SIGTERM, failure: Exception | None = None) -> None:
        """Sends the signal, and kills them when their grace is over. Only the first call counts."""
        if self._ending.acquire(blocking=False):
            self._failure = failure
            _thread(self._after, self._grace, self._kill)
            self.signal_group(number)

    def _running(self) -> bool:
        # A shell dies of the signal at once, while its child, which has its pipes, still saves.
        in_grace = self._ending.locked() and not self._killed
        return any(thread.is_alive() for thread in self._waiters + self._readers * in_grace)

    def lines(self) -> Iterator[Line]:
        """Their output as it comes, until all have ended. A later call goes on where one stopped.

        Raises:
            Failed: After the last line, if a worker has failed.
            TimeoutError: Likewise, if their time ran out.
        """
        while self._running():
            with contextlib.suppress(queue.Empty):
                yield self._lines.get(timeout=0.05)
        self._kill()
        patience = 2.0  # A daemon that has left the group can hold a pipe open for ever.
        while patience > 0:
            closed = not any(reader.is_alive() for reader in self._readers)
            if not self._lines.empty():
                yield self._lines.get()
            elif closed:
                break
            else:
                time.sleep(0.01)
                patience -= 0.01
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Kills what is left, without a grace period."""
        self._ending.acquire(blocking=False)  # These deaths are no failure.
        self._kill()
        self._closed.set()
        for process in filter(None, [*self.processes, self._leader]):
            process.wait()
            if process.stdin:
                process.stdin.close()
        self._ports.close()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
