from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import trace


class ConvLstmSizesTest(dimensions_test_util.TestCase):
    def test_like_a_layer_of_static_size(self):
        options = {"filters": 2, "kernel_size": 3, "strides": 2}
        model = models.Sequential(
            [layers.Input((None, None, 3)), layers.ConvLSTM1D(**options)]
        )
        traced = trace(model, (None, None, None, 3))
        for x in (floats(2, 3, 7, 3), floats(1, 2, 10, 3)):
            static = layers.ConvLSTM1D(**options)
            static.build(x.shape)
            static.set_weights(model.get_weights())
            self.assertAllClose(traced(x), static(x))

    def test_stateful_says_what_it_needs(self):
        layer = layers.ConvLSTM1D(2, 3, stateful=True)
        with self.assertRaisesRegex(ValueError, "static spatial dimensions"):
            layer.build((2, 4, None, 3))
