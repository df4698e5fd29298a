import pytest

from tfpatch import installed, series

REAL = series.load()


def test_table_and_status_on_the_real_tensorflow(tfpatch):
    if not installed.versions(REAL):
        pytest.skip("needs TensorFlow")
    patched = all(install.note for install in installed.find(REAL))
    printed = tfpatch("check", series=REAL.root, status=0 if patched else 1)
    rows = {line[:37].strip(): line[37:].split() for line in printed.splitlines()}
    stale, half = ("3", "30") if patched else ("4.5", "inf")
    assert rows["loss traced for 2 replicas, run on 4"] == ["3", stale, "3"]
    assert rows["mean of 4096 float16 30s"] == ["30", half, "30"]
    assert rows["#105334 tf.keras, None batch"][2] == "32x128"
