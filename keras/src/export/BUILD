load("//tools/bazel:defs.bzl", "series_package")

# One test target for each test of this folder in //:series.toml.
series_package()
