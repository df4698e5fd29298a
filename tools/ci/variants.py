"""Tests, on a release that takes it, what the newest Keras 3 does not take.

That is each variant, whose quick tests run on all of Keras's patches and stock TensorFlow, and each
patch that is upstream by now, which gets its whole proof. Variants for other packages need a
TensorFlow of their own, so the `ci` rows of series.toml cover them.
"""

import argparse
import subprocess
import sys
import tempfile

import forks
import prove
from packaging.version import Version

from tfpatch import installed, run, series
from tfpatch.series import plan


def is_taken(variant: series.Variant, patch: series.Patch, release: Version) -> bool:
    """Whether the release takes all of the variant, with no other replacing a hunk of it."""
    taken = patch.variant_for(release)
    return bool(taken and release in variant.releases and set(variant.hunks) <= set(taken.hunks))


def cover(loaded: series.Series) -> dict[Version, list[series.Patch]]:
    """Few Keras releases that between them take all of that, each with the patches to test."""
    (package,) = [package for package in loaded.packages if package.name == "keras"]
    releases = [Version(f"3.{n}") for n in range(package.oldest.minor, package.newest.minor + 1)]
    skipped = {release: plan.make(loaded, "keras", release).skipped for release in releases}
    takers = []
    for patch in (patch for patch in loaded.patches if patch.package == "keras"):
        takes = [release for release in releases if patch.name not in skipped[release]]
        takers += [(patch, takes)] * (package.newest not in takes)
        for variant in patch.hunk_variants:
            takers.append((patch, [r for r in takes if is_taken(variant, patch, r)]))
    chosen: dict[Version, dict[str, series.Patch]] = {}
    # A variant for checkouts between two releases has no wheel to run on.
    for patch, takes in sorted((t for t in takers if t[1]), key=lambda pair: pair[1][-1]):
        release = next((release for release in chosen if release in takes), takes[-1])
        chosen.setdefault(release, {})[patch.name] = patch
    return {release: list(patches.values()) for release, patches in chosen.items()}


def jobs(loaded: series.Series, site: str, patches: list[series.Patch]) -> list[forks.Job]:
    """For the Keras in the folder `site`."""
    sys.path.insert(0, site)
    installs = installed.find(loaded)
    sys.path.remove(site)
    (keras,) = [install.plan for install in installs if install.plan.package.name == "keras"]
    gone = plan.make(loaded, "keras", keras.package.newest).skipped
    found = [j for p in patches if p.name in gone for j in prove.jobs(loaded, installs, p, False)]
    tests = {test for patch in patches if patch.name not in gone for test in patch.tests}
    if quick := sorted(tests.difference(loaded.slow_tests)):
        wanted = run.patched(installs, series.all_but(loaded.patches, keras.digests))
        found.append(forks.Job("variants pass on stock TensorFlow", wanted, quick, False, True))
    return [job._replace(title=f"{keras}: {job.title}", site=site) for job in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, metavar="N", help="N patches, changed ones first")
    size = parser.parse_args().sample
    loaded, found = series.load(), []
    covered = cover(loaded)
    if size:
        unique = {patch.name: patch for patches in covered.values() for patch in patches}
        taken = prove.sample(loaded, [*unique.values()], size)
        covered = {r: some for r, ps in covered.items() if (some := [p for p in ps if p in taken])}
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    with tempfile.TemporaryDirectory() as scratch:
        for release, patches in covered.items():
            site = f"{scratch}/{release}"
            wheels = [f"keras=={release}.*", "dm-tree"]  # Keras 3.0 imports the second.
            subprocess.run([*pip, "--target", site, *wheels], check=True)
            found += jobs(loaded, site, patches)
        forks.run(found)


if __name__ == "__main__":
    main()
