"""Makes pytest follow series.toml, and lets the in-tree tests share a process."""

import functools
import gc
import os
import sys

import pytest

_IN_TREE = ("tensorflow", "keras", "tf_keras")
# The slow tests that `configure.py --test` runs too. `nox -s slow` runs all.
_SAMPLE = (
    "keras/src/backend/tensorflow/backups/killed_workers_test.py",
    "tensorflow/python/distribute/multi_worker_loss_scale_test.py",
    "tensorflow/python/saved_model/stock_compatibility_test.py",
    "tools/verify_proof/verify_test.py",
)

# tools/ci/release.py reads the series itself, and names the files for a Python without the tool.
if "TFPATCH_FILES_CHOSEN" not in os.environ:
    from tfpatch import installed, series

    _SERIES = series.load()
    _applicable = functools.cache(lambda: installed.tests(_SERIES))

    def pytest_ignore_collect(collection_path, config):
        path = collection_path.relative_to(config.rootpath)
        is_test = path.match("*_test.py") or path.match("test_*.py")
        if path.parts[0] not in _IN_TREE or not is_test:
            return None
        if path.as_posix() not in _SERIES.tests:
            raise pytest.UsageError(f"{path} is not in series.toml, so Bazel would not run it")
        return path.as_posix() not in _applicable() or None

    def pytest_itemcollected(item):
        # TensorFlow's tests do not import pytest, so series.toml marks them.
        file = item.nodeid.partition("::")[0]
        if file in _SERIES.slow_tests:
            item.add_marker(pytest.mark.slow)
        if file in _SAMPLE:
            item.add_marker(pytest.mark.sample)


def pytest_collection_modifyitems(items):
    # A method of tf.test.TestCase that only looks like a test.
    items[:] = [item for item in items if item.name != "test_session"]


def pytest_collection_finish():
    # Files ask for these themselves, which is too late once another has run an op.
    if any(name.startswith("tensorflow.") for name in sys.modules):
        import tensorflow as tf

        config = tf.config.experimental  # Its names are in every release.
        config.set_virtual_device_configuration(
            config.list_physical_devices("CPU")[0], [config.VirtualDeviceConfiguration()] * 4
        )
    # absl's test cases read their flags, which only absltest.main would parse.
    if "absl.flags" in sys.modules:
        sys.modules["absl.flags"].FLAGS.mark_as_parsed()
    gc.freeze()  # What was imported is no garbage.


def pytest_runtest_logfinish():
    # On stock too, ending a tf.data iterator can take as long as it has lived, up to a minute: its
    # autotuning thread can miss the cancellation. So end those that this test left in cycles now.
    gc.collect()
    gc.freeze()  # The next collection skips what is left.
