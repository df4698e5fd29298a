"""Times initializers under XLA at 1024x1024: a run-time shape against the static one.

Run it as `tfpatch run -- python benchmarks/initializers.py`.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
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
    print(f"{'':26}static, ms  run-time / static  pairs")
    for name, initializer in initializers.items():
        static, symbolic = compiled(initializer, False), compiled(initializer, True)
        pairs, end = [], time.monotonic() + SECONDS
        while time.monotonic() < end:  # In both orders, so that neither has the warmer cache.
            a, b, c, d = static(), symbolic(), symbolic(), static()
            pairs.append((a + d, b + c))
        milliseconds = 500 * statistics.median(a for a, _ in pairs)
        ratio = statistics.median(b / a for a, b in pairs)
        print(f"{name:26}{milliseconds:10.2f}{ratio:19.3f}{len(pairs):7}", flush=True)


if __name__ == "__main__":
    main()
