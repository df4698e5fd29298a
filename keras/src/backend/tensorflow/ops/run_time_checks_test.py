import unittest

from keras.src import ops
from keras.src.backend.common import dimensions_test_util
from keras.src.backend.common.dimensions_test_util import floats
from keras.src.backend.common.dimensions_test_util import ints
from keras.src.backend.common.dimensions_test_util import trace


class RunTimeChecksTest(dimensions_test_util.TestCase):
    def test_glu(self):
        self.assertLikeEager(ops.glu, floats(3, 4), floats(2, 6))
        self.assertFailsAtRunTime(
            "divisible by 2|evenly", ops.glu, floats(2, 3)
        )

    def test_psnr(self):
        def psnr(x, y):
            return ops.psnr(x, y, 1.0)

        x = floats(2, 3)
        self.assertLikeEager(psnr, (x, x**2), shapes=[(None, 3), (2, None)])
        self.assertFailsAtRunTime("must match", psnr, x, floats(1, 3))

    def test_unknown_rank(self):
        psnr = trace(lambda x, y: ops.psnr(x, y, 1.0), None, None)
        x = floats(2, 3)
        self.assertAllClose(psnr(x, x**2), ops.psnr(x, x**2, 1.0))
        for other in (x[:1], x[0], x[None]):
            with self.assertRaisesRegex(Exception, "must match"):
                psnr(x, other)

    def test_fft(self):
        x = floats(2, 3)
        self.assertLikeEager(
            lambda *x: ops.fft(x), (x, -x), shapes=[(None, 3), (2, None)]
        )
        self.assertFailsAtRunTime(
            "same shape", lambda *x: ops.fft(x), x, floats(1, 3)
        )

    def test_in_a_session(self):
        for fn in (
            lambda x: ops.fft((x, -x))[0],
            lambda x: ops.average(x, 1, x[0]),
            lambda x: getattr(ops, "cdist", ops.add)(x, -x),
        ):
            self.assertLikeEagerInSession(fn, floats(2, 3))

    def test_stft_window(self):
        def there_and_back(x, window):
            return ops.istft(
                ops.stft(x, 4, 2, 8, window), 4, 2, 8, window=window
            )

        self.assertLikeEager(there_and_back, (floats(2, 9), floats(4)))

    def test_average(self):
        self.assertLikeEager(
            lambda x, w: ops.average(x, 1, w),
            (floats(2, 3), floats(3)),
            shapes=[(None, 3), (None,)],
        )

    @unittest.skipUnless(hasattr(ops, "view"), "Not in this release.")
    def test_view(self):
        for dtype in ("uint8", "int32"):
            self.assertLikeEager(
                lambda x, dtype=dtype: ops.view(x, dtype),
                ints(3, 4).astype("int16"),
                ints(1, 2).astype("int16"),
            )

    @unittest.skipUnless(
        hasattr(ops, "view_as_complex"), "Not in this release."
    )
    def test_view_as_complex(self):
        self.assertLikeEager(ops.view_as_complex, floats(3, 2))
        self.assertFailsAtRunTime("size 2", ops.view_as_complex, floats(2, 3))
        self.assertFailsUnderXla("size 2", ops.view_as_complex, floats(2, 3))

    @unittest.skipUnless(hasattr(ops, "cdist"), "Not in this release.")
    def test_cdist(self):
        self.assertLikeEager(
            ops.cdist,
            (floats(2, 3), floats(4, 3)),
            shapes=[(None, 3), (4, None)],
        )
        self.assertFailsAtRunTime(
            "must match", ops.cdist, floats(2, 3), floats(4, 1)
        )

    def test_xla_gets_no_assertion_to_warn_about(self):
        x = floats(2, 3)
        traced = trace(lambda *x: ops.fft(x), x, x, jit_compile=True)
        graph = traced.get_concrete_function().graph
        self.assertNotIn("Assert", {op.type for op in graph.get_operations()})

    def test_static_shapes_get_no_assertion(self):
        graph = trace(ops.glu, (None, 4)).get_concrete_function().graph
        self.assertNotIn("Assert", {op.type for op in graph.get_operations()})
