"""Tests activity regularizers on several replicas."""

from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class ActivityLossesTest(absltest.TestCase):
    def test_like_one_device(self):
        def case(strategy):
            with strategy.scope():
                model = util.dense_model(activity_regularizer="l1")
                model.compile("sgd", "mse")
            return util.fit(model, *util.arrays(7), batch_size=6)["weights"]

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
