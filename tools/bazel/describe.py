"""Prints, as JSON, what Bazel has to know of the series and of this environment."""

import json
import sysconfig
from pathlib import Path

from tfpatch import installed, series


def main() -> None:
    loaded = series.load()
    installs = installed.find(loaded)
    site = Path(sysconfig.get_path("purelib"))
    inputs = [*site.glob("*.dist-info/RECORD")]
    inputs += [install.root / path for install in installs for path in install.files]
    folder = Path(sysconfig.get_path("data"), "official-wheels")
    stems = [f"{i.plan.distribution.replace('-', '_')}-{i.plan.version}-" for i in installs]
    description = {
        "tests": loaded.tests,
        "applicable": installed.tests(loaded),
        "site": str(site),
        "inputs": sorted(map(str, inputs)),
        "wheels": [str(path) for stem in stems for path in sorted(folder.glob(f"{stem}*.whl"))],
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()
