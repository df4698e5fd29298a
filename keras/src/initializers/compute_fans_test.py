import inspect
import unittest

import numpy as np
from absl.testing import absltest

from keras.src import backend
from keras.src import initializers
from keras.src import ops
from keras.src import testing
from keras.src.initializers.random_initializers import compute_fans
from keras.src.utils.module_utils import tensorflow as tf

ERROR = "^Cannot compute fan_in/fan_out"


class ComputeFansTest(testing.TestCase):
    def assert_fans(self, shape, expected, **kwargs):
        fans = compute_fans(shape, **kwargs)
        self.assertEqual(fans, expected)
        self.assertEqual([type(fan) for fan in fans], [int, int])

    def test_every_rank(self):
        self.assert_fans((), (1, 1))
        self.assert_fans((5,), (5, 5))
        self.assert_fans((0, 5), (0, 5))
        self.assert_fans((3, 2, 4, 5), (24, 30))

    def test_every_kind_of_dimension(self):
        for dim in (3, 3.0, np.int8(3), ops.convert_to_tensor(3)):
            self.assert_fans((dim, 4, 5), (12, 15))
        for kind in (list, iter, np.array, ops.convert_to_tensor):
            self.assert_fans(kind([3, 4, 5]), (12, 15))

    def test_fans_do_not_overflow(self):
        self.assert_fans([np.int32(2**16)] * 3, (2**32, 2**32))

    def test_none_is_a_clear_error(self):
        with self.assertRaisesRegex(
            TypeError, ERROR + r".*dimension 1.*Python int.*shape=\(4, None\)"
        ):
            initializers.GlorotUniform()((4, None))

    @unittest.skipUnless(
        "input_axes" in inspect.signature(compute_fans).parameters,
        "This release has no `input_axes`.",
    )
    def test_only_the_named_axes_need_a_value(self):
        shape = (None, 3, 4)
        self.assert_fans(shape, (3, 4), input_axes=[1], output_axes=[-1])
        with self.assertRaisesRegex(TypeError, ERROR + ".*dimension 0"):
            compute_fans(shape, input_axes=[0], output_axes=[-1])

    @unittest.skipUnless(backend.backend() == "tensorflow", "Traces a graph.")
    def test_graph_tensors(self):
        rows = tf.Variable(3)

        @tf.function(jit_compile=True)
        def trace(x):
            self.assert_fans((tf.constant(3), 4, 5), (12, 15))
            self.assert_fans(tf.constant([3, 4, 5]), (12, 15))
            self.assert_fans(tf.TensorShape([3, 4, 5]), (12, 15))
            for shape in ((tf.shape(x)[0], 4), tf.shape(x), (rows, 4)):
                with self.assertRaisesRegex(TypeError, ERROR + ".*dimension 0"):
                    compute_fans(shape)

        trace.get_concrete_function(tf.TensorSpec([None, 4]))


if __name__ == "__main__":
    absltest.main()
