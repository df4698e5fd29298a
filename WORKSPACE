workspace(name = "tfpatch")

load("//tools/bazel:installed.bzl", "installed")

installed(name = "installed")
