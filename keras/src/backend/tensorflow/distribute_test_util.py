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
import json
import multiprocessing
import os
import pickle
import runpy
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any
from typing import Callable
from typing import Iterator
from typing import Mapping
from typing import Sequence

import numpy as np
import tensorflow as tf

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src import tree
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


def _cluster(count: int) -> list[dict[str, str]]:
    """The environment variables of each worker of a loopback cluster."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for sock in sockets:
            sock.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{sock.getsockname()[1]}" for sock in sockets]
    return [
        {
            "TF_CONFIG": json.dumps(
                {
                    "cluster": {"worker": addresses},
                    "task": {"type": "worker", "index": index},
                }
            ),
            "no_proxy": "127.0.0.1",
            "CUDA_VISIBLE_DEVICES": "",
        }
        for index in range(count)
    ]


@contextlib.contextmanager
def worker_processes(
    args: Sequence[str], folder: Path, count: int = 2
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Starts `python *args` as a loopback cluster, and ends it on exit.

    Worker `i` prints to `folder / f"{i}.log"`.
    """
    with contextlib.ExitStack() as stack:
        processes = []
        for index, variables in enumerate(_cluster(count)):
            env = {**os.environ, **variables}
            log = stack.enter_context(open(folder / f"{index}.log", "ab"))
            process = subprocess.Popen(
                [sys.executable, *args], env=env, stdout=log, stderr=log
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        yield processes


def wait(processes: Sequence[subprocess.Popen[bytes]], timeout: float) -> None:
    """Returns when all have ended, one has failed, or the time is up."""
    _wait(lambda: [process.poll() for process in processes], timeout)


def _wait(poll: Callable[[], list[int | None]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        statuses = poll()
        # A worker would wait for a failed peer for ever.
        if None not in statuses or any(statuses):
            return
        time.sleep(0.1)


def _launcher() -> Any:
    """Forks workers from one process that has imported Keras and run no op."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload([__name__])
    return launcher


class Workers:
    """Runs cases, in order, in one cluster of real worker processes.

    Args:
        cases: The cases by name. All come from one file.
        count: The number of processes.
        timeout: Seconds after which the workers are taken to hang.
    """

    def __init__(
        self,
        cases: Mapping[str, Case],
        count: int = 2,
        timeout: float = 600,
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
                processes = []
                for index, variables in enumerate(_cluster(count)):
                    log = folder / f"{index}.log"
                    log.touch()
                    env = {**os.environ, **variables}
                    process = _launcher().Process(
                        target=_work, args=(*job, log, env)
                    )
                    process.start()
                    stack.callback(process.join)
                    stack.callback(process.kill)
                    processes.append(process)
                _wait(lambda: [p.exitcode for p in processes], timeout)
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


def _work(
    source: str, calls: Mapping[str, Any], log: Path, env: Mapping[str, str]
) -> None:
    os.environ.update(env)
    with open(log, "ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    np.random.seed()  # Forks would otherwise draw alike.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    functions = runpy.run_path(source)
    out = log.with_suffix(".out")
    outcomes: dict[str, tuple[Any, str]] = {}
    for name, (function, args, kwargs) in calls.items():
        try:
            outcomes[name] = functions[function](*args, strategy, **kwargs), ""
        except Exception:  # noqa: BLE001 - `results` raises it.
            outcomes[name] = None, traceback.format_exc()
        out.with_suffix(".tmp").write_bytes(pickle.dumps(outcomes))
        out.with_suffix(".tmp").replace(out)
    # No worker leaves while another still needs it.
    strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)
