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

import keras
import numpy as np

from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import random_seed
from tensorflow.python.framework import tensor_spec
from tensorflow.python.module import module
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.ops import random_ops
from tensorflow.python.ops import variables
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save

try:
  from tensorflow.python.checkpoint import checkpoint as checkpoint_lib
except ImportError:  # Before 2.10.
  from tensorflow.python.training.tracking import util as checkpoint_lib

_X = np.arange(12, dtype=np.float32).reshape(4, 3)


class _Module(module.Module):

  def __init__(self, weight=0.0):
    super().__init__()
    self.weight = variables.Variable(weight)

  @def_function.function(input_signature=[tensor_spec.TensorSpec([None, 3])])
  def loss(self, x):
    return util.nn.compute_average_loss(self.weight * x)


def _static_graph():
  """The graph of everything that the patches must leave as it is."""
  with ops.Graph().as_default() as graph:
    random_seed.set_random_seed(1)
    for source in (init_ops, init_ops_v2, keras.initializers):
      for name in ("Zeros", "Ones", "Constant", "Identity"):
        getattr(source, name)()((3, 4))
      for name in ("RandomNormal", "GlorotUniform", "HeNormal", "Orthogonal"):
        if hasattr(source, name):
          getattr(source, name)(seed=1)((3, 4))
    for dtype in (dtypes.float32, dtypes.float64):
      losses = constant_op.constant(_X, dtype)
      util.nn.compute_average_loss(losses, _X[:, 0])
      util.nn.scale_regularization_loss(losses)
    # Its seed depends on the number of ops before it.
    random_ops.random_uniform([])
  return [str(node) for node in graph.as_graph_def().node]


def _save(folder):
  saved = _Module(2.0)
  save.save(saved, os.path.join(folder, "module"))
  checkpoint_lib.Checkpoint(module=saved).write(
      os.path.join(folder, "checkpoint")
  )
  dense = keras.layers.Dense(1, kernel_initializer="he_normal")
  model = keras.Sequential([keras.Input((3,)), dense])
  model.set_weights([np.ones((3, 1)), np.ones(1)])
  model.save(os.path.join(folder, "model.keras"))


def _load(folder):
  restored = _Module()
  checkpoint = checkpoint_lib.Checkpoint(module=restored)
  checkpoint.read(os.path.join(folder, "checkpoint")).assert_consumed()
  saved = load.load(os.path.join(folder, "module"))
  model = keras.models.load_model(os.path.join(folder, "model.keras"))
  return [float(restored.loss(_X)), float(saved.loss(_X)), np.sum(model(_X))]


def _on_stock(ours, theirs):
  drawing = load.load(os.path.join(ours, "drawing"))
  result = {
      "patched": hasattr(util.nn, "num_replicas_tracking"),
      "loaded": _load(ours),
      "drawn": [[t.numpy() for t in drawing.draw(x)] for x in (_X, _X[:2])],
      "graph": _static_graph(),
  }
  _save(theirs)
  with open(os.path.join(theirs, "result"), "wb") as file:
    pickle.dump(result, file)


class StockCompatibilityTest(util.TestCase):

  def test_both_ways(self):
    ours, theirs = (self.create_tempdir().full_path for _ in range(2))
    _save(ours)
    initializers = [
        keras.initializers.GlorotUniform(seed=1),
        keras.initializers.Orthogonal(seed=1),
        init_ops_v2.GlorotNormal(seed=1),
    ]
    drawing = module.Module()
    drawing.draw = def_function.function(
        lambda x: [make(array_ops.shape(x)) for make in initializers],
        input_signature=[tensor_spec.TensorSpec([None, 3])],
    )
    save.save(drawing, os.path.join(ours, "drawing"))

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
    test.main()
