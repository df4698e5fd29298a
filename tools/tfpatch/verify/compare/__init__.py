"""`tfpatch.compare`: one function, run eagerly, traced, with unknown dimensions and under XLA.

`modes` runs and judges it, `tensors` takes its arguments and results apart, and `culprit` names
the op.
"""
