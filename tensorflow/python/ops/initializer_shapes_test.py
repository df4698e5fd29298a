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
"""Tests initializers on symbolic shapes against the same static shapes."""

import functools
import itertools
import random

import numpy as np
import tensorflow as tf

from tensorflow.python.ops import init_ops
from tensorflow.python.ops import init_ops_v2
from tensorflow.python.ops import variable_scope

_MODES = ("function", "xla", "v1_graph")
_FAN_MODES = ("fan_in", "fan_out", "fan_avg")
_DISTRIBUTIONS = ("uniform", "truncated_normal", "untruncated_normal")


def _mixed(dims, shape):
  """An int64 tensor, an int32 tensor, an int, and so on."""
  return [
      (tf.cast(dims[i], tf.int64), dims[i], n)[i % 3]
      for i, n in enumerate(shape)
  ]


_FORMS = (
    _mixed,
    lambda dims, shape: dims,
    lambda dims, shape: tf.cast(dims, tf.int64),
    lambda dims, shape: (dims[0], *shape[1:]),
    lambda dims, shape: [*shape[:-1], tf.cast(dims[-1], tf.int64)],
)


def _run(mode, fn, shape):
  """Returns `fn(dims)`, where `dims` is `shape` but unknown while tracing."""
  spec = tf.TensorSpec([None] * (len(shape) + 1))
  carrier = np.zeros([0, *shape], np.float32)
  if mode == "v1_graph":
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
      x = tf.compat.v1.placeholder(spec.dtype, spec.shape)
      return session.run(fn(tf.shape(x)[1:]), {x: carrier})
  traced = tf.function(
      lambda x: fn(tf.shape(x)[1:]),
      input_signature=[spec],
      jit_compile=mode == "xla",
      autograph=False,
  )
  return tf.nest.map_structure(lambda t: t.numpy(), traced(carrier))


class SymbolicShapeTests:
  """Tests for the initializer classes of any `module`."""

  module = None
  # The modes in which a seed fixes the values.
  seeded_modes = _MODES

  def case(self, name, **kwargs):
    return functools.partial(getattr(self.module, name), **kwargs)

  def scaling(self, mode, distribution, scale=2.0):
    return self.case(
        "VarianceScaling",
        scale=scale,
        mode=mode,
        distribution=distribution,
        seed=7,
    )

  def partition(self, shape):
    """Returns the arguments that ask for a 2x3 corner of `shape`."""
    return shape, {"partition_shape": (2, 3), "partition_offset": (0, 0)}

  def assert_like_static(self, mode, shape, cases, forms, dtypes=(tf.float32,)):
    """Compares each case in each form and dtype with its static result."""
    grid = list(itertools.product(cases, dtypes))

    def draw(dims):
      return [[make()(f(dims, shape), t) for f in forms] for make, t in grid]

    # Apart, so that the compiler cannot serve both with one computation.
    statics = _run(mode, lambda _: [f()(shape, t) for f, t in grid], shape)
    symbolics = _run(mode, draw, shape)
    for (make, dtype), static, others in zip(grid, statics, symbolics):
      message = f"{make} {dtype.name} {shape} {mode}"
      for symbolic in others:
        self.assertEqual(symbolic.dtype, static.dtype, message)
        self.assertEqual(symbolic.shape, static.shape, message)
        if dtype == tf.float64:
          self.assertAllClose(symbolic, static, 1e-14, 1e-15, msg=message)
        else:
          self.assertAllEqual(symbolic, static, message)

  def test_fixed_values_in_every_form(self):
    cases = [
        self.case("Zeros"),
        self.case("Ones"),
        self.case("Constant", value=2.5),
        self.case("Constant", value=np.arange(15.0).reshape(5, 3)),
        self.case("Identity", gain=2.0),
    ]
    for mode in _MODES:
      self.assert_like_static(mode, (3, 5), cases, _FORMS)

  def test_random_values_in_every_form(self):
    cases = [
        self.case("RandomUniform", minval=-2.0, maxval=3.0, seed=1),
        self.case("RandomNormal", mean=1.0, stddev=2.0, seed=1),
        self.case("TruncatedNormal", mean=1.0, stddev=2.0, seed=1),
        self.case("GlorotUniform", seed=1),
    ]
    for mode in self.seeded_modes:
      self.assert_like_static(mode, (3, 5), cases, _FORMS)

  def test_variance_scaling_options(self):
    cases = [
        self.scaling(*pair)
        for pair in itertools.product(_FAN_MODES, _DISTRIBUTIONS)
    ]
    for mode in self.seeded_modes:
      self.assert_like_static(mode, (3, 2, 4, 5), cases, [_mixed])

  def test_variance_scaling_dtypes(self):
    cases = [self.scaling("fan_avg", name) for name in _DISTRIBUTIONS]
    dtypes = (tf.float16, tf.bfloat16, tf.float64)
    for mode in self.seeded_modes[:2]:
      # The fan is beyond float16's largest number.
      self.assert_like_static(mode, (140001, 1), cases, [_mixed], dtypes)

  def test_orthogonal_wide_tall_and_kernel(self):
    cases = [self.case("Orthogonal", gain=1.5, seed=3)]
    for mode in self.seeded_modes:
      for shape, form in zip([(3, 5), (5, 3), (2, 2, 2, 9)], _FORMS):
        self.assert_like_static(mode, shape, cases, [form])

  def test_zero_size(self):
    cases = [self.scaling(mode, "uniform") for mode in _FAN_MODES]
    cases += [self.case(name) for name in ("Orthogonal", "Identity", "Ones")]
    for mode, shape in itertools.product(_MODES[:2], [(0, 4), (4, 0)]):
      self.assert_like_static(mode, shape, cases, [_mixed])

  def test_random_shapes_and_options(self):
    rng = random.Random(105334)
    for _ in range(12):
      shape = tuple(rng.randint(0, 9) for _ in range(rng.randint(1, 5)))
      options = rng.choice(_FAN_MODES), rng.choice(_DISTRIBUTIONS)
      self.assert_like_static(
          rng.choice(self.seeded_modes),
          shape,
          [self.scaling(*options, scale=rng.uniform(0.1, 9.0))],
          [rng.choice(_FORMS)],
          [rng.choice([tf.float16, tf.bfloat16, tf.float32, tf.float64])],
      )

  def test_partition_of_a_shape_with_fans_beyond_int32(self):
    shape = (2**16, 2**16, 4)

    def draw(dims):
      results = []
      for form in (shape, dims):
        first, kwargs = self.partition(form)
        make = self.scaling("fan_in", "uniform")
        results.append(make()(first, tf.float32, **kwargs))
      return results

    for mode in self.seeded_modes:
      static, symbolic = _run(mode, draw, shape)
      self.assertEqual(symbolic.shape, (2, 3))
      self.assertAllEqual(symbolic, static)

  def test_one_trace_serves_several_shapes(self):
    @tf.function(input_signature=[tf.TensorSpec([None, 50])], jit_compile=True)
    def draw(x):
      return self.module.GlorotUniform(seed=1)((tf.shape(x)[0], 128))

    self.assertEqual(draw.get_concrete_function().output_shapes[1], 128)
    for rows in (32, 500):
      values = draw(tf.zeros([rows, 50]))
      self.assertEqual(values.shape, (rows, 128))
      limit = np.sqrt(6 / (rows + 128))
      self.assertBetween(np.abs(values).max() / limit, 0.99, 1.000001)
    self.assertEqual(draw.experimental_get_tracing_count(), 1)

  def test_static_shape_adds_no_arithmetic(self):
    with tf.Graph().as_default() as graph:
      self.module.GlorotUniform(seed=1)((3, 4))
      self.module.Orthogonal(seed=1)((3, 4))
    self.assertNoCommonElements(
        [op.type for op in graph.get_operations()], ["Sqrt", "Maximum"]
    )

  def test_constant_of_the_wrong_size_fails(self):
    for mode in _MODES:
      with self.assertRaises(tf.errors.InvalidArgumentError):
        _run(mode, self.module.Constant([1.0, 2.0, 3.0]), (1, 2))

  def test_unusable_shapes_are_clear_errors(self):
    initializer = self.module.GlorotUniform()
    with tf.Graph().as_default():
      dim = tf.compat.v1.placeholder(tf.int32, [])
      with self.assertRaisesRegex(ValueError, "number of dimensions.*ensure"):
        initializer(tf.compat.v1.placeholder(tf.int32, [None]))
      for bad in (None, tf.cast(dim, tf.float32)):
        with self.assertRaisesRegex(TypeError, "Dimension 1.*scalar integer"):
          initializer((dim, bad))


class StatelessSymbolicShapeTests(SymbolicShapeTests):
  """Adds tests for modules that take `partition_shape`."""

  def test_symbolic_partition_shape(self):
    cases = [self.case("Zeros"), self.case("Ones")]
    cases += [self.case(n, seed=1) for n in ("RandomNormal", "GlorotNormal")]

    def draw(dims):
      return [
          [make()((8, 3), partition_shape=part) for make in cases]
          for part in ((2, 3), _mixed(dims, (2, 3)))
      ]

    for mode in _MODES:
      self.assertAllEqual(*_run(mode, draw, (2, 3)))


class InitOpsV2Test(StatelessSymbolicShapeTests, tf.test.TestCase):
  module = init_ops_v2


class InitOpsTest(SymbolicShapeTests, tf.test.TestCase):
  module = init_ops
  # XLA ignores the seeds of stateful ops.
  seeded_modes = ("function", "v1_graph")

  def partition(self, shape):
    info = variable_scope._PartitionInfo((2**16, 2**16, 4), (0, 0, 0))
    info._full_shape = shape  # The constructor takes no tensors.
    return (2, 3), {"partition_info": info}

  def test_distributions_under_xla(self):
    cases = [self.scaling("fan_avg", name) for name in _DISTRIBUTIONS]
    cases += [self.case("UniformUnitScaling", factor=2.0)]
    cases += [self.case(n) for n in ("RandomUniform", "TruncatedNormal")]
    shape = (200, 300)

    def draw(dims):
      return [[f()(s) for s in (shape, _mixed(dims, shape))] for f in cases]

    for static, symbolic in _run("xla", draw, shape):
      self.assertAllClose(symbolic.std(), static.std(), rtol=0.03)

  def test_orthogonality_under_xla(self):
    wide = _run("xla", init_ops.Orthogonal(gain=2.0), (3, 5))
    self.assertAllClose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)

  def test_uniform_unit_scaling(self):
    cases = [self.case("UniformUnitScaling", factor=1.4, seed=1)]
    for shape in [(3, 2, 5), (0, 2), (4,)]:
      self.assert_like_static("function", shape, cases, _FORMS)

  def test_constant_repeats_its_last_value(self):
    cases = [self.case("Constant", value=[1.0, 2.0])]
    for mode in _MODES:
      self.assert_like_static(mode, (2, 3), cases, [_mixed])

  def test_constant_verifies_its_shape(self):
    constant = init_ops.Constant(np.ones((2, 3)), verify_shape=True)
    for mode in _MODES:
      self.assertAllEqual(_run(mode, constant, (2, 3)), np.ones((2, 3)))
      with self.assertRaises(tf.errors.InvalidArgumentError):
        _run(mode, constant, (3, 2))

  def test_symbolic_slice_of_a_partitioned_variable(self):
    info = variable_scope._PartitionInfo((6, 3), (1, 0))
    cases = [self.case("Identity"), self.case("GlorotUniform", seed=1)]

    def draw(dims):
      return [
          [make()(shape, partition_info=info) for make in cases]
          for shape in ((2, 3), _mixed(dims, (2, 3)))
      ]

    self.assertAllEqual(*_run("v1_graph", draw, (2, 3)))

  def test_delta_orthogonal(self):
    cases = [self.case("ConvolutionDeltaOrthogonal", gain=2.0, seed=1)]
    for shape in [(3, 2, 4), (3, 4, 2, 4), (1, 2, 3, 4, 4)]:
      self.assert_like_static("function", shape, cases, _FORMS)

  def test_convolution_orthogonal_with_symbolic_filters(self):
    def filters(dims, shape):
      return [*shape[:-2], dims[-2], tf.cast(dims[-1], tf.int64)]

    for rank, size in [(1, 1), (1, 3), (2, 3), (3, 3)]:
      cases = [self.case(f"ConvolutionOrthogonal{rank}D", gain=2.0, seed=1)]
      shape = (size,) * rank + (2, 3)
      self.assert_like_static("v1_graph", shape, cases, [filters])

  def test_convolution_orthogonal_under_xla(self):
    def draw(dims):
      return init_ops.ConvolutionOrthogonal1D()([2, dims[0], dims[1]])

    kernel = _run("xla", draw, (2, 3))
    self.assertAllClose(sum(k @ k.T for k in kernel), np.eye(2), atol=1e-5)

  def test_more_inputs_than_outputs_fail_when_run(self):
    for mode, make in itertools.product(
        _MODES[:2],
        [init_ops.ConvolutionOrthogonal1D, init_ops.ConvolutionDeltaOrthogonal],
    ):
      with self.assertRaises(tf.errors.InvalidArgumentError):
        _run(mode, lambda d, make=make: make()([1, d[0], d[1]]), (3, 2))

  def test_convolution_orthogonal_needs_a_static_kernel_size(self):
    for rank in (1, 2, 3):
      initializer = self.case(f"ConvolutionOrthogonal{rank}D")()
      with self.assertRaisesRegex(TypeError, "dimension 0.*Python int"):
        _run("function", initializer, (3,) * rank + (2, 3))


if __name__ == "__main__":
  tf.test.main()
