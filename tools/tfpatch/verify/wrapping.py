"""Stands between the script and its libraries."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Calls `around(original, ...)` instead. AutoGraph takes it for the original."""
    original = getattr(owner, name)
    wrapper: Any = functools.wraps(original)(lambda *a, **k: around(original, *a, **k))
    with contextlib.suppress(ValueError):  # Functions in C may have none.
        wrapper.__signature__ = inspect.signature(original)
    setattr(owner, name, wrapper)


class _Watch:
    def __init__(self, names: Collection[str], then: Callable[[list[Any]], None]) -> None:
        self.waiting, self.then = {*names}, then
        self.importing = 0

    def find_spec(self, name: str, *args: Any) -> Any:
        if name not in self.waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (finder.find_spec(name, *args) for finder in later)), None)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self.load, spec.loader.exec_module)
        return spec

    def load(self, load: Any, module: Any) -> None:
        self.importing += 1
        try:
            load(module)
        finally:
            self.importing -= 1
        if not self.importing:
            loaded, self.waiting = self.waiting & {*sys.modules}, self.waiting - {*sys.modules}
            self.then([sys.modules[name] for name in sorted(loaded)])


def after_import(names: Collection[str], then: Callable[[list[Any]], None]) -> None:
    """Calls `then` with those that have just been imported, once none is half imported."""
    sys.meta_path.insert(0, _Watch(names, then))
