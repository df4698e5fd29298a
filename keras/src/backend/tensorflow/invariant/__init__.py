"""Random values that depend on neither the compiler nor the replicas.

A value is a function of its seed and of its place in the draw of one device.
Each module imports only those before it:

1. `switch` reads `KERAS_INVARIANT_RANDOM`, and warns where it cannot hold.
2. `rows` knows where a replica's rows lie in the batch.
3. `words` draws the random bits of those rows.
4. `distributions` turns the bits into values.
"""
