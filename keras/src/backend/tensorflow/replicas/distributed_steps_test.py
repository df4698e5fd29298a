"""Tests `steps_per_execution` on several replicas."""

from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class DistributedStepsTest(absltest.TestCase):
    def test_like_one_device(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
                model.compile("sgd", "mse", steps_per_execution=2)
            return util.fit(model, *util.arrays(13), batch_size=6)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
