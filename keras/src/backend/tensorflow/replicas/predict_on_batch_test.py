"""Tests `predict_on_batch` on several replicas."""

from absl.testing import absltest

from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class PredictOnBatchTest(absltest.TestCase):
    def test_returns_each_row_once_as_predict_does(self):
        x, _ = util.arrays(5)

        def case(strategy):
            with strategy.scope():
                model = util.dense_model()
            return model.predict_on_batch(x), model.predict(x, 4, verbose=0)

        util.assert_like_one_device(case)


if __name__ == "__main__":
    absltest.main()
