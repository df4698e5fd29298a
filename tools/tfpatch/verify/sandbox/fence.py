"""Stops the writes that the view does not get.

Python's audit hook ends the run before one of Python's. Linux's Landlock denies those of other
programs and of C libraries. Where there is no Landlock, the script may start only Python.
"""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from tfpatch.verify.sandbox import builtin
from tfpatch.verify.sandbox.view import View, within

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_CHANGES = 0b11_1111_1111_0010  # Landlock's rights to write, remove, make and move.
_TRUNCATE = 1 << 14
# For each audit event, the places of its paths among the arguments.
_WRITES = {
    "open sqlite3.connect os.mkdir os.remove os.rmdir os.chmod os.chown os.utime": (0,),
    "os.truncate os.setxattr os.removexattr": (0,),
    "os.rename os.link": (0, 1),
    "os.symlink": (1,),
}
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.forkpty")


def _landlock_version() -> int:
    return ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0


def has_landlock() -> bool:
    return _landlock_version() >= 2  # The first version denies every move between folders.


def lock(view: View) -> None:
    """Lets this process, and all that it starts, write only where the view does."""
    libc = ctypes.CDLL(None, use_errno=True)
    rights = _CHANGES | _TRUNCATE * (_landlock_version() >= 3)
    rules = libc.syscall(_CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for folder in [*view.free, *view.caches, "/dev"]:
        with contextlib.suppress(OSError):
            opened = os.open(folder, os.O_PATH)
            libc.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", rights, opened), 0)
            os.close(opened)
    if libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.syscall(_RESTRICT_SELF, rules, 0):
        raise OSError(ctypes.get_errno(), "cannot apply Landlock")
    os.close(rules)


def _is_harmless(event: str, args: tuple[Any, ...]) -> bool:
    """Whether the program is Python with our hook, or a probe of the system by its own modules."""
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
        words, env = args[1], args[-1] or os.environ
        flags = "".join(w for w in map(os.fsdecode, words[1:2]) if w.startswith("-"))
        hooked = env.get("PYTHONPATH") == os.environ.get("PYTHONPATH") and not {*flags} & {*"IES"}
        if os.path.basename(os.fsdecode(args[0])).startswith("python") and hooked:
            return True
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") == "subprocess":
        frame = frame.f_back
    probes = ("platform", "ctypes", "uuid", "numpy", "matplotlib")
    return frame.f_globals.get("__name__", "").partition(".")[0] in probes


def watch(view: View, refuse: Callable[[str], NoReturn]) -> None:
    events = {event: at for names, at in _WRITES.items() for event in names.split()}
    events |= dict.fromkeys(() if has_landlock() else _STARTS, ())

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in events or view.busy:
            return
        if event in _STARTS and not _is_harmless(event, args):
            refuse("starts a program that could write anywhere")
        if event == "open" and not args[2] & builtin.WRITING:
            return
        if event == "open" and sys._getframe(1).f_code is builtin.open_file.__code__:
            return  # Its opener is audited next.
        for path in (args[i] for i in events[event] if not isinstance(args[i], int)):
            text = os.fsdecode(path)
            if event == "sqlite3.connect" and (":memory:" in text or "mode=ro" in text):
                continue
            with view.literally():
                folder, name = os.path.split(text.removeprefix("file:").partition("?")[0])
                real = os.path.join(os.path.realpath(folder), name)
                real = os.path.realpath(real) if event in ("open", "sqlite3.connect") else real
                kept = os.path.isfile(real) or os.path.isdir(real) or not os.path.exists(real)
                fails = os.path.lexists(real) and (
                    event in ("os.mkdir", "os.symlink") or (event == "open" and args[2] & os.O_EXCL)
                )
            if kept and not fails and not within(real, [*view.free, *view.caches]):
                refuse(f"writes to {view.name(real)}")

    sys.addaudithook(audit)
