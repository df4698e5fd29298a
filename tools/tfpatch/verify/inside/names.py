"""The names and the user's lines of all that is recorded. Only the reference needs them."""

import sys
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfpatch.verify import places
from tfpatch.verify.inside import taps
from tfpatch.verify.inside.recorder import Groups, of_layer
from tfpatch.verify.inside.state import FACTS
from tfpatch.verify.wrapping import wrap

_made: dict[int, tuple[str, bool]] = {}  # Each layer's line, and whether a library made it there.
_called: dict[str, str] = {}


def _code(things: list[Any], method: str) -> list[str]:
    parts = [getattr(t, name, t) for t in things for name in ("fn", "_fn", method)]
    return list(dict.fromkeys(places.definitions(*parts)))


def _layer(layer: Any) -> dict[str, Any]:
    line, by_library = _made.get(id(layer), ("", False))
    return {
        "name": f"{layer.name} ({type(layer).__name__})",
        "lines": [*_code([layer], "call"), *filter(None, [line])],
        "normalizes": any("BatchNormalization" in c.__name__ for c in type(layer).__mro__),
        "by_library": by_library,
    }


def of_layers(layers: Iterable[Any], groups: Groups) -> dict[Any, Any]:
    """For the taps and the variables. An inner layer has to come after those that hold it."""
    about: dict[Any, Any] = {}
    for key, tap in (item for item in taps.named().items() if "layer" in item[1]):
        about["layer", key] = _layer(tap["layer"]) | {"outermost": tap["outermost"]}
        if tap["side"] == "input":  # Then code between two layers has made the difference.
            within = _layer(tap["parent"])["name"] if tap["parent"] else "train_step"
            name = f"{within}, before it calls {tap['layer'].name}"
            about["layer", key] = {"name": name, "lines": [tap["line"]] if tap["line"] else []}
    owners = {id(v): layer for layer in layers for v in of_layer(layer, "weights")}
    for kind, group in groups.items():
        about["variables", kind] = [
            (getattr(v, "path", v.name), _layer(owners[id(v)]) if id(v) in owners else {})
            for v in group
        ]
    return about


def of_model(model: Any) -> dict[Any, Any]:
    """For the loss, the metrics and the update of a compiled model."""
    step = places.definitions(model.train_step)
    compiled = [_called["compile"]] if "compile" in _called else []
    losses = _code(tf.nest.flatten(model.loss), "call") + _code([model], "compute_loss")
    losses += [_called["add_loss"]] if "add_loss" in _called else []
    about: dict[Any, Any] = {"loss": losses + step or compiled, "metric": step or compiled}
    for outer in model.metrics:
        for metric in [outer, *getattr(outer, "metrics", [])]:
            about["metric", metric.name] = _code([metric], "update_state")
    about["update"] = _code([model.optimizer], "update_step") + step or compiled
    return about


def _note_layer(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
    frame: Any = sys._getframe(2)
    # Past the constructors of the layer's own classes, and what decorates them.
    while frame.f_back and any(value is layer for value in frame.f_locals.values()):
        frame = frame.f_back
    _made[id(layer)] = places.caller(), not places.is_users(frame.f_code.co_filename)
    original(layer, *args, **kwargs)


def _note_call(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (original.__name__ == "add_loss" or not FACTS["training"]) and (line := places.caller()):
        _called[original.__name__] = line
    return original(*args, **kwargs)


def install(keras: Any) -> None:
    wrap(keras.layers.Layer, "__init__", _note_layer)
    wrap(keras.layers.Layer, "add_loss", _note_call)
    # Keras does not compile a loaded model whose class has another `compile` than its base.
    wrap(next(c for c in keras.Model.__mro__ if "compile" in vars(c)), "compile", _note_call)
