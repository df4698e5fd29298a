"""The quick checks of TensorFlow's sweep. The sweep itself is a nox session."""

import pytest

tf = pytest.importorskip("tensorflow")
if not tf.__version__.startswith("2.22."):
    pytest.skip("other releases have other names", allow_module_level=True)

from sweep import tf_cases, tf_sweep  # noqa: E402


def test_every_function_has_a_call_or_a_reason():
    assert tf_cases.missing() == []


def test_a_new_function_is_noticed(monkeypatch):
    monkeypatch.setattr(tf.signal, "novelty", lambda x: x, raising=False)
    assert tf_cases.missing() == ["tf.signal.novelty"]


def test_a_wrong_gradient_is_noticed(monkeypatch):
    @tf.custom_gradient
    def novelty(x):
        return x + 0, lambda g: g * (x.shape[0] or 1)

    monkeypatch.setattr(tf.signal, "novelty", novelty, raising=False)
    call = tf_cases.Call("tf.signal.novelty", "f(R_ab)")
    assert tf_sweep.outcome(call, "static") == ("holds", "")
    assert tf_sweep.outcome(call, "unknown") == ("differs", "gradient: other values")
