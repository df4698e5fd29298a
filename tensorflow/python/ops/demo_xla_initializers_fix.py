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
"""Shows what initializers do under XLA (#105334), on stock or patched code."""

from __future__ import annotations

from collections import abc
import functools
from typing import Any

import tensorflow as tf

_ANY_BATCH = [tf.TensorSpec([None, 50], tf.int32)]


def _call(body: abc.Callable[[Any], Any], signature: Any = _ANY_BATCH) -> Any:
  """Calls `body` on a batch of 32, as the compiled `call` of a model."""

  class Net(tf.keras.Model):

    @tf.function(jit_compile=True, input_signature=signature)
    def call(self, ids: Any) -> Any:
      return body(ids)

  return Net()(tf.zeros([32, 50], tf.int32))


def reported(name: str, signature: Any = _ANY_BATCH) -> Any:
  initializer = tf.keras.initializers.get(name)
  return _call(lambda ids: initializer((tf.shape(ids)[0], 128)), signature)


def concrete_shape() -> Any:
  initializer = tf.keras.initializers.get("glorot_uniform")
  return _call(lambda ids: initializer((32, 128)))


def variable_made_outside() -> Any:
  weights = tf.Variable(tf.keras.initializers.get("glorot_uniform")((32, 128)))
  return _call(lambda ids: tf.identity(weights))


def keras_layer() -> Any:
  """Returns zeros, provided that the model uses its weights (#125391)."""

  class Net(tf.keras.Model):

    def __init__(self) -> None:
      super().__init__()
      self.dense = tf.keras.layers.Dense(128)

    @tf.function(jit_compile=True)
    def call(self, x: Any) -> Any:
      return self.dense(x)

  net, x = Net(), tf.ones([32, 50])
  net(x)
  net.set_weights([0 * weights for weights in net.get_weights()])
  return net(x)


def show(title: str, case: abc.Callable[[], Any]) -> None:
  try:
    values = case().numpy()
    outcome = f"{values.shape}, largest magnitude {abs(values).max():.4f}"
  except TypeError:
    outcome = "raises TypeError"
  print(f"  {title + ':':38}{outcome}")


def main() -> None:
  print(f"TensorFlow {tf.__version__}")
  print("The reported model (the bound is sqrt(6/160) = 0.1936)")
  show("fixed batch", lambda: reported("glorot_uniform", None))
  show("None batch", lambda: reported("glorot_uniform"))
  print("The safe patterns")
  show("a concrete shape", concrete_shape)
  show("a variable made outside", variable_made_outside)
  show("a Keras layer, weights set to 0", keras_layer)
  print("Each variant on a None batch")
  for family in ("glorot", "he", "lecun"):
    for name in (f"{family}_uniform", f"{family}_normal"):
      show(name, functools.partial(reported, name))


if __name__ == "__main__":
  main()
