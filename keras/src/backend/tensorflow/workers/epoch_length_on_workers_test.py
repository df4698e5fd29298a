"""Tests the epochs of two real workers with different numbers of batches."""

import tensorflow as tf
from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer
from keras.src.trainers import data_adapters


def setUpModule():
    util.split_cpu()


def distributed(strategy):
    """Worker 0 has three rows, worker 1 has one."""
    return strategy.distribute_datasets_from_function(
        lambda context: tf.data.Dataset.range(
            3 - 2 * context.input_pipeline_id
        ).batch(1)
    )


def rows_of_each_step(strategy):
    epochs = trainer.TFEpochIterator(strategy, x=distributed(strategy))
    result = []
    for _ in range(2):
        steps = [step[-1] for step in epochs]
        # Drawing is a collective, so the worker with more steps would hang.
        counts = strategy.gather(tf.constant([len(steps)]), 0).numpy().tolist()
        if counts != [3, 3]:
            raise AssertionError(f"The workers have {counts} steps.")
        local = strategy.experimental_local_results
        result.append([len(local(next(iterator))[0]) for iterator in steps])
        epochs.reset()
    return result


class EpochLengthTest(absltest.TestCase):
    def test_worker_that_has_run_out_gets_empty_batches(self):
        if not data_adapters.is_tf_dataset(distributed(util.mirrored(2))):
            self.skipTest("This Keras takes no datasets from a function.")
        workers = util.Workers({"rows": rows_of_each_step})
        self.assertEqual(
            workers.results("rows"), [[[1, 1, 1]] * 2, [[1, 0, 0]] * 2]
        )


if __name__ == "__main__":
    absltest.main()
