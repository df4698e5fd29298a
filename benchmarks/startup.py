"""Times `activate()` and `status --require` against `import tensorflow`.

Run it as `python benchmarks/startup.py`, beside stock wheels, on Linux.
"""

from wheels import PYTHON, TFPATCH, compare, measure

ACTIVATE = "import tfpatch; tfpatch.activate()"
GATE = "import sys; from tfpatch import cli; sys.exit(cli.main(['status', '--require']) > 1)"


def main() -> None:
    jobs = {
        "import tensorflow": lambda: measure(PYTHON, "-c", "import tensorflow"),
        "import tensorflow again": lambda: measure(PYTHON, "-c", "import tensorflow"),
        "activate() and import": lambda: measure(PYTHON, "-c", f"{ACTIVATE}; import tensorflow"),
        "activate() alone": lambda: measure(PYTHON, "-c", ACTIVATE),
        "status --require": lambda: measure(PYTHON, "-c", GATE),
        "run -- true": lambda: measure(*TFPATCH, "run", "--", "true"),
    }
    stock, again, active, _, status, _ = compare(jobs, 21)
    for clock in ("wall", "cpu"):
        base, noise, both, gate = (getattr(c, clock) for c in (stock, again, active, status))
        print(f"  {clock}: activated import {both / base:.3f} x stock (noise {noise / base:.3f});")
        print(f"    status 1/{base / gate:.0f}")


if __name__ == "__main__":
    main()
