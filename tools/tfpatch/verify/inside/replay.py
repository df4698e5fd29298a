"""Takes the place of `fit`: trains on the frozen batches from the frozen state, and records it."""

import contextlib
import functools
import inspect
import pickle
import random
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfpatch import Error
from tfpatch.verify import drift, places
from tfpatch.verify.arm import Record
from tfpatch.verify.inside import draws
from tfpatch.verify.inside.script import strategy
from tfpatch.verify.inside.state import ARM, FACTS, finish
from tfpatch.verify.inside.taps import Taps
from tfpatch.verify.snapshot import Snapshot
from tfpatch.verify.wrapping import wrap

_BUCKETS = 64
_MADE_AT: dict[int, str] = {}


def _freeze(keras: Any, fit: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """The first batches, as Keras's own `fit` makes them of these arguments."""
    frozen: dict[str, Any] = {"batches": []}

    def take(iterator: Any) -> dict[str, float]:
        frozen["spec"] = iterator.element_spec
        frozen["batches"].append(iterator.get_next())
        if len(frozen["batches"]) == ARM.steps:
            raise InterruptedError
        return {"loss": 0.0}

    def make_train_function(*_: Any, **__: Any) -> Any:
        spy.train_function = take
        return take

    spy = keras.Model()
    spy.compile()
    spy.make_train_function = make_train_function
    quiet: dict[str, Any] = {
        "callbacks": None,
        "verbose": 0,
        "validation_freq": [],
        "initial_epoch": 0,
    }
    with contextlib.suppress(InterruptedError):
        fit(spy, **arguments | quiet | {"epochs": ARM.steps})
    if not frozen["batches"]:
        raise Error("the data of the first `fit` has no batch")
    return frozen


def _sketch(variable: Any) -> Any:
    """Sums of its values with random signs. They keep norms and differences, in little room."""
    values = np.asarray(variable.numpy(), "float64").ravel()
    values = values * (np.random.default_rng(0).integers(2, size=values.size, dtype="int8") * 2 - 1)
    return np.pad(values, (0, -values.size % _BUCKETS)).reshape(-1, _BUCKETS).sum(0)


def _dtype(variable: Any) -> Any:
    return tf.as_dtype(variable.dtype)


class Replay:
    def __init__(self, keras: Any, fit: Any, model: Any, frozen: dict[str, Any]) -> None:
        self.keras, self.fit, self.model, self.frozen = keras, fit, model, frozen
        self.data = tf.data.Dataset.from_generator(
            lambda: iter(frozen["batches"]), output_signature=frozen["spec"]
        ).apply(tf.data.experimental.assert_cardinality(len(frozen["batches"])))
        self.taps = Taps.start(keras, strategy(), ARM.taps)
        FACTS["draws"] = {"alike": {}, "neutralised": {}}
        draws.neutralise(keras, self._note_draw)

    def _note_draw(self, how: str) -> None:
        layer = self.taps.stack[-1] if self.taps.stack else self.model
        FACTS["draws"][how][layer.name] = None

    def _of_model(self, attribute: str) -> list[Any]:
        try:
            variables = getattr(self.model, attribute)
        except ValueError:  # tf-keras's, before it is built.
            return []
        of_metrics = {id(v) for metric in self.model.metrics for v in metric.variables}
        return [v for v in variables if id(v) not in of_metrics]

    def _groups(self) -> dict[str, list[Any]]:
        held = {id(o): o for layer in self.model._flatten_layers() for o in vars(layer).values()}
        lists = [o.variables for o in held.values() if hasattr(type(o), "apply_gradients")]
        slots = [v for each in lists for v in (each() if callable(each) else each) if len(v.shape)]
        weights = [v for v in self._of_model("weights") if _dtype(v) != tf.string]
        trained = {id(v) for v in self._of_model("trainable_weights")}
        return {
            "update": [v for v in weights if id(v) in trained],
            "optimizer": slots,
            "state": [v for v in weights if id(v) not in trained],
        }

    def build(self) -> None:
        """Makes the variables that the first step would make, and leaves their first values."""
        batch = next(iter(strategy().experimental_distribute_dataset(self.data)))
        step = functools.partial(strategy().run, self.model.train_step, (batch,))
        if self.model.run_eagerly or tf.config.functions_run_eagerly():
            snapshot = Snapshot()
            with snapshot.noting_new_variables():
                step()
            snapshot.restore()
        else:
            tf.function(lambda: step() and None).get_concrete_function()

    def _load_state(self) -> None:
        state = self.frozen["state"]
        if len(self._of_model("variables")) < len(state):
            self.build()
        variables = self._of_model("variables")
        if [tuple(v.shape) for v in variables] != [np.shape(value) for value in state]:
            raise Error("the script builds a model with other variables than in its first run")
        for variable, value in zip(variables, state, strict=True):
            variable.assign(value)

    def run(self, ulps: float = 0, seed: int = 0) -> list[dict[str, Any]]:
        """A record of each step."""
        steps: list[dict[str, Any]] = []
        start = {}

        def begin(logs: Any) -> None:
            self._load_state()
            rng = np.random.default_rng(seed)
            for v in self._groups()["update"] if ulps else []:
                coarser = FACTS["epsilon"] / np.spacing(_dtype(v).as_numpy_dtype(1)).item()
                v.assign(drift.nudged(v.numpy(), rng, ulps * max(coarser, 1)))
            start.update({id(v): _sketch(v) for group in self._groups().values() for v in group})
            self.taps.take(strategy())

        def record(batch: int, logs: dict[str, Any]) -> None:
            step: Record = {"logs": dict(logs), "taps": self.taps.take(strategy()), "sizes": {}}
            for name, group in self._groups().items():
                now = [_sketch(v) for v in group]
                step["sizes"][name] = drift.norm(now)
                # An arm's optimizer may make its slots during the step. All arms' start alike.
                before = [0 if name == "optimizer" else start[id(v)] for v in group]
                step[name] = np.array([a - b for a, b in zip(now, before, strict=True)])
            steps.append(step)

        class Recorder(self.keras.callbacks.Callback):
            on_train_begin, on_train_batch_end = staticmethod(begin), staticmethod(record)

        self.fit(self.model, self.data, verbose=0, callbacks=[Recorder()])
        return steps

    def reference(self) -> dict[str, Any]:
        """Freezes the state, and runs the reference, its repeat and the nudged controls."""
        self.build()
        self.frozen["state"] = [v.numpy() for v in self._of_model("variables")]
        with open(Path(ARM.scratch, "frozen"), "wb") as file:
            pickle.dump(self.frozen, file)
        dtypes = [layer.compute_dtype for layer in self.model._flatten_layers()]
        FACTS["epsilon"] = max(drift.HALF_EPSILON.get(d, drift.EPSILON["float32"]) for d in dtypes)
        snapshot, runs = Snapshot(), []
        for seed, ulps in enumerate([0, 0, *drift.nudges(FACTS["epsilon"])]):
            snapshot.restore()
            runs.append(self.run(ulps, seed))
        return {"steps": runs[0], "controls": runs[1:], "about": self._describe()}

    def _describe(self) -> dict[str, Any]:
        """Names and lines of all that was recorded."""
        model, lines = self.model, FACTS["lines"]
        step = places.definitions(model.train_step)
        compiled = [lines["compile"]] if "compile" in lines else []

        def code(things: list[Any], method: str) -> list[str]:
            parts = [getattr(t, name, t) for t in things for name in ("fn", "_fn", method)]
            return list(dict.fromkeys(places.definitions(*parts)))

        def layer(it: Any) -> dict[str, Any]:
            found = [*code([it], "call"), _MADE_AT.get(id(it))]
            normalizes = isinstance(it, self.keras.layers.BatchNormalization)
            name = f"{it.name} ({type(it).__name__})"
            return {"name": name, "lines": [*filter(None, found)], "normalizes": normalizes}

        about: dict[Any, Any] = {}
        for key, tap in self.taps.named().items():
            about["layer", key] = layer(tap["layer"]) | {"outermost": tap["outermost"]}
            if tap["side"] == "input":  # Then code between two layers has made the difference.
                within = layer(tap["parent"])["name"] if tap["parent"] else "train_step"
                name = f"{within}, before it calls {tap['layer'].name}"
                about["layer", key] = {"name": name, "lines": [tap["line"]] if tap["line"] else []}
        losses = code(tf.nest.flatten(model.loss), "call") + code([model], "compute_loss")
        losses += [lines["add_loss"]] if "add_loss" in lines else []
        about["loss"] = losses + step or compiled
        for outer in model.metrics:
            for metric in [outer, *getattr(outer, "metrics", [])]:
                about["metric", metric.name] = code([metric], "update_state")
        about["update"] = code([model.optimizer], "update_step") + step or compiled
        about["metric"] = step or compiled
        owners = {
            id(v): it for it in model._flatten_layers() if it is not model for v in it.weights
        }
        for name, group in self._groups().items():
            about["variables", name] = [
                (getattr(v, "path", v.name), layer(owners.get(id(v), model))) for v in group
            ]
        return about


def _fit(keras: Any, fit: Any, model: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    try:
        arguments = inspect.signature(fit).bind(model, *args, **kwargs).arguments
        del arguments["self"]
        if keras.backend.backend() != "tensorflow":
            raise Error(f"Keras runs on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")
        if model.distribute_strategy is not strategy():
            raise Error("the model is made outside the scope of the script's own strategy")
        FACTS.update(fitting=True, stride=int(tf.identity(model.steps_per_execution)))
        if ARM.reference:
            frozen = _freeze(keras, fit, arguments)
        else:
            frozen = pickle.loads(Path(ARM.scratch, "frozen").read_bytes())
        first = [tf.nest.flatten(batch)[0] for batch in frozen["batches"]]
        FACTS["rows"] = [int(tf.shape(tensor)[0]) for tensor in first]
        if ARM.xla:
            model.run_eagerly = False
            tf.config.run_functions_eagerly(False)
        model._jit_compile = False  # Else the next line, where Keras may refuse, can be skipped.
        model.jit_compile = ARM.xla
        model.train_function, FACTS["compiled"] = None, bool(model.jit_compile)
        random.seed(0)  # Keras takes the seeds of new layers from it.
        replay = Replay(keras, fit, model, frozen)
        finish(**replay.reference() if ARM.reference else {"steps": replay.run()})
    except Exception as error:  # noqa: BLE001 - The script must not catch it and go on.
        finish(error=places.failure(error))


def install(keras: Any) -> None:
    def made(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        _MADE_AT[id(layer)] = places.caller()
        original(layer, *args, **kwargs)

    def noted(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (original.__name__ == "add_loss" or not FACTS["fitting"]) and (line := places.caller()):
            FACTS["lines"][original.__name__] = line
        return original(*args, **kwargs)

    wrap(keras.Model, "fit", functools.partial(_fit, keras))
    if ARM.reference:
        wrap(keras.layers.Layer, "__init__", made)
        wrap(keras.layers.Layer, "add_loss", noted)
        # Keras does not compile a loaded model whose class has another `compile` than its base.
        wrap(next(c for c in keras.Model.__mro__ if "compile" in vars(c)), "compile", noted)
