"""Starts one run of the script, and reads what it has recorded."""

import collections
import json
import pickle
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tfpatch import Error

VARIABLE = "TFPATCH_ARM"
Record = dict[str, Any]


@dataclass(frozen=True)
class Arm:
    name: str
    xla: bool = False
    replicas: int = 1
    workers: int = 1
    reference: bool = False  # It freezes the batches and the state, and runs the controls.
    taps: bool = True
    scoped: bool = False  # The script enters a strategy's scope itself.
    true_count: bool = False  # See `script.StandIn`.
    steps: int = 0
    frozen: str = ""
    folder: str = ""


@dataclass
class Runner:
    installs: Sequence[Any]
    command: Sequence[str]
    scratch: Path
    steps: int
    timeout: float
    invariant: bool
    scoped: bool = False
    gpus: int = 0

    def __call__(self, arm: Arm, without: Sequence[str] = (), remark: str = "") -> Record:
        """The first worker's record, with the others' taps. It has an "error" if the run failed."""
        print(f"tfpatch: running {arm.name}{remark} ...", end="", file=sys.stderr, flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            frozen = str(self.scratch / "frozen")
            plan = replace(arm, scoped=self.scoped, steps=self.steps, frozen=frozen, folder=folder)
            try:
                record = self._run(plan, without)
            finally:
                print(f" {time.monotonic() - started:.0f} s", file=sys.stderr)
        if (error := record.get("error")) and error.get("refusal"):
            raise Error(error["refusal"])
        if error and arm.taps and "draws" in record and not error["op"]:
            # The taps are ours, and must not be what makes a script fail.
            return self(replace(arm, taps=False), without, f"{remark}, again without taps")
        return record

    def _run(self, arm: Arm, without: Sequence[str]) -> Record:
        from tfpatch import run, workers
        from tfpatch.overlays import cache, overlay

        folder = Path(arm.folder)
        files = overlay.contents(run.patched(self.installs, without), "verify")
        files["sitecustomize.py"] += b"import tfpatch_hook\n"
        files["tfpatch_hook.py"] = Path(__file__).with_name("hook.py").read_bytes()
        code = folder / "code" if without else self.scratch / "code"
        cache.fill(code, files)
        env = {"PYTHONHASHSEED": "0", **overlay.variables(code), VARIABLE: json.dumps(asdict(arm))}
        env |= {"TMPDIR": arm.folder, "KERAS_INVARIANT_RANDOM": str(int(self.invariant))}
        if arm.workers > max(self.gpus, 1):
            env["CUDA_VISIBLE_DEVICES"] = "-1"
        tail: collections.deque[str] = collections.deque(maxlen=20)
        problem = "the script ended without calling Keras's `fit`"
        try:
            command = run.resolved(self.command, env)
            with workers.Workers(command, arm.workers, env, self.timeout) as group:
                tail.extend(line.text for line in group.lines() if line.stream == "stderr")
            tail.clear()
        except workers.Failed as failed:
            problem = (
                f"the script ended with status {failed.status}. {''.join([*tail][-1:])}".strip()
            )
        except TimeoutError:
            problem = f"the run took over {self.timeout:g} s; raise --timeout if it needs that"
        paths = [folder / f"worker{index}" for index in range(arm.workers)]
        records: list[Record] = [pickle.loads(p.read_bytes()) for p in paths if p.exists()]
        if failures := [record for record in records if "error" in record]:
            return failures[0]
        if len(records) < arm.workers:
            return {"error": {"message": problem, "line": "", "op": "", "traceback": "".join(tail)}}
        for other in records[1:]:
            for step, more in zip(records[0]["steps"], other["steps"], strict=True):
                step["taps"] = {k: v + more["taps"].get(k, []) for k, v in step["taps"].items()}
        return records[0]
