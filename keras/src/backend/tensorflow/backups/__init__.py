"""Makes a `fit` that `BackupAndRestore` resumes end as an unbroken one.

To back up:

1. `members` finds the callbacks that have state, and the moment at which all
   of them have seen the same batches.
2. `run_state` collects their state, that of the random `generators` and the
   replicas, and the input's `position`.
3. `encoding` packs the states of all workers, without pickle.
4. `keras.src.callbacks.backup_file` adds that to the weights file, which one
   rename publishes.

To resume:

1. `keras.src.callbacks.worker_backup` gives every worker the newest whole
   backup, and `BackupAndRestore` loads its weights.
2. `run_state` hands the rest back. What Keras's own callbacks do with it is in
   `keras.src.callbacks.callback_state`.
3. `position` goes through the earlier epochs again without training.
   `pipelines` tells it how much of a `tf.data.Dataset` it has to read for that.

The modules under `callbacks` lie outside, since every backend imports them.
This package imports `workers` and `replicas`, and never the other way round.
"""
