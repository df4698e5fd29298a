"""The series, and the pure step: a release's files and the series give the patched files.

`read` turns series.toml (`schema`) and the patch files (`diff`) into a `model.Series`. `plan` is
the step. This room imports no other.
"""

from tfpatch.series.model import Patch, Series, Variant, all_but, dependants, escapes, with_needs
from tfpatch.series.read import load

__all__ = ["Patch", "Series", "Variant", "all_but", "dependants", "escapes", "load", "with_needs"]
