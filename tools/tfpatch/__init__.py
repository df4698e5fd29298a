"""Delivers a series of Python fixes to TensorFlow and Keras as patched wheels."""

import sys


class Error(Exception):
    """A failure that the user can act on; reported without a traceback."""


def warn(message: str) -> None:
    print(f"tfpatch: warning: {message}", file=sys.stderr)
