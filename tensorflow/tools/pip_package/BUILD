load("//tools/bazel:defs.bzl", "patched_wheels", "series_package")

series_package()

# Upstream's label. The wheels appear in bazel-bin/tensorflow/tools/pip_package/wheel_house.
patched_wheels(name = "wheel")
