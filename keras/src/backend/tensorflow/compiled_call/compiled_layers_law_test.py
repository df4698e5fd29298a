"""Each public layer gives under a compiled `call` what it gives directly."""

import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

import keras
from keras import layers
from keras.src.backend.tensorflow.compiled_call import layers_test_util as util

EXCLUDED = {
    "Layer": "It has no `call`.",
    "Wrapper": "It has no `call`.",
    "InputLayer": "It is never called.",
    "FlaxLayer": "It needs JAX.",
    "JaxLayer": "It needs JAX.",
    "TorchModuleWrapper": "It needs the Torch backend.",
}
PUBLIC = sorted(
    name
    for name, cls in vars(layers).items()
    if inspect.isclass(cls)
    and issubclass(cls, layers.Layer)
    and cls.__name__ == name
    and name not in EXCLUDED
)
# These also run under XLA. Its random numbers are not those of eager mode.
COMMON = ["BatchNormalization", "Dense", "Embedding", "Normalization"]

# A value for each required argument, by its name.
REQUIRED = {
    **dict.fromkeys(["filters", "units", "output_dim", "output_size", "n"], 2),
    **dict.fromkeys(["kernel_size", "pool_size", "height", "width"], 2),
    **dict.fromkeys(["head_dim", "key_dim", "num_heads", "max_number"], 2),
    **dict.fromkeys(["num_key_value_heads", "num_query_heads"], 2),
    **dict.fromkeys(["factor", "height_factor", "width_factor"], 0.4),
    **dict.fromkeys(["rate", "scale", "stddev"], 0.4),
    "activation": "relu",
    "axes": 1,
    "dims": (2, 1),
    "equation": "abc,cd->abd",
    "function": tf.square,
    "input_dim": 5,
    "num_bins": 5,
    "output_shape": (None, 2),
    "target_shape": (-1,),
}
ARGUMENTS = {
    "ActivityRegularization": lambda: {"l2": 0.1},
    "AugMix": lambda: {"num_chains": 1, "chain_depth": 1, "all_ops": False},
    "Bidirectional": lambda: {"layer": layers.SimpleRNN(2, dropout=0.4)},
    "CategoryEncoding": lambda: {"num_tokens": 5},
    "ContrastLimitedAdaptiveHistogramEqualization": lambda: {
        "tile_grid_size": (2, 2)
    },
    "Discretization": lambda: {"bin_boundaries": [0.3, 0.6]},
    "Embedding": lambda: {"mask_zero": True},
    "GRU": lambda: {"stateful": True},
    "GroupNormalization": lambda: {"groups": 1},
    "IntegerLookup": lambda: {"vocabulary": [1, 2]},
    "LSTM": lambda: {"dropout": 0.4},
    "MelSpectrogram": lambda: {
        "fft_length": 8,
        "sequence_stride": 4,
        "num_mel_bins": 2,
    },
    "MultiHeadAttention": lambda: {"dropout": 0.4},
    "Normalization": lambda: {"mean": 1.0, "variance": 4.0, "axis": None},
    "Pipeline": lambda: {"layers": [layers.RandomFlip(), layers.Dense(2)]},
    "RNN": lambda: {"cell": layers.SimpleRNNCell(2), "stateful": True},
    "RandAugment": lambda: {"num_ops": 1},
    "RandomColorJitter": lambda: {"brightness_factor": 0.4},
    "RandomPosterization": lambda: {"factor": 4},
    "RandomShear": lambda: {"x_factor": 0.4},
    "STFTSpectrogram": lambda: {"frame_length": 4, "frame_step": 2},
    "SpectralNormalization": lambda: {"layer": layers.Dense(2)},
    "StackedRNNCells": lambda: {"cells": [layers.SimpleRNNCell(2)]},
    "StringLookup": lambda: {"vocabulary": ["a", "b"]},
    "TextVectorization": lambda: {"vocabulary": ["a", "b"]},
    "TimeDistributed": lambda: {"layer": layers.Dense(2)},
}


def floats(*shape):
    values = np.random.RandomState(0).uniform(size=shape)
    return tf.constant(values, "float32")


def inputs_for(name):
    """The positional arguments of a call."""
    cls = getattr(layers, name)
    ids, sequences = tf.constant([[1, 2, 0], [3, 0, 0]]), floats(2, 4, 3)
    if name[-2:] in ("1D", "2D", "3D") or name[-11:-9] in ("1D", "2D", "3D"):
        rank = int(next(filter(str.isdigit, name))) + ("LSTM" in name)
        return (floats(2, *[4] * rank, 3),)
    attends_to_a_list = name in ("Attention", "AdditiveAttention")
    if attends_to_a_list or "merging" in cls.__module__:
        return ([sequences, sequences + 1],)
    if name.endswith("Attention"):
        return sequences, sequences + 1
    if "Cell" in name:
        return floats(2, 3), [floats(2, 2)] * (2 if "LSTM" in name else 1)
    if name in ("StringLookup", "TextVectorization"):
        return (tf.constant(["a", "z"]),)
    if name == "HashedCrossing":
        return ((ids[0], ids[1]),)
    if "Embedding" in name or name.endswith(("Lookup", "Encoding", "Hashing")):
        return (ids,)
    if name in ("MelSpectrogram", "RepeatVector"):
        return (floats(2, 16),)
    if name == "STFTSpectrogram":
        return (floats(2, 16, 1),)
    if "preprocessing" in cls.__module__ or "Image" in str(cls.__mro__):
        return (255 * floats(2, 8, 8, 3),)
    return (sequences,)


class CompiledLayersLawTest(util.TestCase):
    def make(self, name):
        cls = getattr(layers, name)
        if name == "TFSMLayer":
            module, path = tf.Module(), self.get_temp_dir()
            module.serve = tf.function(tf.square, [tf.TensorSpec([2, 4, 3])])
            tf.saved_model.save(module, path)
            return cls(path)
        arguments = ARGUMENTS.get(name, dict)()
        parameters = inspect.signature(cls.__init__).parameters
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key in REQUIRED:
                arguments.setdefault(key, REQUIRED[key])
        layer = cls(**arguments)
        for part in layer._flatten_layers():
            if type(part).__name__ == "Equalization":
                part.bins = 4  # Each bin adds ops to the graph.
        return layer

    def history(self, name, call):
        """All that three calls return, and leave in the layer."""
        keras.utils.set_random_seed(1)
        layer = self.make(name)
        call, history = call(layer), []
        for training in (False, True, False):
            outputs = tf.nest.flatten(call(inputs_for(name), training=training))
            masks = [getattr(y, "_keras_mask", True) for y in outputs]
            values = [*outputs, *masks, *layer.weights, *layer.losses]
            history += [np.array(value) for value in values]
            # A trace that kept the initial values would otherwise pass.
            for weight in layer.trainable_weights:
                weight.assign(weight + 0.125)
        return history

    def check(self, name, **options):
        class Compiled(keras.Model):
            def __init__(self, inner):
                super().__init__()
                self.inner = inner

            @tf.function(**options)
            def call(self, inputs):
                return self.inner(*inputs)

        def direct(layer):
            return lambda inputs, training: layer(*inputs, training=training)

        def compiled(layer):
            return functools.partial(util.in_mode, Compiled(layer))

        expected, got = self.history(name, direct), self.history(name, compiled)
        self.assertEqual(len(got), len(expected))
        for a, b in zip(got, expected):
            self.assertEqual((a.dtype, a.shape), (b.dtype, b.shape))
            self.assertAllClose(a, b, atol=1e-3 if b.max() > 9 else 1e-5)

    @parameterized.named_parameters((name, name) for name in COMMON)
    def test_with_xla(self, name):
        self.check(name, jit_compile=True)

    @parameterized.named_parameters((name, name) for name in PUBLIC)
    @pytest.mark.slow
    def test_layer(self, name):
        if "random.shuffle(self." in inspect.getsource(getattr(layers, name)):
            self.skipTest("It draws in Python, which a trace cannot repeat.")
        self.check(name)


if __name__ == "__main__":
    absltest.main()
