"""Tests a metric's state on several replicas."""

from absl.testing import absltest

from keras.src import metrics
from keras.src.backend.tensorflow import distribute_test_util as util


def setUpModule():
    util.split_cpu()


class MetricStateTest(absltest.TestCase):
    def test_each_update_counts_once(self):
        strategy = util.mirrored(2)
        with strategy.scope():
            total = metrics.Sum()
        for value in (1.0, 10.0, 100.0):
            strategy.run(total.update_state, args=(value,))
        self.assertEqual(float(total.result()), 2 * 111.0)


if __name__ == "__main__":
    absltest.main()
