"""Tests the warning of two real workers that make different batches."""

import functools
import os
import tempfile
import time
import warnings

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from absl.testing import parameterized

from keras.src import models
from keras.src import version
from keras.src.backend.tensorflow import distribute_test_util as util
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset


def setUpModule():
    util.split_cpu()


X, Y = util.arrays(12)
POLICIES = tf.data.experimental.AutoShardPolicy


def rows(x=X, y=Y):
    return tf.data.Dataset.from_tensor_slices((x, y))


def noisy(value):
    return value + tf.random.normal(tf.shape(value))


def noisy_inputs(x, y):
    return noisy(x), y


def shuffled(place):
    return rows().shuffle(12, seed=place)


def with_policy(data, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return data.with_options(options)


def from_files(folder, seed):
    paths = [os.path.join(folder, name) for name in "ab"]
    for path, values in zip(paths, (range(8), range(8, 12))):
        np.savetxt(path, values)
    lines = tf.data.TextLineDataset(paths).map(tf.strings.to_number)
    return lines.map(lambda value: (value, value)).shuffle(4, seed).batch(4)


def peeked(place):
    data = rows().shuffle(12, seed=1).map(noisy_inputs).batch(6)
    if place:
        next(iter(data))
    return data


def generator(order):
    return ((X[part], Y[part]) for part in np.split(order, 3))


def labels(place):
    words = tf.ragged.constant([[str(i)] * (i % 3) for i in range(12)])
    return rows(y={"words": words}).shuffle(12, seed=place).batch(12)


def python_noise(x, y):
    return x, tf.numpy_function(np.random.permutation, [y], y.dtype)


class Loaded(PyDataset):
    """Two batches, which are made in Python."""

    def __init__(self, x, y, change=np.array):
        super().__init__()
        self.x, self.y, self.change = x, y, change

    def __len__(self):
        return 2

    def __getitem__(self, index):
        part = slice(6 * index, 6 * index + 6)
        return self.x[part], self.change(self.y[part])


def flipped_masks(place):
    masks = np.tile(np.eye(2, dtype="int32"), (12, 1, 1))
    return Loaded(X + place, masks, lambda y: y[:, ::-1] if place else y)


def mixed_labels(place):
    """Only one worker happens to mix these batches."""
    mixed = Loaded(
        X + place, np.eye(12), lambda y: y + 0.3 * place * (y[::-1] - y)
    )
    return tf.data.Dataset.from_generator(
        lambda: (mixed[index] for index in range(2)),
        output_signature=(
            tf.TensorSpec((None, 4)),
            tf.TensorSpec((None, 12)),
        ),
    )


def turned(data, place):
    """The targets are drawn. Each comes up as often on both workers."""

    def turn(x, _):
        turns = tf.range(tf.shape(x)[0]) % 4
        turns = tf.random.shuffle(turns, seed=place)
        return tf.gather(
            x, (tf.range(4) + turns[:, None]) % 4, batch_dims=1
        ), turns

    return data.batch(6).map(turn)


def called(place):
    """Draws the targets in a branch of a function that the map calls."""

    @tf.function
    def draw(y):
        def drawn():
            return tf.random.stateless_normal(tf.shape(y), [place, 0])

        return tf.cond(tf.size(y) > 0, drawn, lambda: y)

    return rows(X + place).batch(12).map(lambda x, y: (x, draw(y)))


def coins(place, inputs):
    """Python tosses as many heads on both workers, for other rows."""
    heads = (np.arange(12) + place) % 2 - 0.5
    batch = inputs(heads), heads
    return tf.data.Dataset.from_generator(
        lambda: [batch],
        output_signature=tf.nest.map_structure(tf.type_spec_from_value, batch),
    )


def sampled(place):
    """Draws classes as for negative sampling."""

    def sample(x, _):
        classes = tf.random.uniform_candidate_sampler(
            [[0]], 1, 12, False, 100, seed=place
        )[0]
        return (x, classes), classes % 2

    return rows().batch(12).map(sample)


def read_elsewhere(place):
    """The targets come from an iterator, which the pipeline does not show."""
    other = iter(shuffled(place).batch(12).repeat())
    return rows().batch(12).map(lambda x, _: (noisy(x), next(other)[1]))


def looked_up(place):
    words = list("abcdefghijkl")
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(words, list(range(12))), -1
    )
    data = rows(y=words).shuffle(12, seed=place).map(noisy_inputs)
    return data.map(lambda x, y: (x, table[y])).batch(6)


def seeds_beside(place):
    def augment(row, seed):
        return row[0] + tf.random.stateless_normal([4], seed), row[1]

    seeds = tf.data.Dataset.random(1).batch(2)
    return tf.data.Dataset.zip((shuffled(place), seeds)).map(augment).batch(6)


def held(place):
    parts = tf.data.Dataset.from_tensor_slices([turned(rows(), place)])
    return parts.flat_map(lambda part: part)


def captured(place):
    inner = turned(rows(), place)
    return tf.data.Dataset.range(1).flat_map(lambda _: inner).map(noisy_inputs)


def mixed_as_traced(place):
    """Python draws the share once, as the map is traced."""
    data, share = rows().map(noisy_inputs).batch(6), 0.2 + 0.1 * place
    return data.map(lambda *xy: tuple(v + share * v[::-1] for v in xy))


def python_inputs(x, y):
    return tf.numpy_function(np.random.permutation, [x], x.dtype), y


def zipped(place):
    images, targets = map(tf.data.Dataset.from_tensor_slices, (X, Y))
    pairs = tf.data.Dataset.zip(((images, images.map(noisy)), targets))
    return pairs.shuffle(12, seed=place).batch(4)


def thinned(place):
    """A draw picks half of the rows. The workers happen to pick other ones."""

    def picked(x, _):
        return (x[0] < 24) == (tf.random.uniform((), place, place + 1) < 1)

    data = rows(np.arange(48.0).reshape(12, 4), [0, 1] * 3 + [1, 0] * 3)
    return data.filter(picked).batch(6)


def in_the_old_way(data, function):
    legacy = tf.compat.v1.data.Dataset.range(1).flat_map(lambda _: data)
    return legacy.map_with_legacy_function(function)


class Masked(tf.experimental.BatchableExtensionType):
    values: tf.Tensor
    shape = property(lambda self: self.values.shape)
    dtype = property(lambda self: self.values.dtype)

    class Spec:
        shape = property(lambda self: self.values.shape)
        dtype = property(lambda self: self.values.dtype)


class MapDataset(tf.data.Dataset):
    """A user's own stage, with the name of one of TensorFlow's."""

    def __init__(self, source):
        self.source = source
        super().__init__(source._variant_tensor)

    element_spec = property(lambda self: self.source.element_spec)

    def _inputs(self):
        return [self.source]


def mixed_with_a_partner():
    pairs = tf.data.Dataset.zip((rows(), rows().shuffle(12, seed=1)))
    return pairs.map(lambda a, b: (a[0] + b[0], a[1] + b[1])).batch(12)


def smoothed(place):
    """A callback moves such a variable while the pipeline runs ahead."""
    amount = tf.Variable(0.1 * place)
    return rows().batch(12).map(lambda x, y: (x, y + amount))


def started_early():
    options = tf.data.Options()
    options.experimental_warm_start = True
    data = rows().shuffle(12, seed=1).batch(4).with_options(options)
    return data.prefetch(1)


def inputs(place, strategy, folder):
    """For each case, a function that gives its data, or all its arguments."""
    own = rows().shard(2, place)
    return {
        "other_seeds": lambda: shuffled(place).batch(4),
        "files_by_rows": lambda: with_policy(
            from_files(folder, place), POLICIES.DATA
        ),
        "augmented_shards": lambda: turned(own, place),
        "python_inputs": lambda: shuffled(place).map(python_inputs).batch(4),
        "filtered": lambda: (
            shuffled(place)
            .map(noisy_inputs, 2)
            .filter(lambda _, y: y[0] > 0)
            .ignore_errors()
            .batch(4)
        ),
        "compiled_augmentation": lambda: (
            shuffled(place).map(tf.function(noisy_inputs)).batch(4)
        ),
        "checked_and_rebatched": lambda: (
            shuffled(place)
            .map(lambda x, y: (noisy(x), tf.debugging.check_numerics(y, "y")))
            .batch(4)
            .rebatch(6)
        ),
        "seeds_beside": lambda: seeds_beside(place),
        "looked_up": lambda: looked_up(place),
        "zipped": lambda: zipped(place),
        "validation": lambda: {
            "x": rows().batch(12),
            "validation_data": own.batch(6),
        },
        "peeked": lambda: peeked(place),
        "sliced": lambda: {"x": X[place::2], "y": Y[place::2], "batch_size": 6},
        "sharded": lambda: own.batch(6),
        "generator": lambda: generator(np.roll(np.arange(12), place)),
        "labels": lambda: labels(place),
        "loaded_classes": lambda: Loaded(X + place, np.arange(24)[place::2]),
        "loaded_one_hot": lambda: Loaded(X + place, np.eye(24)[place::2]),
        "batch_size": lambda: {"x": X, "batch_size": 4 + place},
        "fewer_rows": lambda: {"x": X[place:], "batch_size": 6},
        "fewer_batches": lambda: (
            rows().batch(4).take(3 - place).filter(lambda x, y: True)
        ),
        "long_epoch": lambda: {
            "x": own.batch(2).repeat(),
            "steps_per_epoch": 10**6,
        },
        # These are right.
        "augmented_inputs": lambda: peeked(0),
        "augmented_arrays": lambda: {"x": X + place, "y": Y, "batch_size": 5},
        "augmented_targets": lambda: (
            rows().map(tf.function(lambda x, y: (x, noisy(y)))).batch(12)
        ),
        "augmented_in_python": lambda: rows().batch(12).map(python_noise),
        "flipped_masks": lambda: flipped_masks(place),
        "flipped_angles": lambda: Loaded(X + place, Y[:, 0] * (-1) ** place),
        "random_classes": lambda: Loaded(X, np.arange(24)[place::2]),
        "turned": lambda: turned(rows(), place),
        "swapped": lambda: (
            turned(rows(), place)
            .map(lambda x, turns: (turns, x))
            .map(lambda turns, x: (x, turns))
        ),
        "called": lambda: called(place),
        "coins": lambda: coins(place, lambda heads: X * heads[:, None]),
        "coins_as_inputs": lambda: coins(place, lambda heads: (X, heads)),
        "coins_and_ragged_inputs": lambda: coins(
            place, lambda heads: (tf.ragged.constant(X), heads)
        ),
        "coins_and_a_graph": lambda: coins(place, lambda h: (X, h, np.eye(5))),
        "sampled": lambda: sampled(place),
        "read_elsewhere": lambda: read_elsewhere(place),
        "one_shard_on_all": lambda: turned(rows().shard(2, 0), place),
        "made_in_a_function": tf.function(
            lambda: rows().batch(6).map(lambda x, y: (x + place, y + place))
        ),
        "swapped_in_a_call": lambda: (
            turned(rows(), place)
            .map(lambda x, turns: (turns, x))
            .map(tf.function(lambda turns, x: (x, turns)))
        ),
        "legacy_function": lambda: in_the_old_way(
            turned(rows(), place), lambda x, y: (x, y)
        ).prefetch(1),
        "own_stage": lambda: MapDataset(turned(rows(), place)),
        "extension_type": lambda: (
            rows().batch(6).map(lambda x, y: (Masked(x), y))
        ),
        "held": lambda: held(place),
        "captured": lambda: captured(place),
        "mixed_as_traced": lambda: mixed_as_traced(place),
        "thinned": lambda: thinned(place),
        "mixed_labels": lambda: mixed_labels(place),
        "mixed_with_a_partner": mixed_with_a_partner,
        "smoothed": lambda: smoothed(place),
        "started_early": started_early,
        "rounding": lambda: rows(y=Y * (1 + 1e-6 * place)).batch(12),
        "nan": lambda: rows(y=Y * np.nan).batch(12),
        "files": lambda: from_files(folder, place),
        "not_sharded": lambda: with_policy(
            own.shuffle(6).batch(6), POLICIES.OFF
        ),
        "from_function": lambda: strategy.distribute_datasets_from_function(
            lambda _: own.shuffle(6).batch(6)
        ),
        "part_of_a_pass": lambda: {
            "x": rows().shuffle(12, seed=1).batch(2).repeat().prefetch(place),
            "steps_per_epoch": 4,
            "steps_per_execution": 2,
        },
    }


def warned(name, strategy):
    tf.random.set_seed(None)
    with tempfile.TemporaryDirectory() as folder:
        kwargs = inputs(util.place(strategy), strategy, folder)[name]()
        if not isinstance(kwargs, dict):
            kwargs = {"x": kwargs}
        late = name == "started_early" and util.place(strategy)
        with strategy.scope():
            model = Reader(kwargs.pop("steps_per_execution", 1), 0.3 * late)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            epochs = 2 if name in TWICE else 1
            model.fit(**kwargs, epochs=epochs, shuffle=False, verbose=0)
    return [str(w.message) for w in caught if "workers" in str(w.message)]


class Reader(models.Model):
    """Only takes the batches, and leaves a long epoch early."""

    def __init__(self, together, pause):
        super().__init__()
        self.compile(None, steps_per_execution=together)
        self.train_function = self.test_function = self.read
        self.steps, self.pause = 0, pause

    def _maybe_symbolic_build(self, iterator):
        pass

    def read(self, iterator):
        for _ in range(self.steps_per_execution):
            next(iterator)
        time.sleep(self.pause)
        self.steps += 1
        self.stop_training = self.steps >= 10
        return {}


TARGETS = "other rows on worker 1 than on worker 0"
WRONG = {
    "other_seeds": TARGETS,
    "files_by_rows": TARGETS,
    "augmented_shards": TARGETS,
    "filtered": TARGETS,
    "compiled_augmentation": TARGETS,
    "checked_and_rebatched": TARGETS,
    "seeds_beside": TARGETS,
    "python_inputs": TARGETS,
    "looked_up": TARGETS,
    "zipped": TARGETS,
    "validation": TARGETS,
    "peeked": TARGETS,
    "loaded_classes": TARGETS,
    "loaded_one_hot": TARGETS,
    "sliced": TARGETS,
    "sharded": TARGETS,
    "generator": TARGETS,
    "labels": TARGETS,
    "long_epoch": TARGETS,
    "batch_size": "Batch 0 has 4 rows on worker 0; 5 rows on worker 1",
    "fewer_rows": "Batch 1 has 6 rows on worker 0; 5 rows on worker 1",
    "fewer_batches": "batches so far is 3 on worker 0; 2 on worker 1",
}
RIGHT = (
    *("augmented_inputs", "augmented_arrays", "augmented_targets"),
    *("augmented_in_python", "rounding", "nan", "files", "not_sharded"),
    *("from_function", "part_of_a_pass", "flipped_masks", "flipped_angles"),
    *("mixed_labels", "mixed_with_a_partner", "smoothed", "started_early"),
    *("random_classes", "turned", "swapped", "called", "thinned", "coins"),
    *("coins_as_inputs", "coins_and_ragged_inputs", "coins_and_a_graph"),
    *("sampled", "read_elsewhere", "held", "captured", "mixed_as_traced"),
    *("one_shard_on_all", "made_in_a_function", "swapped_in_a_call"),
    *("legacy_function", "own_stage", "extension_type"),
)
TWICE = ("other_seeds", "augmented_inputs", "part_of_a_pass", "started_early")


class BatchesTest(parameterized.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = util.Workers(
            {name: functools.partial(warned, name) for name in (*WRONG, *RIGHT)}
        )

    @parameterized.parameters(*WRONG)
    def test_all_workers_warn_once(self, name):
        for messages in self.workers.results(name):
            self.assertLen(messages, 1)
            self.assertRegex(messages[0], f"{WRONG[name]}.*same data")

    @parameterized.parameters(*RIGHT)
    def test_none_warns(self, name):
        if name == "from_function" and version.__version__.startswith("3.8."):
            self.skipTest("Keras takes such datasets from 3.9 on")
        self.assertEqual(self.workers.results(name), [[], []])


if __name__ == "__main__":
    absltest.main()
