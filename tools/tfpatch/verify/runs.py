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
from tfpatch.verify.arm import VARIABLE, Arm, Record
from tfpatch.verify.sandbox import caches, keeper
from tfpatch.verify.stdin import Input

_SITE = Path(__file__).with_name("site")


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

    def __post_init__(self) -> None:
        self.input = Input(self.scratch / "stdin")
        self.free, self.caches = caches.find(str(memo.cache_folder()))

    def __call__(self, arm: Arm, without: Sequence[str] = (), remark: str = "") -> Record:
        """The first worker's record, with the others' taps. It has an "error" if the run failed."""
        print(f"tfpatch: running {arm.name}{remark} ...", end="", file=sys.stderr, flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            plan = replace(arm, scoped=self.scoped, steps=self.steps, folder=folder)
            plan = replace(plan, scratch=str(self.scratch), free=self.free, caches=self.caches)
            try:
                record = self._run(plan, without)
            finally:
                keeper.wait(folder)
                print(f" {time.monotonic() - started:.0f} s", file=sys.stderr)
        if (error := record.get("error")) and error.get("refusal"):
            raise Error(error["refusal"])
        if error and arm.taps and "draws" in record and not error["op"]:
            # The taps are ours, and must not be what makes a script fail.
            return self(replace(arm, taps=False), without, f"{remark}, again without taps")
        return record

    def _environment(self, arm: Arm, without: Sequence[str]) -> dict[str, str]:
        code = Path(arm.folder if without else self.scratch, "code")
        cache.fill(code, overlay.contents(run.patched(self.installs, without), "verify"))
        env = {"PYTHONHASHSEED": "0", **overlay.variables(code), VARIABLE: json.dumps(asdict(arm))}
        env.pop("TFPATCH_RUN", None)
        # An overlay's `sitecustomize` imports the first one after it.
        paths = env["PYTHONPATH"].split(os.pathsep)
        overlays = [path for path in paths if Path(path, overlay_hook.TABLE).exists()]
        rest = [os.path.abspath(path) for path in paths if path not in overlays]
        env["PYTHONPATH"] = os.pathsep.join([*overlays, str(_SITE), *rest])
        os.mkdir(temporary := os.path.join(arm.folder, "tmp"))
        return env | {"TMPDIR": temporary, "KERAS_INVARIANT_RANDOM": str(int(self.invariant))}

    def _run(self, arm: Arm, without: Sequence[str]) -> Record:
        folder, env = Path(arm.folder), self._environment(arm, without)
        if arm.workers > max(self.gpus, 1):
            env["CUDA_VISIBLE_DEVICES"] = "-1"
        tail: collections.deque[str] = collections.deque(maxlen=20)
        problem = "the script ended without calling Keras's `fit`"
        try:
            command = run.resolved(self.command, env)
            with workers.Workers(command, arm.workers, env, self.timeout, subprocess.PIPE) as group:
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
