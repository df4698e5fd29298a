"""Starts one run of the script, and reads what it has recorded."""

import collections
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tfpatch import Error, run, workers
from tfpatch.overlays import cache, memo, overlay, overlay_hook
from tfpatch.verify.arm import VARIABLE, Arm, Plan, Record
from tfpatch.verify.sandbox import caches, keeper
from tfpatch.verify.stdin import Input

_SITE = Path(__file__).with_name("site")


@dataclass
class Runner:
    installs: Sequence[Any]
    command: Sequence[str]
    plan: Plan
    patched: bool  # Else the script runs on the code that it would without `verify`.
    timeout: float
    open_ports: bool

    def __post_init__(self) -> None:
        self.input = Input(Path(self.plan.scratch, "stdin"))
        self.plan.free, self.plan.caches = caches.find(str(memo.cache_folder()))
        self.plan.cuda = os.environ.get("CUDA_VISIBLE_DEVICES")

    def __call__(self, arm: Arm, without: Sequence[str] | None = None, remark: str = "") -> Record:
        """The first worker's record, with the others' taps. It has an "error" if the run failed.

        With `without`, the run is on all patches but those.
        """
        print(f"tfpatch: running {arm.name}{remark} ...", end="", file=sys.stderr, flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=self.plan.scratch) as self.plan.folder:
            try:
                record = self._run(arm, [] if self.patched and without is None else without)
            finally:
                keeper.wait(self.plan.folder)
                print(f" {time.monotonic() - started:.0f} s", file=sys.stderr)
        if (error := record.get("error")) and error.get("refusal"):
            raise Error(error["refusal"])
        if error and record.get("tapping") and not error["op"]:
            # The taps are ours, and must not be what makes a script fail.
            return self(replace(arm, taps=False), without, f"{remark}, again without taps")
        return record

    def _environment(self, arm: Arm, without: Sequence[str] | None) -> dict[str, str]:
        code = Path(self.plan.folder if without else self.plan.scratch, "code")
        if without is not None:
            cache.fill(code, overlay.contents(run.patched(self.installs, without), "verify"))
        env = {"PYTHONHASHSEED": "0", **overlay.variables(code)}
        # An overlay's `sitecustomize` imports the first one after it.
        paths = (os.environ if without is None else env).get("PYTHONPATH", "").split(os.pathsep)
        overlays = [path for path in paths if Path(path, overlay_hook.TABLE).exists()]
        rest = [os.path.abspath(path) for path in paths if path and path not in overlays]
        os.mkdir(temporary := os.path.join(self.plan.folder, "tmp"))
        return env | {
            VARIABLE: json.dumps([asdict(arm), asdict(self.plan)]),
            "PYTHONPATH": os.pathsep.join([*overlays, str(_SITE), *rest]),
            "TMPDIR": temporary,
            "KERAS_INVARIANT_RANDOM": str(int(self.plan.invariant)),
            "CUDA_VISIBLE_DEVICES": "-1",  # The hook puts the user's back.
        }

    def _run(self, arm: Arm, without: Sequence[str] | None) -> Record:
        env = self._environment(arm, without)
        tail: collections.deque[str] = collections.deque(maxlen=20)
        problem = "the script ended without calling Keras's `fit`, or applying an optimizer twice"
        if self.plan.fit > 1:
            problem = f"the script ended without calling Keras's `fit` {self.plan.fit} times"
        try:
            with workers.Workers(
                run.resolved(self.command, env),
                arm.workers,
                env,
                self.timeout,
                stdin=subprocess.PIPE,
                grace=0,
                open_ports=self.open_ports or arm.workers == 1,  # A lone one starts no server.
            ) as group:
                for process in group.processes:
                    assert process.stdin
                    self.input.feed(process.stdin)
                tail.extend(line.text for line in group.lines() if line.stream == "stderr")
            tail.clear()
        except workers.Failed as failed:
            problem = (
                f"the script ended with status {failed.status}. {''.join([*tail][-1:])}".strip()
            )
        except TimeoutError:
            problem = f"the run took over {self.timeout:g} s; raise --timeout if it needs that"
        paths = [Path(self.plan.folder, f"worker{index}") for index in range(arm.workers)]
        records: list[Record] = [pickle.loads(p.read_bytes()) for p in paths if p.exists()]
        if failures := [record for record in records if "error" in record]:
            return failures[0]
        if len(records) < arm.workers:
            return {"error": {"message": problem, "line": "", "op": "", "traceback": "".join(tail)}}
        for other in records[1:]:
            for step, more in zip(records[0]["steps"], other["steps"], strict=True):
                step["taps"] = {k: v + more["taps"].get(k, []) for k, v in step["taps"].items()}
        return records[0]
