"""Makes `fit` on several replicas give the results of one device.

A step goes through these modules:

1. `sample_batch` builds the model. `python_batches` and `composite_inputs`
   prepare its batches for being split.
2. `steps` runs the step on each replica, and holds what they share.
3. In the forward pass, `seeds` gives each replica's rows random values of their
   own, `moments` adds up the statistics of batch normalization, and
   `rnn_states` checks the rows of a stateful RNN.
4. `loss_shares` weighs each replica's loss by its part of the batch's `counts`.
   To learn those, the replicas wait for each other in `meetings`. A loss that
   gives a scalar runs as on `one_device`, on the `whole_batch`.
   `own_losses` weighs a `Loss` that the user's code calls.
5. `gradients` sums the gradients before the optimizer clips them, and `cond`
   lets it update variables in a branch.
6. `metric_weights` weighs a metric's single number. `metric_calls` keeps a loss
   that serves as a metric from being scaled.
7. `logs` takes the step's logs from the metrics of all replicas, and
   `loss_logs` makes a logged share of the loss whole. Under central storage,
   `central_metrics` first gives each replica its own state.

All of them ask `context` about the strategy, and warn through `limits`. Nothing
here imports `workers` or `compiled_call`.
"""
