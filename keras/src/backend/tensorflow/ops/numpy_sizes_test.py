import unittest

import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints


class NumpySizesTest(dimensions_test_util.TestCase):
    def test_split_at_indices(self):
        for indices in ([1, 3], np.array([2], "int64")):
            self.assertLikeEager(
                lambda x, indices=indices: ops.split(x, indices, axis=1),
                floats(2, 5),
                floats(3, 4),
            )

    def test_integers_are_finite(self):
        self.assertLikeEager(
            lambda x: [ops.isfinite(x), ops.isinf(x), ops.isnan(x)],
            ints(2, 3),
            ints(4, 1),
        )

    @unittest.skipUnless(hasattr(ops, "gcd"), "Not in this release.")
    def test_gcd_and_lcm(self):
        self.assertLikeEager(
            lambda x, y: [ops.gcd(x, y), ops.lcm(x, y)],
            (ints(2, 1), ints(3)),
            (ints(3, 4), ints(1)),
        )
