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
"""Tests that files and numbers carry over between patched and stock code."""

import os
import pickle
import subprocess
import sys

import numpy as np
import tensorflow as tf

from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2

_X = np.arange(12, dtype=np.float32).reshape(4, 3)


class _Module(tf.Module):

  def __init__(self, weight=0.0):
    super().__init__()
    self.weight = tf.Variable(weight)

  @tf.function(input_signature=[tf.TensorSpec([None, 3])])
  def loss(self, x):
    return tf.nn.compute_average_loss(self.weight * x)


def _static_graph():
  """The graph of everything that the patches must leave as it is."""
  with tf.Graph().as_default() as graph:
    tf.compat.v1.set_random_seed(1)
    for module in (init_ops, init_ops_v2, tf.keras.initializers):
      for name in ("Zeros", "Ones", "Constant", "Identity"):
        getattr(module, name)()((3, 4))
      for name in ("RandomNormal", "GlorotUniform", "HeNormal", "Orthogonal"):
        if hasattr(module, name):
          getattr(module, name)(seed=1)((3, 4))
    for dtype in (tf.float32, tf.float64):
      losses = tf.constant(_X, dtype)
      tf.nn.compute_average_loss(losses, _X[:, 0])
      tf.nn.scale_regularization_loss(losses)
    # Its seed depends on the number of ops before it.
    tf.random.uniform([])
  return [str(node) for node in graph.as_graph_def().node]


def _save(folder):
  module = _Module(2.0)
  tf.saved_model.save(module, os.path.join(folder, "module"))
  tf.train.Checkpoint(module=module).write(os.path.join(folder, "checkpoint"))
  dense = tf.keras.layers.Dense(1, kernel_initializer="he_normal")
  model = tf.keras.Sequential([tf.keras.Input((3,)), dense])
  model.set_weights([np.ones((3, 1)), np.ones(1)])
  model.save(os.path.join(folder, "model.keras"))


def _load(folder):
  restored = _Module()
  checkpoint = tf.train.Checkpoint(module=restored)
  checkpoint.read(os.path.join(folder, "checkpoint")).assert_consumed()
  module = tf.saved_model.load(os.path.join(folder, "module"))
  model = tf.keras.models.load_model(os.path.join(folder, "model.keras"))
  return [float(restored.loss(_X)), float(module.loss(_X)), np.sum(model(_X))]


def _on_stock(ours, theirs):
  drawing = tf.saved_model.load(os.path.join(ours, "drawing"))
  result = {
      "patched": hasattr(init_ops, "initializer_shapes"),
      "loaded": _load(ours),
      "drawn": [[t.numpy() for t in drawing.draw(x)] for x in (_X, _X[:2])],
      "graph": _static_graph(),
  }
  _save(theirs)
  with open(os.path.join(theirs, "result"), "wb") as file:
    pickle.dump(result, file)


class StockCompatibilityTest(tf.test.TestCase):

  def test_both_ways(self):
    ours, theirs = (self.create_tempdir().full_path for _ in range(2))
    _save(ours)
    initializers = [
        tf.keras.initializers.GlorotUniform(seed=1),
        tf.keras.initializers.Orthogonal(seed=1),
        init_ops_v2.GlorotNormal(seed=1),
    ]
    drawing = tf.Module()
    drawing.draw = tf.function(
        lambda x: [make(tf.shape(x)) for make in initializers],
        input_signature=[tf.TensorSpec([None, 3])],
    )
    tf.saved_model.save(drawing, os.path.join(ours, "drawing"))

    stock = [sys.executable, "-m", "tfpatch", "run", "--stock", "--"]
    command = [*stock, sys.executable, __file__, "--stock", ours, theirs]
    subprocess.run(command, check=True, timeout=300)
    with open(os.path.join(theirs, "result"), "rb") as file:
      result = pickle.load(file)

    self.assertFalse(result["patched"])
    self.assertAllClose(result["loaded"], [33.0, 33.0, 70.0])
    self.assertAllClose(_load(theirs), [33.0, 33.0, 70.0])
    for drawn, shape in zip(result["drawn"], [(4, 3), (2, 3)]):
      self.assertAllClose(drawn, [make(shape) for make in initializers])
    self.assertEqual(_static_graph(), result["graph"])


if __name__ == "__main__":
  if "--stock" in sys.argv:
    _on_stock(*sys.argv[-2:])
  else:
    tf.test.main()
