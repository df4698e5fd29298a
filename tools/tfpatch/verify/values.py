"""Turns the record of a step into values that can be compared between runs."""

from typing import Any

import numpy as np

from tfpatch.verify.arm import Record

# Slots come first: Adam's momentum shows a gradient's scale, which its update hides.
VARIABLES = ("optimizer", "update", "state")
Key = tuple[str, str]  # A kind, and a name.
Values = dict[Key, Any]


def _rows(parts: list[Any], plain: Any, batch: int) -> Any:
    """The replicas' sketches as one device's, or None unless they are parts of its rows."""
    shape = (sum(part[0, 1] for part in parts), max(part[0, 2] for part in parts))
    rows = np.concatenate([part[1:] for part in parts])
    if shape != tuple(plain[0, 1:3]):
        return None if len(parts) > 1 else np.empty(0)
    if shape[0] == batch:
        return rows[: len(plain) - 1]
    # Such as real and generated images, joined: the replicas have them in another order.
    return np.sort(rows, 0) if shape[0] < len(plain) else rows[:1]


def of_step(step: Record, plain: Record, batch: int) -> Values:
    """In the order in which a cause is looked for. `plain` is the reference's step."""
    values: Values = {}
    for key, (whole,) in plain["taps"].items():
        if key.startswith("loss ") and key in step["taps"]:  # The target of a loop's gradient.
            values["target", key[5:]] = sum(part[1:, 0].sum() for part in step["taps"][key])
        elif key in step["taps"]:
            values["layer", key] = _rows(step["taps"][key], whole, batch)
    for name in sorted(plain["logs"], key=lambda name: "loss" not in name):
        values["loss" if "loss" in name else "metric", name] = step["logs"].get(name, ())
    for group in VARIABLES:
        # Under a strategy, Keras makes slots even for weights that the step leaves out.
        if plain[group].size and step[group].shape == plain[group].shape:
            values[group, ""] = step[group]
    return {key: value for key, value in values.items() if value is not None}


def with_halved_update(step: Record) -> Record:
    """The step with a known fault: its weights and slots move half as far."""
    slots = step["optimizer"] - step["slots moved"] / 2
    return step | {"update": step["update"] / 2, "optimizer": slots}
