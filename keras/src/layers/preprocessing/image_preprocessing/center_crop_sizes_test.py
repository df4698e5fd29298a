import numpy as np
import pytest

from keras.src import layers
from keras.src import models
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints
from keras.src.backend.common.dimensions_test_util import trace
from keras.src.backend.common.dimensions_test_util import with_boxes
from keras.src.utils.module_utils import tensorflow as tf


class CenterCropSizesTest(dimensions_test_util.TestCase):
    def test_large_and_small_images(self):
        layer = layers.CenterCrop(4, 5, bounding_box_format="xyxy")
        self.assertLikeEager(
            with_boxes(layer),
            *[floats(2, *size, 3) for size in [(8, 9), (3, 9), (9, 4), (4, 5)]],
        )

    def test_under_xla(self):
        self.assertLikeEager(
            layers.CenterCrop(4, 5, data_format="channels_first"),
            floats(3, 8, 9),
            floats(3, 3, 9),
            jit_compile=True,
        )

    def test_gradient_under_xla(self):
        layer = layers.CenterCrop(4, 5)

        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(x) ** 2
            return tape.gradient(y, x)

        self.assertLikeEager(gradient, floats(2, 8, 9, 3), jit_compile=True)

    def test_any_size(self):
        layer = layers.CenterCrop(4, 6)
        sizes = [(h, w) for h in (1, 3, 4, 5, 9) for w in (1, 5, 6, 7, 20)]
        self.assertLikeEager(layer, *[floats(*size, 2) for size in sizes])

    def test_a_crop_keeps_every_bit(self):
        x = floats(1, 6, 7, 1).astype("float64") / 3
        x[0, 2, 2:5, 0] = np.inf, np.nan, -0.0
        y = trace(layers.CenterCrop(4, 5, dtype="float64"), x)(x)
        self.assertEqual(y.numpy().tobytes(), x[:, 1:5, 1:6].tobytes())

    def test_segmentation_masks(self):
        layer = layers.CenterCrop(4, 5)

        def masks(x, y):
            outputs = layer({"images": x, "segmentation_masks": y})
            # Eagerly, only resized masks become floats.
            return tf.cast(outputs["segmentation_masks"], "int32")

        self.assertLikeEager(
            masks, *[(floats(2, n, 9, 3), ints(2, n, 9, 1)) for n in (8, 3)]
        )

    def test_forward_mode(self):
        def tangent(x):
            with tf.autodiff.ForwardAccumulator(x, 2 * x) as accumulator:
                y = layers.CenterCrop(4, 5)(x)
            return accumulator.jvp(y)

        traced = trace(tangent, (None, None, None, 3))
        for x in (floats(2, 8, 9, 3), floats(2, 3, 9, 3)):
            expected = 2 * layers.CenterCrop(4, 5)(x)
            self.assertAllClose(traced(x), expected, atol=1e-5)

    def test_vectorized_map_without_a_fallback(self):
        layer = layers.CenterCrop(4, 5)
        traced = trace(
            lambda x: tf.vectorized_map(layer, x, fallback_to_while_loop=False),
            (None, None, None, 3),
        )
        for x in (floats(2, 8, 9, 3), floats(2, 3, 9, 3)):
            self.assertAllClose(traced(x), layer(x), atol=1e-5)

    @pytest.mark.slow
    def test_gradient_under_xla_after_export(self):
        layer, path = layers.CenterCrop(4, 5), self.get_temp_dir()
        model = models.Sequential([layers.Input((None, None, 3)), layer])
        model(floats(1, 8, 9, 3))
        model.export(path, verbose=False)
        loaded = tf.saved_model.load(path)

        def gradient(f, x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = f(x) ** 2
            return tape.gradient(y, x)

        compiled = tf.function(gradient, jit_compile=True)
        for x in map(tf.constant, (floats(2, 8, 9, 3), floats(2, 3, 9, 3))):
            expected = gradient(layer, x)
            self.assertAllClose(compiled(loaded.serve, x), expected, atol=1e-5)

    @pytest.mark.slow
    def test_tflite_with_builtin_ops(self):
        layer = layers.CenterCrop(4, 5)
        function = trace(layer, (None, None, None, 3)).get_concrete_function()
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [function], tf.Module()
        )
        interpreter = tf.lite.Interpreter(model_content=converter.convert())
        (source,), (result,) = (
            interpreter.get_input_details(),
            interpreter.get_output_details(),
        )
        for x in (floats(2, 8, 9, 3), floats(1, 3, 9, 3), floats(1, 4, 5, 3)):
            interpreter.resize_tensor_input(source["index"], x.shape)
            interpreter.allocate_tensors()
            interpreter.set_tensor(source["index"], x)
            interpreter.invoke()
            actual = interpreter.get_tensor(result["index"])
            self.assertAllClose(actual, layer(x), atol=1e-5)

    def test_xla_compiles_no_resampling_for_a_crop(self):
        # Its gradient, a scatter, would take seconds to compile.
        def gradient(x):
            return tf.gradients(layers.CenterCrop(4, 5)(x) ** 2, x)

        traced = trace(gradient, (None, None, None, 3), jit_compile=True)
        x = tf.constant(floats(2, 8, 9, 3))
        program = traced.experimental_get_compiler_ir(x)("optimized_hlo")
        self.assertNotRegex(program, r" (gather|scatter|while)\(")

    def test_output_shape_is_static(self):
        traced = trace(layers.CenterCrop(4, 5), (None, None, 3))
        self.assertEqual(
            traced.get_concrete_function().output_shapes, (4, 5, 3)
        )
