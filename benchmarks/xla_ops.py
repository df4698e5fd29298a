"""Times the ops that the patches write out for XLA against their kernels, in CPU time.

tfpatch run -- python benchmarks/xla_ops.py [SECONDS [PATTERN]]

Under each row: the time to trace and compile, and the peak of memory over the size of the
arguments and results. A name with "+" includes the gradient.
"""

import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import turns

Function = Callable[..., Any]
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RANDOM.random(shape, np.float32)


def resize(size: int, method: str, antialias: bool = False) -> Function:
    return lambda x: tf.image.resize(x, (size, size), method, antialias=antialias)


def transform(images: Any, transforms: Any) -> Any:
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images, transforms=transforms, output_shape=(224, 224), fill_value=0.0,
        interpolation="BILINEAR", fill_mode="REFLECT",
    )  # fmt: skip


def look_up(table: Any, indices: Any, ids: Any) -> Any:
    return tf.nn.embedding_lookup_sparse(table, tf.SparseTensor(indices, ids, (512, 20)), None)


def ctc(logits: Any, indices: Any, labels: Any) -> Any:
    sparse = tf.SparseTensor(indices, labels, (16, 40))
    return tf.nn.ctc_loss(sparse, logits, None, tf.fill([16], 200), blank_index=0)


PHOTOS, FEATURES = floats(4, 256, 256, 3), floats(4, 56, 56, 32)
TURNS = np.tile(np.array([0.9, -0.4, 60, 0.4, 0.9, -30, 0, 0], np.float32), (4, 1))
BOXES = np.sort(floats(128, 2, 2), 1).reshape(-1, 4), RANDOM.integers(0, 4, 128, np.int32)
SEGMENTS = floats(20_000, 64), np.sort(RANDOM.integers(0, 2000, 20_000))
BAGS = floats(50_000, 64), np.argwhere(np.ones((512, 20))), RANDOM.integers(0, 50_000, 512 * 20)
LABELS = np.argwhere(np.ones((16, 40))), RANDOM.integers(1, 32, 16 * 40, np.int32)
PADDING = [[0, 0], [1, 1], [1, 1], [0, 0]]
CUBE = [1, 4, 4, 4, 1]
SUBJECTS: dict[str, tuple[Any, ...]] = {
    "resize, nearest +": (resize(112, "nearest"), FEATURES),
    "resize, bicubic +": (resize(112, "bicubic"), FEATURES),
    "resize, area": (resize(96, "area"), PHOTOS),
    "resize, lanczos3 +": (resize(224, "lanczos3"), PHOTOS),
    "resize, antialiased +": (resize(64, "bilinear", antialias=True), PHOTOS),
    "projective transform": (transform, PHOTOS, TURNS),
    "crop_and_resize +": (lambda *x: tf.image.crop_and_resize(*x, (14, 14)), FEATURES, *BOXES),
    "extract_glimpse": (
        lambda x, at: tf.image.extract_glimpse(x, (128, 128), at, noise="zero"),
        PHOTOS, floats(4, 2),
    ),
    "dilation2d +": (
        lambda x, f: tf.nn.dilation2d(x, f, [1] * 4, "SAME", "NHWC", [1] * 4),
        FEATURES, floats(3, 3, 32),
    ),
    "max_pool_with_argmax +": (lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME"), FEATURES),
    "max_pool2d, padded +": (lambda x: tf.nn.max_pool2d(x, 3, 2, PADDING), FEATURES),
    "extract_volume_patches +": (
        lambda x: tf.extract_volume_patches(x, CUBE, CUBE, "SAME"), floats(4, 32, 32, 32, 8),
    ),
    "segment_sum +": (tf.math.segment_sum, *SEGMENTS),
    "segment_max +": (tf.math.segment_max, *SEGMENTS),
    "embedding_lookup_sparse +": (look_up, *BAGS),
    "ctc_loss +": (ctc, floats(200, 16, 32), *LABELS),
    "lu, 512 of 8 x 8": (tf.linalg.lu, floats(512, 8, 8)),
    "lu, 256 x 256": (tf.linalg.lu, floats(256, 256)),
    "histogram_fixed_width": (lambda x: tf.histogram_fixed_width(x, (0.0, 1.0), 256), PHOTOS),
}  # fmt: skip


def with_gradient(function: Function) -> Function:
    def both(x: Any, *more: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nest.flatten(function(x, *more))[0]
        return y, tape.gradient(y, x, y)

    return both


def timer(function: Function, args: list[Any]) -> turns.Timer:
    def seconds() -> float:
        start = time.process_time()
        function(*args)
        return time.process_time() - start

    return seconds


def peak_ratio(function: Function, args: list[Any]) -> float:
    tf.config.experimental.reset_memory_stats("CPU:0")
    before = tf.config.experimental.get_memory_info("CPU:0")["current"]
    results = tf.nest.flatten(function(*args), expand_composites=True)
    peak = tf.config.experimental.get_memory_info("CPU:0")["peak"] - before
    given, made = (sum(x.numpy().nbytes for x in tensors) for tensors in (args, results))
    return (given + peak) / (given + made)


def main(duration: str = "1", pattern: str = "") -> None:
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"  # This allocator keeps statistics.
    turns.heading("kernel", "XLA / kernel")
    for name, (function, *arrays) in SUBJECTS.items():
        if not re.search(pattern, name):
            continue
        args = [tf.constant(x) for x in arrays]
        subject = with_gradient(function) if name.endswith("+") else function
        arms = [
            tf.function(lambda *x, f=subject: f(*x), autograph=False, jit_compile=xla)
            for xla in (False, False, True)
        ]
        base, again, compiled = (timer(arm, args) for arm in arms)
        _, _, compiling = base(), again(), compiled()
        turns.report(name, base, again, compiled, float(duration))
        print(f"    compiles in {compiling:.1f} s, memory x{peak_ratio(arms[2], args):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
