"""The command line. Each command imports what it needs, which keeps `status` and `wheel` quick."""

import argparse
import json
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tfpatch import Error, warn
from tfpatch import series as series_lib
from tfpatch.series import Series


def _line(*words: object) -> str:
    """A command for the user's shell."""
    if os.name == "nt":
        return " ".join(f'"{word}"' if " " in str(word) else str(word) for word in words)
    return shlex.join(map(str, words))


def _wheel(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import wheel

    sources = args.sources
    if not sources:
        from tfpatch import installed

        # `===` matches the official version only, never a patched one.
        sources = [f"{i.plan.distribution}==={i.plan.version}" for i in installed.find(series)]
    if all(source.endswith(".whl") and os.path.isfile(source) for source in sources):
        built = wheel.build(series, [Path(source) for source in sources], args.out)
    else:
        from tfpatch import download

        options = [f"--platform={platform}" for platform in args.platform]
        options += [f"--python-version={args.python_version}"] if args.python_version else []
        with download.wheels(series, sources, options) as paths:
            built = wheel.build(series, paths, args.out)

    for path, plan in built:
        print(f"{path}\n  {', '.join(step.patch.name for step in plan.steps)}")
    if len({b.plan.distribution for b in built if b.plan.package.name == "tensorflow"}) > 1:
        warn("these TensorFlow distributions share one folder; install only one of them")
    official = dict.fromkeys(f"{plan.distribution}==={plan.version}" for _, plan in built)
    pip = ("python" if args.sources else sys.executable, "-m", "pip", "install")
    print(f"\nInstall:\n  {_line(*pip, *(path for path, _ in built))}")
    print(f"Roll back:\n  {_line(*pip, '--force-reinstall', '--no-deps', *official)}")
    return 0


def _run(series: Series, args: argparse.Namespace) -> int:
    import shutil
    import subprocess

    from tfpatch import installed, overlay

    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise Error("name a command, as in: tfpatch run -- python train.py")
    series.require(args.without)
    if others := series_lib.dependants(series.patches, args.without):
        warn(f"also leaving out what needs {' or '.join(args.without)}: {', '.join(others)}")
    installs = installed.find(series)
    if args.edit:
        from tfpatch import workspace

        wanted = [(i, workspace.files_for(args.edit, i)) for i in installs]
    elif args.stock:
        wanted = [(i, i.stock() | i.plan.support) for i in installs]
    else:
        wanted = [(i, i.plan.apply(i.stock(), args.without) | i.plan.support) for i in installs]
    for install in installs:
        install.plan.warn_if_untested()
    with overlay.environment(wanted) as env:
        program = shutil.which(command[0], path=env["PATH"])
        if program is None:
            raise Error(f"cannot run {command[0]}: there is no such program")
        with subprocess.Popen([program, *command[1:]], env=env) as child:
            # The overlay has to outlive the command. A terminal sends Ctrl-C to both.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda *_: child.terminate())
            status = child.wait()
    return 128 - status if status < 0 else status


def _status(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import status

    result = status.report(series)
    print(json.dumps(result, indent=2) if args.json else status.render(result))
    return 0


def _check(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import check, installed

    return check.run(installed.find(series))


def _edit(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import workspace

    return workspace.edit(series, args.dir, args.sources, args.add)


def _refresh(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import refresh

    return refresh.run(series, args.dir)


def _export(series: Series, args: argparse.Namespace) -> int:
    from tfpatch import export

    return export.run(series, args.checkout, args.patches, args.branch)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfpatch", description="Fixes for TensorFlow's initializers and loss scaling."
    )
    parser.add_argument(
        "--series", type=Path, default=series_lib.DEFAULT_ROOT, metavar="DIR",
        help="the folder of another series.toml",
    )  # fmt: skip
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: object, name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(handler=handler)
        return sub

    wheel = command(_wheel, "wheel", "build patched wheels from official ones")
    run = command(_run, "run", "run a command on the patched code, installing nothing")
    status = command(_status, "status", "show which patches the installed packages have")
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

    code = run.add_mutually_exclusive_group()
    code.add_argument(
        "--without", action="append", default=[], metavar="PATCH", help="leave a patch out"
    )
    code.add_argument("--stock", action="store_true", help="leave every patch out")
    code.add_argument("--edit", type=Path, metavar="DIR", help="use the files of `tfpatch edit`")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")

    status.add_argument("--json", action="store_true", help="print JSON")

    for sub in (edit, refresh):
        sub.add_argument("--dir", type=Path, default="edit", help="default: edit")
    edit.add_argument(
        "--add", action="append", default=[], metavar="PATH", help="a further upstream file"
    )

    export.add_argument("checkout", type=Path, metavar="CHECKOUT")
    export.add_argument("patches", nargs="*", metavar="PATCH", help="default: all")
    export.add_argument("--branch", default="tfpatch", help="default: tfpatch")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    # Unwind on SIGTERM as on Ctrl-C, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status: int = args.handler(series_lib.load(args.series), args)
        return status
    except (Error, OSError) as error:
        print(f"tfpatch: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tfpatch: interrupted", file=sys.stderr)
        return 130
