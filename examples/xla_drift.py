"""Is a gap between XLA and plain training a wrong loss scale, or rounding? (#120986)

Trains one model from one start on two workers: plain, under XLA, plain from
weights that are moved by one unit in the last place, and plain with a loss
that was traced before training. The controls show how far rounding alone goes.
"""

import argparse
import json
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tfpatch import Error, workers
from tfpatch.verify import drift

CONTROL = "one-ulp control"
CONTROLS, MARGIN, EPSILON = drift.CONTROLS, drift.MARGIN, drift.EPSILON


@dataclass
class Run:
    arm: str
    replicas: int
    losses: list[float] = field(default_factory=list)
    norms: list[float] = field(default_factory=list)

    def gap(self, plain: "Run") -> float:
        """The largest relative difference of a step's loss from the plain arm's."""
        return max(drift.gap(a, b) for a, b in zip(self.losses, plain.losses, strict=True))

    def scale(self, plain: "Run") -> float:
        """The ratio of the first gradient norms, which training has not yet amplified."""
        return self.norms[0] / plain.norms[0]


def verdict(run: Run, plain: Run, controls: Sequence[Run], epsilon: float) -> str:
    figures = [x for each in (run, plain, *controls) for x in each.losses + each.norms]
    if not all(map(math.isfinite, figures)) or not plain.norms[0]:
        return "no verdict: a figure is not finite, or there is no gradient"
    # The smallest wrong count, 1 for 2, is a factor of 2. Take what is nearer to that than to 1.
    if not 1 / math.sqrt(2) < run.scale(plain) < math.sqrt(2):
        return f"scale error (first gradient {run.scale(plain):.2f} times the plain one)"
    if run.gap(plain) <= drift.allowance([control.gap(plain) for control in controls], epsilon):
        return "within rounding drift"
    return "right scale, but further off than the controls explain"


def steps_of_workers(
    options: dict[str, Any], timeout: float, open_ports: bool
) -> Iterator[dict[str, Any]]:
    """Starts two workers on loopback, and yields the first one's steps as they come."""
    script = Path(__file__).with_name("xla_drift_worker.py")
    command = [sys.executable, str(script), json.dumps(options)]
    logs: list[list[str]] = [[], []]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with workers.Workers(command, 2, env, timeout, grace=0, open_ports=open_ports) as group:
        try:
            for worker, _, text in group.lines():
                logs[worker].append(text.rstrip())
                if worker == 0 and text.startswith("STEP "):
                    yield json.loads(text[5:])
        except workers.Failed as failure:
            sys.exit("\n".join(["A worker failed:", *logs[failure.worker][-15:]]))
        except TimeoutError:
            sys.exit(f"The workers did not finish in {timeout:.0f} s; raise --timeout.")


def table(runs: Sequence[Run]) -> str:
    plain = runs[0]
    lines = [f"{'arm':17}replicas  first loss  last loss  first |gradient|  largest loss gap"]
    lines += [
        f"{run.arm:17}{run.replicas:8}{run.losses[0]:12.6g}{run.losses[-1]:11.6g}"
        f"{run.norms[0]:18.6g}{run.gap(plain):18.1e}"
        for run in runs
    ]
    return "\n".join(lines)


def plot(runs: Sequence[Run], title: str, path: Path) -> None:
    styles = {"plain": "ko-", "XLA": "C0s-", CONTROL: "C7.:", "stale trace": "C3^--"}
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    steps = range(1, len(runs[0].losses) + 1)
    lines = {r.arm: left.plot(steps, r.losses, styles[r.arm])[0] for r in reversed(runs)}
    left.legend([lines[arm] for arm in styles], list(styles))
    left.set(xlabel="step", ylabel="loss", xticks=steps[:: math.ceil(len(steps) / 10)])
    norms = {run.arm: run.norms[0] for run in runs}
    colours = [lines[arm].get_color() for arm in norms]
    right.bar_label(right.barh(list(norms), list(norms.values()), color=colours), fmt=" %.4g")
    right.set(xlabel="gradient norm at step 1")
    right.margins(x=0.45)
    right.invert_yaxis()
    figure.suptitle(title)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model",
        default="small",
        help="small (default), resnet50, or FILE.py:FUNCTION that returns a Keras model of logits",
    )
    parser.add_argument("--dtype", choices=EPSILON, default="float32")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--plot", type=Path, default="xla_drift.png")
    parser.add_argument("--timeout", type=float, default=3600, help="in seconds")
    parser.add_argument("--open-ports", action="store_true", help="as for `tfpatch run`")
    args = parser.parse_args()
    if (
        args.model not in ("small", "resnet50")
        and not Path(args.model.rpartition(":")[0]).is_file()
    ):
        parser.error(f"--model {args.model} is not small, resnet50 or an existing FILE.py:FUNCTION")
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if not args.plot.parent.is_dir() or args.plot.suffix not in (".png", ".svg", ".pdf"):
        parser.error("--plot must be a .png, .svg or .pdf file in a folder that exists")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated."))

    print("Starting two workers ...", file=sys.stderr)
    options = {"name": args.model, "dtype": args.dtype, "steps": args.steps, "controls": CONTROLS}
    by_number: dict[int, Run] = {}
    for done, step in enumerate(steps_of_workers(options, args.timeout, args.open_ports), 1):
        run = by_number.setdefault(step["run"], Run(step["arm"], step["replicas"]))
        run.losses.append(step["loss"])
        run.norms.append(step["norm"])
        progress = f"[{done}/{(CONTROLS + 3) * args.steps}]"
        print(f"{progress} {run.arm}: loss {step['loss']:.6g}", file=sys.stderr)

    runs = list(by_number.values())
    controls = [run for run in runs if run.arm == CONTROL]
    print(f"\n{table(runs)}\n")
    for run in runs[1:]:
        if run.arm != CONTROL:
            print(f"{run.arm}: {verdict(run, runs[0], controls, EPSILON[args.dtype])}")
    plot(runs, f"{Path(args.model).name}, {args.dtype}, two workers", args.plot)
    print(f"\nPlot: {args.plot}")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
