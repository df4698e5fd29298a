"""Tests programs that need several of the patches for replicas."""

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import layers
from keras.src import losses
from keras.src import metrics
from keras.src import models
from keras.src import ops
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.utils import rng_utils


def setUpModule():
    util.split_cpu()


class CompiledResult(metrics.MeanAbsoluteError):
    @tf.function
    def result(self):
        return super().result()


@pytest.mark.slow
class AllTogetherTest(parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_metrics_that_give_one_number(self, run_eagerly):
        def plain_mean(y, y_pred):
            return ops.mean(y_pred)

        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                chosen = [
                    losses.MeanAbsoluteError(),
                    losses.MeanSquaredError("sum"),
                    plain_mean,
                ]
                model.compile(
                    "sgd", "mse", metrics=chosen, run_eagerly=run_eagerly
                )
            # Batches of 3 + 2 rows, and of 1 + 0.
            return util.fit(model, *util.arrays(11), batch_size=5)

        util.assert_like_one_device(case)

    @parameterized.parameters(
        (2, "sum_over_batch_size", None), (3, "mean_with_sample_weight", 1)
    )
    def test_any_rows_batch_size_and_mask(self, replicas, reduction, ignore):
        def case(strategy):
            with strategy.scope():
                rng_utils.set_random_seed(0)
                embed = layers.Embedding(4, 3, mask_zero=True)
                output = layers.Dense(3, kernel_regularizer="l2")
                model = models.Sequential([layers.Input((5,)), embed, output])
                loss = losses.SparseCategoricalCrossentropy(
                    True, ignore_class=ignore, reduction=reduction
                )
                model.compile("sgd", loss, weighted_metrics=["accuracy"])
            rng, results = np.random.RandomState(replicas), []
            for _ in range(5):
                shape = rng.randint(1, 20), 5
                kept = rng.rand(*shape) < rng.choice([0.05, 0.5, 1])
                results += [
                    util.fit(
                        model,
                        rng.randint(1, 4, shape) * kept,
                        rng.randint(0, 3, shape),
                        sample_weight=rng.rand(*shape),
                        batch_size=rng.randint(1, 9),
                    )
                ]
            return results

        util.assert_like_one_device(case, replicas)

    def test_result_that_is_a_tf_function(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse", metrics=[CompiledResult()])
            data = util.arrays(12)
            return util.fit(model, *data, batch_size=6, validation_data=data)

        util.assert_like_one_device(case)

    def test_uneven_batches_of_a_reshuffled_dataset(self):
        def case(strategy):
            rows = tf.data.Dataset.from_tensor_slices(util.arrays(14))
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse")
            return util.fit(model, rows.shuffle(14, seed=1).batch(7), epochs=2)

        util.assert_like_one_device(case)

    def test_empty_replica_among_several_steps_per_execution(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse", steps_per_execution=2)
            return util.fit(model, *util.arrays(13), batch_size=6)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
