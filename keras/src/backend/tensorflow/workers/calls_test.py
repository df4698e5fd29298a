"""Tests the errors of two real workers that make different calls."""

import sys
from unittest import mock

import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import version
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.backend.tensorflow import trainer
from keras.src.backend.tensorflow.workers import checks_test_util as checks


def setUpModule():
    util.split_cpu()


def predict(model):
    return model.predict(checks.X, verbose=0)


def other_calls(strategy):
    model = checks.fresh_model(strategy)
    return checks.error_of(
        checks.fit if util.place(strategy) else predict, model
    )


def other_release(strategy, module):
    name = f"9.{util.place(strategy)}"
    with mock.patch.object(module, "__version__", name):
        return checks.error_of(checks.fit, checks.fresh_model(strategy))


def predict_on_other_releases(strategy):
    with mock.patch.object(tf, "__version__", f"9.{util.place(strategy)}"):
        return checks.warnings_of(predict, checks.fresh_model(strategy))


def other_keras(strategy):
    return other_release(strategy, version)


def other_tensorflow(strategy):
    return other_release(strategy, tf)


def other_patches(strategy):
    """Worker 1 finds one more line in a source file."""
    code = sys.modules[f"{trainer.__package__}.workers.releases"]._checksum
    source = trainer.__loader__.get_source(trainer.__name__)
    source += "#" * util.place(strategy)
    with mock.patch.object(trainer.__loader__, "get_source") as get_source:
        get_source.return_value = source
        code.cache_clear()
        error = checks.error_of(checks.fit, checks.fresh_model(strategy))
    code.cache_clear()
    return error


def chief_on_its_own(strategy):
    """What takes no collective is still free to do."""
    model = checks.fresh_model(strategy)

    def look(epoch, logs):
        if util.place(strategy) == 0:
            model(checks.X)

    return checks.error_of(checks.fit, model, steps=1, on_epoch_end=look)


def predict_on_chief(strategy):
    model = checks.fresh_model(strategy)
    hook = {"on_epoch_end": lambda *_: util.place(strategy) or predict(model)}
    return checks.error_of(checks.fit, model, steps=1, **hook)


def collective_on_chief(strategy):
    """Comes last, since TensorFlow may give up on the cluster."""

    def reduce(epoch, logs):
        if util.place(strategy) == 0:
            strategy.reduce("SUM", tf.ones(3), axis=None)

    model = checks.fresh_model(strategy)
    return checks.error_of(checks.fit, model, steps=1, on_epoch_end=reduce)


ERRORS = {
    "other_calls": "worker 0: starting `predict`; worker 1: starting `fit`",
    "other_keras": "releases of Keras.*9.0 on worker 0; 9.1 on worker 1",
    "other_tensorflow": "releases of TensorFlow.*9.1 on worker 1",
    "other_patches": "patches.*tensorflow.trainer` on worker 1 differs",
    "predict_on_other_releases": "^The workers run different releases",
    "chief_on_its_own": "^$",
    "predict_on_chief": "out of step .worker 0: starting `predict`; worker 1",
    "collective_on_chief": "out of step.*on some workers only.*Cause:",
}


class CallsTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers({name: globals()[name] for name in ERRORS})

    @parameterized.parameters(*ERRORS)
    def test_error_on_all_workers(self, name):
        for error in self.workers.results(name):
            self.assertRegex(error, ERRORS[name])


if __name__ == "__main__":
    absltest.main()
