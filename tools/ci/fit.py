"""Checks that the series applies to official wheels, and that the result compiles.

Arguments are requirements or wheels; by default it takes the releases below.
"""

import ast
import sys

from tfpatch import download, series, wheel

# For TensorFlow's large wheels: the first after each change to the touched code, and the newest.
TENSORFLOW = ["2.12", "2.13", "2.14", "2.15", "2.16", "2.18", "2.22"]
KERAS = ["2.12", "2.13", "2.14", "2.15", *(f"3.{minor}" for minor in range(17))]
TF_KERAS = [f"2.{minor}" for minor in range(15, 23)]
RELEASES = {"tensorflow-cpu": TENSORFLOW, "keras": KERAS, "tf-keras": TF_KERAS}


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
    everything = [f"{name}=={v}.*" for name, versions in RELEASES.items() for v in versions]
    for argument in arguments or everything:
        with (
            download.wheels(loaded, [argument], ["--quiet"]) as (path,),
            wheel.official(loaded, path) as source,
        ):
            check(source)


if __name__ == "__main__":
    main(sys.argv[1:])
