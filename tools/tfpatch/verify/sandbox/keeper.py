"""Ends every process that the script starts, also one that has left its group or session.

On Linux a keeper adopts the orphans. It stands outside the group that the launcher kills, so it
still cleans up if `verify` itself is killed.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import sys
from typing import NoReturn

_SIGNAL_AT_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(pid))
    return found


def _exit_like(status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(status)
    os._exit(128 - code if code < 0 else code)


def _keep(script: int, parent: int) -> NoReturn:
    status = int(signal.SIGKILL)
    while os.getppid() == parent:
        pid, ended = os.waitpid(-1, os.WNOHANG)
        if pid == script:
            status = ended
            break
        if not pid:
            signal.sigwait([signal.SIGCHLD])
    while children := _children():
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    _exit_like(status)


def start(folder: str) -> None:
    """Forks twice, and returns in the process that is to run the script."""
    if sys.platform != "linux":
        return
    held = os.open(folder, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    parent, group = os.getpid(), os.getpgrp()
    if keeper := os.fork():
        _exit_like(os.waitpid(keeper, 0)[1])
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.setpgid(0, 0)
    libc = ctypes.CDLL(None)
    libc.prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    libc.prctl(_SIGNAL_AT_PARENTS_DEATH, int(signal.SIGCHLD), 0, 0, 0)
    if script := os.fork():
        _keep(script, parent)
    os.close(held)
    os.setpgid(0, group)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def wait(folder: str) -> None:
    """Returns when the keepers of a run that has ended are done."""
    held = os.open(folder, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    os.close(held)
