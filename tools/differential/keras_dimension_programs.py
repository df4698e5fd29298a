"""Programs through the lines of Keras's patches for unknown dimensions."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def _x(*shape):
    return tf.constant(np.random.RandomState(sum(shape)).rand(*shape), "float32")


def _any_batch(fn, x):
    return tf.function(fn, [tf.TensorSpec([None, *x.shape[1:]])], autograph=False)(x)


def _boxes(images):
    boxes = {"boxes": 3 * _x(2, 1, 4) + [0.0, 0.0, 3.0, 3.0], "labels": _x(2, 1)}
    return {"images": images, "bounding_boxes": boxes}


def shape_checks_on_any_batch():
    def checked(x):
        spectrum = ops.stft(x, 4, 2, 4)
        return [
            *(ops.glu(x), ops.psnr(x, x * x, 1.0), ops.fft((x, x)), ops.cdist(x, x)),
            *(ops.istft(spectrum, 4, 2, 4), ops.view_as_complex(x[:, :2]), ops.view(x, "uint8")),
            *(ops.average(x, 1, _x(6)), ops.average(x, 1, x)),
        ]

    return _any_batch(checked, _x(3, 6))


def numpy_ops_on_static_shapes():
    x, n = _x(4, 6), tf.constant([4, 6, 9])
    return [
        *(ops.array_split(x, 4, 1), ops.split(x, [1, 3], 1), ops.gcd(n, 6), ops.inner(x, x)),
        *(ops.isfinite(n), ops.isinf(n), ops.isnan(n), ops.isin(n, [6]), ops.bartlett(5)),
        *(ops.digitize(x, [0.3, 0.6]), ops.searchsorted(n, n), ops.lstsq(x, _x(4))),
        *(ops.tri(3, 4, -1), ops.linspace(0.0, 1.0, 4), ops.roll(x, 1, 1)),
        ops.nanquantile(x, 0.5, axis=1),
    ]


def scans():
    x = _x(5, 2)
    return ops.associative_scan(ops.add, x), ops.scan(lambda c, y: (c + y, c), x[0], x)


def nn_ops_on_static_shapes():
    x, labels = _x(2, 4, 5, 4), tf.constant([[1], [3]])
    return [
        ops.batch_normalization(x, _x(5), _x(5), 2),
        ops.layer_normalization(x, _x(5), axis=2),
        tf.sparse.to_dense(ops.one_hot(labels, 4, sparse=True)),
        ops.fold(ops.unfold(x, 2), (5, 4), 2),
        ops.conv_transpose(x, _x(2, 2, 1, 4), 3),
        ops.depthwise_conv(x, _x(2, 2, 4, 1), 2, "same", dilation_rate=2),
        ops.dot_product_attention(_x(2, 3, 4, 4), x[:, :, :2], x[:, :, :2]),
        ops.sparse_categorical_crossentropy(labels, _x(2, 4)),
        ops.adaptive_average_pool(x, 2),
        ops.adaptive_max_pool(x, 2),
    ]


def image_ops_on_static_shapes():
    x, corners = _x(2, 4, 6, 3), tf.constant([[0.0, 0], [3, 0], [0, 3], [3, 3]])
    first = {"data_format": "channels_first"}
    return [
        ops.image.map_coordinates(x[0, :, :, 0], 9 * _x(2, 5), 1, "mirror"),
        ops.image.elastic_transform(x, 1.0, 1.0, seed=1, **first),
        ops.image.rgb_to_grayscale(x),
        ops.image.perspective_transform(x, corners, corners + _x(4, 2)),
        ops.image.crop_images(x, 1, 1, 1, 1),
        ops.image.pad_images(x, 1, 1, 1, 1),
        ops.image.extract_patches(x, 2, **first),
        ops.image.extract_patches(x, 2),
        ops.image.extract_patches_3d(x, 2),
        ops.image.extract_patches_3d(x, 2, **first),
    ]


def ops_that_keras_3_16_added():
    if not hasattr(layers, "Mosaic"):
        return []
    return [
        ops.conv(_x(2, 5, 3), _x(2, 3, 1), 2, "same", dilation_rate=2),
        ops.image.reconstruct_patches(_x(2, 3, 4), (2, 2)),
        layers.Mosaic(seed=1, bounding_box_format="xyxy")(_boxes(_x(2, 8, 9, 3))),
    ]


def image_layers_on_static_shapes():
    x, boxed = 255 * _x(2, 8, 9, 3), {"bounding_box_format": "xyxy"}
    plain = [
        layers.CutMix(seed=1),
        layers.RandomErasing(seed=1),
        layers.RandomPerspective(seed=1),
        layers.RandomElasticTransform(seed=1),
        layers.Equalization(bins=4),
        layers.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(2, 3)),
    ]
    with_boxes = [layers.MixUp(seed=1, **boxed), layers.RandomZoom(0.2, seed=1, **boxed)]
    for size in [(4, 5), (11, 5)]:
        with_boxes += [layers.RandomCrop(*size, seed=1, **boxed), layers.CenterCrop(*size, **boxed)]
    return [layer(x) for layer in plain], [layer(_boxes(x)) for layer in with_boxes]


def recurrent_layers_on_any_batch():
    model = keras.Sequential(
        [
            keras.Input((3, 4, 2)),
            layers.ConvLSTM1D(2, 2, return_sequences=True),
            layers.TimeDistributed(layers.Flatten()),
            layers.GRU(2, dropout=0.5, recurrent_dropout=0.5, seed=1),
        ]
    )
    return _any_batch(lambda x: model(x, training=True), _x(2, 3, 4, 2))


def center_crop_on_any_size():
    spec = tf.TensorSpec([None, None, None, 3])
    return tf.function(layers.CenterCrop(4, 5), [spec], autograph=False)(_x(2, 8, 9, 3))


def one_hot_layer():
    return layers.CategoryEncoding(4, "one_hot")(tf.constant([[1], [3]]))
