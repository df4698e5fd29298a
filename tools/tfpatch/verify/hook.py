"""Starts an arm once the script has imported TensorFlow, and so has set its own environment.

The overlay's `sitecustomize` imports this file as `tfpatch_hook`, in every Python of the command.
"""

import os
import sys
from importlib import util
from typing import Any


class Hook:
    def __init__(self) -> None:
        self.waiting = {"tensorflow", "keras", "tf_keras"}
        self.searching = False
        self.importing = 0  # These packages import each other.

    def find_spec(self, name: str, *_: object) -> Any:
        if name not in self.waiting or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self.load(load, module)
        return spec

    def load(self, load: Any, module: Any) -> None:
        self.importing += 1
        try:
            load(module)
        finally:
            self.importing -= 1
        if not self.importing:
            loaded, self.waiting = self.waiting & {*sys.modules}, self.waiting - {*sys.modules}
            from tfpatch.verify import script

            script.take_over([sys.modules[name] for name in sorted(loaded - {"tensorflow"})])


if __name__ == "tfpatch_hook":
    os.environ.setdefault("TFPATCH_CLUSTER", os.environ.get("TF_CONFIG", ""))  # Scripts reset it.
    sys.meta_path.insert(0, Hook())
