# Copyright 2026 The TensorFlow Authors. All Rights Reserved.
#
# Licensed under the Apache License, Version 2.0 (the "License");
# you may not use this file except in compliance with the License.
# You may obtain a copy of the License at
#
#     http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS,
# WITHOUT WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied.
# See the License for the specific language governing permissions and
# limitations under the License.
# ==============================================================================
"""Replicas and worker processes for the tests of loss scaling."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any, Callable
import unittest

from absl.testing import parameterized

from tensorflow.python.distribute import distribute_lib
from tensorflow.python.distribute import mirrored_strategy
from tensorflow.python.distribute import ports_test_util
from tensorflow.python.distribute import reduce_util
from tensorflow.python.distribute import strategy_combinations
from tensorflow.python.eager import context
from tensorflow.python.eager import def_function
from tensorflow.python.ops import nn_impl
from tensorflow.python.platform import test

# pylint: disable=g-import-not-at-top
if hasattr(nn_impl, "compute_average_loss"):
  nn = nn_impl
else:
  from tensorflow.python.ops import nn_impl_distribute

  nn = nn_impl_distribute
# pylint: enable=g-import-not-at-top

# The module with `get_strategy`, `get_replica_context` and the like.
getters = getattr(nn, "ds", None) or nn.distribute_lib

_TIMEOUT_SECONDS = 240

# On import, since it is too late once any test of the process has run an op.
strategy_combinations.set_virtual_cpus_to_at_least(4)


class TestCase(test.TestCase, parameterized.TestCase):
  """Runs eagerly, also in a file whose other tests build graphs."""

  def setUp(self) -> None:
    super().setUp()
    stack = contextlib.ExitStack()
    stack.enter_context(context.eager_mode())
    self.addCleanup(stack.close)


def mirrored(replicas: int) -> Any:
  devices = [f"CPU:{i}" for i in range(replicas)]
  return mirrored_strategy.MirroredStrategy(devices)


def uncounted_replica() -> Any:
  """Returns a replica context of a strategy that does not implement a count."""

  class Extended(distribute_lib.StrategyExtendedV2):

    def _get_local_replica_id(self, replica_id_in_sync_group: int) -> int:
      return replica_id_in_sync_group

  class Uncounted(distribute_lib.Strategy):

    def __init__(self) -> None:
      super().__init__(Extended(self))

  return distribute_lib.ReplicaContext(Uncounted(), 0)


def function(
    fn: Callable[..., Any], jit_compile: bool = False, **kwargs: Any
) -> Any:
  """A `tf.function` without AutoGraph; skips where `jit_compile` is unknown."""
  if jit_compile:
    if "jit_compile" not in inspect.signature(def_function.function).parameters:
      raise unittest.SkipTest("This release has no `jit_compile`.")
    kwargs["jit_compile"] = True
  return def_function.function(fn, autograph=False, **kwargs)


def total(strategy: Any, fn: Callable[[], Any]) -> Any:
  """Returns the sum of `fn()` over the replicas, from a new step function."""
  run = getattr(strategy, "run", None) or strategy.experimental_run_v2

  def step() -> Any:
    return strategy.reduce(reduce_util.ReduceOp.SUM, run(lambda: fn()), None)

  return function(step)().numpy().tolist()


def run_workers(script: str) -> list[Any]:
  """Runs `script --worker` twice, and returns the JSON that each prints."""
  with contextlib.ExitStack() as stack:
    try:
      guards = [stack.enter_context(ports_test_util.guard()) for _ in range(2)]
    except OSError as error:
      raise unittest.SkipTest("Other hosts would reach the workers.") from error
    cluster = {"worker": [f"127.0.0.1:{g.getsockname()[1]}" for g in guards]}
    workers, logs = [], []
    for index in range(2):
      config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
      env = dict(os.environ, TF_CONFIG=json.dumps(config), no_proxy="127.0.0.1")
      env.update(ports_test_util.VARIABLES, CUDA_VISIBLE_DEVICES="")
      log = stack.enter_context(tempfile.TemporaryFile("w+"))
      worker = subprocess.Popen(
          [sys.executable, script, "--worker"],
          env=env,
          stdout=log,
          stderr=log,
          pass_fds=[guards[index].fileno()],
      )
      stack.callback(worker.wait)
      stack.callback(worker.kill)
      workers.append(worker)
      logs.append(log)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    # A worker would wait for a failed peer for ever.
    while time.monotonic() < deadline:
      statuses = [worker.poll() for worker in workers]
      if None not in statuses or any(statuses):
        break
      time.sleep(0.1)
    for log in logs:
      log.seek(0)
    texts = [log.read() for log in logs]
  if statuses != [0, 0]:
    raise RuntimeError(f"Workers ended with {statuses}:\n" + "\n".join(texts))
  return [json.loads(text.split("RESULT")[1]) for text in texts]


def report(result: Any) -> None:
  """Hands a worker's result to `run_workers`."""
  print(f"RESULT{json.dumps(result)}RESULT", flush=True)
