"""Gives workers that split the same batches one order for them."""

from __future__ import annotations

import random
import secrets
from typing import Any

from keras.src.backend.tensorflow import datasets
from keras.src.backend.tensorflow.loop.part import Part

_SALT = secrets.token_hex()


class ChiefsSeeds(Part):
    """Rebuilds a dataset with the chief's seed for each stage that has none."""

    def prepare(self, batches: Any, dataset: Any) -> Any:
        whole, graph = datasets.plain(dataset), None
        if datasets.is_unseeded(whole) and datasets.is_split_by_rows(dataset):
            graph = datasets.graph_of(whole)
        found = graph.unseeded() if graph else []
        # A stage that does not reshuffle keeps its order wherever it is used,
        # as in both halves of a split by `take` and `skip`.
        sources = (random.Random(_SALT + n if n else None) for _, n in found)
        own = [source.getrandbits(62) + 1 for source in sources]
        seeds = self.loop.workers.exchange(own, "preparing the input")
        if not graph or any(len(each) != len(own) for each in seeds):
            return dataset
        for (node, _), seed in zip(found, seeds[0]):
            graph.set_seed(node, seed)
        return datasets.distributed_like(graph.build(), dataset)
