import pytest

from tfpatch.checkouts import merge

THEIRS = '''\
"""Their tests."""

from absl.testing import parameterized

from tensorflow.python.eager import context
from tensorflow.python.platform import test as test_lib


class TheirTest(test_lib.TestCase):
  pass


if __name__ == "__main__":
  test_lib.main()
'''
OURS = '''\
"""Our tests."""

import os

import numpy as np

from tensorflow.python.distribute import test_util
from tensorflow.python.ops import math_ops
from tensorflow.python.platform import test


# A test.
class OurTest(test.TestCase):
  x = ("é test", test.a, test.b)


if __name__ == "__main__":
  test_util.split()
  test.main()
'''
BOTH = '''\
"""Their tests."""

import os

from absl.testing import parameterized
import numpy as np

from tensorflow.python.distribute import test_util
from tensorflow.python.eager import context
from tensorflow.python.ops import math_ops
from tensorflow.python.platform import test as test_lib


class TheirTest(test_lib.TestCase):
  pass


# A test.
class OurTest(test_lib.TestCase):
  x = ("é test", test_lib.a, test_lib.b)


if __name__ == "__main__":
  test_util.split()
  test_lib.main()
'''


def test_our_tests_follow_theirs_once():
    assert merge.tests(THEIRS, OURS) == BOTH
    assert merge.tests(BOTH, OURS) == BOTH


def test_files_without_a_main_block():
    theirs, ours, both = (text.split("\n\nif __name__")[0] for text in (THEIRS, OURS, BOTH))
    assert merge.tests(theirs, ours) == both


@pytest.mark.parametrize(
    "swap",
    [
        ("OurTest", "TheirTest"),
        ("import numpy as np", "import numpy as context"),
        ("test.main()", "test_util.main()"),
    ],
)
def test_no_merge_where_one_would_hide_or_change_the_other(swap):
    assert merge.tests(THEIRS, OURS.replace(*swap)) is None
