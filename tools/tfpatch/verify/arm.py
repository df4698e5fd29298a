"""What the tool tells one run of the script."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

VARIABLE = "TFPATCH_ARM"
Record = dict[str, Any]  # What the run answers.


@dataclass(frozen=True)
class Arm:
    """What sets a run apart."""

    name: str
    xla: bool = False
    replicas: int = 1
    workers: int = 1
    reference: bool = (
        False  # It freezes the batches and the state. For `fit`, it runs the controls.
    )
    ulps: int = 0  # A loop's control starts this far away, in directions that `seed` picks.
    seed: int = 0
    taps: bool = True
    true_count: bool = False  # See `script.StandIn`.

    @property
    def count(self) -> int:
        return self.replicas * self.workers


@dataclass
class Plan:
    """What all runs share: the user's options, and what earlier runs have learnt of the script."""

    steps: int
    fit: int = 0  # Which call to check. With 0 it is whatever trains first.
    invariant: bool = True  # Whether KERAS_INVARIANT_RANDOM is on.
    constant_draws: bool = False
    only_short: bool = False  # Trains on the short batch alone.
    devices: int = 1  # The most that an arm needs.
    gpus: list[dict[str, Any]] | None = None  # The script's choice, with their memory settings.
    scoped: bool = False  # The script enters a strategy's scope itself.
    drawn: dict[str, list[int | None]] = field(default_factory=dict)  # Each draw's lengths.
    loop: bool = False
    distributed: bool = False  # The loop's steps run on the script's strategy.
    unrolled: Sequence[str] = ()  # Its functions that hold many steps, and so run as Python.
    step_functions: Sequence[str] = ()  # Those that hold one, and that XLA compiles.
    scratch: str = ""
    folder: str = ""  # This run's, in `scratch`.
    free: Sequence[str] = ()  # These two are `View`'s.
    caches: Sequence[str] = ()
    cuda: str | None = None  # The user's CUDA_VISIBLE_DEVICES.
