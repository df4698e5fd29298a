"""Tests the errors of two real workers whose weights have parted."""

import numpy as np
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import callbacks
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow.workers import checks_test_util as checks


def setUpModule():
    util.split_cpu()


def change(model, fn):
    kernel, bias = model.get_weights()
    model.set_weights([fn(kernel), bias])


def changed_on_chief(strategy, fn):
    model = checks.fresh_model(strategy)
    if util.place(strategy) == 0:
        change(model, fn)
    return model


def evaluate(model):
    return checks.error_of(model.evaluate, checks.data(1), verbose=0)


def fit(model, *used):
    return checks.error_of(checks.fit, model, *used, epochs=2, steps=1)


def reduce_rate():
    return callbacks.ReduceLROnPlateau("loss", patience=1, min_delta=100)


def restore_first():
    return callbacks.EarlyStopping(
        "loss", patience=9, mode="max", restore_best_weights=True
    )


def swapped_rows(strategy):
    return fit(changed_on_chief(strategy, lambda w: w[::-1]))


def one_number(strategy):
    return evaluate(
        changed_on_chief(strategy, lambda w: w + 0.01 * (w == w.max()))
    )


def nan_on_chief(strategy):
    return evaluate(changed_on_chief(strategy, lambda w: w * np.nan))


def rate_on_chief(strategy):
    used = [] if util.place(strategy) else [reduce_rate()]
    return fit(checks.fresh_model(strategy), *used)


def restored_on_chief(strategy):
    used = [] if util.place(strategy) else [restore_first()]
    model = checks.fresh_model(strategy)
    return checks.warnings_of(
        lambda: checks.fit(model, *used, epochs=2, steps=1)
    )


def frozen_on_chief(strategy):
    model = checks.fresh_model(strategy)
    model.trainable = util.place(strategy) > 0
    error = evaluate(model)
    model.trainable = True
    return error


def callbacks_on_all(strategy):
    return fit(checks.fresh_model(strategy), reduce_rate(), restore_first())


def rounding(strategy):
    model = changed_on_chief(strategy, lambda w: w * (1 + 1e-6))
    model.optimizer.learning_rate = 0.01 + 1e-9 * util.place(strategy)
    return evaluate(model)


def nan_on_all(strategy):
    model = changed_on_chief(strategy, lambda w: w * (1 + 1e-6))
    change(model, lambda w: w * [np.nan, 1])
    return evaluate(model)


def allowed(strategy):
    model = changed_on_chief(strategy, lambda w: -w)
    model.workers_may_differ = True
    error = evaluate(model)
    del model.workers_may_differ
    return error


KERNEL = "`net/last/kernel` on worker 1 differs from that on worker 0"
ERRORS = {
    "swapped_rows": f"as `fit` starts.*{KERNEL}",
    "one_number": f"as `evaluate` starts.*{KERNEL}",
    "nan_on_chief": KERNEL,
    "rate_on_chief": "after an epoch.*`learning_rate` is 0.001 on worker 0; "
    "0.01 on worker 1",
    "frozen_on_chief": "0 variables on worker 0; 10 numbers in 2 variables",
}
RIGHT = ("callbacks_on_all", "rounding", "nan_on_all", "allowed")


class WeightsTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        names = *ERRORS, *RIGHT, "restored_on_chief"
        cls.workers = util.Workers({name: globals()[name] for name in names})

    def test_a_difference_at_the_end_only_warns(self):
        for warning in self.workers.results("restored_on_chief"):
            self.assertRegex(warning, f"as `fit` ends.*{KERNEL}")

    @parameterized.parameters(*ERRORS)
    def test_all_workers_raise(self, name):
        for error in self.workers.results(name):
            self.assertRegex(error, f"^RuntimeError.*{ERRORS[name]}")

    @parameterized.parameters(*RIGHT)
    def test_none_raises(self, name):
        self.assertEqual(self.workers.results(name), ["", ""])


if __name__ == "__main__":
    absltest.main()
