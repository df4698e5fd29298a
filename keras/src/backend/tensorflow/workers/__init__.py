"""Makes `fit` in several processes give the results and files of one.

A worker's replicas run their steps as `replicas` describes. Between steps:

1. `inputs` and `seeds` make them agree on an epoch's length and order, and
   `outputs` puts the rows of `predict` back in order.
   `dtypes` casts what the collectives would refuse.
2. `group` lets their Python code exchange numbers and bytes.
3. `stops` ends training on all when one asks for it.
4. The checks make any other disagreement loud. `calls` and `releases` compare
   where the workers are and what they run, and `weights` what they have learnt.
   `batches` compares their data.
5. `keras.src.utils.worker_files` and `keras.src.callbacks.worker_backup` use
   `group` to save, log and resume. They lie outside, since every backend
   imports them.

This package imports `replicas`, and never the other way round.
"""
