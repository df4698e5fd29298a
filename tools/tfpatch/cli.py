"""The command line. Each command imports what it needs, which keeps `status` and `wheel` quick."""

import argparse
import io
import json
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from tfpatch import Error, __version__, warn
from tfpatch import series as series_lib
from tfpatch.series import Series
from tfpatch.verify import options as verify


def _wheel(series: Series, args: argparse.Namespace) -> int:
    from tfpatch.wheels import download, swap

    options = download.platform_options(args.platform, args.python_version)
    if options and args.install:
        raise Error("--install is for this machine; drop --platform and --python-version")
    if args.fork:
        from tfpatch.checkouts import fork

        built = fork.build(series, args.fork, args.since, args.sources, args.out, options)
    else:
        built = swap.build(series, args.sources, args.out, options)
    lines = []
    for path, plan in built:
        names = ", ".join(step.patch.name for step in plan.steps)
        lines += [str(path), f"  the changes in {args.fork}" if args.fork else f"  {names}"]
    if len({b.plan.distribution for b in built if b.plan.package.name == "tensorflow"}) > 1:
        warn("these TensorFlow distributions share one folder; install only one of them")
    commands = swap.install_commands(series, built)
    roll_back = swap.roll_back_command(built, args.sources)
    if options:  # For another machine.
        commands = [["python", "-m", "pip", "install", *(str(path) for path, _ in built)]]
        roll_back[0] = "python"
    if args.install:
        swap.install(commands)
    else:
        lines += ["", "Install:", *(f"  {swap.shell_line(command)}" for command in commands)]
    lines += ["Roll back:", f"  {swap.shell_line(roll_back)}"]
    text, encoding = "\n".join(lines), sys.stdout.encoding or "utf-8"
    print(text)
    if text.encode(encoding, "replace").decode(encoding) != text:
        warn(f"the wheels are built, but {encoding} cannot show their paths; set PYTHONUTF8=1")
    return 0


def _command(args: argparse.Namespace, name: str) -> list[str]:
    command: list[str] = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise Error(f"name a command, as in: tfpatch {name} -- python train.py")
    return command


def _run(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import run

    command = _command(args, "run")
    given = {name: getattr(args, name) for name in ("restarts", "grace", "open_ports")}
    options = {name: value for name, value in given.items() if value is not None}
    if options and args.workers is None:
        raise Error(f"--{next(iter(options)).replace('_', '-')} is for workers; add --workers N")
    env = run.environment(
        series, args.without, args.stock, args.edit, args.fork, args.since, args.only
    )
    if args.workers is not None:
        return run.on_workers(series, command, env, args.workers, **options)
    return run.execute(command, env, become=args.own_process)


def _status(series: Series, args: argparse.Namespace) -> int:
    from tfpatch.reports.status import render, report

    result = report(series)
    print(json.dumps(result, indent=2) if args.json else render(result, args.all))
    return 1 if args.require and not result["complete"] else 0


def _check(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import installed
    from tfpatch.reports import check

    return check.run(installed.find(series), series.bugs)


def _edit(series: Series, args: argparse.Namespace) -> int:
    from tfpatch.editing import workspace

    return workspace.edit(series, args.dir, args.sources, args.add)


def _refresh(series: Series, args: argparse.Namespace) -> int:
    from tfpatch.editing import refresh

    return refresh.run(series, args.dir)


def _export(series: Series, args: argparse.Namespace) -> int:
    from tfpatch.checkouts import export

    return export.run(series, args.checkout, args.patches, args.branch, everything=args.all)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfpatch", description="Fixes for compiled and distributed TensorFlow and Keras."
    )
    parser.add_argument("--version", action="version", version=f"tfpatch {__version__}")
    parser.add_argument("--series", metavar="DIR", help="the folder of another series.toml")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: object, name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(handler=handler)
        return sub

    wheel = command(_wheel, "wheel", "build patched wheels from official ones")
    run = command(_run, "run", "run a command on the patched code, installing nothing")
    verify.define(command(verify.handle, "verify", "find out if XLA or replicas change a training"))
    status = command(_status, "status", "show which patches this environment runs on")
    command(_check, "check", "reproduce each bug; fail if the installed code is affected")
    edit = command(_edit, "edit", "lay the patches out as commits in a throwaway repository")
    refresh = command(_refresh, "refresh", "write the commits of `edit` back to patch files")
    export = command(_export, "export", "make a branch of fixes in a TensorFlow or Keras checkout")

    for sub in (wheel, edit):
        sub.add_argument(
            "sources", nargs="*", metavar="REQUIREMENT|WHEEL", help="default: what is installed"
        )
    wheel.add_argument("--out", type=Path, default="dist", metavar="DIR", help="default: dist")
    wheel.add_argument("--platform", action="append", default=[], help="as for pip download")
    wheel.add_argument("--python-version", metavar="X.Y", help="as for pip download")
    wheel.add_argument("--install", action="store_true", help="then install them here with pip")

    code = run.add_mutually_exclusive_group()
    code.add_argument(
        "--without", action="append", default=[], metavar="PATCH", help="leave a patch out"
    )
    code.add_argument(
        "--only", action="append", default=[], metavar="PATCH", help="only this one and its needs"
    )
    code.add_argument("--stock", action="store_true", help="leave every patch out")
    code.add_argument("--edit", type=Path, metavar="DIR", help="use the files of `tfpatch edit`")
    for sub, group in ((wheel, wheel), (run, code)):
        group.add_argument(
            "--fork", type=Path, metavar="CHECKOUT", help="use a checkout's changes, not the series"
        )
        sub.add_argument("--since", metavar="REF", help="the fork's base; default: its release tag")
    run.add_argument("--workers", type=int, metavar="N", help="start N workers on this machine")
    run.add_argument("--restarts", type=int, metavar="K", help="after a failure, up to K times")
    run.add_argument("--grace", type=float, metavar="S", help="from signal to kill; default: 30")
    run.add_argument(
        "--open-ports", action="store_true", default=None, help="let other hosts reach the workers"
    )

    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")

    status.add_argument("--json", action="store_true", help="print JSON")
    status.add_argument("--all", action="store_true", help="name every patch")
    status.add_argument("--require", action="store_true", help="fail unless every patch is on")

    for sub in (edit, refresh):
        sub.add_argument("--dir", type=Path, default="edit", help="default: edit")
    edit.add_argument(
        "--add", action="append", default=[], metavar="PATH", help="a further upstream file"
    )

    export.add_argument("checkout", type=Path, metavar="CHECKOUT")
    export.add_argument("patches", nargs="*", metavar="PATCH", help="default: all")
    export.add_argument("--all", action="store_true", help="also what is not for upstream")
    export.add_argument("--branch", default="tfpatch", help="default: tfpatch")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    args.own_process = argv is None  # Else a program called us, and expects us to return.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwind on SIGTERM as on Ctrl-C, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if getattr(args, "since", None) and not args.fork:
            raise Error("--since names the base of a fork; add --fork CHECKOUT")
        status: int = args.handler(series_lib.load(args.series), args)
        return status
    except (Error, OSError) as error:
        print(f"tfpatch: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tfpatch: interrupted", file=sys.stderr)
        return 130
    except Exception:  # noqa: BLE001 - Python's status would be 1, which means a finding.
        traceback.print_exc()
        return 2
