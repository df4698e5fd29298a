from keras.src import layers
from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class ElasticTransformBatchTest(dimensions_test_util.TestCase):
    def test_layer(self):
        layer = layers.RandomElasticTransform((1.0, 1.0), seed=1)
        for shape in [(None, 8, 9, 2), (None, None, None, 2)]:
            self.assertLikeEager(
                layer, floats(3, 8, 9, 2), shapes=[shape], layer=layer
            )

    def test_op(self):
        self.assertLikeEager(
            lambda x: ops.image.elastic_transform(
                x, 2.0, 1.0, "nearest", seed=1, data_format="channels_first"
            ),
            floats(2, 1, 5, 6),
            floats(1, 2, 7, 4),
        )
