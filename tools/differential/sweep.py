"""Runs every program of this folder, and writes what each did to the JSON file named.

A program is a public function of a `*_programs.py`. It is right on stock code, and returns its
result. The file also gets the lines that ran in the overlay of `tfpatch run`.
"""

import functools
import importlib
import inspect
import json
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import coverage


@functools.cache
def mirrored() -> Any:
    """One for all programs: on stock, the collectives of two strategies in a process clash."""
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def observe(program: Callable[[], Any]) -> dict[str, Any]:
    import numpy as np
    import tensorflow as tf
    from tensorflow.python.framework import func_graph

    trace = mock.Mock(wraps=func_graph.func_graph_from_py_func)
    tf.keras.utils.set_random_seed(0)
    with (
        mock.patch.object(func_graph, "func_graph_from_py_func", trace),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        result = [np.asarray(leaf).tolist() for leaf in tf.nest.flatten(program())]
    # The collector decides when a ResourceWarning comes.
    kept = [w for w in caught if w.category is not ResourceWarning]
    shown = sorted({f"{w.category.__name__}: {str(w.message)[:40]}" for w in kept})
    return {"result": repr(result), "warnings": shown, "traces": trace.call_count}


def main(output: str) -> None:
    overlay = os.environ["PYTHONPATH"].split(os.pathsep)[0]
    lines = coverage.Coverage(None, include=f"{overlay}/files/*", config_file=False)
    if "--lines" in sys.argv:
        lines.start()
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    modules = [
        importlib.import_module(p.stem) for p in sorted(Path(__file__).parent.glob("*_programs.py"))
    ]
    programs = {
        name: observe(function)
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }
    ran = {}
    if "--lines" in sys.argv:
        lines.stop()
        data = lines.get_data()
        for file in data.measured_files():
            text = Path(file).read_text(encoding="utf-8").split("\n")
            ran[file.rpartition("/files/")[2]] = [text[n - 1] for n in data.lines(file) or ()]
    Path(output).write_text(json.dumps({"programs": programs, "ran": ran}))


if __name__ == "__main__":
    main(sys.argv[1])
