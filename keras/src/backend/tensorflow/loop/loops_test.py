"""Tests the moments that the parts of a loop are told of."""

import contextlib
import gc
import importlib
import re
import sys
import weakref
from unittest import mock

import numpy as np
from absl.testing import absltest

from keras.src import callbacks
from keras.src import layers
from keras.src import models
from keras.src.backend.tensorflow import trainer

X = np.ones((2, 1), "float32")
PACKAGE = f"{trainer.__package__}.loop"


def small_model():
    model = models.Sequential([layers.Input((1,)), layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    return model


class LoopsTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        self.seen = []
        self.loops = getattr(trainer, "_LOOPS", mock.Mock(names=[]))

    def use(self, **methods):
        """Gives every loop a part that notes its moments, and has `methods`."""
        seen = self.seen

        def noting(moment):
            return lambda part, *_: seen.append(f"{part.loop.name} {moment}")

        @contextlib.contextmanager
        def around_call(part):
            noting("starts")(part)
            try:
                yield
            finally:
                noting("ends")(part)

        moments = "begin", "begin_epoch", "begin_step", "end_step", "end_epoch"
        own = {moment: noting(moment) for moment in moments}
        own.update(around_call=around_call, serves=lambda _: True, **methods)
        base = object
        if PACKAGE in sys.modules:
            base = importlib.import_module(f"{PACKAGE}.part").Part
        kinds = [type("Noting", (base,), own)]
        self.enter_context(mock.patch.object(self.loops, "kinds", kinds))

    def test_the_order_of_the_moments(self):
        self.use()
        model = small_model()
        model.fit(X, X, validation_data=(X, X), verbose=0)
        model.predict(X, verbose=0)
        start = ["starts", "begin", "begin_epoch", "begin_step"]
        self.assertEqual(
            self.seen,
            [
                *(f"fit {moment}" for moment in [*start, "end_step"]),
                *(f"evaluate {moment}" for moment in [*start, "ends"]),
                *("fit end_epoch", "fit ends"),
                *(f"predict {moment}" for moment in [*start, "ends"]),
            ],
        )

    def test_a_part_changes_the_input_skips_a_step_and_stops(self):
        skips = iter([True])

        def end_epoch(part):
            part.loop.stop = part.loop.epoch == 1

        self.use(
            prepare=lambda part, batches, dataset: dataset.map(
                lambda x, y: (0 * x, 0 * y)
            ),
            begin_step=lambda part, iterator: next(skips, False),
            end_epoch=end_epoch,
        )
        model = small_model()
        history = model.fit(X, X, batch_size=1, epochs=5, verbose=0).history
        self.assertEqual(history["loss"], [0, 0])
        self.assertEqual(int(model.optimizer.iterations), 3)

    def test_an_error_ends_the_loop_and_frees_it(self):
        found = []
        self.use(begin=lambda part: found.append(weakref.ref(part.loop)))
        gc.disable()
        self.addCleanup(gc.enable)
        fail = callbacks.LambdaCallback(on_epoch_begin=lambda *_: 1 / 0)
        with contextlib.suppress(ZeroDivisionError):
            small_model().fit(X, X, callbacks=[fail], verbose=0)
        self.assertEqual(self.seen, ["fit starts", "fit ends"])
        small_model().fit(X, X, verbose=0)
        self.assertIsNone(found[1]())

    def test_one_device_has_no_part_and_the_map_has_their_order(self):
        parts = []

        def look(*_):
            parts.extend(trainer.loops.current().parts)

        if self.loops.names:
            hook = callbacks.LambdaCallback(on_epoch_begin=look)
            small_model().fit(X, X, callbacks=[hook], verbose=0)
            self.assertEqual(parts, [])
            mapped = re.findall(r"\d\. `(.+?)`", sys.modules[PACKAGE].__doc__)
            mapped = [f"{trainer.__package__}.{name}" for name in mapped]
            listed = self.loops.names
            self.assertEqual([n for n in mapped if n in listed], listed)
        else:
            self.skipTest("No patch has added a part.")


if __name__ == "__main__":
    absltest.main()
