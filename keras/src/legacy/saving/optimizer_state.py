"""Restores an optimizer from the list of values in a legacy H5 file."""

from __future__ import annotations

from typing import Any


def assign(optimizer: Any, unbuilt: list[Any], values: list[Any]) -> None:
    """Assigns `values`, or raises `ValueError` if they are for other slots.

    Args:
        optimizer: The optimizer, which is built.
        unbuilt: The variables that it had before. One that is saved before its
            first step has only those.
        values: The saved values, in the order of the variables.
    """
    shapes = [tuple(value.shape) for value in values]
    for variables in (optimizer.variables, unbuilt):
        if [tuple(variable.shape) for variable in variables] == shapes:
            for variable, value in zip(variables, values):
                variable.assign(value)
            return
    if shapes[:1] == [()]:  # Every release saves the number of steps first.
        optimizer.variables[0].assign(values[0])
    raise ValueError("The optimizer was saved with other variables.")
