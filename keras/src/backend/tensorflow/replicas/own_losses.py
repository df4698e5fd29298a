"""Weighs a `Loss` that the user's own loop or step calls in a replica."""

from __future__ import annotations

from typing import Any
from typing import NamedTuple

from keras.src.backend.common import global_state
from keras.src.backend.tensorflow.replicas import counts
from keras.src.backend.tensorflow.replicas import loss_shares
from keras.src.backend.tensorflow.replicas import steps


class _Share(NamedTuple):
    mean: Any
    factor: Any

    def for_log(self, metric: Any, share: Any, weight: Any) -> tuple[Any, Any]:
        """A `Mean` of shares stands for that of the batch."""
        return self.mean, self.factor if weight is None else weight


def weigh(share: Any, mean: Any, values: Any) -> Any:
    """Corrects `share`, which is this replica's `mean` of `values` over N."""
    # `compute_loss` weighs the compiled losses, and those that layers add.
    in_layer = global_state.get_global_attribute("current_call_ctx") is not None
    if isinstance(loss_shares.current(), loss_shares.ReplicaBatch) or (
        in_layer and steps.running()
    ):
        return share
    factor = counts.uneven_factor(values)
    share = counts.times(share, factor)
    if steps.current():
        share._keras_loss_share = _Share(mean, factor)
    return share
