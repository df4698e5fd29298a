"""Makes a `fit` that `BackupAndRestore` resumes end as an unbroken one.

Two parts of its loop store state and check it. `run_state` does so for the
callbacks, which `members` finds, and for the random `generators`. `position`
does so for the input, whose state `sources` reads. `encoding` packs it all.

What every backend imports lies in `keras.src.callbacks`: `callback_state` for
Keras's own callbacks, and `backup_file` and `worker_backup` for the files.
This package imports `workers` and `replicas`, and never the other way round.
"""
