"""What the tool tells one run of the script."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

VARIABLE = "TFPATCH_ARM"
Record = dict[str, Any]  # What the run answers.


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
    scratch: str = ""
    folder: str = ""  # This run's, in `scratch`.
    free: Sequence[str] = ()  # These two are `View`'s.
    caches: Sequence[str] = ()
