"""Times `tfpatch verify` on the README's example, and takes its memory as data and model grow.

Run it as `python benchmarks/verify.py`, on Linux.
"""

from pathlib import Path

from wheels import PYTHON, TFPATCH, measure, show

EXAMPLE = Path(__file__).absolute().parents[1] / "examples/train.py"
BATCH_MB = 8
SCRIPT = """
import keras, tensorflow as tf
model = keras.Sequential([keras.Input((1000,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
batch = lambda i: (tf.random.uniform([2000, 1000]) / 100, tf.ones([2000, 1]))
model.fit(tf.data.Dataset.range({batches}).map(batch))
"""
WEIGHTS_MB = 8 * 2000 * 2000 * 4 / 1e6
LARGE_MODEL = """
import keras, numpy as np
model = keras.Sequential([keras.Input((2000,)), *(keras.layers.Dense(2000) for _ in range(8))])
model.compile("adam", "mse")
model.fit(np.random.rand(24, 2000), np.random.rand(24, 2000), batch_size=8)
"""


def main() -> None:
    arms = ["--xla", "--replicas=2", "--workers=2"]
    show("train.py alone", measure(*TFPATCH, "run", "--", PYTHON, EXAMPLE))
    show("verify, three arms", measure(*TFPATCH, "verify", *arms, "--", PYTHON, EXAMPLE, status=1))
    peaks = []
    for batches, steps in [(100, 3), (100_000, 3), (100, 43)]:
        script = SCRIPT.format(batches=batches)
        cost = measure(*TFPATCH, "verify", "--xla", f"--steps={steps}", "--", PYTHON, "-c", script)
        show(f"{steps} of {batches} batches", cost)
        peaks.append(cost.megabytes)
    print(f"  1,000 times the data: {peaks[1] / peaks[0]:.2f} times the peak memory")
    print(f"  a frozen batch costs {(peaks[2] - peaks[0]) / 40 / BATCH_MB:.1f} times its size")
    alone = measure(*TFPATCH, "run", "--", PYTHON, "-c", LARGE_MODEL)
    checked = measure(*TFPATCH, "verify", "--patched", "--xla", "--", PYTHON, "-c", LARGE_MODEL)
    show("a large model alone", alone)
    show("verify --xla on it", checked)
    extra = (checked.megabytes - alone.megabytes) / WEIGHTS_MB
    print(f"  the extra memory is {extra:.1f} times the weights")


if __name__ == "__main__":
    main()
