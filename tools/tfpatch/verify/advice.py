"""What to do about a cause."""

import math
from typing import Any

from tfpatch.verify import drift
from tfpatch.verify.arm import Arm

PATCHES = (
    "The patches cure this. To get them, start the script with `tfpatch run --`, call "
    "tfpatch.activate() first, or run `tfpatch wheel --install`."
)
_IN_LIBRARY = (
    "Each replica takes its own statistics. A library makes this layer, so before compiling run: "
    "for layer in model._flatten_layers(): if isinstance(layer, keras.layers.BatchNormalization): "
    "layer.synchronized = True"
)
_TOO_LARGE = (
    "Replicas are summed, so a scalar mean or a clipped gradient counts once for each. "
    "Return one value per example, or in your own step use tf.nn.compute_average_loss."
)
_TOO_SMALL = (
    "It is divided by the number of replicas once too often. Replicas are summed, and Keras's "
    "losses and tf.nn.compute_average_loss divide already: drop your own division."
)


def for_error(op: str) -> str:
    lacking = "such inputs, as of strings" if op == "_Arg" else "that op"
    return f"XLA lacks {lacking}. Move that work to the input pipeline, or replace it." * bool(op)


def for_difference(
    arm: Arm, kind: str, gap: float, ratio: float | None, about: dict[str, Any], epsilon: float
) -> str:
    """`ratio` is that of the norms, and `about` describes the layer."""
    skipped = kind in ("optimizer", "update", "state") and not ratio
    if epsilon == drift.HALF_EPSILON["float16"] and (skipped or gap == math.inf):
        return (
            "This float16 step overflowed in one arm only. Lower the initial loss scale, "
            "or compute that part in float32."
        )
    if arm.count == 1:
        return "tfpatch.compare() on this code names the op." * (
            arm.xla and kind in ("layer", "loss")
        )
    if about.get("normalizes") and kind in ("layer", "state"):
        own = "Each replica takes its own statistics. Pass synchronized=True."
        return _IN_LIBRARY if about["by_library"] else own
    if kind in ("loss", "optimizer", "update") and ratio:
        if abs(ratio / arm.count - 1) < 0.2:
            return _TOO_LARGE
        if abs(ratio * arm.count - 1) < 0.2:
            return _TOO_SMALL
    return "A replica sees only its own rows. Look for what spans the whole batch."
