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
"""Tests loss scale after an early trace, on two worker processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time

from absl.testing import parameterized
import numpy as np
import tensorflow as tf

_TIMEOUT_SECONDS = 240
_STEPS = 4
_FEATURES = np.random.RandomState(0).randn(8, 3).astype(np.float32)
_LABELS = np.random.RandomState(1).randn(8).astype(np.float32)


def run_workers(script):
  """Runs `script --worker` twice, and returns the JSON that each prints."""
  with contextlib.ExitStack() as stack:
    sockets = [stack.enter_context(socket.socket()) for _ in range(2)]
    for sock in sockets:
      sock.bind(("127.0.0.1", 0))
    cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]}
  with contextlib.ExitStack() as stack:
    workers, logs = [], []
    for index in range(2):
      config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
      env = dict(os.environ, TF_CONFIG=json.dumps(config), no_proxy="127.0.0.1")
      env["CUDA_VISIBLE_DEVICES"] = ""
      log = stack.enter_context(tempfile.TemporaryFile("w+"))
      worker = subprocess.Popen(
          [sys.executable, script, "--worker"], env=env, stdout=log, stderr=log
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


def report(result):
  """Hands a worker's result to `run_workers`."""
  print(f"RESULT{json.dumps(result)}RESULT", flush=True)


def total(strategy, fn):
  def step():
    return strategy.reduce("SUM", strategy.run(lambda: fn()), None)

  return tf.function(step, autograph=False)().numpy().tolist()


def _losses():
  return tf.stack([
      tf.nn.compute_average_loss([3.0, 3.0]),
      tf.nn.scale_regularization_loss([1.0, 2.0]),
  ])


def _train(strategy, rows, jit_compile):
  """Returns the gradient and the weights of each step on `rows`."""
  x, y = tf.constant(_FEATURES[rows]), tf.constant(_LABELS[rows])
  with strategy.scope():
    weights = tf.Variable([0.5, -0.5, 1.0])
    # With a tiny epsilon, Adam would hide a wrong scale.
    optimizer = tf.compat.v1.train.AdamOptimizer(0.1, epsilon=0.1)

  @tf.function(jit_compile=jit_compile)
  def gradient(w):
    with tf.GradientTape() as tape:
      tape.watch(w)
      loss = tf.nn.compute_average_loss((tf.linalg.matvec(x, w) - y) ** 2)
      loss += tf.nn.scale_regularization_loss(0.1 * tf.nn.l2_loss(w))
    return tape.gradient(loss, w)

  def replica_step():
    value = gradient(weights.read_value())
    optimizer.apply_gradients([(value, weights)])
    return value

  gradient(weights.read_value())  # A smoke test before training.
  step = tf.function(
      lambda: strategy.reduce("SUM", strategy.run(replica_step), None)
  )
  return [
      [step().numpy().tolist(), weights.numpy().tolist()] for _ in range(_STEPS)
  ]


def _work():
  strategy = tf.distribute.MultiWorkerMirroredStrategy()
  rows = slice(strategy.cluster_resolver.task_id, None, 2)
  results = []
  for jit_compile in (False, True):
    early = tf.function(_losses, jit_compile=jit_compile)
    late = tf.function(_losses, jit_compile=jit_compile)
    results.append({
        "outside first": [early().numpy().tolist(), total(strategy, early)],
        "inside first": [total(strategy, late), late().numpy().tolist()],
        "training": _train(strategy, rows, jit_compile),
    })
  report(results)


class MultiWorkerTest(tf.test.TestCase, parameterized.TestCase):

  @classmethod
  def setUpClass(cls):
    super().setUpClass()
    cls.workers = run_workers(__file__)

  @parameterized.product(
      order=["outside first", "inside first"], jit_compile=[False, True]
  )
  def test_loss_is_right_in_both_places(self, order, jit_compile):
    for results in self.workers:
      self.assertAllClose(results[jit_compile][order], np.full((2, 2), 3.0))

  @parameterized.parameters(False, True)
  def test_training_matches_one_device(self, jit_compile):
    expected = _train(tf.distribute.get_strategy(), slice(None), False)
    for results in self.workers:
      self.assertAllClose(results[jit_compile]["training"], expected, atol=1e-5)


if __name__ == "__main__":
  if "--worker" in sys.argv:
    _work()
  else:
    tf.test.main()
