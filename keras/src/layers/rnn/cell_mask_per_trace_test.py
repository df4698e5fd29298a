from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace
from keras.src.utils.module_utils import tensorflow as tf


class CellMaskPerTraceTest(dimensions_test_util.TestCase):
    def test_two_traces_and_an_eager_call(self):
        cell = layers.LSTMCell(2, dropout=0.5, recurrent_dropout=0.5, seed=1)
        cell.build((None, 3))

        def step(x):
            return cell(x, [x[:, :2], x[:, :2]], training=True)[0]

        trace(step, (2, 3))(floats(2, 3))
        self.assertEqual(trace(step, (4, 3))(floats(4, 3)).shape, (4, 2))
        self.assertEqual(step(tf.ones((5, 3))).shape, (5, 2))

    def test_one_trace_keeps_its_mask(self):
        cell = layers.GRUCell(2, dropout=0.5, seed=1)

        def masks(x):
            return cell.get_dropout_mask(x), tf.cond(
                x[0, 0] >= 0,
                lambda: cell.get_dropout_mask(x),
                lambda: cell.get_dropout_mask(x),
            )

        self.assertAllClose(*trace(masks, (4, 8))(floats(4, 8)))

    def test_a_gradient_reads_the_mask_of_its_forward_pass(self):
        cell = layers.SimpleRNNCell(2, dropout=0.5, seed=1)
        drop = tf.recompute_grad(lambda x: x * cell.get_dropout_mask(x))
        x = tf.ones((4, 8))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = trace(drop, (4, 8))(x)
        self.assertAllClose(tape.gradient(y, x), y)
