from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.utils.module_utils import tensorflow as tf


class AssociativeScanLengthTest(dimensions_test_util.TestCase):
    def test_recurrence_under_xla(self):
        def scan(a, b):
            with tf.GradientTape() as tape:
                tape.watch(b)
                _, y = ops.associative_scan(
                    lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]),
                    (a, b),
                    reverse=True,
                    axis=1,
                )
            return y, tape.gradient(y, b)

        self.assertLikeEager(
            scan,
            *[(floats(2, n), floats(2, n) + 1) for n in (4, 7)],
            jit_compile=True,
        )
