"""The record of each step: the layers' values, the logs, and the changes to variables."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch.verify import drift
from tfpatch.verify.arm import Record
from tfpatch.verify.inside import draws, replicas, taps, variables
from tfpatch.verify.wrapping import wrap

Groups = dict[str, list[Any]]  # The variables under "update", "optimizer" and "state".


@functools.cache
def prepare(keras: Any) -> None:
    """From here on, a step's draws are replaced."""
    replicas.place()
    replicas.follow_pipelines()
    draws.install()
    wrap(keras.layers.Layer, "__call__", taps.call)
    wrap(keras.layers.Layer, "add_weight", replicas.aside)
    if hasattr(keras, "Variable"):  # Keras 3 initializes later what it makes while it builds.
        wrap(keras.Variable, "_deferred_initialize", replicas.aside)


def unique(things: Iterable[Any]) -> list[Any]:
    return list({id(thing): thing for thing in things}.values())


def of_layer(layer: Any, attribute: str) -> list[Any]:
    """Its `weights` or `variables`, without its metrics'."""
    try:
        found = getattr(layer, attribute)
    except ValueError:  # tf-keras's, before it is built.
        return []
    of_metrics = {id(v) for metric in layer.metrics for v in metric.variables}
    return [v for v in found if id(v) not in of_metrics]


def of_optimizers(optimizers: Iterable[Any]) -> list[Any]:
    lists = [optimizer.variables for optimizer in unique(optimizers)]
    return unique(v for each in lists for v in (each() if callable(each) else each))


def groups(trained: list[Any], weights: list[Any], optimizers: Iterable[Any]) -> Groups:
    others = {id(v): v for v in weights if tf.as_dtype(v.dtype) != tf.string}
    for variable in trained:
        others.pop(id(variable), None)
    slots = [v for v in of_optimizers(optimizers) if len(v.shape)]
    return {"update": trained, "optimizer": slots, "state": list(others.values())}


def epsilon(layers: Iterable[Any]) -> float:
    halves = [drift.HALF_EPSILON.get(layer.compute_dtype, 0) for layer in layers]
    return max([drift.EPSILON["float32"], *halves])


class Recorder:
    def __init__(self) -> None:
        self.steps: list[Record] = []
        self._before: dict[int, Any] = {}

    def begin(self, found: Groups) -> None:
        self._before = {id(v): variables.sketch(v) for group in found.values() for v in group}
        taps.take()
        draws.step().assign_all(0)

    def record(self, found: Groups, logs: dict[str, Any]) -> None:
        step: Record = {"logs": dict(logs), "taps": taps.take(), "sizes": {}}
        for name, group in found.items():
            now = {id(v): variables.sketch(v) for v in group}
            step["sizes"][name] = drift.norm([*now.values()])
            step[name] = np.array([v - self._before.get(key, v) for key, v in now.items()])
            if name == "optimizer":  # An arm may make its slots during the step. All start alike.
                step[name], step["slots moved"] = np.array([*now.values()]), step[name]
            self._before |= now
        self.steps.append(step)
        draws.step().assign_all(len(self.steps))
