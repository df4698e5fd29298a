"""Starts a command as several TensorFlow workers on this machine, and leaves none behind."""

import contextlib
import functools
import io
import itertools
import json
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from tfpatch import Error, warn

GRACE = 5.0  # Seconds from a request to end until the kill. TensorFlow's workers catch SIGTERM.

_HOST = "127.0.0.1"
_GPU = re.compile(r"\d+|(GPU|MIG)-\S+")
_BACKLOG = 1000  # Lines. Beyond it a worker waits for its reader, as it would on a pipe.
# Leads the workers' process group. Its input ends when we do, even if we are killed outright.
_GUARD = """import os, signal as s
s.signal(s.SIGINT, s.SIG_IGN); s.signal(s.SIGTERM, s.SIG_IGN)
os.read(0, 1); os.killpg(os.getpid(), s.SIGKILL)"""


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


def _visible_gpus(env: Mapping[str, str]) -> list[str]:
    listed = env.get("CUDA_VISIBLE_DEVICES")
    if listed is None and (smi := shutil.which("nvidia-smi", path=env.get("PATH"))):
        # By UUID, since CUDA numbers them in another order.
        query = [smi, "--query-gpu=uuid", "--format=csv,noheader"]
        listed = subprocess.run(query, env=env, capture_output=True, text=True, check=False).stdout
    # CUDA stops at the first entry that names no GPU, such as -1.
    return list(itertools.takewhile(_GPU.fullmatch, (listed or "").replace(",", " ").split()))


def environments(count: int, env: Mapping[str, str]) -> list[dict[str, str]]:
    """`env` for each worker, with its `TF_CONFIG` and its GPUs."""
    if count < 1:
        raise Error(f"the number of workers has to be 1 or more, not {count}")
    gpus = _visible_gpus(env)
    each, spare = divmod(len(gpus), count)
    if gpus and not each:
        raise Error(
            f"{count} workers cannot share {len(gpus)} GPU{'s' * (len(gpus) > 1)}; "
            "start fewer, or set CUDA_VISIBLE_DEVICES=-1 to run them on the CPU"
        )
    if spare:
        warn(f"workers need equally many GPUs, so these stay idle: {', '.join(gpus[-spare:])}")
    with contextlib.ExitStack() as held:  # All at once, so that the ports differ.
        sockets = [held.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        cluster = {"worker": [f"{_HOST}:{s.getsockname()[1]}" for s in sockets]}
    # gRPC would send even loopback through an `http_proxy`.
    direct = filter(None, [env.get("no_grpc_proxy", env.get("no_proxy")), _HOST])
    shared = {"PYTHONUNBUFFERED": "1", **env, "no_grpc_proxy": ",".join(direct)}
    result = []
    for index in range(count):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        result.append(dict(shared, TF_CONFIG=json.dumps(config)))
        if gpus:
            result[-1]["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[index * each : (index + 1) * each])
    return result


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
    """

    def __init__(
        self,
        command: Sequence[str],
        count: int,
        env: Mapping[str, str] = os.environ,
        timeout: float | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self._lines: queue.SimpleQueue[Line] = queue.SimpleQueue()
        self._readers: list[threading.Thread] = []
        self._waiters: list[threading.Thread] = []
        self._guard: subprocess.Popen[bytes] | None = None
        self._failure: Exception | None = None
        self._ending = threading.Lock()  # Taken for good by the first cause to end them.
        self._closed = threading.Event()
        try:
            self._start(command, environments(count, env), stdin)
            if timeout is not None:
                late = TimeoutError(f"the workers did not finish in {timeout:g} s")
                _thread(self._after, timeout, functools.partial(self.end, failure=late))
        except BaseException:
            self.close()
            raise

    def _start(self, command: Sequence[str], envs: list[dict[str, str]], stdin: int) -> None:
        options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if os.name == "posix":
            guard = [sys.executable, "-I", "-S", "-c", _GUARD]
            self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
            options["preexec_fn"] = functools.partial(os.setpgid, 0, self._guard.pid)
        for index, env in enumerate(envs):
            process = subprocess.Popen(command, env=env, stdin=stdin, bufsize=0, **options)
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
        if not self._closed.wait(seconds):
            action()

    def _kill(self) -> None:
        self._signal_group(getattr(signal, "SIGKILL", 0))
        for process in self.processes:  # One may have left the group, and Windows has none.
            process.kill()

    def _signal_group(self, number: int) -> None:
        # The group's number is ours until its leader has been waited for.
        if self._guard and not self._closed.is_set():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, number)

    def end(self, number: int = signal.SIGTERM, failure: Exception | None = None) -> None:
        """Sends the signal, and kills them `GRACE` seconds later. Only the first call counts."""
        if self._ending.acquire(blocking=False):
            self._failure = failure
            _thread(self._after, GRACE, self._kill)
            self._signal_group(number)

    def lines(self) -> Iterator[Line]:
        """Their output as it comes, until all have ended. A later call goes on where one stopped.

        Raises:
            Failed: After the last line, if a worker has failed.
            TimeoutError: Likewise, if their time ran out.
        """
        while any(waiter.is_alive() for waiter in self._waiters):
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
        for process in filter(None, [*self.processes, self._guard]):
            process.wait()
            if process.stdin:
                process.stdin.close()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def show(line: Line) -> None:
    """Writes a line to our own stream of its name, marked with its worker."""
    out = getattr(sys, line.stream).buffer
    out.write(f"[worker {line.worker}] {line.text}".encode("utf-8", "surrogateescape"))
    out.flush()


def _show_all(workers: Workers) -> None:
    try:
        for line in workers.lines():
            show(line)
    except (KeyboardInterrupt, SystemExit) as stop:  # The command line's form of SIGTERM.
        workers.end(signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGTERM)
        with contextlib.suppress(Failed):
            for line in workers.lines():
                show(line)
        raise


def run(command: Sequence[str], count: int, env: Mapping[str, str], restarts: int = 0) -> int:
    """`tfpatch run --workers`. Returns 0, or the status of the worker that ended the last try."""
    if restarts < 0:
        raise Error(f"the number of restarts has to be 0 or more, not {restarts}")
    if "TF_CONFIG" in env:
        warn("--workers replaces the TF_CONFIG that is set, and starts no worker elsewhere")
    for restart in itertools.count(1):
        try:
            with Workers(command, count, env) as workers:
                _show_all(workers)
            break
        except Failed as failure:
            if restart > restarts:
                print(f"tfpatch: error: {failure}", file=sys.stderr)
                return failure.status
            warn(f"{failure}; starting all workers again ({restart} of {restarts})")
    return 0
