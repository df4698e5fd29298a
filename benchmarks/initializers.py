"""Times initializers under XLA at 1024x1024: a run-time shape against the static one.

Run it as `tfpatch run -- python benchmarks/initializers.py`.
"""

import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import turns
from tensorflow.python.ops import init_ops_v2

SIZE = 1024
SECONDS = 15  # For each initializer.


def compiled(initializer: Any, symbolic: bool) -> Callable[[], float]:
    @tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None, 1])])
    def draw(x: Any) -> Any:
        return initializer((tf.shape(x)[0] if symbolic else SIZE, SIZE))

    x = tf.zeros([SIZE, 1])

    def seconds() -> float:
        start = time.perf_counter()
        draw(x).numpy()
        return time.perf_counter() - start

    seconds()
    return seconds


def main() -> None:
    # Neither kind can be folded to a constant: Keras draws a new seed, TensorFlow is stateful.
    keras, seed = tf.keras.initializers, tf.keras.random.SeedGenerator(1)
    initializers = {
        "Keras GlorotUniform": keras.GlorotUniform(seed),
        "Keras HeNormal": keras.HeNormal(seed),
        "Keras Orthogonal": keras.Orthogonal(seed=seed),
        "TensorFlow GlorotUniform": init_ops_v2.GlorotUniform(),
        "TensorFlow GlorotNormal": init_ops_v2.GlorotNormal(),
        "TensorFlow Orthogonal": init_ops_v2.Orthogonal(),
    }
    turns.heading("static", "run-time / static")
    for name, initializer in initializers.items():
        timers = [compiled(initializer, symbolic) for symbolic in (False, False, True)]
        turns.report(name, *timers, SECONDS)


if __name__ == "__main__":
    main()
