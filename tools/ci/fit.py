"""Checks that the series applies to official wheels, and that the result compiles.

Arguments are requirements or wheels; by default it takes every minor release of the series.
"""

import ast
import sys

from tfpatch import series
from tfpatch.wheels import download, wheel


def everything(loaded: series.Series) -> list[tuple[str, str]]:
    """Requirements, each with a Python that has its wheel."""
    tensorflows = [(row.wheels[0], row.python[0]) for row in loaded.releases if "-" not in row.name]
    others = [
        (f"{package.distributions[0]}=={package.oldest.major}.{minor}.*", "3.12")
        for package in loaded.packages
        if package.name != "tensorflow"
        for minor in range(package.oldest.minor, package.newest.minor + 1)
    ]
    return tensorflows + others


def check(source: wheel.Official) -> None:
    plan = source.plan
    patches = [step.patch for step in plan.steps]
    # Whole, and with each patch left out; `status` has to see either for what it is.
    for without in [[], *([patch.name] for patch in patches)]:
        kept = {patch.name for patch in patches} - {*without, *series.dependants(patches, without)}
        stock, found = plan.peel(plan.apply(source.files, without))
        if stock != source.files or set(found) != kept:
            sys.exit(f"{plan}: the patches cannot be told apart or undone, without {without}")
    for path, data in plan.apply(source.files).items():
        compile(ast.parse(data, path, feature_version=(3, 8)), path, "exec")
    print(f"{plan}: {len(patches)} patches fit", flush=True)


def main(arguments: list[str]) -> None:
    loaded = series.load()
    for argument, python in [(a, "") for a in arguments] or everything(loaded):
        options = ["--quiet", *download.platform_options([], python)]
        with (
            download.wheels(loaded, [argument], options) as (path,),
            wheel.official(loaded, path) as source,
        ):
            check(source)


if __name__ == "__main__":
    main(sys.argv[1:])
