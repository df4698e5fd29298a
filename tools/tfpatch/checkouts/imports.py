"""Keeps the imports of an exported Keras file in the order that Keras's Ruff settings ask for.

A patch adds its import at a line that every release has, whatever other patches add there.
"""

import bisect
import re

from tfpatch.series.diff import Hunk

_IMPORT = r"^from keras\S* import (?:\([^)]*\))?.*\n"
_CHANGE = re.compile(r" .*|[+-](from keras.*|import .*|    \w+,|\)|)")


def in_order(before: str, after: str) -> str:
    """`after`, with the imports that `before` lacks moved to their places in their blocks."""

    def sort(block: re.Match[str]) -> str:
        statements = re.findall(_IMPORT, block[0], re.MULTILINE)
        placed = [statement for statement in statements if statement in before]
        for added in (statement for statement in statements if statement not in before):
            bisect.insort(placed, added, key=lambda text: re.findall(r"[\w.]+", text))
        return "".join(placed)

    return re.sub(f"(?:{_IMPORT})+", sort, after, flags=re.MULTILINE)


def may_move(hunk: Hunk) -> bool:
    """Whether the hunk changes only imports, so that `in_order` can part it from its context."""
    adds = any(line.startswith("+from keras") for line in hunk.lines)
    return adds and all(map(_CHANGE.fullmatch, hunk.lines))
