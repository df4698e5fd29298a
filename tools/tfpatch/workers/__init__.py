"""The launcher: a command as several TensorFlow workers on this machine.

This room imports no other.
"""

from tfpatch.workers.processes import Failed, Line, Workers, run, show

__all__ = ["Failed", "Line", "Workers", "run", "show"]
