"""This run's orders, what it has found so far, and its end."""

import json
import os
import pickle
import signal
import time
from pathlib import Path
from typing import Any, NoReturn

from tfpatch.overlays import overlay_hook
from tfpatch.verify import places
from tfpatch.verify.arm import VARIABLE, Arm, Plan

_arm, _plan = json.loads(os.environ[VARIABLE])
ARM, PLAN = Arm(**_arm), Plan(**_plan)
IS_FIRST = "TFPATCH_RUN" not in os.environ  # It holds the first process's id.
# Scripts reset TF_CONFIG.
CLUSTER = json.loads(os.environ.setdefault("TFPATCH_CLUSTER", os.environ.get("TF_CONFIG", "")))
WORKER: int = CLUSTER["task"]["index"]
FACTS: dict[str, Any] = {"scoped": False, "counted": False, "training": False, "fits": 0}


def finish(**results: Any) -> NoReturn:
    """Ends the run here, so that no `finally`, `atexit` or parent process goes on."""
    paths = [Path(PLAN.folder, f"worker{index}") for index in range(ARM.workers)]
    part = Path(PLAN.folder, f"part{os.getpid()}")
    results["activated"] = any(not finder.choice for finder in overlay_hook.finders())
    part.write_bytes(pickle.dumps(FACTS | results))
    part.rename(paths[WORKER])
    while "error" not in results and not all(map(Path.exists, paths)):
        time.sleep(0.05)  # Another worker may still be in a collective with this one.
    if (first := int(os.environ.get("TFPATCH_RUN", os.getpid()))) != os.getpid():
        os.kill(first, signal.SIGKILL)  # The keeper then ends the rest.
    os._exit(0)


def refuse(deed: str) -> NoReturn:
    """Ends the run before the script does what would change the user's files."""
    where = places.running() or "the script"
    finish(error={"refusal": f"stopped before {where} {deed}, which `verify` cannot keep away"})
