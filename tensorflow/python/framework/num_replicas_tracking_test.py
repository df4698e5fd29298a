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
"""Tests the warning for traces that run with another number of replicas."""

import contextlib
import warnings

from absl.testing import parameterized
import numpy as np

from tensorflow.core.framework import attr_value_pb2
from tensorflow.lite.python import lite
from tensorflow.python.client import session as session_lib
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.distribute import loss_scale_test_util as util
from tensorflow.python.eager import backprop
from tensorflow.python.eager import def_function
from tensorflow.python.eager import test
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import ops
from tensorflow.python.framework import tensor_spec
from tensorflow.python.module import module
from tensorflow.python.ops import cond_v2
from tensorflow.python.ops import gradients_impl
from tensorflow.python.ops import map_fn
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import random_ops
from tensorflow.python.ops import variables
from tensorflow.python.saved_model import load
from tensorflow.python.saved_model import save

_SPEC = tensor_spec.TensorSpec([2])
_X = np.float32([3.0, 3.0])


class _Model(module.Module):

  def __init__(self):
    super().__init__()
    self.weight = variables.Variable(1.0)

  @def_function.function(input_signature=[_SPEC])
  def loss(self, x):
    return util.nn.compute_average_loss(self.weight * x)


def _concrete(fn, **kwargs):
  traced = util.function(fn, **kwargs)
  concrete = traced.get_concrete_function(_SPEC)
  return lambda: concrete(constant_op.constant(_X))


def _average(x):
  return util.nn.compute_average_loss(x)


def _gradient(loss_fn):
  def gradient(x):
    with backprop.GradientTape() as tape:
      tape.watch(x)
      loss = loss_fn(x)
    return tape.gradient(loss, x)

  return gradient


def _unused_losses(x):
  doubled = 2.0 * x
  _average(doubled)
  util.nn.scale_regularization_loss(doubled)
  return doubled


class WarningTest(util.TestCase):

  @contextlib.contextmanager
  def assert_warnings(self, *counts):
    """Expects one warning for each pair of a traced and a current count."""
    with warnings.catch_warnings(record=True) as caught:
      warnings.simplefilter("always")
      yield
    ours = [w for w in caught if w.category.__name__ == "ReplicaCountWarning"]
    self.assertLen(ours, len(counts))
    for warning, (traced, current) in zip(ours, counts):
      self.assertRegex(
          str(warning.message),
          f"={traced} but .*={current},.*global_batch_size",
      )

  def round_trip(self, model):
    path = self.create_tempdir().full_path
    save.save(model, path, signatures=model.loss)
    return load.load(path)

  @parameterized.parameters(False, True)
  def test_warns_once_per_function(self, jit_compile):
    first = _concrete(_average, jit_compile=jit_compile)
    second = _concrete(util.nn.scale_regularization_loss)
    with self.assert_warnings():
      self.assertAllClose(first(), 3.0)
    with self.assert_warnings((1, 2), (1, 4)):
      util.total(util.mirrored(2), first)
      util.total(util.mirrored(2), first)
      util.total(util.mirrored(4), second)

  def test_eager_run(self):
    loss = _concrete(_average)
    with self.assert_warnings((1, 2)):
      util.mirrored(2).run(loss)

  def test_traced_inside_and_called_outside(self):
    made = []
    util.mirrored(2).run(lambda: made.append(_concrete(_average)))
    with self.assert_warnings():
      self.assertAllClose(util.total(util.mirrored(2), made[0]), 3.0)
    with self.assert_warnings((2, 1)):
      made[0]()

  def test_read_below_the_function(self):
    cached = def_function.function(_average)
    cached(constant_op.constant(_X))
    for fn in (
        lambda x: cached(x),
        lambda x: cond_v2.cond_v2(x[0] > 0, lambda: _average(x), lambda: 0.0),
        lambda x: map_fn.map_fn(_average, x[None])[0],
        lambda x: x[0] / util.getters.get_strategy().num_replicas_in_sync,
    ):
      loss = _concrete(fn)
      with self.assert_warnings((1, 2)):
        util.total(util.mirrored(2), loss)

  def exported(self, fn):
    model = module.Module()
    inner = util.function(fn)
    model.loss = util.function(
        lambda x: inner(x), input_signature=[tensor_spec.TensorSpec([None])]
    )
    loaded = self.round_trip(model)
    return lambda: loaded.loss(_X)

  def test_loss_that_is_not_used_is_silent(self):
    for fn in (_concrete(_unused_losses), self.exported(_unused_losses)):
      with self.assert_warnings():
        self.assertAllClose(util.total(util.mirrored(2), fn), [12.0, 12.0])

  @parameterized.parameters("compute_average_loss", "scale_regularization_loss")
  def test_loss_of_a_callee_counts_only_if_it_is_used(self, name):
    @util.function
    def inner(x):
      two = random_ops.random_uniform([], 2.0, 2.0)  # Makes the call stateful.
      return two * x, getattr(util.nn, name)(x)

    middle = util.function(lambda x: inner(x)[::-1])
    for make in (_concrete, self.exported):
      with self.assert_warnings():
        total = util.total(util.mirrored(2), make(lambda x: middle(x)[1]))
      self.assertAllClose(total, [12.0, 12.0])

  @parameterized.product(
      name=["compute_average_loss", "scale_regularization_loss"],
      use=[
          lambda loss: loss,
          _gradient,
          lambda loss: lambda x: gradients_impl.gradients(loss(x), x)[0],
      ],
      export=[False, True],
  )
  def test_loss_of_a_callee_that_is_used_warns(self, name, use, export):
    inner = util.function(lambda x: (2.0 * x, getattr(util.nn, name)(x)))
    middle = util.function(lambda x: inner(x)[::-1])
    fn = (self.exported if export else _concrete)(use(lambda x: middle(x)[0]))
    with self.assert_warnings((1, 2)):
      util.total(util.mirrored(2), fn)

  def test_loss_that_has_an_effect_warns(self):
    logged = variables.Variable(0.0)

    def logs(x):
      logged.assign(_average(x))
      return x

    def half(x):
      return util.nn.scale_regularization_loss(math_ops.cast(x, dtypes.float16))

    for fn in (
        _concrete(logs),
        _concrete(half),
        _concrete(_gradient(_average)),
        _concrete(_gradient(util.nn.scale_regularization_loss)),
        _concrete(lambda x: _average(_unused_losses(x))),
        self.exported(_gradient(_average)),
    ):
      with self.assertWarnsRegex(RuntimeWarning, "divides a loss"):
        util.total(util.mirrored(2), fn)

  def test_another_read_claims_no_loss(self):
    def fn(x):
      return x[: util.getters.get_strategy().num_replicas_in_sync]

    with self.assertWarnsRegex(RuntimeWarning, "It read that number") as caught:
      util.total(util.mirrored(2), _concrete(fn))
    self.assertNotIn("wrong", str(caught.warning))

  def test_marker_without_a_divisor_warns(self):
    def as_first_released(x):
      attrs = {"_traced_num_replicas_in_sync": attr_value_pb2.AttrValue(i=1)}
      ops.get_default_graph()._create_op_internal("NoOp", [], attrs=attrs)
      return math_ops.reduce_mean(x)

    loss = self.exported(as_first_released)
    with self.assert_warnings((1, 2)):
      util.total(util.mirrored(2), loss)

  def test_strategy_without_a_count(self):
    loss = _concrete(_average)
    with self.assert_warnings(), util.uncounted_replica():
      self.assertAllClose(loss(), 3.0)

  def test_as_an_error_it_stops_every_call(self):
    loss = _concrete(_average)
    with warnings.catch_warnings(record=True) as caught:
      warnings.simplefilter("always")
      util.total(util.mirrored(2), _concrete(_average))
      (category,) = {
          w.category for w in caught if "global_batch_size" in str(w.message)
      }
      warnings.simplefilter("error", category)
      for _ in range(2):
        with self.assertRaises(category):
          util.total(util.mirrored(2), loss)

  def test_right_functions_are_silent(self):
    strategy = util.mirrored(2)
    with self.assert_warnings():
      for fn in (
          lambda x: math_ops.reduce_sum(x) / 4,
          lambda x: util.nn.compute_average_loss(x, global_batch_size=4),
          lambda x: math_ops.reduce_mean(x) / strategy.num_replicas_in_sync,
      ):
        self.assertAllClose(util.total(strategy, _concrete(fn)), 3.0)
      retraced = def_function.function(lambda: _average(_X))
      retraced()
      self.assertAllClose(util.total(strategy, retraced), 3.0)

  def test_step_that_enters_the_strategy_itself_is_silent(self):
    strategy = util.mirrored(2)

    def step(x):
      return strategy.reduce("MEAN", strategy.run(_average, (x,)), None)

    with self.assert_warnings():
      outside = _concrete(step)
      with strategy.scope():
        inside = _concrete(step)
        self.assertAllClose(outside(), 1.5)
      self.assertAllClose(inside(), 1.5)

  def test_saved_model_warns_after_each_saving(self):
    model = _Model()
    for _ in range(2):
      with self.assert_warnings():
        model = self.round_trip(model)
        self.assertAllClose(model.loss(_X), 3.0)
      with self.assert_warnings((1, 2)):
        util.total(util.mirrored(2), lambda m=model: m.loss(_X))

  def test_signature_of_a_saved_model_warns(self):
    model = self.round_trip(_Model())
    signature = model.signatures["serving_default"]
    with self.assert_warnings((1, 2)):
      util.total(
          util.mirrored(2),
          lambda: signature(x=constant_op.constant(_X))["output_0"],
      )

  def test_saving_under_a_strategy_is_silent(self):
    model = self.round_trip(_Model())
    with self.assert_warnings(), util.mirrored(2).scope():
      save.save(model, self.create_tempdir().full_path)

  def test_freezing_and_tflite(self):
    model = _Model()
    concrete = model.loss.get_concrete_function()
    with self.assert_warnings():
      frozen = convert_to_constants.convert_variables_to_constants_v2(concrete)
      self.assertAllClose(frozen(constant_op.constant(_X)), [3.0])
      converter = lite.TFLiteConverterV2.from_concrete_functions(
          [concrete], model
      )
      self.assertEqual(converter.convert()[4:8], b"TFL3")

  def test_dataset(self):
    with self.assert_warnings():
      dataset = dataset_ops.Dataset.from_tensors(_X).map(_average)
      self.assertAllClose(list(dataset), [3.0])

  def test_v1_graph_gets_no_marker(self):
    with ops.Graph().as_default() as graph, session_lib.Session() as session:
      self.assertAllClose(session.run(def_function.function(_average)(_X)), 3.0)
    self.assertNotIn("num_replicas", str(graph.as_graph_def()))

  def test_concrete_function_in_a_v1_graph_warns(self):
    with ops.Graph().as_default(), session_lib.Session() as session:
      loss = _concrete(_average)
      unused = _concrete(_unused_losses)
      retraced = util.function(lambda: _average(_X))
      strategy = util.mirrored(2)
      with self.assert_warnings():
        self.assertAllClose(session.run([loss(), retraced()]), [3.0, 3.0])
        strategy.run(unused)
        strategy.run(retraced)
      with self.assert_warnings((1, 2)):
        strategy.run(loss)


if __name__ == "__main__":
  test.main()
