"""This run's orders, what it has found so far, and its end."""

import json
import os
import pickle
import signal
import time
from pathlib import Path
from typing import Any, NoReturn

from tfpatch.verify import places
from tfpatch.verify.arm import VARIABLE, Arm

ARM = Arm(**json.loads(os.environ[VARIABLE]))
IS_FIRST = "TFPATCH_RUN" not in os.environ  # Else the script has started this process.
# Scripts reset TF_CONFIG, and their children can leave the group that the launcher has made.
os.environ.setdefault("TFPATCH_RUN", json.dumps([os.environ.get("TF_CONFIG"), os.getpgrp()]))
_config, _GROUP = json.loads(os.environ["TFPATCH_RUN"])
CLUSTER = json.loads(_config)
WORKER: int = CLUSTER["task"]["index"]
FACTS: dict[str, Any] = {"scoped": False, "counted": False, "fitting": False, "lines": {}}


def finish(**results: Any) -> NoReturn:
    """Ends the run here, so that no `finally`, `atexit` or parent process goes on."""
    paths = [Path(ARM.folder, f"worker{index}") for index in range(ARM.workers)]
    part = Path(ARM.folder, f"part{os.getpid()}")
    part.write_bytes(pickle.dumps(FACTS | results))
    part.rename(paths[WORKER])
    while "error" not in results and not all(map(Path.exists, paths)):
        time.sleep(0.05)  # Another worker may still be in a collective with this one.
    os.killpg(_GROUP, signal.SIGKILL)
    os._exit(0)


def refuse(deed: str) -> NoReturn:
    """Ends the run before the script does what would change the user's files."""
    where = places.running() or "the script"
    finish(error={"refusal": f"stopped before {where} {deed}, which `verify` cannot keep away"})
