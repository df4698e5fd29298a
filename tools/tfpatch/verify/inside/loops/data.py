"""Gives all arms the same batches, wherever the script's strategy distributes a dataset."""

import itertools
from typing import Any

import tensorflow as tf

from tfpatch.verify.inside import batches, script
from tfpatch.verify.inside.devices import strategy
from tfpatch.verify.inside.state import ARM, PLAN

_numbers = itertools.count()


def _dataset(dataset: Any, options: Any = None) -> Any:
    name, endless = (
        f"dataset{next(_numbers)}",
        dataset.cardinality() == tf.data.INFINITE_CARDINALITY,
    )
    if ARM.reference:
        frozen = batches.start(PLAN.steps + 1, {"x": dataset})  # The first step is not compared.
        frozen.spec, frozen.size = dataset.element_spec, -1 if endless else frozen.size
        all(map(frozen.take, dataset))
        frozen.save(name)
    with batches.load(name).served() as data:
        return strategy().experimental_distribute_dataset(data.repeat() if endless else data)


def _from_function(dataset_fn: Any, options: Any = None) -> Any:
    return _dataset(dataset_fn(tf.distribute.InputContext()))  # One replica's are the global ones.


def install() -> None:
    script.METHODS["experimental_distribute_dataset"] = _dataset
    script.METHODS["distribute_datasets_from_function"] = _from_function
