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
"""Batches that come from Python, and may share its arrays' memory."""

from __future__ import annotations

from typing import Any, Iterator

from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.framework import dtypes
from tensorflow.python.framework import tensor
from tensorflow.python.framework import tensor_util
from tensorflow.python.ops import gen_array_ops
from tensorflow.python.util import nest

# Keras gives this name to a stage of its own that does the same.
_NAME = "unshared"
# What these stages give is memory of their own.
_FILLED = {"BatchDataset", "PaddedBatchDataset", "ParallelBatchDataset"}
_PYTHON = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}
_HIDDEN = "another dataset, whose stages are out of sight"
# These can cut a piece that no longer shows that it is borrowed.
_CUTS = {"RebatchDataset", "Slice", "Split", "SplitV", "StridedSlice", "Unpack"}
# The copying ops raise on other numbers, such as float8. No string is borrowed.
_COPIED = {
    *(dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.float64),
    *(dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64),
    *(dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64),
    *(dtypes.bool, dtypes.complex64, dtypes.complex128),
}

# pylint: disable=protected-access


def _last_steps(dataset: Any) -> Iterator[str]:
  """Yields the stages and ops that an element passes since it was copied."""
  kind = type(dataset).__name__.lstrip("_")
  if kind == "DatasetV1Adapter":
    yield from _last_steps(dataset._dataset)
    return
  if kind in _FILLED or getattr(dataset, "_name", None) == _NAME:
    return
  if (kind == "CacheDataset" and
      tensor_util.constant_value(getattr(dataset, "_filename", None)) == b""):
    return  # No op writes over what a cache still holds.
  yield kind
  specs = nest.flatten(dataset.element_spec)
  if any(isinstance(spec, dataset_ops.DatasetSpec) for spec in specs):
    yield _HIDDEN
  for wrapper in dataset._functions():
    function = wrapper.function
    if any(x.dtype == dtypes.variant for x in function.captured_inputs):
      yield _HIDDEN
    if not hasattr(function, "graph"):  # As in `map_with_legacy_function`.
      yield from (node.op for node in function.definition.node_def)
      yield _HIDDEN
      continue
    graph = function.graph.as_graph_def()
    for body in (graph.node, *(f.node_def for f in graph.library.function)):
      yield from (node.op for node in body)
  for source in dataset._inputs():
    yield from _last_steps(source)


def unshared(dataset: Any) -> Any:
  """Returns `dataset`, with a stage that copies any borrowed batch."""
  steps = set(_last_steps(dataset))
  if not (steps & _PYTHON or _HIDDEN in steps):
    return dataset

  def own(x: Any) -> Any:
    if not (isinstance(x, tensor.Tensor) and x.dtype in _COPIED):
      return x
    if steps & _CUTS and steps & _PYTHON:
      return gen_array_ops.deep_copy(x)
    return gen_array_ops.snapshot(x)  # It passes on what is not shared.

  @autograph.do_not_convert
  def copy(*batch: Any) -> Any:
    leaves = [own(x) for x in nest.flatten(batch)]
    return nest.pack_sequence_as(dataset.element_spec, leaves)

  return dataset.map(copy, name=_NAME)
