from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats


class ConvKernelSizesTest(dimensions_test_util.TestCase):
    def test_conv_transpose(self):
        self.assertLikeEager(
            lambda x, kernel: [
                ops.conv_transpose(x, kernel, 3, padding)
                for padding in ("valid", "same")
            ],
            (floats(2, 5, 3), floats(2, 4, 3)),
            (floats(1, 6, 2), floats(4, 3, 2)),
        )

    def test_strides_with_dilation(self):
        def conv(x, kernel):
            return [
                op(x, kernel, 2, "same", dilation_rate=2)
                for op in (ops.conv, ops.depthwise_conv)
            ]

        arrays = floats(2, 9, 3), floats(3, 3, 2)
        try:
            conv(*arrays)
        except ValueError:
            self.skipTest("This release cannot do it eagerly.")
        self.assertLikeEager(conv, arrays, (floats(1, 8, 2), floats(2, 2, 1)))
