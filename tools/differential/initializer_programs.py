"""Programs through the lines of the initializer patches."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.keras.initializers import initializers_v2
from tensorflow.python.ops import init_ops, init_ops_v2, variable_scope


def _modules():
    return [init_ops, init_ops_v2, initializers_v2, keras.initializers, tf_keras.initializers]


def _plain(m):
    random = [m.RandomNormal(seed=1), m.RandomUniform(seed=1), m.TruncatedNormal(seed=1)]
    return [m.Zeros(), m.Ones(), *random]


def _shaped(m):
    pairs = [
        ("fan_in", "truncated_normal"),
        ("fan_out", "untruncated_normal"),
        ("fan_avg", "uniform"),
    ]
    scaling = [m.VarianceScaling(2.0, *pair, seed=1) for pair in pairs]
    return [m.Constant(2.5), m.Identity(2.0), m.Orthogonal(1.5, seed=1), *scaling]


def _traced(fn):
    """`fn([3, 5])`, with a vector that is unknown while tracing."""
    spec = [tf.TensorSpec([None, None])]
    return tf.function(lambda x: fn(tf.shape(x)), input_signature=spec, autograph=False)(
        tf.zeros([3, 5])
    )


def _lists(values):
    return [np.asarray(v).astype("float64").tolist() for v in tf.nest.flatten(values)]


def _nodes(build):
    with tf.Graph().as_default() as graph:
        build()
    return [str(node) for node in graph.as_graph_def().node]


def static_shapes_in_each_dtype():
    tf.random.set_seed(1)
    return _lists(
        [
            f(shape, dtype)
            for m in _modules()
            for f in _plain(m) + _shaped(m)
            for shape in [(3, 5), [5, 3]]
            for dtype in ["float16", "float32", "float64"]
        ]
    )


def static_graphs_node_for_node():
    def build():
        for m in _modules():
            for f in _plain(m) + _shaped(m):
                for shape in [(3, 5), [np.int64(5), np.int64(3)]]:
                    f(shape, "float32")
            m.Orthogonal(seed=1)((2, 2, 3, 4), "float16")
        init_ops.UniformUnitScaling(seed=1)((3, 2, 4))
        init_ops.ConvolutionDeltaOrthogonal(seed=1)((3, 2, 4))
        for rank in (1, 2, 3):
            getattr(init_ops, f"ConvolutionOrthogonal{rank}D")(seed=1)((3,) * rank + (2, 3))
        tf.cast(tf.constant(1), tf.float32)

    return _nodes(build)


def eager_tensors_and_variables_as_dimensions():
    tf.random.set_seed(1)
    sizes = [
        make(3, dtype=dtype)
        for make in (tf.constant, tf.Variable)
        for dtype in (tf.int32, tf.int64)
    ]
    return _lists(
        [
            f((n, 5))
            for m in _modules()
            for f in [*_plain(m), m.GlorotUniform(seed=1)]
            for n in sizes
        ]
    )


def shape_objects():
    tf.random.set_seed(1)
    shapes = [tf.TensorShape([3, 5]), np.array([3, 5]), tf.constant([3, 5])]
    return _lists(
        [
            f(s)
            for m in _modules()
            for f in [m.GlorotNormal(seed=1), m.Orthogonal(seed=1), m.Constant(2.0)]
            for s in shapes
        ]
    )


def variables_as_dimensions_in_a_function():
    sizes = [tf.Variable(3, dtype=tf.int64), tf.Variable(3)]
    return _lists(
        _traced(lambda _: [f((n, 2)) for m in _modules() for f in _plain(m) for n in sizes])
    )


def run_time_shapes_that_stock_takes():
    def draw(dims):
        shapes = [dims, (dims[0], 5), (3, tf.cast(dims[1], tf.int64))]
        plain = [f(s) for m in _modules() for f in _plain(m) for s in shapes]
        return [
            plain,
            [m.Identity()((dims[0], n)) for m in _modules() for n in (5, None)],
            init_ops.UniformUnitScaling(seed=1)((3, dims[1])),
            init_ops.ConvolutionDeltaOrthogonal(seed=1)((dims[0], 2, 4)),
            keras.initializers.HeNormal(1, input_axes=[1], output_axes=[2])((dims[0], 3, 4)),
            keras.initializers.STFT()((8, dims[0], 5)),
        ]

    return _lists(_traced(draw))


def graph_seed_after_run_time_shapes():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.set_random_seed(1)
        n = tf.compat.v1.placeholder(tf.int32, [])
        info = variable_scope._PartitionInfo((6, 3), (1, 0))
        values = [
            tf.zeros([tf.cast(n, tf.int64), n]),
            init_ops.UniformUnitScaling()((3, n)),
            init_ops.Identity()((n, 3)),
            init_ops.GlorotUniform()((n, 3), partition_info=info),
            init_ops.RandomNormal()((n, 2)),
        ]
        return _lists(session.run(values, {n: 2}))


def partitions():
    corner = {"partition_shape": (2, 3), "partition_offset": (2, 0)}
    modules = [init_ops_v2, initializers_v2, _modules()[-1]]
    return _lists(
        [f((8, 3), **corner) for m in modules for f in [*_plain(m), m.GlorotNormal(seed=1)]]
    )


def convolution_kernels():
    tf.random.set_seed(1)
    kernels = [init_ops.ConvolutionDeltaOrthogonal(seed=1)((3, 3, 2, 4))]
    for rank in (1, 2, 3):
        for dtype in (tf.float16, tf.float32):
            f = getattr(init_ops, f"ConvolutionOrthogonal{rank}D")(seed=1, dtype=dtype)
            kernels += [f((3,) * rank + (2, 3)) for _ in range(2)]
    return _lists(kernels)


def scale_that_is_not_a_float():
    tf.random.set_seed(1)
    scales = [2, np.float32(2.1), tf.constant(2.1)]
    return _lists([m.VarianceScaling(s, seed=1)((3, 5)) for m in _modules() for s in scales])


def keras_layers_and_stft():
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4, 3)), keras.layers.Conv1D(2, 2), keras.layers.LSTM(3)])
    others = [
        keras.initializers.STFT()((8, 1, 5)),
        keras.initializers.Orthogonal(seed=1)((3, 2), "double"),
    ]
    return _lists([model.get_weights(), others])


def packing_lists_of_tensors():
    def pack(dims):
        wide = tf.cast(dims, tf.int64)
        return [
            tf.convert_to_tensor([dims[0], 2], tf.int32),
            tf.convert_to_tensor([wide[0], dims[1]], tf.int32),
            tf.stack([wide[0], 2]),
            tf.ones([wide[0], dims[1]]),
            tf.random.stateless_normal([dims[0], np.int64(2)], [1, 2]),
        ]

    return [(v.dtype.name, v.numpy().tolist()) for v in _traced(pack)]
