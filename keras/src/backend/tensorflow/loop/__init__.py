"""The one place where `fit`, `evaluate` and `predict` let other code in.

Each such call has a `loops.Loop`, which holds its state. The loop tells its
parts of a few moments, which `part.Part` describes. The trainer lists the
parts, and they get each moment in this order:

1. `invariant.rows.BatchRows` notes where each replica's rows lie in the batch.
2. `workers.calls.InStep` checks that all workers make the same call.
3. `workers.weights.SameWeights` checks that they have the same weights.
4. `workers.stops.CommonStop` stops them all when one asks for it.
5. `workers.seeds.ChiefsSeeds` gives their unseeded shuffles one order.
6. `workers.batches.SameBatches` checks that they make the same batches.
7. `backups.run_state.RunState` backs up and restores the callbacks' state.
8. `backups.position.Position` does so for the input, and skips what is done.

A call leaves its parts in the opposite order. On one device and without a
backup, it has none.
"""
