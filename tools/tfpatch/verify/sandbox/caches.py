"""The folders outside scratch space in which a run may leave files."""

import contextlib
import os


def _setting(variable: str, default: str) -> str:
    return os.path.realpath(os.path.expanduser(os.environ.get(variable) or default))


def _downloads() -> list[str]:
    """Else each arm would download its data again."""
    keras, shared = _setting("KERAS_HOME", "~/.keras"), _setting("XDG_CACHE_HOME", "~/.cache")
    for_keras = [_setting("", f"{keras}/{name}") for name in ("datasets", "models")]
    for folder in for_keras:
        if not folder.startswith(os.path.join(os.getcwd(), "")):
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)
    return [
        *for_keras,
        _setting("HF_HOME", f"{shared}/huggingface"),
        _setting("KAGGLEHUB_CACHE", f"{shared}/kagglehub"),
        _setting("TFDS_DATA_DIR", "~/tensorflow_datasets"),
        _setting("CUDA_CACHE_PATH", "~/.nv"),
    ]


def _outside_the_project(folders: list[str]) -> list[str]:
    here = os.path.join(os.getcwd(), "")
    return [f for f in folders if os.path.isdir(f) and not here.startswith(os.path.join(f, ""))]


def find(tools_cache: str) -> tuple[list[str], list[str]]:
    """The tool's own cache, which `activate()` fills, and the libraries' download caches."""
    return _outside_the_project([os.path.realpath(tools_cache)]), _outside_the_project(_downloads())
