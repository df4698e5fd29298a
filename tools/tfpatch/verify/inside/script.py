"""Makes the script one program in all arms: its strategy, its `jit_compile` and its seeds."""

import functools
import itertools
import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch import Error
from tfpatch.verify import places
from tfpatch.verify.inside import devices
from tfpatch.verify.inside.devices import strategy
from tfpatch.verify.inside.state import ARM, CLUSTER, FACTS, PLAN, finish
from tfpatch.verify.wrapping import wrap

METHODS: dict[str, Callable[..., Any]] = {}  # These replace the strategy's, for the script only.


class StandIn:
    """Any strategy that the script makes. All arms have to build one program, so outside training
    it counts one replica: scripts scale their batch size and learning rate by that count."""

    __class__ = property(lambda self: self._kind)

    def __init__(self, kind: type = tf.distribute.Strategy) -> None:
        self._kind = kind
        self.cluster_resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()

    def __getattr__(self, name: str) -> Any:
        FACTS["scoped"] |= name == "scope"
        if name == "num_replicas_in_sync" and not (FACTS["training"] or ARM.true_count):
            FACTS["counted"] = True
            return 1
        return METHODS.get(name) or getattr(strategy(), name)


def _make(kind: type, *args: Any, **kwargs: Any) -> StandIn:
    if kind in (tf.distribute.MirroredStrategy, tf.distribute.OneDeviceStrategy):
        named = args[0] if args else kwargs.get("devices") or kwargs.get("device")
        devices.note_named(tf.nest.flatten(named or []))
    return StandIn(kind)


def is_caller() -> bool:
    """Whether the script called a wrapped function. AutoGraph converts only its code."""
    file = sys._getframe(3).f_code.co_filename
    return places.is_users(file) or "autograph" in file


def _current(get: Any) -> Any:
    return StandIn() if is_caller() and not FACTS["training"] else get()


def _function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_caller():  # Keras compiles some ops of its own, which run in no other way.
        kwargs.pop("jit_compile", None)
    return function(*args, **kwargs)


def set_jit_compile(model: Any) -> bool:
    """Gives a model the arm's setting. Returns whether Keras compiles it."""
    if ARM.xla:
        model.run_eagerly = False
        tf.config.run_functions_eagerly(False)
    model._jit_compile = False  # Else the next line, where Keras may refuse, can be skipped.
    model.jit_compile = ARM.xla
    model.train_function = None
    return bool(model.jit_compile)


def check_backend(keras: Any) -> None:
    if keras.backend.backend() != "tensorflow":
        raise Error(f"Keras runs on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")


@functools.cache
def install() -> None:
    sys.excepthook = lambda _, error, __: finish(error=places.failure(error))
    made = strategy()
    alone = {"worker": CLUSTER["cluster"]["worker"][:1]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": alone, "task": {"type": "worker", "index": 0}})
    tf.distribute.Strategy.__new__ = _make
    wrap(tf.distribute, "get_strategy", _current)
    if not ARM.xla:
        wrap(tf, "function", _function)
    if ARM.count > 1 and not PLAN.scoped:
        enter = functools.partial(tf.distribute.experimental_set_strategy, made)
        wrap(tf.compat.v1, "reset_default_graph", lambda reset: reset() or enter())  # Keras's too.
        enter()
    tf.random.set_seed(0)
    np.random.seed(0)
    random.seed(0)
    seeds = itertools.count()
    wrap(
        np.random, "default_rng", lambda rng, seed=None: rng(next(seeds) if seed is None else seed)
    )
