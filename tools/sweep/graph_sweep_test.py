"""The quick checks of the sweep over changed graphs. The sweep itself is a nox session."""

import numpy as np
import pytest

pytest.importorskip("keras", minversion="3.8")

import tensorflow as tf

from sweep import graph_sweep, graphs, keras_inputs, law, readers
from sweep.graph_sweep import Answer


def subject(function):
    return readers.Subject(law.Case(function, **keras_inputs.arrays("ahwC")), 0, unknown=True)


def fingerprint(function):
    case = subject(function)
    return graphs.fingerprint(case.traced(case).get_concrete_function().graph)


def test_a_fingerprint_sees_into_branches_and_past_names():
    def branching(factor, name):
        return lambda x: tf.cond(tf.size(x) > 1, lambda: x * factor, lambda: x, name=name)

    assert fingerprint(branching(2.0, "a")) == fingerprint(branching(2.0, "b"))
    assert fingerprint(branching(2.0, "a")) != fingerprint(branching(3.0, "a"))


@pytest.mark.slow
@pytest.mark.parametrize("reader", graph_sweep.READERS)
def test_each_reader_takes_a_slice_and_refuses_an_op_that_it_lacks(reader):
    def pool(x):
        return tf.nn.fractional_avg_pool(x, [1, 1.5, 1.5, 1], seed=1)[0]

    assert len(readers.READERS[reader](subject(lambda x: x[:, 1:4]))) == 1
    with pytest.raises(Exception, match="FractionalAvgPool"):
        readers.READERS[reader](subject(pool))


@pytest.mark.parametrize(
    ("reader", "stock", "patched", "harm"),
    [
        ("TFLite", Answer([np.ones(2)], ""), Answer([np.ones(2)], ""), ""),
        ("TFLite", Answer([np.ones(2)], ""), Answer([np.ones(1)], ""), "other results"),
        ("TFLite", Answer([np.ones(2)], ""), Answer(None, "no op"), "no op"),
        ("TFLite", Answer(None, "no op"), Answer(None, "no op"), ""),
        ("compile time", Answer([0.1], ""), Answer([0.3], ""), ""),
        ("compile time", Answer([0.1], ""), Answer([5.0], ""), "5.00 s, not 0.10 s"),
    ],
)
def test_what_counts_as_harm(reader, stock, patched, harm):
    assert graph_sweep.harm(reader, stock, patched) == harm
