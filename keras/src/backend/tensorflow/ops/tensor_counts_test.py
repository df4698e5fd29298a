from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class TensorCountsTest(dimensions_test_util.TestCase):
    def check(self, fn, *sizes):
        self.assertLikeEager(lambda x: fn(ops.shape(x)[0]), *map(floats, sizes))

    def test_tri(self):
        self.check(
            lambda n: [ops.tri(n), ops.tri(n, 3, -1), ops.tri(4, k=n - 3)], 2, 5
        )

    def test_linspace(self):
        self.check(
            lambda n: [
                ops.linspace(1.0, 3.0, n, endpoint, retstep=True)
                for endpoint in (True, False)
            ],
            1,
            2,
            5,
        )

    def test_logspace(self):
        self.check(
            lambda n: ops.logspace(floats(2), floats(2) + 1, n, axis=1), 3
        )

    def test_roll(self):
        self.check(lambda n: ops.roll(floats(2, 5), n, axis=1), 1, 3)
