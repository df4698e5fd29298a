"""The quick checks of the sweep over edge values, and whole programs with an epsilon."""

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")
if not tf.__version__.startswith("2.22."):
    pytest.skip("other releases have other names", allow_module_level=True)

import keras  # noqa: E402

from sweep import edge_cases, edge_sweep  # noqa: E402


def test_a_lost_value_is_noticed():
    # The generated ops have none of the patches' care.
    def folded(x):
        return tf.math.log(tf.raw_ops.AddV2(x=tf.raw_ops.Sub(x=1.0, y=x), y=1e-8))

    call = edge_cases.Call("folded", folded, lambda dtype: [np.array([0, 1], dtype)])
    lines = list(edge_sweep.findings([edge_sweep.example(call, "float32")]))
    assert "folded [float32] xla: value not finite in 1, as -inf for -18.42 at 1" in lines


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_a_cross_entropy_by_hand_keeps_the_weights_finite(xla):
    def loss(y, p):
        ops = keras.ops
        return -y * ops.log(p + 1e-8) - (1 - y) * ops.log(ops.add(ops.subtract(1, p), 1e-8))

    def weights(**options):
        dense = keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")
        model = keras.Sequential([keras.Input((1,)), dense])
        model.compile("sgd", loss, **options)
        model.fit(np.float32([[50], [1]]), np.float32([[1], [0]]), verbose=0)
        return np.concatenate([w.ravel() for w in model.get_weights()])

    np.testing.assert_allclose(
        weights(jit_compile=xla), weights(run_eagerly=True), 1e-5, equal_nan=False
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "integers",
    [
        [],
        ["TFLITE_BUILTINS_INT8"],
        ["EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8", "TFLITE_BUILTINS"],
    ],
)
def test_tflite_converts_a_kept_epsilon(integers):
    function = tf.function(lambda p: 1.0 - p + 1e-8)
    concrete = function.get_concrete_function(tf.TensorSpec([3]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    p = np.float32([0, 0.5, 1])
    if integers:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_ops = [tf.lite.OpsSet[name] for name in integers]
        converter.representative_dataset = lambda: [[p]]
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], p)
    interpreter.invoke()
    result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(result, [1, 0.5, 1e-8], 1e-6, 0.01 if integers else 0)
