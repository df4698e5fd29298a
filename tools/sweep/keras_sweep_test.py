"""The sweep's own quick checks. The sweep itself is a nox session."""

import pytest

keras = pytest.importorskip("keras", minversion="3.8")

import tensorflow as tf  # noqa: E402

from sweep import keras_inputs, keras_sweep, law  # noqa: E402


@pytest.mark.skipif(not keras.__version__.startswith("3.16."), reason="older names differ")
def test_every_public_name_has_a_case_or_a_reason():
    assert keras_sweep.uncovered() == []


def test_a_new_name_is_noticed(monkeypatch):
    monkeypatch.setattr(keras.ops.image, "novelty", lambda x: x, raising=False)
    assert "ops.image.novelty" in keras_sweep.uncovered()


@pytest.mark.parametrize(
    ("function", "mode", "verdict"),
    [
        (tf.transpose, "xla unknown", "holds"),
        (lambda x: x[: x.shape[0] or 2], "unknown", "differs"),  # Right at the first size.
        (lambda x: x * x.shape[0], "unknown", "raises"),
        (tf.strings.as_string, "xla", "no kernel"),
        (lambda x: x[9], "static", "bad case"),
    ],
)
def test_verdicts(function, mode, verdict):
    case = law.Case(function, **keras_inputs.arrays("ab"))
    assert law.check(case, [mode])[mode].verdict == verdict
