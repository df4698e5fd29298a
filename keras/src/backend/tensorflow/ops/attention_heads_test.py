from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class AttentionHeadsTest(dimensions_test_util.TestCase):
    def test_groups(self):
        self.assertLikeEager(
            lambda q, kv: ops.dot_product_attention(q, kv, kv),
            *[(floats(2, 3, 4, 5), floats(2, 6, heads, 5)) for heads in (2, 4)],
        )
