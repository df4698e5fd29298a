"""Runs test cases on one device, on replicas and on worker processes.

A case is a function of a strategy. It builds what it needs under
`strategy.scope()`, and returns a picklable structure of numbers and arrays:

    def uneven(strategy):
        with strategy.scope():
            model = util.dense_model()
            model.compile("sgd", "mse")
        return util.fit(model, *util.arrays(25), batch_size=12)

    util.assert_same(uneven(util.mirrored(2)), uneven(util.one_device()))

    workers = util.Workers({"uneven": uneven})  # Once, for many cases.
    for result in workers.results("uneven"):
        util.assert_same(result, uneven(util.one_device()))

A case for workers is a module-level function, or a `functools.partial` of one.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import multiprocessing
import os
import pickle
import runpy
import socket
import sys
import tempfile
import time
import traceback
import unittest
from pathlib import Path
from typing import Any
from typing import Callable
from typing import Mapping
from typing import Sequence
from unittest import mock

import numpy as np
import tensorflow as tf

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import tree
from keras.src.backend.tensorflow import ports_test_util
from keras.src.backend.tensorflow import strategies_test_util
from keras.src.utils import rng_utils

Case = Callable[[Any], Any]

split_cpu = strategies_test_util.split_cpu
mirrored = strategies_test_util.mirrored


class _NoStrategy:
    num_replicas_in_sync = 1
    scope = contextlib.nullcontext


def one_device() -> Any:
    """Stands for no strategy: its `scope()` does nothing."""
    return _NoStrategy()


def place(strategy: Any) -> int:
    """This process's place among the workers: 0 for a chief, or if alone."""
    return getattr(getattr(strategy, "extended", None), "_id_in_cluster", 0)


def arrays(rows: int, seed: int = 0) -> tuple[Any, Any]:
    """Features and targets for `dense_model`."""
    rng = np.random.RandomState(seed)
    x, y = rng.randn(rows, 4), rng.randn(rows, 2)
    return x.astype("float32"), y.astype("float32")


def dense_model(*middle: Any, **dense_kwargs: Any) -> Any:
    """Two `Dense` layers with the same weights each time, around `middle`."""
    rng_utils.set_random_seed(0)
    first = layers.Dense(3, activation="tanh", **dense_kwargs)
    return models.Sequential(
        [layers.Input((4,)), first, *middle, layers.Dense(2)]
    )


def fit(model: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Fits, by default unshuffled. Returns the weights and all the logs."""
    batches: list[dict[str, Any]] = []
    record = callbacks.LambdaCallback(
        on_train_batch_end=lambda _, logs: batches.append(dict(logs))
    )
    kwargs = {"shuffle": False, "verbose": 0, **kwargs}
    kwargs["callbacks"] = [record, *kwargs.get("callbacks", ())]
    history = model.fit(*args, **kwargs).history
    return {
        "weights": model.get_weights(),
        "epochs": history,
        "batches": batches,
    }


def assert_same(actual: Any, expected: Any, tolerance: float = 1e-5) -> None:
    """Compares two structures of arrays. A NaN equals nothing."""
    found = dict(tree.flatten_with_path(actual))
    wanted = dict(tree.flatten_with_path(expected))
    np.testing.assert_equal(list(found), list(wanted))
    for path, value in wanted.items():
        where = f"at {path}"
        np.testing.assert_equal(np.shape(found[path]), np.shape(value), where)
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(
                found[path], value, tolerance, tolerance, False, where
            )
        else:
            np.testing.assert_array_equal(found[path], value, where)


def assert_like_one_device(case: Case, replicas: int = 2) -> None:
    """Compares a case on mirrored replicas with the same on one device."""
    assert_same(case(mirrored(replicas)), case(one_device()))


def _guard() -> socket.socket:
    try:
        return ports_test_util.guard()
    except OSError as error:
        raise unittest.SkipTest("Other hosts would reach a worker.") from error


def _cluster(
    guards: Sequence[socket.socket], chief: bool
) -> list[dict[str, str]]:
    """The environment variables of each worker of a loopback cluster."""
    addresses = [f"127.0.0.1:{guard.getsockname()[1]}" for guard in guards]
    jobs = {"worker": addresses}
    if chief:
        jobs = {"chief": addresses[:1], "worker": addresses[1:]}
    return [
        {
            "TF_CONFIG": json.dumps(
                {"cluster": jobs, "task": {"type": job, "index": index}}
            ),
            **ports_test_util.VARIABLES,
            "no_proxy": "127.0.0.1",
            "CUDA_VISIBLE_DEVICES": "",
        }
        for job, members in jobs.items()
        for index in range(len(members))
    ]


def _wait(processes: Sequence[Any], timeout: float) -> None:
    """Returns when all have ended, one has failed, or the time is up."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        statuses = [process.exitcode for process in processes]
        # A worker would wait for a failed peer for ever.
        if None not in statuses or any(statuses):
            return
        time.sleep(0.1)


def _launcher() -> Any:
    """Forks workers from one process that has imported Keras and run no op."""
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload([__name__])
    return launcher


class Workers:
    """Runs cases, in order, in one cluster of real worker processes.

    Args:
        cases: The cases by name. All come from one file.
        count: The number of processes.
        timeout: Seconds after which the workers are taken to hang.
        chief: Whether the first process is a task of the type `chief`.
        devices: The number of replicas in each process.
    """

    def __init__(
        self,
        cases: Mapping[str, Case],
        count: int = 2,
        timeout: float = 600,
        chief: bool = False,
        devices: int = 1,
    ) -> None:
        calls = {}
        for name, case in cases.items():
            call: Any = functools.partial(case)
            calls[name] = call.func.__name__, call.args, call.keywords
            source = call.func.__globals__["__file__"]
        job = os.path.abspath(source), calls
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            with contextlib.ExitStack() as stack:
                guards = [stack.enter_context(_guard()) for _ in range(count)]
                processes = []
                for index, variables in enumerate(_cluster(guards, chief)):
                    log = folder / f"{index}.log"
                    log.touch()
                    env = {**os.environ, **variables}
                    process = _launcher().Process(
                        target=_work, args=(*job, log, env, devices, guards)
                    )
                    process.start()
                    stack.callback(process.join)
                    stack.callback(process.kill)
                    processes.append(process)
                _wait(processes, timeout)
            self._outcomes = [_read(folder / f"{i}.out") for i in range(count)]
            self._logs = [
                (folder / f"{i}.log").read_text(errors="replace")[-4000:]
                for i in range(count)
            ]

    def results(self, name: str) -> list[Any]:
        """What each worker returned. Raises if one raised, died or hung."""
        for outcomes in self._outcomes:
            if name in outcomes and outcomes[name][1]:
                raise AssertionError(f"A worker raised:\n{outcomes[name][1]}")
        if not all(name in outcomes for outcomes in self._outcomes):
            raise AssertionError(
                f"The workers hung or died before the end of '{name}'. They "
                f"finished {[list(outcomes) for outcomes in self._outcomes]}, "
                "and printed:\n" + "\n----\n".join(self._logs)
            )
        return [outcomes[name][0] for outcomes in self._outcomes]


def _read(path: Path) -> dict[str, tuple[Any, str]]:
    return pickle.loads(path.read_bytes()) if path.exists() else {}


def _worker_strategy(devices: int) -> Any:
    cls = tf.distribute.MultiWorkerMirroredStrategy
    if devices == 1:
        return cls()
    split_cpu()

    # By itself it takes all GPUs, but only one CPU.
    def cpus(extended: Any, resolver: Any, task: str) -> Any:
        return tuple(f"{task}/device:CPU:{i}" for i in range(devices)), "CPU"

    extended = sys.modules[cls.__module__].CollectiveAllReduceExtended
    with mock.patch.object(extended, "_initialize_local_devices", cpus):
        return cls()


def _work(
    source: str,
    calls: Mapping[str, Any],
    log: Path,
    env: Mapping[str, str],
    devices: int,
    unused_guards: Sequence[socket.socket],  # Held for as long as this runs.
) -> None:
    os.environ.update(env)
    with open(log, "ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    np.random.seed()  # Forks would otherwise draw alike.
    gc.freeze()  # What was imported.
    strategy = _worker_strategy(devices)
    functions = runpy.run_path(source)
    out = log.with_suffix(".out")
    outcomes: dict[str, tuple[Any, str]] = {}
    for name, (function, args, kwargs) in calls.items():
        # TensorFlow can take as long to end an iterator as that has lived, so
        # end those of the last case now. The next collection skips the rest.
        gc.collect()
        gc.freeze()
        try:
            outcomes[name] = functions[function](*args, strategy, **kwargs), ""
        except Exception:  # noqa: BLE001 - `results` raises it.
            outcomes[name] = None, traceback.format_exc()
        out.with_suffix(".tmp").write_bytes(pickle.dumps(outcomes))
        out.with_suffix(".tmp").replace(out)
    # No worker leaves while another still needs it.
    with contextlib.suppress(tf.errors.OpError):  # A case may end the cluster.
        one = strategy.run(lambda: tf.constant(1.0))
        strategy.reduce("SUM", one, axis=None)
