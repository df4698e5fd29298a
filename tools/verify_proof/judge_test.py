"""The verdict, on records that are written out here."""

import pytest

np = pytest.importorskip("numpy")

from tfpatch.verify.arm import Arm  # noqa: E402
from tfpatch.verify.judge import CANNOT_TELL, DIFFERS, SAME, Judge  # noqa: E402

ARM = Arm("2 replicas", replicas=2)


def steps(*updates):
    none = np.empty(0)
    return [
        {"logs": {}, "taps": {}, "update": np.full((1, 64), size), "sizes": {"update": 1}}
        | {"optimizer": none, "slots moved": none, "state": none}
        for size in updates
    ]


def verdict(arm, fine, coarse, plain=(1, 1)):
    about = {"update": [], ("variables", "update"): [("kernel", {})]}
    reference = {"steps": steps(*plain), "controls": [(1, steps(*fine)), (32, steps(*coarse))]}
    reference |= {"about": about, "rows": [8, 8], "stride": 1, "epsilon": 2.0**-23, "fits": 1}
    return Judge(reference)(ARM, {"steps": steps(*arm), "device": "CPU", "compiled": False})


@pytest.mark.parametrize(
    "arm, fine, coarse, expected, judged",
    [
        ((1.001, 1.001), (1, 1), (1.001, 1.001), SAME, [1, 2]),
        ((1, 1.1), (1, 1), (1.001, 1.001), DIFFERS, []),
        ((1, 18), (1, 9), (1.001, 9), SAME, [1]),  # The first step alone tells.
        ((1.001, 1.001), (1.001, 1.001), (9, 9), SAME, [1, 2]),  # The smaller nudge does.
        ((1.2, 1.2), (1.001, 1.001), (9, 9), CANNOT_TELL, []),
        ((1, 1), (9, 9), (9, 9), CANNOT_TELL, []),  # The planted fault passes.
        ((3.5, 18), (9, 9), (9, 9), CANNOT_TELL, []),
    ],
)
def test_the_same_means_that_a_fault_would_have_shown(arm, fine, coarse, expected, judged):
    result = verdict(arm, fine, coarse)
    assert (result.verdict, result.judged) == (expected, judged)
    assert expected != SAME or result.gaps["update"] < 0.01


def test_weights_that_never_move_tell_nothing():
    result = verdict((0, 0), (0, 0), (0, 0), plain=(0, 0))
    assert result.verdict == CANNOT_TELL and "--steps" in result.help


@pytest.mark.parametrize("factor, advice", [(2, "once for each"), (0.5, "once too often")])
def test_a_factor_of_the_replica_count_gets_advice(factor, advice):
    assert advice in verdict((factor, 1), (1, 1), (1, 1)).cause.advice
