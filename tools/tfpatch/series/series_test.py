import re

import pytest
from packaging.version import Version

from tfpatch import series
from tfpatch.conftest import SERIES_FILES, TOOLS, make_wheel, write
from tfpatch.series import plan

REAL = series.load()


def files(patch):
    return patch.variants + patch.hunk_variants


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        ("series.toml", "revision = 3", "revision = ", "series.toml: Invalid value"),
        ("series.toml", "revision = 3", 'revision = "3"', "got `str` - at `$.revision`"),
        ("series.toml", "modules =", "module =", "unknown field `module` - at `$.patch[0]`"),
        ("series.toml", 'package = "keras"', "", "colour needs a `package` or a `group`"),
        ("series.toml", 'package = "keras"', 'package = "jax"', "unknown package 'jax'"),
        ("series.toml", '"colour"', '"answer"', "two patches are named answer"),
        ("series.toml", '">=2.22"', '"2.22"', "Invalid specifier"),
        ("series.toml", '"3.16"', '"new"', "Invalid version"),
        ("series.toml", 'modules = ["toy/helper.py"]', 'needs = ["greeting"]', "not before it"),
        ("series.toml", '"toy/helper.py"', '"toy/absent.py"', "toy/absent.py does not exist"),
        ("series.toml", '"toy/helper.py"', '"../helper.py"', "not a relative path"),
        ("series.toml", "toy/answer.patch", "toy/absent.patch", "cannot read"),
        ("toy/answer.patch", "-    return 41\n", "", "is malformed: the hunk at line 5"),
        ("toy/answer.patch", "/toy/core.py", "/../core.py", "not a relative path"),
    ],
)
def test_malformed_series(tfpatch, root, file, old, new, message):
    write(root, {file: SERIES_FILES[file].replace(old, new)})
    assert message in tfpatch("status", status=2)


def test_clone_with_crlf_and_bom_builds_the_same_wheel(tfpatch, here):
    windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in SERIES_FILES.items()}
    source = make_wheel(here)
    tfpatch("wheel", source, "--out", "a")
    tfpatch("wheel", source, "--out", "b", series=write(here / "windows", windows))
    assert next(here.glob("a/*")).read_bytes() == next(here.glob("b/*")).read_bytes()


def test_real_series_names_every_patch_file():
    named = {variant.file for patch in REAL.patches for variant in files(patch)}
    folders = [REAL.root / name for name in ("tensorflow", "keras", "tf_keras")]
    found = {p.relative_to(REAL.root).as_posix() for f in folders for p in f.rglob("*.patch")}
    assert found == named


def test_real_headers_read_as_commit_messages():
    for variant in (variant for patch in REAL.patches for variant in patch.variants):
        assert re.match(r".{10,72}\n\n\S", variant.header), variant.file


def test_real_headers_agree_with_the_series_on_what_upstream_has():
    for patch in REAL.patches:
        expected = "Forwarded: not-needed" if patch.frozen else "Forwarded: (?!not-needed)"
        if patch.upstream:
            first = str(patch.upstream).removeprefix(">=")
            expected = rf"Applied-Upstream: {re.escape(first)}\b"
        for variant in patch.variants:
            fields = re.findall(r"^(?:Forwarded|Applied-Upstream): .*", variant.header, re.M)
            assert len(fields) == 1 and re.match(expected, fields[0]), (variant.file, expected)


FRAMES = re.compile(
    r"\b(_getframe|currentframe|_current_frames|(extract|walk)_stack|get(outer|inner)frames"
    r"|inspect\.(stack|trace)|set(trace|profile)|(tb|gi)_frame|f_(back|code|globals|locals))\b"
)


def test_no_real_patch_for_upstream_reads_frames():
    readers = set()
    for patch in REAL.patches:
        lines = [line for file in files(patch) for hunk in file.hunks for line in hunk.lines]
        texts = [line for line in lines if line.startswith("+")]
        texts += [REAL.read(module).decode() for module in patch.modules]
        if any(map(FRAMES.search, texts)):
            readers.add(patch.name)
    marked = [patch.name for patch in REAL.patches if patch.fork_only]
    assert readers and readers - {*marked, *series.dependants(REAL.patches, marked)} == set()


def test_real_series_says_why_wherever_a_patch_stops():
    limits = {patch.name: patch.limit for patch in REAL.patches}
    for package in REAL.packages:
        for minor in range(package.oldest.minor, package.newest.minor + 1):
            version = Version(f"{package.oldest.major}.{minor}")
            release = plan.make(REAL, package.distributions[0], version)
            assert release.steps
            assert all(limits[n] for n, why in release.skipped.items() if why != plan.UPSTREAM)


@pytest.mark.parametrize(
    "folder, indent", [("tensorflow/python/distribute", 2), ("keras/src/backend/tensorflow", 4)]
)
def test_in_tree_tests_get_the_tools_guard(folder, indent):
    text = REAL.read(f"{folder}/ports_test_util.py").decode()
    source = (TOOLS / "tfpatch/workers/ports.py").read_text()
    assert " ".join(text.split()).endswith(" ".join(source.split()))
    assert f"\n{' ' * indent}return sock\n" in text and "tfpatch" not in text


def _release(requirement):
    name, _, version = requirement.partition("==")
    return plan.make(REAL, name, Version(version.removesuffix(".*")))


def test_real_releases_span_the_range_of_tensorflow():
    package = REAL.packages[0]
    minors = range(package.oldest.minor, package.newest.minor + 1)
    listed = {_release(row.wheels[0]).version for row in REAL.releases}
    assert listed == {Version(f"2.{minor}") for minor in minors}


def test_ci_takes_every_variant_that_the_variants_session_does_not():
    plans = [_release(wheel) for row in REAL.releases if row.ci for wheel in row.wheels]
    newest = {package.name: package.newest for package in REAL.packages}
    untried = [
        variant.file
        for patch in REAL.patches
        for variant in patch.hunk_variants
        if patch.package != "keras"
        # One that only the nightlies take is for `nox -s nightly`.
        and str(variant.releases) != f">=2.{newest[patch.package].minor + 1}"
        and not any(p.version in variant.releases and patch.name in p.digests for p in plans)
    ]
    assert untried == []


def test_a_variant_replaces_adds_and_drops_hunks(root):
    def hunk(old, new, label=""):
        return f"--- a/paint/pot.py\n+++ b/paint/pot.py\n@@ -1 +1 @@ {label}\n-{old}\n+{new}\n"

    variants = 'variant."<3.9" = "old.patch"\nvariant."<3.4" = "older.patch"\n'
    write(root, {
        "series.toml": SERIES_FILES["series.toml"] + variants,
        "paint/colour.patch": "Shout\n\n" + hunk("a", "A", "first") + hunk("b", "B", "second"),
        "old.patch": "It was x.\n\n" + hunk("x", "X", "first") + hunk("c", "C"),
        "older.patch": "There was no b.\n\nDrops: second\n",
    })  # fmt: skip
    for release, after in {"3.9": "A B c x", "3.8": "a B C X", "3.3": "a b C X"}.items():
        release_plan = plan.make(series.load(root), "keras", Version(release))
        patched = release_plan.apply({"paint/pot.py": b"a\nb\nc\nx\n"})
        assert patched["paint/pot.py"].decode().split() == after.split()


def test_a_variant_halves_the_indentation_of_the_hunks_that_it_keeps(root):
    file = "--- a/paint/pot.py\n+++ b/paint/pot.py\n"
    kept = "@@ -1,2 +1,2 @@\n     if a:\n-        b  # One.\n+        B  # One.\n"
    write(root, {
        "series.toml": SERIES_FILES["series.toml"] + 'variant."<3.9" = "old.patch"\n',
        "paint/colour.patch": f"Shout\n\n{file}{kept}@@ -3 +3 @@ last\n-    c\n+    C\n",
        "old.patch": f"It was x.\nIndent: 2\n\n{file}@@ -3 +3 @@ last\n-  x\n+  X\n",
    })  # fmt: skip
    release_plan = plan.make(series.load(root), "keras", Version("3.8"))
    patched = release_plan.apply({"paint/pot.py": b"  if a:\n    b  # One.\n  x\n"})
    assert patched["paint/pot.py"] == b"  if a:\n    B  # One.\n  X\n"


def test_a_series_file_that_is_not_utf8(tfpatch, root):
    write(root, {"toy/answer.patch": b"Caf\xe9" + SERIES_FILES["toy/answer.patch"].encode()})
    assert "answer.patch is not UTF-8" in tfpatch("status", status=2)


@pytest.mark.parametrize("old, line", [("\n", 6), ("41\n", 7)])
def test_trailing_spaces_are_named(tfpatch, root, here, old, line):
    padded = SERIES_FILES["toy/answer.patch"].replace(old, old.replace("\n", "  \n"))
    write(root, {"toy/answer.patch": padded})
    printed = tfpatch("wheel", make_wheel(here), status=2)
    assert f"line {line} of toy/answer.patch has trailing spaces" in printed
