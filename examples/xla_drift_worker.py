"""One of the two workers that xla_drift.py starts. Prints a line of JSON after each step."""

import json
import runpy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfpatch.verify.drift import nudged

BATCH = 4  # Per replica, as in the report.
LEARNING_RATE = 0.01


def small() -> Any:
    layers = [tf.keras.Input((32, 32, 3))]
    for filters in (16, 32, 64):
        layers += [
            tf.keras.layers.Conv2D(filters, 3, strides=2, use_bias=False),
            tf.keras.layers.BatchNormalization(),
            tf.keras.layers.ReLU(),
        ]
    head = [tf.keras.layers.GlobalAveragePooling2D(), tf.keras.layers.Dense(10)]
    return tf.keras.Sequential(layers + head)


def resnet50() -> Any:
    body = tf.keras.applications.ResNet50(
        weights=None, include_top=False, pooling="avg", input_shape=(32, 32, 3)
    )
    return tf.keras.Model(body.input, tf.keras.layers.Dense(10)(body.output))


def build(name: str) -> Any:
    if name in ("small", "resnet50"):
        return small() if name == "small" else resnet50()
    file, _, function = name.rpartition(":")
    definitions = runpy.run_path(file)
    if function not in definitions:
        sys.exit(f"{file} defines no function {function}")
    model = definitions[function]()
    shapes = [getattr(model, key, None) for key in ("input_shape", "output_shape")]
    if not all(isinstance(shape, tuple) and None not in shape[1:] for shape in shapes):
        sys.exit(f"{name} must return a Keras model with one keras.Input of fixed size, one output")
    return model


def make_step(
    strategy: Any, model: Any, optimizer: Any, jit_compile: bool, trace_early: bool
) -> Callable[[Any, Any], Any]:
    """A training step that returns the loss, the gradient norm and the replica count."""
    average = tf.function(lambda losses: tf.nn.compute_average_loss(losses))
    if trace_early:
        average(tf.zeros([BATCH], tf.keras.backend.floatx()))  # A smoke test before training.

    @tf.function(jit_compile=jit_compile)
    def forward_backward(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
            loss = average(tf.reduce_mean(tf.reshape(losses, [BATCH, -1]), 1))
        gradients = tape.gradient(loss, model.trainable_variables, unconnected_gradients="zero")
        return loss, gradients, tf.distribute.get_replica_context().num_replicas_in_sync

    def replica_step(x: Any, labels: Any) -> Any:
        loss, gradients, replicas = forward_backward(x, labels)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        loss, *total = tf.distribute.get_replica_context().all_reduce("SUM", [loss, *gradients])
        return loss, tf.linalg.global_norm(total), replicas

    step: Callable[[Any, Any], Any] = tf.function(
        lambda x, labels: strategy.run(replica_step, (x, labels)), autograph=False
    )
    return step


def main(name: str, dtype: str, steps: int, controls: int) -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    tf.keras.backend.set_floatx(dtype)
    tf.keras.mixed_precision.set_global_policy(dtype)
    tf.keras.utils.set_random_seed(0)
    with strategy.scope():
        model = build(name)
        optimizer = tf.keras.optimizers.Adam(LEARNING_RATE)
        # Before Keras 2.11 an optimizer has no public way to make its variables.
        make_variables = getattr(optimizer, "build", None) or optimizer._create_all_weights
        make_variables(model.trainable_variables)
    own = optimizer.variables
    state = [*model.variables, *(own() if callable(own) else own)]
    start = [variable.numpy() for variable in state]

    rng = np.random.default_rng(strategy.cluster_resolver.task_id)
    *label_shape, classes = model.output_shape[1:]
    images = rng.standard_normal((steps, BATCH, *model.input_shape[1:])).astype(dtype)
    labels = rng.integers(classes, size=(steps, BATCH, *label_shape))

    plain = make_step(strategy, model, optimizer, False, False)
    runs = [("plain", plain), ("XLA", make_step(strategy, model, optimizer, True, False))]
    runs += [("one-ulp control", plain)] * controls
    runs += [("stale trace", make_step(strategy, model, optimizer, False, True))]
    for run, (arm, step) in enumerate(runs):
        for variable, value in zip(state, start, strict=True):
            variable.assign(value)
        if arm == "one-ulp control":
            rng = np.random.default_rng(run)  # The same on both workers.
            for variable in model.trainable_variables:
                variable.assign(nudged(variable.numpy(), rng))
        for x, y in zip(images, labels, strict=True):
            loss, norm, replicas = map(float, step(x, y))
            row = {"run": run, "arm": arm, "loss": loss, "norm": norm, "replicas": int(replicas)}
            print("STEP", json.dumps(row), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
