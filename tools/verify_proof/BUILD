load("//tools/bazel:defs.bzl", "pytest_package")

pytest_package(data = glob(["*.py"]))
