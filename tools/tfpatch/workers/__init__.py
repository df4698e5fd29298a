"""The launcher: a command as several TensorFlow workers on this machine.

`ports` keeps other hosts out, `cluster` makes each worker's environment, `processes` starts and
ends them, and `command` is `tfpatch run --workers`. This room imports no other. In-tree tests get
a copy of `ports`, so it imports nothing of ours, runs on Python 3.7 and keeps to 80 columns.
"""

from tfpatch.workers.command import show
from tfpatch.workers.processes import Failed, Line, Workers

__all__ = ["Failed", "Line", "Workers", "show"]
