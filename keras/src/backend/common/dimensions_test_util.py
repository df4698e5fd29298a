"""Compares a trace whose dimensions are unknown with eager execution."""

from __future__ import annotations

import unittest
from pathlib import Path
from typing import Any
from typing import Callable
from typing import Sequence

import numpy as np

from keras.src import backend
from keras.src import testing
from keras.src import tree
from keras.src import version
from keras.src.utils.module_utils import tensorflow as tf

_GONE_IN_3_16 = "tensorflow/core.py"
# The last release: a nightly or a checkout can lack what the next one has.
_MAJOR, _MINOR = map(int, version.__version__.split(".")[:2])
RELEASE = (_MAJOR, _MINOR - ("dev" in version.__version__))
if Path(version.__file__).with_name("backend").joinpath(_GONE_IN_3_16).exists():
    RELEASE = min(RELEASE, (3, 15))


def floats(*shape: int) -> Any:
    return np.random.RandomState(sum(shape)).rand(*shape).astype("float32")


def ints(*shape: int, below: int = 9) -> Any:
    return (floats(*shape) * below).astype("int32")


def with_boxes(layer: Any) -> Callable[[Any], Any]:
    """Calls an image layer on two images, with a bounding box for each."""

    def call(images: Any) -> Any:
        boxes = tf.constant([[[1.0, 2.0, 4.0, 5.0]], [[0.0, 1.0, 3.0, 3.0]]])
        boxes = {"boxes": boxes, "labels": tf.constant([[1.0], [2.0]])}
        return layer({"images": images, "bounding_boxes": boxes})

    return call


def trace(
    fn: Callable[..., Any], *shapes: Any, jit_compile: bool = False
) -> Any:
    """`fn` for arguments of these shapes. An array stands for any like it."""
    signature = [
        tf.TensorSpec([None] * x.ndim, x.dtype)
        if isinstance(x, np.ndarray)
        else tf.TensorSpec(x)
        for x in shapes
    ]
    return tf.function(
        lambda *args: fn(*args),
        input_signature=signature,
        jit_compile=jit_compile,
        autograph=False,
    )


@unittest.skipUnless(
    backend.backend() == "tensorflow", "Other backends trace static shapes."
)
class TestCase(testing.TestCase):
    def assertLikeEager(
        self,
        fn: Callable[..., Any],
        *calls: Any,
        shapes: Sequence[Any] | None = None,
        layer: Any = None,
        jit_compile: bool = False,
        tolerance: float = 1e-5,
    ) -> None:
        """Runs one trace of `fn` on each of `calls`: an array, or a tuple.

        Both start from the same state of `layer`, and have to end in the same.
        """
        calls = tuple(x if isinstance(x, tuple) else (x,) for x in calls)
        traced = trace(fn, *(shapes or calls[0]), jit_compile=jit_compile)
        variables = layer.variables if layer else []
        for arrays in calls:
            state, results = [v.numpy() for v in variables], []
            for function in (fn, traced):
                for variable, value in zip(variables, state):
                    variable.assign(value)
                outputs = tree.flatten(function(*map(tf.constant, arrays)))
                results.append([np.array(x) for x in outputs + variables])
            self.assertEqual(
                [(x.shape, x.dtype) for x in results[1]],
                [(x.shape, x.dtype) for x in results[0]],
            )
            for expected, actual in zip(*results):
                self.assertAllClose(
                    actual, expected, atol=tolerance, rtol=tolerance
                )

    def assertLikeEagerInSession(self, fn: Callable[..., Any], x: Any) -> None:
        """In a `tf.Graph`, where `==` and `!=` compare tensors by identity."""
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            placeholder = tf.compat.v1.placeholder(x.dtype, [None] * x.ndim)
            actual = session.run(fn(placeholder), {placeholder: x})
        self.assertAllClose(actual, fn(tf.constant(x)), atol=1e-5)

    def assertFailsUnderXla(
        self, message: str, fn: Callable[..., Any], *arrays: Any
    ) -> None:
        self.assertFailsAtRunTime(
            message.replace(" ", "_"), fn, *arrays, jit_compile=True
        )

    def assertFailsAtRunTime(
        self,
        message: str,
        fn: Callable[..., Any],
        *arrays: Any,
        jit_compile: bool = False,
    ) -> None:
        traced = trace(fn, *arrays, jit_compile=jit_compile)
        function = traced.get_concrete_function()
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            function(*map(tf.constant, arrays))
