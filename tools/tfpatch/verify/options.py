"""The command line of `tfpatch verify`. Every command builds its parser, so this imports little."""

import argparse
import os
from pathlib import Path

from tfpatch import Error
from tfpatch.series import Series


def define(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--xla", action="store_true", help="default: this and --replicas 2")
    for flag in ("replicas", "workers"):
        add(f"--{flag}", type=int, action="append", default=[], metavar="N", help=f"try N {flag}")
    add("--steps", type=int, default=3, metavar="K", help="batches; default: 3")
    add("--fit", type=int, metavar="N", help="check the Nth `fit`; default: what trains first")
    add("--patched", action="store_true", help="check the patched code, installed or not")
    add("--stock", action="store_true", help="that, and name the patches that it needs")
    add("--timeout", type=float, default=1800, metavar="S", help="for each run; default: 1800")
    add("--open-ports", action="store_true", help="let other hosts reach the workers")
    add("--json", action="store_true", help="print JSON")
    add("command", nargs=argparse.REMAINDER, metavar="-- COMMAND | NOTEBOOK")


def _command(words: list[str]) -> list[str]:
    from tfpatch import run

    if not (command := words[1:] if words[:1] == ["--"] else words):
        raise Error("name a command, as in: tfpatch verify -- python train.py")
    if command[0].endswith(".ipynb"):
        from tfpatch.verify import notebook

        return notebook.command(*command)
    # A wrapper can drop the hook from PYTHONPATH. The script would then train, and save.
    if not Path(command[0]).name.startswith("python"):
        raise Error(f"only Python can be stopped at `fit`, not {command[0]}; write: python SCRIPT")
    if flag := run.isolating_flag(command):
        raise Error(f"python -{flag} cannot be stopped at `fit`; drop that flag")
    return command


def handle(series: Series, args: argparse.Namespace) -> int:
    import tempfile

    import msgspec

    from tfpatch import installed
    from tfpatch.verify.arm import Arm, Plan

    if os.name != "posix":
        raise Error("`verify` cannot keep a script from your files on this system; use WSL")
    command = _command(args.command)
    if not (args.xla or args.replicas or args.workers):
        args.xla, args.replicas = True, [2]
    if min([*args.replicas, *args.workers, 2]) < 2:
        raise Error("--replicas and --workers take 2 or more; the reference runs on one device")
    if args.steps < 1 or args.timeout <= 0 or (args.fit is not None and args.fit < 1):
        raise Error("--steps, --fit and --timeout have to be above 0")
    arms = [Arm("XLA", xla=True)] * args.xla
    arms += [Arm(f"{count} replicas", replicas=count) for count in args.replicas]
    arms += [Arm(f"{count} workers", workers=count) for count in args.workers]
    installs = installed.find(series)  # Where TensorFlow is, NumPy is too.
    from tfpatch.verify.command import verify
    from tfpatch.verify.report import render
    from tfpatch.verify.runs import Runner

    with tempfile.TemporaryDirectory(prefix="tfpatch-") as scratch:
        # Stock cannot draw alike, so with --stock no run does.
        plan = Plan(args.steps, args.fit or 0, not args.stock, scratch=os.path.realpath(scratch))
        plan.devices, patched = max(arm.count for arm in arms), args.patched or args.stock
        run = Runner(installs, command, plan, patched, args.timeout, args.open_ports)
        report = verify(series, run, arms, args.stock)
    data = msgspec.json.format(msgspec.json.encode(report)).decode()
    print(data if args.json else render(report))
    return report.status
