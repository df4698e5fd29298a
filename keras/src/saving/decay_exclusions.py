"""Saves which weights a model's optimizers exclude from weight decay.

That goes under a key of its own, which releases without this module ignore: an
optimizer's config is passed to its constructor, and cannot take a new key.
"""

from __future__ import annotations

import warnings
from typing import Any
from typing import Iterator

_KEY = "weight_decay_exclusions"


def _within(owner: Any, *above: Any) -> Iterator[tuple[str, Any]]:
    """The optimizers that `owner` holds, by their paths."""
    if hasattr(type(owner), "exclude_from_weight_decay"):
        yield "", owner
    for name, value in vars(owner).items():
        items: Any = [("", value)]
        if isinstance(value, (list, tuple)):
            items = enumerate(value)
        elif isinstance(value, dict):
            items = value.items()
        for key, item in items:
            is_optimizer = hasattr(type(item), "exclude_from_weight_decay")
            if is_optimizer and not any(item is o for o in (owner, *above)):
                for path, found in _within(item, owner, *above):
                    yield f"/{name}[{key}]{path}", found


def _optimizers(model: Any) -> dict[str, Any]:
    """Those of `model` and of the models in it."""
    inner = model._flatten_layers() if hasattr(model, "compile") else ()
    models = [m for m in inner if m is not model and hasattr(m, "compile")]
    return {
        f"{index}{path}": optimizer
        for index, owner in enumerate([model, *models])
        for path, optimizer in _within(owner)
    }


def record(model: Any, config: dict[str, Any]) -> None:
    """Adds the exclusions to `config`, if there are any."""
    for path, optimizer in _optimizers(model).items():
        keys = getattr(optimizer, "_exclude_from_weight_decay", ())
        pattern = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
        weights = getattr(model, "weights", []) if keys else []
        if keys or pattern:
            config.setdefault(_KEY, {})[path] = {
                "names": [pattern.pattern] if pattern else [],
                "weights": [optimizer._var_key(w) in keys for w in weights],
            }


def restore(model: Any, config: dict[str, Any]) -> None:
    """Gives the optimizers of a loaded model what `record` has found."""
    optimizers = _optimizers(model) if _KEY in config else {}
    for path, optimizer in optimizers.items():
        saved = config[_KEY].get(path)
        if not saved:
            continue
        weights = model.weights if saved["weights"] else []
        if len(weights) != len(saved["weights"]):
            warnings.warn(
                "The model has other weights than when it was saved, so those "
                "that were passed to `exclude_from_weight_decay` will decay.",
                stacklevel=2,
            )
            weights = []
        excluded = [w for w, out in zip(weights, saved["weights"]) if out]
        # It is built, but has made no step yet.
        built, optimizer.built = optimizer.built, False
        optimizer.exclude_from_weight_decay(excluded, saved["names"])
        optimizer.built = built
        # From 3.16, `build` decides for each weight.
        decays = getattr(optimizer, "_weight_decay_by_var_key", {})
        for weight in optimizer._trainable_variables if decays else ():
            out = optimizer._is_excluded_from_weight_decay(weight)
            decays[optimizer._var_key(weight)] = not out
