"""Tests `ref()` on a Keras variable."""

import unittest

import tensorflow as tf
from absl.testing import absltest

from keras.src import backend
from keras.src import testing
from keras.src.backend.common.stateless_scope import StatelessScope


@unittest.skipUnless(backend.backend() == "tensorflow", "It is TensorFlow's.")
class VariableRefTest(testing.TestCase):
    def test_is_a_key_by_identity(self):
        a, b = backend.Variable(1.0), backend.Variable(1.0)
        table = {a.ref(): "a", b.ref(): "b", tf.Variable(1.0).ref(): "c"}
        a.assign(2.0)
        self.assertEqual([table[a.ref()], table[b.ref()]], ["a", "b"])
        self.assertIs(a.ref().deref(), a)

    def test_finds_what_a_tape_has_watched(self):
        a, b = backend.Variable(1.0), backend.Variable(1.0)
        with tf.GradientTape() as tape:
            a * 2.0
        watched = {v.ref() for v in tape.watched_variables()}
        self.assertIn(a.ref(), watched)
        self.assertNotIn(b.ref(), watched)

    def test_is_the_same_in_any_scope(self):
        with StatelessScope():
            v = backend.Variable("ones", shape=(2,))
            before_it_has_a_value = v.ref()
        with backend.common.AutocastScope("float16"):
            self.assertEqual(v.ref(), before_it_has_a_value)
        self.assertEqual(v.ref(), before_it_has_a_value)


if __name__ == "__main__":
    absltest.main()
