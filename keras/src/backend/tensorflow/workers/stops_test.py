"""Tests `stop_training` on two real worker processes."""

import functools
import threading
import time

from absl.testing import absltest
from absl.testing import parameterized

from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.workers import checks_test_util as checks


def setUpModule():
    util.split_cpu()


def stopped(strategy, after, slow=None, clear=False):
    """Worker `i` sets the flag once it has run `after[i]` steps in all."""
    model, place = checks.fresh_model(strategy), util.place(strategy)
    steps, epochs = [], []

    def end_step(batch, logs):
        steps.append(batch)
        if len(steps) in after[place]:
            time.sleep(0.3 * (place == slow))
            model.stop_training = True

    def end_epoch(epoch, logs):
        epochs.append(epoch)
        if clear and after[place]:
            model.stop_training = False
        if "epoch" in after[place]:
            model.stop_training = True

    checks.fit(
        model, epochs=3, on_train_batch_end=end_step, on_epoch_end=end_epoch
    )
    return steps, epochs, model.stop_training, model.get_weights()


def threads_after_an_error(strategy):
    def fail(batch, logs):
        raise RuntimeError("Interrupted")

    model, before = checks.fresh_model(strategy), set(threading.enumerate())
    error = checks.error_of(checks.fit, model, on_train_batch_end=fail)
    left = set(threading.enumerate()) - before
    return error, [t.name for t in left if "_answer" in t.name]


# Each case, and the numbers of steps after which it may end. An epoch has four.
CASES = {
    "all_but_one_is_slow": ({"after": [[1], [1]], "slow": 0}, [1]),
    "all_end_each_epoch": ({"after": [[1, 3, 4]] * 2, "clear": True}, [4]),
    "chief_ends_an_epoch": ({"after": [[1], []], "clear": True}, [9, 10]),
    "chief": ({"after": [[1], []]}, [1, 2]),
    "worker_that_is_late": ({"after": [[], [5]], "slow": 1}, [5, 6]),
    "at_the_last_step": ({"after": [[], [4]], "slow": 1}, [4]),
    "after_an_epoch": ({"after": [["epoch"], []]}, [4]),
}


class StopsTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cases = {
            name: functools.partial(stopped, **kwargs)
            for name, (kwargs, _) in CASES.items()
        }
        cls.workers = util.Workers({"error": threads_after_an_error, **cases})

    @parameterized.parameters(*CASES)
    def test_all_stop_at_one_step(self, name):
        first, second = self.workers.results(name)
        util.assert_same(first, second, tolerance=0)
        self.assertIn(len(first[0]), CASES[name][1])

    def test_an_error_leaves_no_thread(self):
        self.assertEqual(
            self.workers.results("error"),
            [("RuntimeError: Interrupted", [])] * 2,
        )


if __name__ == "__main__":
    absltest.main()
