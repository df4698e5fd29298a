"""Makes layers and variables do in a `tf.function` what they do outside one.

The call of a layer whose `call` is compiled goes through these modules:

1. `tracing` gives a trace that shape inference makes the real variables, and
   `build_scope` lifts a sublayer's `build` out of the trace.
2. While it is traced, `trace_state` notes what the function takes on the side:
   the mode (`call_arguments`), masks (`mask_use`), a stateless scope's values
   (`scope_use`) and losses. It checks those before each run.
3. Where a trace will not do, `call_variants` calls a copy of the function that
   has them as arguments and results.
4. In the backward pass, `recomputation` repeats a rematerialized call from the
   values that `assignments` has kept.

Apart from that, `variable_type` and `distributed_type` let a Keras variable be
a function's argument. Nothing here imports `replicas` or `workers`.
"""
