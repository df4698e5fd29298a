"""The manual's links lead somewhere, and each page's first example runs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tfpatch import installed, run, series

ROOT = Path(__file__).absolute().parents[2]
PAGES = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/*.md"))
PAGES += ["FIX_105334.md", "PR_120986.md"]
BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
# These would change the environment or a checkout, or take minutes.
RUN_ELSEWHERE = {
    "docs/contributing.md": "tools/tfpatch/editing/workspace_test.py",
    "docs/environments.md": "tools/tfpatch/wheels/swap_test.py",
    "docs/upstream.md": "tools/tfpatch/checkouts/export_test.py",
    "docs/verify.md": "tools/verify_proof/verify_test.py",
    "PR_120986.md": "examples/xla_drift_test.py",
}

pytestmark = pytest.mark.skipif(not (ROOT / "README.md").exists(), reason="Bazel has no manual")


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", [*PAGES, "README.md", "CHANGELOG.md"])
def test_links(name):
    page, broken = ROOT / name, []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [page for page in PAGES if page not in RUN_ELSEWHERE])
def test_the_first_example_runs(name, tmp_path):
    loaded = series.load()
    if not any("keras_trainer_loops" in i.plan.digests for i in installed.survey(loaded)[0]):
        pytest.skip("the examples need Keras 3.8 or later")
    language, code = BLOCK.search((ROOT / name).read_text(encoding="utf-8")).groups()
    for folder in ("examples", "benchmarks", "tensorflow"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
    subprocess.run(command, cwd=tmp_path, env=run.environment(loaded), check=True)
