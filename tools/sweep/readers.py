"""What else reads the graph of a call. Each reader returns its results, or raises."""

import math
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sweep import law

COMPILE_TIME = "compile time"


class Subject:
    """A case with one of its two sizes of input, and the signature to trace it for."""

    def __init__(self, case: law.Case, size: int, unknown: bool) -> None:
        self.case = case
        self.inputs = [tf.constant(x) for x in case.inputs(size)]
        static = [tf.TensorSpec.from_tensor(x) for x in self.inputs]
        self.signature = law._signature(case, self.inputs) if unknown else static
        self.unknown = unknown

    def __call__(self, *inputs: Any) -> list[Any]:
        results = tf.nest.flatten(self.case.function(*inputs))
        return [tf.convert_to_tensor(x) for x in results if x is not None]

    def traced(self, function: Callable[..., Any], xla: bool = False) -> Any:
        return tf.function(lambda *x: function(*x), self.signature, False, xla)

    def run(self, function: Callable[..., Any]) -> list[Any]:
        return law._call(self.case, function, self.inputs)

    def module(self) -> Any:
        module = tf.Module()
        layer = getattr(self.case.function, "layer", None)
        module.state = [v.value for v in layer.variables] if layer else []
        module.call = self.traced(self)
        return module


def _floats(tensors: Any) -> list[Any]:
    return [x for x in tensors if x.dtype.is_floating]


def gradient(function: Callable[..., Any], weighted: bool = True) -> Callable[..., Any]:
    def differentiated(*inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(_floats(inputs))
            targets = _floats(function(*inputs))
        weights = [tf.cos(3 * y) for y in targets] if weighted else None
        gradients = tape.gradient(targets, _floats(inputs), weights)
        return [tf.convert_to_tensor(g) for g in gradients if g is not None]

    return differentiated


def tflite(subject: Subject) -> list[Any]:
    """The converter allows only built-in ops by default."""
    module = subject.module()
    function = module.call.get_concrete_function()
    subject.case.reset()
    model = tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    names = [spec.name for spec in function.structured_input_signature[0]]
    runner = tf.lite.Interpreter(model_content=model).get_signature_runner()
    given = dict(zip(names, subject.inputs, strict=True))
    results = runner(**{name: given[name].numpy() for name in runner.get_input_details()})
    return [results[name] for name in sorted(results)]


def exported_gradient_under_xla(subject: Subject) -> list[Any]:
    subject.case.reset()
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(subject.module(), folder)
        loaded = tf.saved_model.load(folder)
    return subject.run(subject.traced(gradient(loaded.call), xla=True))


def forward_mode(subject: Subject) -> list[Any]:
    def tangents(*inputs: Any) -> Any:
        primals = _floats(inputs)
        with tf.autodiff.ForwardAccumulator(primals, [tf.cos(3 * x) for x in primals]) as forward:
            results = subject(*inputs)
        return [forward.jvp(y, tf.UnconnectedGradients.ZERO) for y in _floats(results)]

    return subject.run(subject.traced(tangents))


def vectorized_map(subject: Subject) -> list[Any]:
    """Maps over two copies of the first input."""

    def mapped(first: Any, *others: Any) -> Any:
        rows = tf.stack([first, first])
        return tf.vectorized_map(lambda x: subject(x, *others), rows, fallback_to_while_loop=False)

    return subject.run(subject.traced(mapped))


def _enlarged(subject: Subject) -> list[Any]:
    """The inputs, tiled to about 2**18 elements along the axes that differ between the sizes."""
    pairs = list(zip(subject.case.inputs(0), subject.case.inputs(1), strict=True))
    free = [np.not_equal(np.shape(a), np.shape(b)) for a, b in pairs]
    limits = [
        (2**18 / math.prod(x.shape)) ** (1 / axes.sum())
        for x, axes in zip(subject.inputs, free, strict=True)
        if axes.any()
    ]
    times = max(int(min([16, *limits])), 1) if subject.unknown else 1
    return [
        tf.tile(x, np.where(axes, times, 1)) if axes.any() else x
        for x, axes in zip(subject.inputs, free, strict=True)
    ]


def compile_time(subject: Subject) -> list[Any]:
    """The CPU seconds that XLA takes for the results and their gradient, without the tracing."""
    inputs = _enlarged(subject)
    function = subject.traced(lambda *x: [*subject(*x), *gradient(subject, False)(*x)], xla=True)
    function.get_concrete_function()
    start = time.process_time()
    function.experimental_get_compiler_ir(*inputs)("optimized_hlo")
    return [time.process_time() - start]


READERS = {
    "TFLite": tflite,
    "exported gradient under XLA": exported_gradient_under_xla,
    "forward mode": forward_mode,
    "vectorized_map": vectorized_map,
    COMPILE_TIME: compile_time,
}
