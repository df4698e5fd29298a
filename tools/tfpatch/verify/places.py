"""Finds lines of the user's own code, as `file:number`."""

import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from tfpatch import Error

_OURS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_GENERATED = re.compile(r"(site|dist)-packages|__autograph_generated|^<frozen")
_PATCHED = re.compile(r"[/\\]files[/\\](tensorflow|keras|tf_keras)[/\\]")  # In an overlay.
_MIRRORED = re.compile(r".*/tfpatch-view\d+")


def is_users(file: str) -> bool:
    return not (file.startswith(_OURS) or _GENERATED.search(file) or _PATCHED.search(file))


def _last(frames: Iterable[tuple[str, Any]]) -> str:
    last = next((f"{file}:{line}" for file, line in reversed([*frames]) if is_users(file)), "")
    return _MIRRORED.sub("", last)


def running() -> str:
    """The user's line that is running."""
    return _last((frame.filename, frame.lineno) for frame in traceback.extract_stack())


def caller() -> str:
    """The same in traced code: TensorFlow's stack undoes AutoGraph's rewriting."""
    from tensorflow.python.util import tf_stack

    return _last((frame.filename, frame.lineno) for frame in tf_stack.extract_stack())


def definitions(*functions: Any) -> list[str]:
    """Where those are defined that are the user's."""
    codes = [getattr(inspect.unwrap(function), "__code__", None) for function in functions]
    found = [_last([(code.co_filename, code.co_firstlineno)]) for code in codes if code]
    return [line for line in found if line]


def failure(error: BaseException) -> dict[str, str]:
    """An error's gist, the user's line that it cites last, and the op if XLA lacks one."""
    text = "".join(traceback.format_exception(error))
    lacking = re.search(r"No registered '(\w+)' OpKernel for XLA", text)
    lines = re.sub(r'(?m)\x1b\[\d+m|^( *)File ".*\n(\1 +.*\n)?', "", str(error)).splitlines()
    # Keras and TensorFlow wrap a message in headings, indented stacks and lists of arguments.
    noise = r"\s*$|\s+• |Stack trace|Graph execution|Detected at|in user code|Arguments rec"
    gist = [line.strip() for line in lines if not re.match(noise, line)]
    message = f"XLA cannot compile {lacking[1]}" if lacking else " ".join(gist)[:280]
    # XLA's messages leave out the start of each path.
    files = [str(vars(module).get("__file__")) for module in [*sys.modules.values()] if module]
    cited = re.findall(r'File "([^"]+)", line (\d+)', text)
    whole = [(next((f for f in files if f.endswith(os.sep + end)), end), n) for end, n in cited]
    return {
        "message": f"{type(error).__name__}: {message}",
        "line": _last(whole),
        "op": lacking[1] if lacking else "",
        "traceback": text,
        "refusal": str(error) if isinstance(error, Error) else "",  # Ours, and so no finding.
    }
