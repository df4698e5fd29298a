"""What is installed here, and which official files lie behind it.

`distributions` finds the packages, `record` reads and writes what a wheel says of itself, and
`undo` takes patches off. This room imports `series`.
"""

from tfpatch.installed.distributions import Install, find, strangers, survey, tests, versions

__all__ = ["Install", "find", "strangers", "survey", "tests", "versions"]
