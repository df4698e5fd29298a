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
"""`CTCLoss`, which takes sparse labels, in ops that XLA has.

This is the forward-backward algorithm of Graves et al. (2006). An example has a
state for each label, and one for a blank before, between and after them. The
states of all examples lie in one vector, so none is padded to the longest.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import xla_lowering
from tensorflow.python.ops import array_ops
from tensorflow.python.ops import array_ops_stack
from tensorflow.python.ops import gen_nn_ops
from tensorflow.python.ops import math_ops
from tensorflow.python.ops import xla_idioms as idioms


class _States(NamedTuple):
  """Vectors over the states. Those beyond the last example's are unused."""

  example: Any
  symbol: Any
  before: Any  # The number of earlier states in its example.
  after: Any  # Of later ones; negative for an unused state.


def _shift(x: Any, by: int, fill: Any) -> Any:
  """Moves a vector's elements `by` places up, or down if that is negative."""
  (size,) = idioms.sizes(x, 1)
  padded = array_ops.pad(x, [[2, 2]], constant_values=fill)
  return padded[2 - by : 2 - by + size]


def _tally(is_counted: Any, examples: Any, count: Any) -> Any:
  ones = idioms.to_int(is_counted)
  return math_ops.unsorted_segment_sum(ones, examples, count)


def _log_of(condition: Any, dtype: Any) -> Any:
  return math_ops.cast(array_ops.where_v2(condition, 0.0, -math.inf), dtype)


def _states(
    examples: Any, labels: Any, is_kept: Any, count: Any, blank: Any
) -> _States:
  """Lays out the states for the labels that are kept."""
  size = 2 * idioms.sizes(labels, 1)[0] + count
  places = 2 * math_ops.cumsum(idioms.to_int(is_kept)) - 1 + examples
  places = array_ops.where_v2(is_kept, places, -1)
  symbol = blank + math_ops.unsorted_segment_sum(labels - blank, places, size)
  lengths = 2 * _tally(is_kept, examples, count) + 1
  starts = math_ops.cumsum(lengths, exclusive=True)
  example = math_ops.cumsum(_tally(lengths > 0, starts, size)) - 1
  before = math_ops.range(size) - array_ops.gather(starts, example)
  after = array_ops.gather(lengths, example) - 1 - before
  return _States(example, symbol, before, after)


def _sweep(
    states: _States,
    emitted: Any,
    durations: Any,
    blank: Any,
    merge_repeated: bool,
    direction: int,
) -> Any:
  """Sums over the paths to each state, or from it if `direction` is -1.

  Args:
    states: The `_States`.
    emitted: The log probability of each state's symbol, as `[time, states]`.
    durations: The number of steps in each state's example.
    blank: The symbol of the blank.
    merge_repeated: Whether a label may last for several steps.
    direction: 1 or -1.

  Returns:
    Log probabilities like `emitted`, which leave out the step's own symbol.
  """
  steps, _ = idioms.sizes(emitted, 2)
  behind = states.before if direction > 0 else states.after
  is_label = math_ops.not_equal(states.symbol, blank)
  may_skip = is_label & (behind >= 2)
  if merge_repeated:
    other = _shift(states.symbol, 2 * direction, 0)
    may_skip &= math_ops.not_equal(states.symbol, other)
  moves = [~is_label | merge_repeated, behind >= 1, may_skip]
  at_start = _log_of((behind < 2) & (states.after >= 0), emitted.dtype)
  first = 0 if direction > 0 else durations - 1
  never = array_ops.constant(-math.inf, emitted.dtype)

  def advance(i: Any, state: Any) -> tuple[Any, Any]:
    previous, table = state
    t = i if direction > 0 else steps - 1 - i
    terms = [
        array_ops.where_v2(may, _shift(previous, by * direction, never), never)
        for by, may in enumerate(moves)
    ]
    top = math_ops.maximum(math_ops.maximum(terms[0], terms[1]), terms[2])
    top = idioms.keep(top > never, top)
    now = top + math_ops.log(sum(math_ops.exp(term - top) for term in terms))
    now = array_ops.where_v2(math_ops.equal(t, first), at_start, now)
    table = xla.dynamic_update_slice(
        table, now[None], array_ops_stack.stack([t, 0])
    )
    return now + array_ops.gather(emitted, t), table

  start = at_start, array_ops.zeros_like(emitted)
  return idioms.loop(advance, steps, start)[1]


@xla_lowering.register("CTCLoss")
def _loss(
    attrs: Any, logits: Any, indices: Any, labels: Any, durations: Any
) -> tuple[Any, Any]:
  """Returns the losses and their gradient; NaN where the kernel would raise."""
  steps, count, classes = idioms.sizes(logits, 3)
  blank = classes - 1
  is_entry, examples, labels = idioms.padded_rows(
      idioms.to_int(indices[:, 0]), labels
  )
  examples = array_ops.where_v2(is_entry, examples, -1)
  follows = math_ops.equal(examples, _shift(examples, 1, -1))
  previous = _shift(labels, 1, 0)
  is_kept = is_entry & (labels < blank)  # Greater labels are padding.
  is_bad = is_kept & ((labels < 0) | (follows & (previous >= blank)))
  if attrs.preprocess_collapse_repeated:
    is_kept &= ~(follows & math_ops.equal(labels, previous))
  states = _states(examples, labels, is_kept, count, blank)

  log_probabilities = gen_nn_ops.log_softmax(
      array_ops.reshape(logits, [steps * count, classes])
  )
  by_step = array_ops.reshape(log_probabilities, [steps, count * classes])
  columns = states.example * classes + idioms.clamp(states.symbol, classes)
  emitted = array_ops.gather(by_step, columns, axis=1)
  own_durations = array_ops.gather(durations, states.example)
  through = emitted + sum(
      _sweep(states, emitted, own_durations, blank, attrs.ctc_merge_repeated, d)
      for d in (1, -1)
  )

  # Every path starts in one of its example's first two states.
  is_used = states.after >= 0
  never = array_ops.constant(-math.inf, logits.dtype)
  starts = array_ops.where_v2(is_used & (states.before < 2), through[0], never)
  top = math_ops.unsorted_segment_max(starts, states.example, count)
  shares = math_ops.exp(starts - array_ops.gather(top, states.example))
  total = math_ops.unsorted_segment_sum(shares, states.example, count)
  log_likelihood = top + math_ops.log(total)

  whole = array_ops.gather(log_likelihood, states.example)
  visits = idioms.keep(is_used & (whole > never), math_ops.exp(through - whole))
  visits = math_ops.unsorted_segment_sum(
      array_ops.transpose(visits), columns, count * classes
  )
  gradient = math_ops.exp(by_step) - array_ops.transpose(visits)
  gradient = array_ops.reshape(gradient, [steps, count, classes])

  lengths = _tally(is_entry, examples, count)
  is_valid = (lengths > 0) & (durations >= 0) & (durations <= steps)
  is_valid &= math_ops.equal(_tally(is_bad, examples, count), 0)
  fits = lengths <= durations
  if not attrs.ignore_longer_outputs_than_inputs:
    is_valid &= fits
  is_running = fits & (math_ops.range(steps)[:, None] < durations)
  nan = array_ops.constant(math.nan, logits.dtype)
  return (
      array_ops.where_v2(is_valid, idioms.keep(fits, -log_likelihood), nan),
      array_ops.where_v2(
          is_valid[:, None], idioms.keep(is_running[..., None], gradient), nan
      ),
  )
