from keras.src import layers
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import ints


class OneHotLastAxisTest(dimensions_test_util.TestCase):
    def test_like_eager(self):
        self.assertLikeEager(
            layers.CategoryEncoding(9, "one_hot"), ints(2, 3), ints(1, 4)
        )

    def test_size_one_has_to_be_static(self):
        layer = layers.CategoryEncoding(9, "one_hot")
        self.assertFailsAtRunTime("must be known", layer, ints(2, 1))
        self.assertFailsUnderXla("must be known", layer, ints(2, 1))
