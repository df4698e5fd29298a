"""Makes `fit` in several processes give the results and files of one.

A worker's replicas run their steps as `replicas` describes. Between steps:

1. `inputs` makes the workers agree on an epoch's length and order, and
   `outputs` puts the rows of `predict` back in order.
2. `group` lets their Python code exchange numbers and bytes.
3. `keras.src.utils.worker_files` and `keras.src.callbacks.worker_backup` use it
   to save, log and resume. They lie outside, since every backend imports them.

This package imports `replicas`, and never the other way round.
"""
