"""Tests `tfpatch.compare` on real functions, traces and XLA."""

import dataclasses
import linecache

import pytest

import tfpatch

tf = pytest.importorskip("tensorflow")
np = pytest.importorskip("numpy")
X = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")


def findings(fn, *args):
    """Each mode that differs, with its op and the text of its line."""
    report = tfpatch.compare(fn, *args)
    found = {}
    for outcome in report.outcomes:
        if not outcome.agrees:
            file, _, number = outcome.line.rpartition(":")
            found[outcome.mode] = outcome.op, linecache.getline(file, int(number)).strip()
            assert outcome.line in str(report)
    assert bool(report) == (not found)
    return found


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_rounding_is_no_difference(dtype):
    def fn(inputs, power):
        x = inputs["x"]
        if tf.reduce_sum(x * x) > 0:
            x = tf.nn.softmax(tf.tanh(x @ tf.transpose(x)) ** power)
        return {"x": x, "rows": tf.shape(x)[0], "none": None}

    report = tfpatch.compare(fn, {"x": tf.cast(X, dtype)}, power=2)
    assert report, str(report)
    assert [o.mode for o in report.outcomes] == ["repeated", "traced", "unknown dimensions", "XLA"]


@pytest.mark.parametrize("compiled", [False, True])
def test_names_an_op_that_differs_under_xla_inside_a_loop(compiled):
    def fn(x):
        for i in tf.range(2):
            x = tf.tanh(x)
            x += tf.random.stateless_uniform(tf.shape(x), [i, 2])
        return x * 2

    ((mode, (op, line)),) = findings(tf.function(fn) if compiled else fn, X).items()
    assert mode == "XLA" and op.startswith("StatelessRandom") and "stateless_uniform" in line


def test_names_the_line_that_reads_an_unknown_dimension():
    def fn(x):
        y = tf.exp(x)
        y = y / (x.shape[0] or 1)
        return tf.reduce_sum(y)

    assert findings(fn, X) == {"unknown dimensions": ("RealDiv", "y = y / (x.shape[0] or 1)")}


def test_an_error_in_one_mode_is_a_finding():
    def fn(x):
        y = tf.strings.to_number(tf.strings.as_string(x))
        return tf.reshape(y, [x.shape[0] * 2, -1])

    found = findings(fn, X)
    assert found.keys() == {"unknown dimensions", "XLA"}
    assert "x.shape[0] * 2" in found["unknown dimensions"][1]
    assert found["XLA"][0] in ("AsString", "StringToNumber") and "as_string" in found["XLA"][1]


@pytest.mark.parametrize("make", [tf.RaggedTensor.from_tensor, tf.sparse.from_dense])
def test_a_ragged_or_sparse_argument_is_an_input(make):
    report = tfpatch.compare(lambda x: tf.reduce_sum(x.values) / (x.shape[0] or 1), make(X))
    assert [o.mode for o in report.outcomes if not o.agrees] == ["unknown dimensions"]


def test_dataclasses_are_taken_by_their_fields():
    Pair = dataclasses.make_dataclass("Pair", ["x", "rest"], frozen=True)

    def fn(pair):
        return Pair(pair.x * 2, [Pair(pair.x / (pair.x.shape[0] or 1), pair.rest)])

    assert findings(fn, Pair(X, 1)).keys() == {"unknown dimensions"}


def test_what_cannot_be_compared_is_named():
    with pytest.raises(tfpatch.Error, match="cannot compare the range"):
        tfpatch.compare(lambda x: {"x": x, "rows": range(2).__iter__()}, X)


def test_names_an_op_that_differs_only_together_with_another():
    def fn(x):
        y = tf.tanh(x)
        y = tf.raw_ops.AddV2(x=y, y=1e8)
        y = tf.raw_ops.AddV2(x=y, y=-1e8)  # Compilers add the constants first.
        return tf.reduce_mean(tf.exp(y))

    op, line = findings(fn, X)["XLA"]
    assert op == "AddV2" and "add the constants" in line


def test_a_function_that_does_not_repeat_excuses_nothing():
    def fn(x):
        noise = tf.random.normal(tf.shape(x))
        return x + noise

    found = findings(fn, X)
    assert len(found) == 4
    assert found["repeated"] == ("RandomStandardNormal", "noise = tf.random.normal(tf.shape(x))")


def test_a_difference_in_a_variable_alone_counts():
    total = tf.Variable(1.0)

    def fn(x):
        step = tf.reduce_sum(x) * (1.0 if tf.executing_eagerly() else 2.0)
        total.assign_add(step)

    found = findings(fn, X)
    assert found["traced"][0] == "Mul" and "executing_eagerly" in found["traced"][1]
    assert total.numpy() == 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_small_update_in_mixed_precision_counts(dtype):
    weight = tf.Variable(X[0])

    def fn(x):
        total = tf.cast(tf.reduce_sum(tf.cast(x, dtype), 0), "float32")
        weight.assign_add(1e-4 * total / (x.shape[0] or 1))

    assert findings(fn, X).keys() == {"unknown dimensions"}


def test_masked_logits_hide_nothing():
    def fn(x):
        return x + tf.random.stateless_normal(tf.shape(x), [1, 2]) + [0, 0, 0, -1e9]

    assert findings(fn, X).keys() == {"XLA"}


def test_other_keys_are_a_difference():
    report = tfpatch.compare(lambda x: {"a" if x.shape[0] else "b": x}, X)
    assert [o.mode for o in report.outcomes if not o.agrees] == ["unknown dimensions"]


def test_only_xla_cannot_return_text():
    report = tfpatch.compare(lambda x: (x, "text"), X)
    assert [o.mode for o in report.outcomes if not o.agrees] == ["XLA"]


def test_cancellation_of_whole_numbers_is_rounding():
    pixels = np.random.default_rng(0).integers(256, size=(64, 64)).astype("float32")
    report = tfpatch.compare(lambda x: tf.reduce_mean(x / 255 - tf.reduce_mean(x / 255)), pixels)
    assert report, str(report)


def test_a_variable_that_grows_is_put_back():
    rows = tf.Variable(X, shape=[None, 4])
    report = tfpatch.compare(lambda x: rows.assign(tf.concat([rows, x], 0)), X)
    assert [o.mode for o in report.outcomes if not o.agrees] == ["XLA"]  # It raises for that.
    np.testing.assert_equal(rows.numpy(), X)


def test_a_training_step_agrees_and_is_undone():
    layers = [tf.keras.layers.Dense(8, "tanh"), tf.keras.layers.BatchNormalization()]
    model = tf.keras.Sequential([tf.keras.Input((4,)), *layers, tf.keras.layers.Dense(1)])
    optimizer, before = tf.keras.optimizers.Adam(), model.get_weights()

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x, training=True) ** 2)
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    report = tfpatch.compare(step, X)
    assert report, str(report)
    np.testing.assert_equal(model.get_weights(), before)
    assert int(optimizer.iterations.numpy()) == 0 and not optimizer.variables[-1].numpy().any()


def test_an_eager_error_is_raised_and_changes_nothing():
    count = tf.Variable(0)

    def fn():
        count.assign_add(1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tfpatch.compare(fn)
    assert count.numpy() == 0 and not tf.config.functions_run_eagerly()
