"""Runs the quick tests of each Keras 3 variant on a release that takes it.

Those releases go before the installed Keras on the path. Variants for other packages need a
TensorFlow of their own, so the `ci` rows of series.toml cover them.
"""

import os
import subprocess
import sys
import tempfile

from packaging.version import Version

from tfpatch import series


def is_taken(variant: series.Variant, patch: series.Patch, release: Version) -> bool:
    """Whether the release takes all of the variant, with no other replacing a hunk of it."""
    taken = patch.variant_for(release)
    return bool(taken and release in variant.releases and set(variant.hunks) <= set(taken.hunks))


def cover(loaded: series.Series) -> dict[Version, set[str]]:
    """Few Keras releases that between them take every variant, each with the tests to run."""
    (package,) = [package for package in loaded.packages if package.name == "keras"]
    releases = [Version(f"3.{n}") for n in range(package.oldest.minor, package.newest.minor + 1)]
    takers = [
        (patch, [r for r in releases if is_taken(variant, patch, r)])
        for patch in loaded.patches
        if patch.package == "keras"
        for variant in patch.hunk_variants
    ]
    chosen: dict[Version, set[str]] = {}
    # A variant for checkouts between two releases has no wheel to run on.
    for patch, takes in sorted((t for t in takers if t[1]), key=lambda pair: pair[1][-1]):
        release = next((release for release in chosen if release in takes), takes[-1])
        chosen.setdefault(release, set()).update(set(patch.tests) - set(loaded.slow_tests))
    return chosen


def main() -> None:
    for release, tests in cover(series.load()).items():
        print(f"Keras {release}", flush=True)
        with tempfile.TemporaryDirectory() as site:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            wheels = [f"keras=={release}.*", "dm-tree"]  # Keras 3.0 imports the second.
            subprocess.run([*pip, "--target", site, *wheels], check=True)
            run = [sys.executable, "-m", "tfpatch", "run", "--", "pytest", "-q", "-m", "not slow"]
            subprocess.run(
                [*run, *sorted(tests)], env=dict(os.environ, PYTHONPATH=site), check=True
            )


if __name__ == "__main__":
    main()
