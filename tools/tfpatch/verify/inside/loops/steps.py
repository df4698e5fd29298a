"""Finds the steps of a custom loop.

A step ends when an optimizer has been applied, and the outermost `tf.function`, `strategy.run` or
`train_on_batch` around that has returned. The first run does not know that the script has a loop.
It ends at the first update, and says so.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import def_function
from tensorflow.python.eager.polymorphic_function import concrete_function

from tfpatch.verify import places
from tfpatch.verify.inside import recorder, replicas, script, taps
from tfpatch.verify.inside.devices import strategy
from tfpatch.verify.inside.loops import data, xla
from tfpatch.verify.inside.loops.record import LoopRecord
from tfpatch.verify.inside.state import ARM, FACTS, PLAN, finish
from tfpatch.verify.wrapping import wrap

_READS_DATA = ("IteratorGetNext", "IteratorGetNextAsOptional", "MakeIterator")


def _graphs() -> list[Any]:
    """Those that are being traced, the outermost first."""
    found: list[Any] = []
    graph: Any = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while getattr(graph, "building_function", False):
        found, graph = [graph, *found], graph.outer_graph
    return found


class _Call(NamedTuple):
    lines: list[str]  # The function's definition, if it is the script's.
    graphs: int  # How many were being traced when it began.
    asides: int

    def holds_many_steps(self) -> bool:
        """Asked at an update. A `for` over a dataset is traced as a part of its pipeline."""
        graphs = _graphs()[self.graphs :]
        loops = any("WhileBody" in type(graph).__name__ for graph in graphs[1:])
        reads = any(op.type in _READS_DATA for g in graphs[:1] for op in g.get_operations())
        return loops or reads or replicas.asides() > self.asides


def _subclasses(kind: Any) -> list[type]:
    return [kind, *(inner for each in kind.__subclasses__() for inner in _subclasses(each))]


class _Steps:
    def __init__(self) -> None:
        self.record = LoopRecord()
        self.calls: list[_Call] = []
        self.distributed = False
        self.updates = replicas.Local(tf.zeros([])) if PLAN.loop else None

    @contextlib.contextmanager
    def within(self, function: Any = None) -> Iterator[None]:
        """Around each call that a step can lie in."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self.calls.append(_Call(places.definitions(function), len(_graphs()), replicas.asides()))
        try:
            yield
        finally:
            self.calls.pop()
        is_outermost = not self.calls and tf.executing_eagerly()
        if self.updates and is_outermost and self.updates.parts[0].numpy():
            self.updates.assign_all(0)
            self.record.end_step()

    @contextlib.contextmanager
    def training(self, distributed: bool) -> Iterator[None]:
        before = FACTS["training"], self.distributed
        FACTS["training"], self.distributed = True, distributed
        try:
            yield
        finally:
            FACTS["training"], self.distributed = before

    def call(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        python = getattr(function, "python_function", None)
        if {*places.definitions(python)} & {*PLAN.unrolled}:
            return function.python_function(*args, **kwargs)
        if xla.holds_step(python):
            function._jit_compile = True
        with self.within(python):
            return original(function, *args, **kwargs)

    def run(self, fn: Any, *args: Any, **kwargs: Any) -> Any:
        with self.within(fn), self.training(distributed=True):
            return strategy().run(xla.compiled(fn) if xla.holds_step(fn) else fn, *args, **kwargs)

    run.autograph_info__ = None  # AutoGraph leaves it as it is, and still converts `fn`.

    def train_on_batch(self, keras: Any, original: Any, model: Any, /, *a: Any, **k: Any) -> Any:
        script.check_backend(keras)
        if PLAN.loop:
            xla.set_once(model)
        with self.within(), self.training(distributed=FACTS["scoped"]):
            logs = original(model, *a, **k)
            self.record.note_logs(model, logs)
            return logs

    def apply(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if FACTS["fits"]:
            return original(optimizer, *args, **kwargs)
        calls = [call for call in self.calls if call.lines]
        many = [call.lines[0] for call in calls if call.holds_many_steps()]
        if not self.updates or (ARM.reference and {*many} - {*PLAN.unrolled}):
            distributed = self.distributed or PLAN.distributed
            finish(loop={"unrolled": [*PLAN.unrolled, *many], "distributed": distributed})
        FACTS["step_functions"] += [call.lines[0] for call in calls[-1:] if not many]
        if original.__name__ == "apply_gradients":  # tf-keras's, which may be given an iterator.
            pairs = list(args[0] if args else kwargs.pop("grads_and_vars"))
            args, trained = (pairs, *args[1:]), [variable for _, variable in pairs]
        else:
            trained = args[1] if args[1:] else kwargs.get("trainable_variables", [])
        self.record.note_update(optimizer, trained or optimizer._trainable_variables)
        with self.within():
            result = original(optimizer, *args, **kwargs)
            if not tf.distribute.in_cross_replica_context():
                tf.raw_ops.AssignAddVariableOp(resource=self.updates.handle, value=1.0)
            return result

    def layer(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        by_script = any(call.lines for call in self.calls[-1:]) or not (self.calls or _graphs())
        if by_script and replicas.in_training() and not taps.calling.stack:
            xla.compile_call(layer, [args, kwargs])
        return original(layer, *args, **kwargs)


@functools.cache
def _steps() -> _Steps:
    steps = _Steps()
    replicas.follow_pipelines()
    wrap(def_function.Function, "__call__", steps.call)
    wrap(concrete_function.ConcreteFunction, "__call__", steps.call)
    script.METHODS["run"] = steps.run
    if PLAN.loop:
        steps.record.install()
        data.install()
    return steps


def install(keras: Any) -> None:
    steps = _steps()
    wrap(keras.Model, "train_on_batch", functools.partial(steps.train_on_batch, keras))
    bases = [keras.optimizers.Optimizer, getattr(keras.optimizers.legacy, "Optimizer", object)]
    method = "apply" if hasattr(bases[0], "apply") else "apply_gradients"
    for base in (base for base in bases if hasattr(base, method)):
        wrap(base, "__init__", steps.record.note_optimizer)
        for kind in recorder.unique([base, *(k for k in _subclasses(base) if method in vars(k))]):
            wrap(kind, method, steps.apply)
    if PLAN.loop:
        recorder.prepare(keras)
        wrap(keras.Model, "fit", steps.record.end_at_fit)
        if ARM.xla:
            wrap(keras.layers.Layer, "__call__", steps.layer)
