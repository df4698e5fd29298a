import re
from types import SimpleNamespace

import pytest
from packaging.version import Version

from tfpatch import installed, series
from tfpatch.series import plan

REAL = series.load()


@pytest.mark.parametrize("row", REAL.releases, ids=lambda row: row.name)
def test_a_release_has_the_support_files_that_its_tests_import(row):
    wheels = [wheel.removesuffix(".*").split("==") for wheel in row.wheels]
    plans = [plan.make(REAL, name, Version(version)) for name, version in wheels]
    given = {file for p in plans for step in p.steps for file in step.patch.support}
    absent = {file for patch in REAL.patches for file in patch.support} - given
    for test in installed.tests(REAL, [SimpleNamespace(plan=p) for p in plans]):
        imports = re.findall(r"^from (\S+) import (\w+)", REAL.read(test).decode(), re.MULTILINE)
        assert not absent & {f"{top.replace('.', '/')}/{name}.py" for top, name in imports}, test
