"""Shows that a patch's tests fail without it, and pass with only it and what it needs."""

import argparse
import hashlib
import sys
from collections.abc import Sequence

import forks

from tfpatch import installed, run, series
from tfpatch.checkouts.git import Git


def jobs(
    loaded: series.Series, installs: Sequence[installed.Install], patch: series.Patch, fast: bool
) -> list[forks.Job]:
    """The two halves of a patch's proof."""
    name = patch.name
    files = [f for f in patch.tests if not (fast and f in loaded.slow_tests)] or patch.tests
    others = series.all_but(loaded.patches, [name])
    return [
        forks.Job(f"fails without {name}", run.patched(installs, [name]), files, True),
        forks.Job(f"passes with only {name}", run.patched(installs, others), files, False),
    ]


def sample(loaded: series.Series, patches: Sequence[series.Patch], size: int) -> list[series.Patch]:
    """Those that the change touches come first. The commit decides which others follow."""
    git = Git(loaded.root)

    def lines(*args: str) -> list[str]:  # None where there is no such history.
        return git.run(*args).stdout.decode().splitlines()

    head, base = lines("rev-parse", "HEAD"), lines("merge-base", "main", "HEAD")
    changed = {
        *lines("diff", "--name-only", base[0] if base and base != head else "HEAD~", "--"),
        *lines("ls-files", "--others", "--exclude-standard"),
    }

    def rank(patch: series.Patch) -> tuple[bool, bool, bytes]:
        own = [*patch.tests, *(v.file for v in patch.variants + patch.hunk_variants)]
        chance = hashlib.sha256(f"{head} {patch.name}".encode()).digest()
        return changed.isdisjoint(own), changed.isdisjoint(patch.modules + patch.support), chance

    ranked = sorted(patches, key=rank)
    if left := [patch.name for patch in ranked[size:] if not all(rank(patch)[:2])]:
        print(f"Touched, but beyond the sample; prove them by name: {' '.join(left)}")
    return ranked[:size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patches", nargs="*", help="default: all that apply to what is installed")
    parser.add_argument("--fast", action="store_true", help="leave the slow files out")
    parser.add_argument("--sample", type=int, metavar="N", help="N patches, changed ones first")
    args = parser.parse_args()
    loaded = series.load()
    installs = installed.find(loaded)
    applicable = {step.patch.name: step.patch for i in installs for step in i.plan.steps}
    if absent := set(args.patches) - applicable.keys():
        sys.exit(f"These do not apply to what is installed: {', '.join(sorted(absent))}")
    patches = [applicable[name] for name in args.patches or applicable]
    if args.sample:
        patches = sample(loaded, patches, args.sample)
    forks.run([job for p in patches for job in jobs(loaded, installs, p, args.fast)])


if __name__ == "__main__":
    main()
