"""Makes pytest follow series.toml, and lets the in-tree tests share a process."""

import functools
import sys

import pytest

from tfpatch import installed, series

_IN_TREE = ("tensorflow", "keras", "tf_keras")


@functools.cache
def _series_and_applicable(root):
    loaded = series.load(root)
    return loaded, installed.tests(loaded)


def pytest_ignore_collect(collection_path, config):
    path = collection_path.relative_to(config.rootpath)
    if path.parts[0] not in _IN_TREE or not (path.match("*_test.py") or path.match("test_*.py")):
        return None
    loaded, applicable = _series_and_applicable(config.rootpath)
    if path.as_posix() not in loaded.tests:
        raise pytest.UsageError(f"{path} is not in series.toml, so Bazel would not run it")
    return path.as_posix() not in applicable or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # A method of tf.test.TestCase that only looks like a test.
    items[:] = [item for item in items if item.name != "test_session"]
    # TensorFlow's tests do not import pytest, so series.toml marks them.
    slow = series.load(config.rootpath).slow_tests
    for item in items:
        if item.nodeid.partition("::")[0] in slow:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    # Files ask for these themselves, which is too late once another has run an op.
    if tf := sys.modules.get("tensorflow"):
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
        )
    # absl's test cases read their flags, which only absltest.main would parse.
    if flags := sys.modules.get("absl.flags"):
        flags.FLAGS.mark_as_parsed()
