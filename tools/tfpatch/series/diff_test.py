import subprocess

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tfpatch import Error
from tfpatch.series import diff

PATCH = "Subject\n\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"
HUNKS = diff.parse(PATCH)[1]
FILES = st.lists(st.sampled_from(["a", "b", "", "import c", "--- a/x", "é"]), min_size=1).map(
    lambda lines: "".join(f"{line}\n" for line in lines).encode()
)


def test_a_hunk_may_move():
    assert diff.apply(b"x\ny\na\nb\nc\nz", HUNKS) == b"x\ny\na\nB\nc\nz"


@pytest.mark.parametrize("end", [" \n", "\n", ""])
def test_last_blank_context_line_however_an_editor_left_it(end):
    hunks = diff.parse(PATCH.replace(" c\n", end))[1]
    assert diff.apply(b"a\nb\n\nd\n", hunks) == b"a\nB\n\nd\n"
    with pytest.raises(diff.Misfit):
        diff.apply(b"a\nb\nc\n", hunks)


def test_crlf_is_kept():
    assert diff.apply(b"a\r\nb\r\nc\r\n", HUNKS) == b"a\r\nB\r\nc\r\n"


@pytest.mark.parametrize(
    "data, reason",
    [(b"a\nb\nC\n", "nowhere"), (b"a \nb\nc\n", "nowhere"), (b"a\nb\nc\n" * 2, "2 places")],
)
def test_no_fuzz_and_no_look_alikes(data, reason):
    with pytest.raises(diff.Misfit, match=reason):
        diff.apply(data, HUNKS)


def test_hunks_may_not_overlap():
    with pytest.raises(diff.Misfit, match="overlaps"):
        diff.apply(b"a\nb\nc\n", HUNKS * 2)


@pytest.mark.parametrize(
    "old, new, reason",
    [
        ("--- a/f", "--- f", "no diff"),
        ("+++ b/f", "+++ b/g", "line 4 should be"),
        ("+B\n", "", "does not have the lines"),
        (" c\n", " c\n+d\n", "line 10 belongs to no hunk"),
        ("-1,3", "-1,0", "no old line"),
        ("Subject", "", "no header"),
    ],
)
def test_malformed(old, new, reason):
    with pytest.raises(Error, match=reason):
        diff.parse(PATCH.replace(old, new))


@settings(
    derandomize=True, database=None, deadline=None, max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)  # fmt: skip
@given(before=FILES, after=FILES)
def test_made_patches_apply_both_ways_and_with_git(here, before, after):
    assume(before != after)
    text = diff.render("Subject", diff.make("f", before, after))
    hunks = diff.parse(text)[1]
    assert diff.apply(before, hunks) == after
    assert diff.apply(after, [hunk.reversed() for hunk in hunks]) == before
    (here / "f").write_bytes(before)
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=text.encode(), check=True)
    assert (here / "f").read_bytes() == after
