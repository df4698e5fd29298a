"""Tests that a resumed run draws what one unbroken run on one device does."""

import tempfile
from unittest import mock

import pytest
from absl.testing import absltest

from keras.src import callbacks
from keras.src import layers
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.backups import resume_test_util as resume
from keras.src.backend.tensorflow.invariant import switch


def setUpModule():
    util.split_cpu()


def train(strategy, *used):
    """Batches of 7, 7 and 1 rows: uneven, and with empty replicas."""
    with strategy.scope():
        model = util.dense_model(
            layers.Dropout(0.3, seed=1), layers.GaussianNoise(0.3, seed=2)
        )
        model.compile("sgd", "mse", jit_compile=False)
    data = util.arrays(15)
    return util.fit(model, *data, batch_size=7, epochs=2, callbacks=used)


@pytest.mark.slow
class InvariantResumeTest(absltest.TestCase):
    def test_resumed_inside_an_epoch_on_other_replicas(self):
        self.enter_context(mock.patch.object(switch, "ENABLED", True))
        folder = self.enter_context(tempfile.TemporaryDirectory())
        strategies = [util.mirrored(2), util.one_device(), util.mirrored(3)]

        def run(interrupt):
            backup = callbacks.BackupAndRestore(f"{folder}/b", save_freq=1)
            return train(strategies.pop(0), backup, interrupt)

        with self.assertWarnsRegex(UserWarning, "cannot restore the metrics"):
            resumed = resume.resumed(run, (0, 2), (1, 1))
        expected = train(util.one_device())
        util.assert_same(resumed["weights"], expected["weights"])


if __name__ == "__main__":
    absltest.main()
