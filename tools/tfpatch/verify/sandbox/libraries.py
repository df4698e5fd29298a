"""Leads the libraries that open files from C into the view: h5py, SQLite and TensorFlow."""

import functools
import inspect
import os
import re
import shutil
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from tfpatch.verify.sandbox.view import Use, View
from tfpatch.verify.wrapping import after_import, wrap

_TF = "tensorflow.python."
_READ, _PREFIX = Use.READ, Use.RENAME  # Files under a prefix are written aside, and renamed.
# For each module, what its functions do to their first arguments. None marks one that is no path.
_FUNCTIONS: dict[str, dict[str, tuple[Use | None, ...]]] = {
    "sqlite3.dbapi2": {"connect": (Use.EDIT,)},
    f"{_TF}lib.io._pywrap_file_io": {
        "BufferedInputStream FileExists IsDirectory GetChildren Stat": (_READ,),
        "CreateDir": (Use.CREATE,),
        "RecursivelyCreateDir": (Use.CREATE,),
        "WritableFile": (Use.EDIT,),
        "DeleteFile": (Use.RENAME,),
        "RenameFile": (Use.RENAME, Use.RENAME),
        "CopyFile": (_READ, Use.EDIT),
    },
    f"{_TF}lib.io.tf_record": {
        "TFRecordWriter.__init__": (None, Use.REWRITE),
        "tf_record_iterator tf_record_random_reader": (_READ,),
    },
    f"{_TF}training.py_checkpoint_reader": {"NewCheckpointReader": (_READ,)},
    f"{_TF}saved_model.fingerprinting": {"read_fingerprint": (_READ,)},
    f"{_TF}saved_model.fingerprinting_utils": {
        "write_fingerprint": (Use.EDIT,),
        "singleprint_from_saved_model": (_READ,),
    },
    f"{_TF}client._pywrap_events_writer": {"EventsWriter": (_PREFIX,)},
    f"{_TF}profiler.profiler_v2": {"start": (Use.EDIT_TREE,)},
}
_OP_MODULES = "io dataset experimental_dataset summary lookup"
# What ops do to the arguments of those names. Each has a function, and one in `tf.raw_ops`.
_OPS = {
    "Save(V2|Slices)?|MergeV2Checkpoints|CacheDataset(V2)?": _PREFIX,
    "WriteFile|DatasetToTFRecord": Use.REWRITE,
    "CreateSummaryFileWriter|(Save|Snapshot)Dataset(V2)?": Use.EDIT_TREE,
    "ReadFile|Restore(V2)?|MatchingFiles(Dataset)?|InitializeTableFromTextFile(V2)?": _READ,
    "(TFRecord|TextLine|FixedLengthRecord|CSV|Load)Dataset(V2)?": _READ,
}
_PATHS = re.compile(r"filenames?|\w*prefix(es)?(?<!path_prefix)|path|logdir|patterns?")


class _Libraries:
    def __init__(self, view: View, refuse: Callable[[str], NoReturn]) -> None:
        self.view, self.refuse = view, refuse

    def locate(self, path: Any, use: Use | None) -> Any:
        if use is None or not isinstance(path, str | bytes | os.PathLike):
            return path
        text = os.fsdecode(path).removeprefix("file://")
        if re.match(r"$|:memory:|file:|\w+://", text):
            if use is not _READ and re.match(r"(?!ram)\w+://", text):
                self.refuse(f"writes to {text}")
            return path
        place = self.view.locate(text, use, follow=use is not Use.RENAME)
        return os.fsencode(place) if isinstance(path, bytes) else place

    def call(self, uses: tuple[Use | None, ...], original: Any, /, *args: Any, **k: Any) -> Any:
        if len(args) < len(uses):
            bound = inspect.signature(original).bind(*args, **k)
            args, k = bound.args, bound.kwargs
        return original(*map(self.locate, args, uses), *args[len(uses) :], **k)

    def functions(self, modules: list[Any]) -> None:
        (module,) = modules
        for names, uses in _FUNCTIONS[module.__name__].items():
            for *path, name in (each.split(".") for each in names.split()):
                owner = functools.reduce(getattr, path, module)
                if hasattr(owner, name):
                    wrap(owner, name, functools.partial(self.call, uses))
        if hasattr(module, "DeleteRecursively"):
            wrap(module, "DeleteRecursively", self.delete_tree)
            wrap(module, "GetMatchingFiles", self.matches)

    def delete_tree(self, original: Any, path: bytes) -> None:
        if os.path.isdir(local := os.fsdecode(path).removeprefix("file://")):
            shutil.rmtree(local)  # TensorFlow's would follow our links.
        else:
            original(self.locate(path, Use.RENAME))

    def matches(self, original: Any, pattern: bytes) -> list[str]:
        found = original(self.locate(pattern, _READ) if os.path.isabs(pattern) else pattern)
        return [self.view.name(os.fsdecode(path)) for path in found]

    def hdf5(
        self, original: Any, file: Any, /, name: Any, mode: str = "r", *a: Any, **k: Any
    ) -> Any:
        use = {"r": _READ, "w": Use.REWRITE}.get(mode, Use.EDIT)
        return original(file, self.locate(name, use), mode, *a, **k)

    def tensor(self, paths: Any, use: Use) -> Any:
        import numpy as np
        import tensorflow as tf

        paths = tf.convert_to_tensor(paths, tf.string)
        if use is _READ:  # Stays in the graph, since input pipelines read this way.
            changed = "|".join(re.escape(f.rstrip("/")) for f in self.view.changed_folders())
            return tf.strings.regex_replace(paths, f"^({changed})/", rf"{self.view.root}\1/")
        locate = np.vectorize(lambda path: self.locate(path, use), [object])
        if (known := tf.get_static_value(paths)) is not None:
            return tf.constant(locate(np.asarray(known, object)), tf.string)
        return tf.ensure_shape(tf.numpy_function(locate, [paths], tf.string), paths.shape)

    def op(self, use: Use, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        import tensorflow as tf
        from tensorflow.python.saved_model import save_context

        if save_context.in_save_context():  # That graph is being exported, and will not run here.
            return original(*args, **kwargs)
        given = dict(zip(inspect.signature(original).parameters, args, strict=False)) | kwargs
        given |= {name: self.tensor(given[name], use) for name in filter(_PATHS.fullmatch, given)}
        result = original(**given)
        if "pattern" in given:
            return tf.strings.regex_replace(result, f"^{re.escape(self.view.root)}", "")
        return result

    def ops(self, modules: list[Any]) -> None:
        (module,) = modules
        for name in dir(module):
            for kinds, use in _OPS.items():
                if name[0] != "_" and re.fullmatch(kinds, name.replace("_", ""), re.IGNORECASE):
                    wrap(module, name, functools.partial(self.op, use))


def install(view: View, refuse: Callable[[str], NoReturn]) -> None:
    libraries = _Libraries(view, refuse)
    for name in _FUNCTIONS.keys() - sys.modules.keys():
        after_import([name], libraries.functions)
    for name in _OP_MODULES.split():
        after_import([f"{_TF}ops.gen_{name}_ops"], libraries.ops)
    after_import(["h5py"], lambda loaded: wrap(loaded[0].File, "__init__", libraries.hdf5))
