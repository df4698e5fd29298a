"""Tests the epochs of two real workers with different numbers of batches."""

import functools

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


def plain(strategy):
    """The same, once each worker has taken its half of every batch."""
    rows = 6 - 4 * strategy.cluster_resolver.task_id
    return tf.data.Dataset.range(rows).batch(2)


def rows_of_each_step(data, strategy):
    epochs = trainer.TFEpochIterator(strategy, x=data(strategy))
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
        jobs = {"plain": functools.partial(rows_of_each_step, plain)}
        # Keras 3.8 takes no datasets from a function.
        if data_adapters.is_tf_dataset(distributed(util.mirrored(2))):
            jobs["function"] = functools.partial(rows_of_each_step, distributed)
        workers = util.Workers(jobs)
        for name in jobs:
            self.assertEqual(
                workers.results(name), [[[1, 1, 1]] * 2, [[1, 0, 0]] * 2]
            )


if __name__ == "__main__":
    absltest.main()
