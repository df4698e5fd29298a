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
"""Tests of initializers on symbolic shapes against the same static shapes."""

from __future__ import annotations

import functools
import itertools
import random
from typing import Any

import numpy as np

from tensorflow.python.eager import def_function
from tensorflow.python.framework import constant_op
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import errors
from tensorflow.python.framework import ops
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import initializer_test_util
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import random_ops
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.ops import stateless_random_ops

_FAN_MODES = ("fan_in", "fan_out", "fan_avg")
_DISTRIBUTIONS = ("uniform", "truncated_normal", "untruncated_normal")


def _mixed(dims: Any, shape: Any) -> list[Any]:
  """An int64 tensor, an int32 tensor, an int, and so on."""
  return [
    (math_ops.cast(dims[i], dtypes.int64), dims[i], n)[i % 3]
    for i, n in enumerate(shape)
  ]


@functools.lru_cache(maxsize=None)
def _xla_draws_float16() -> bool:
  draw = def_function.function(
    lambda: stateless_random_ops.stateless_random_uniform(
      [1], [1, 2], dtype=dtypes.float16
    ),
    jit_compile=True,
  )
  try:
    draw()
  except errors.InvalidArgumentError:
    return False
  return True


class ComparisonTests(initializer_test_util.InitializerTests):
  """Helpers that compare a symbolic shape's values with a static one's."""

  mixed = staticmethod(_mixed)
  # Each turns a vector and its value into one way of writing that shape.
  forms: tuple[Any, ...] = (
    _mixed,
    lambda dims, shape: dims,
    lambda dims, shape: math_ops.cast(dims, dtypes.int64),
    lambda dims, shape: (dims[0], *shape[1:]),
    lambda dims, shape: [*shape[:-1], math_ops.cast(dims[-1], dtypes.int64)],
  )

  def scaling(self, mode: str, distribution: str, scale: Any = 2.0) -> Any:
    return self.case(
      "VarianceScaling",
      scale=scale,
      mode=mode,
      distribution=distribution,
      seed=7,
    )

  def shaped_cases(self) -> list[Any]:
    """The initializers that look at their shape."""
    return [
      self.case("Constant", value=2.5),
      self.case("Constant", value=np.arange(15.0).reshape(5, 3)),
      self.case("Identity", gain=2.0),
      self.case("GlorotUniform", seed=1),
      self.case("Orthogonal", seed=1),
    ]

  def plain_cases(self) -> list[Any]:
    """The initializers that hand their shape to an op."""
    return [
      self.case("Zeros"),
      self.case("Ones"),
      self.case("RandomUniform", minval=-2.0, maxval=3.0, seed=1),
      self.case("RandomNormal", mean=1.0, stddev=2.0, seed=1),
      self.case("TruncatedNormal", mean=1.0, stddev=2.0, seed=1),
    ]

  def skip_unless_ops_take_mixed_shapes(self) -> None:
    with ops.Graph().as_default():
      try:
        random_ops.random_normal(_mixed(constant_op.constant([1, 1]), (1, 1)))
      except TypeError:
        self.skipTest("The ops refuse int32 and int64 tensors in one shape.")

  def assert_like_static(
    self,
    mode: str,
    shape: Any,
    cases: Any,
    forms: Any,
    types: Any = (dtypes.float32,),
  ) -> None:
    """Compares each case in each form and dtype with its static result."""
    if mode not in self.seeded_modes:
      cases = [make for make in cases if "seed" not in make.keywords]
    if mode == "xla" and dtypes.float16 in types and not _xla_draws_float16():
      types = [dtype for dtype in types if dtype != dtypes.float16]
    grid = list(itertools.product(cases, types))

    def draw(shapes: Any) -> Any:
      return [[make()(s, dtype) for s in shapes] for make, dtype in grid]

    # Apart, so that the compiler cannot serve both with one computation, and
    # equally often, since XLA can round a repeated draw otherwise.
    statics = self.run_in(mode, lambda _: draw([shape] * len(forms)), ())
    symbolics = self.run_in(
      mode, lambda dims: draw([form(dims, shape) for form in forms]), shape
    )
    for (make, dtype), *results in zip(grid, statics, symbolics):
      message = f"{make} {dtype.name} {shape} {mode}"
      for static, symbolic in zip(*results):
        self.assertEqual(symbolic.dtype, static.dtype, message)
        self.assertEqual(symbolic.shape, static.shape, message)
        if dtype == dtypes.float64:
          self.assertAllClose(symbolic, static, 1e-14, 1e-15, msg=message)
        else:
          self.assertAllEqual(symbolic, static, message)


class SymbolicShapeTests(ComparisonTests):
  """Quick tests for the initializer classes of any `module`."""

  def test_like_static(self) -> None:
    cases = self.shaped_cases()
    cases.append(self.scaling("fan_in", "truncated_normal", 3))
    self.assert_like_static("function", (3, 5), cases, [_mixed])

  def test_variables_in_a_shape(self) -> None:
    cases = self.shaped_cases() + self.plain_cases()
    static = self.run_in("function", lambda _: [f()((3, 5)) for f in cases], ())
    for dtype in (dtypes.int32, dtypes.int64):
      rows = resource_variable_ops.ResourceVariable(3, dtype=dtype)

      def draw(_: Any, rows: Any = rows) -> Any:
        return [make()((rows, 5)) for make in cases]

      self.assertAllEqual(self.run_in("function", draw, ()), static)
      self.assertEqual([x.shape for x in draw(None)], [(3, 5)] * len(cases))

  def test_variable_is_read_in_each_call(self) -> None:
    shape = resource_variable_ops.ResourceVariable([3, 5])
    draw = def_function.function(lambda: self.module.GlorotUniform()(shape))
    self.assertEqual(draw().shape, (3, 5))
    shape.assign([4, 2])
    self.assertEqual(draw().shape, (4, 2))

  def test_identity_takes_what_eye_takes(self) -> None:
    def draw(dims: Any) -> Any:
      shapes = (dims[0], None), (math_ops.cast(dims[0], dtypes.float32), 3)
      return [self.module.Identity()(shape) for shape in shapes]

    self.assertAllEqual(self.run_in("function", draw, (3,)), [np.eye(3)] * 2)

  def test_numpy_dimension_beside_a_tensor(self) -> None:
    def draw(dims: Any) -> Any:
      columns = np.array(2), np.int8(2)
      return [self.module.Identity()((dims[0], n)) for n in columns]

    expected = [np.eye(3, 2)] * 2
    self.assertAllEqual(draw(constant_op.constant([3])), expected)
    self.assertAllEqual(self.run_in("function", draw, (3,)), expected)

  def test_tensor_as_scale(self) -> None:
    arguments = {"VarianceScaling": "scale", "UniformUnitScaling": "factor"}
    for name, argument in arguments.items():
      if hasattr(self.module, name):
        number, tensor = (
          self.case(name, seed=7, **{argument: value})()
          for value in (2.0, constant_op.constant(2.0))
        )
        self.assertAllEqual(
          self.run_in("function", tensor, (3, 5)),
          self.run_in("function", number, (3, 5)),
        )

  def test_one_trace_serves_several_shapes(self) -> None:
    glorot = self.module.GlorotUniform(seed=1)
    draw = self.trace(lambda dims: glorot((dims[0], 128)), 1, xla=True)
    self.assertEqual(draw.get_concrete_function().output_shapes[1], 128)
    for rows in (32, 500):
      values = draw(array_ops.zeros([0, rows]))
      self.assertEqual(values.shape, (rows, 128))
      limit = np.sqrt(6 / (rows + 128))
      self.assertBetween(np.abs(values).max() / limit, 0.99, 1.000001)
    self.assertEqual(draw.experimental_get_tracing_count(), 1)

  def test_static_shape_adds_no_arithmetic(self) -> None:
    with ops.Graph().as_default() as graph:
      self.module.GlorotUniform(seed=1)((3, 4))
      self.module.Orthogonal(seed=1)((3, 4))
    self.assertNoCommonElements(
      [op.type for op in graph.get_operations()], ["Sqrt", "Maximum"]
    )

  def test_constant_of_the_wrong_size_fails(self) -> None:
    for mode in self.modes:
      with self.assertRaises(errors.InvalidArgumentError):
        self.run_in(mode, self.module.Constant([1.0, 2.0, 3.0]), (1, 2))

  def test_unusable_shapes_are_clear_errors(self) -> None:
    initializer = self.module.GlorotUniform()
    with ops.Graph().as_default():
      dim = array_ops.placeholder(dtypes.int32, [])
      with self.assertRaisesRegex(ValueError, "number of dimensions.*ensure"):
        initializer(array_ops.placeholder(dtypes.int32, [None]))
      for bad in (None, math_ops.cast(dim, dtypes.float32)):
        with self.assertRaisesRegex(TypeError, "Dimension 1.*scalar integer"):
          initializer((dim, bad))


class SweepTests(ComparisonTests):
  """Slow tests: every form, option and dtype, in every mode."""

  def partition(self, shape: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the arguments that ask for a 2x3 corner of `shape`."""
    return shape, {"partition_shape": (2, 3), "partition_offset": (0, 0)}

  def test_every_form(self) -> None:
    for mode in self.modes:
      cases = self.shaped_cases()[:-1]
      self.assert_like_static(mode, (3, 5), cases, self.forms)

  def test_every_form_reaches_the_ops(self) -> None:
    self.skip_unless_ops_take_mixed_shapes()
    for mode in self.modes:
      self.assert_like_static(mode, (3, 5), self.plain_cases(), self.forms)

  def test_other_integers_beside_int64(self) -> None:
    self.skip_unless_ops_take_mixed_shapes()
    forms = [
      lambda dims, _, pair=pair: [
        math_ops.cast(dims[i], pair[i]) for i in range(2)
      ]
      for pair in (("int16", "int64"), ("int64", "uint8"))
    ]
    cases = self.shaped_cases() + self.plain_cases()
    self.assert_like_static("function", (3, 5), cases, forms)

  def test_variance_scaling_options(self) -> None:
    cases = [
      self.scaling(*pair)
      for pair in itertools.product(_FAN_MODES, _DISTRIBUTIONS)
    ]
    for mode in self.seeded_modes:
      self.assert_like_static(mode, (3, 2, 4, 5), cases, [_mixed])

  def test_variance_scaling_dtypes(self) -> None:
    cases = [self.scaling("fan_avg", name) for name in _DISTRIBUTIONS]
    types = (dtypes.float16, dtypes.bfloat16, dtypes.float64)
    for mode in self.seeded_modes[:2]:
      # The fan is beyond float16's largest number.
      self.assert_like_static(mode, (140001, 1), cases, [_mixed], types)

  def test_orthogonal_wide_tall_and_kernel(self) -> None:
    make = self.case("Orthogonal", gain=1.5, seed=3)
    shapes = [(8, 9), (9, 8), (2, 2, 2, 9)]
    # One at a time: two QRs of seeded draws crash the XLA of 2.13 to 2.15.
    for mode in self.seeded_modes:
      for shape, form in zip(shapes, self.forms):
        self.assert_like_static(mode, shape, [make], [form])

  def test_orthogonal_in_half_precision(self) -> None:
    make = self.case("Orthogonal", seed=3)
    with ops.Graph().as_default():
      try:
        make()((2, 2), dtypes.bfloat16)
      except TypeError:
        self.skipTest("`Orthogonal` takes no bfloat16 on a static shape.")
    for dtype in (dtypes.bfloat16, dtypes.float16):
      try:
        make()((2, 2), dtype)
      except errors.NotFoundError:
        self.skipTest(f"This release has no QR kernel for {dtype.name}.")
      for shape in [(2, 2049), (2048, 2)]:
        self.assert_like_static("function", shape, [make], [_mixed], [dtype])
    self.assert_like_static("xla", (2, 2049), [make], [_mixed], [dtype])

  def test_zero_size(self) -> None:
    cases = [self.scaling(mode, "uniform") for mode in _FAN_MODES]
    cases += [self.case(name) for name in ("Orthogonal", "Identity", "Ones")]
    for mode, shape in itertools.product(self.modes[:2], [(0, 4), (4, 0)]):
      self.assert_like_static(mode, shape, cases, [_mixed])

  def test_random_shapes_and_options(self) -> None:
    rng = random.Random(105334)
    for _ in range(12):
      shape = tuple(rng.randint(0, 9) for _ in range(rng.randint(1, 5)))
      options = rng.choice(_FAN_MODES), rng.choice(_DISTRIBUTIONS)
      self.assert_like_static(
        rng.choice(self.seeded_modes),
        shape,
        [self.scaling(*options, scale=rng.uniform(0.1, 9.0))],
        [rng.choice(self.forms)],
        [
          rng.choice(
            [dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64]
          )
        ],
      )

  def test_partition_of_a_shape_with_fans_beyond_int32(self) -> None:
    shape = (2**16, 2**16, 4)

    def draw(dims: Any) -> Any:
      results = []
      for form in (shape, dims):
        first, kwargs = self.partition(form)
        make = self.scaling("fan_in", "uniform")
        results.append(make()(first, dtypes.float32, **kwargs))
      return results

    for mode in self.seeded_modes:
      static, symbolic = self.run_in(mode, draw, shape)
      self.assertEqual(symbolic.shape, (2, 3))
      self.assertAllEqual(symbolic, static)


class StatelessSweepTests(SweepTests):
  """Adds tests for modules that take `partition_shape`."""

  def test_symbolic_partition_shape(self) -> None:
    self.skip_unless_ops_take_mixed_shapes()
    cases = [self.case("Zeros"), self.case("Ones")]
    cases += [self.case(n, seed=1) for n in ("RandomNormal", "GlorotNormal")]

    def draw(dims: Any) -> Any:
      return [
        [make()((8, 3), partition_shape=part) for make in cases]
        for part in ((2, 3), _mixed(dims, (2, 3)))
      ]

    for mode in self.seeded_modes:
      self.assertAllEqual(*self.run_in(mode, draw, (2, 3)))
