import numpy as np

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace


class ArraySplitSizesTest(dimensions_test_util.TestCase):
    def test_pieces(self):
        for jit_compile in (False, True):
            self.assertLikeEager(
                lambda x: ops.array_split(x, 4, axis=1),
                floats(2, 10),
                floats(3, 8),
                floats(2, 3),
                jit_compile=jit_compile,
            )

    def test_sizes_are_those_of_numpy(self):
        split = trace(lambda x: ops.array_split(x, 4), (None,))
        for size in range(10):
            self.assertEqual(
                [len(piece) for piece in split(floats(size))],
                [len(piece) for piece in np.array_split(floats(size), 4)],
            )
