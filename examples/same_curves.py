"""Does `fit` train the same model on one device, under XLA, on replicas and on workers?

Trains a small transformer on padded sequences, with dropout, clipping and an
uneven last batch, and plots the four loss curves. It sets KERAS_INVARIANT_RANDOM=1
unless you set it. Compare:

    tfpatch run -- python examples/same_curves.py
    KERAS_INVARIANT_RANDOM=0 tfpatch run -- python examples/same_curves.py
    tfpatch run --stock -- python examples/same_curves.py
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ.setdefault("KERAS_INVARIANT_RANDOM", "1")  # Keras reads it on import.

import keras
import numpy as np
import tensorflow as tf

from tfpatch import Error, workers

ROWS, BATCH_SIZE, LENGTH, WORDS, WIDTH, EPOCHS = 61, 16, 8, 12, 16, 12


def transformer() -> Any:
    tokens = keras.Input((LENGTH,), dtype="int32")
    x = keras.layers.Embedding(WORDS, WIDTH, mask_zero=True)(tokens)
    attended = keras.layers.MultiHeadAttention(2, 8, dropout=0.1)(x, x)
    x = keras.layers.LayerNormalization()(x + attended)
    hidden = keras.layers.Dropout(0.3)(keras.layers.Dense(WIDTH, "gelu")(x))
    x = keras.layers.LayerNormalization()(x + hidden)
    return keras.Model(tokens, keras.layers.Dense(WORDS)(x))


def losses(strategy: Any, jit_compile: bool = False) -> list[float]:
    """Learns to add a sequence's largest word to each of its words. 0 is padding."""
    rng = np.random.default_rng(0)
    mask = np.arange(LENGTH) < rng.integers(1, LENGTH + 1, (ROWS, 1))
    x = rng.integers(1, WORDS, (ROWS, LENGTH)) * mask
    y = ((x + x.max(1, keepdims=True)) % (WORDS - 1) + 1) * mask
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = transformer()
        model.compile(
            keras.optimizers.SGD(0.5, global_clipnorm=0.25),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0),
            jit_compile=jit_compile,
        )
    return model.fit(x, y, BATCH_SIZE, EPOCHS, verbose=0, shuffle=False).history["loss"]


def losses_on_workers(timeout: float, open_ports: bool) -> list[float]:
    """Runs this script twice as a cluster on loopback. Raises if a worker does."""
    command = [sys.executable, __file__, "--worker"]
    output: list[workers.Line] = []
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with workers.Workers(command, 2, env, timeout, grace=0, open_ports=open_ports) as group:
        try:
            output.extend(group.lines())
        except workers.Failed as failure:
            errors = [x.text for x in output if x.worker == failure.worker and "Error: " in x.text]
            raise ChildProcessError(errors[-1].strip() if errors else failure) from None
    return next(json.loads(x.text[7:]) for x in output if x.text.startswith("LOSSES "))


def plot(curves: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure  # The workers do without it.

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), style in zip(curves.items(), ("k-", "C2+", "C0o", "C1x"), strict=True):
        label = name if curve else f"{name}: raised"
        axes.plot(range(1, len(curve) + 1), curve, style, label=label, fillstyle="none", ms=8)
    axes.set(xlabel="epoch", ylabel="loss", title=f"Keras {keras.__version__}")
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--plot", type=Path, default="same_curves.png")
    parser.add_argument("--timeout", type=float, default=600, help="of the workers, in seconds")
    parser.add_argument("--open-ports", action="store_true", help="as for `tfpatch run`")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.plot.parent.is_dir() or args.plot.suffix not in (".png", ".svg", ".pdf"):
        parser.error("--plot must be a .png, .svg or .pdf file in a folder that exists")
    tf.config.set_visible_devices([], "GPU")
    if args.worker:
        print("LOSSES", json.dumps(losses(tf.distribute.MultiWorkerMirroredStrategy())))
        return

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    reference = losses(tf.distribute.get_strategy())
    curves = {
        "one device": reference,
        "XLA": losses(tf.distribute.get_strategy(), jit_compile=True),
        "two replicas": losses(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])),
        "two workers": [],
    }
    try:
        curves["two workers"] = losses_on_workers(args.timeout, args.open_ports)
    except ChildProcessError as error:
        print(f"two workers raised {error}")
    except Error as error:
        sys.exit(str(error))
    except TimeoutError:
        sys.exit(f"The workers did not finish in {args.timeout:.0f} s; raise --timeout.")
    for name, curve in curves.items():
        if curve:
            gap = np.abs(np.divide(curve, reference) - 1).max()
            print(f"{name}: last loss {curve[-1]:.6f}, largest relative gap {gap:.1e}")
    plot(curves, args.plot)
    print(f"Plot: {args.plot}")


if __name__ == "__main__":
    main()
