load("//tools/bazel:defs.bzl", "pytest_package")

exports_files(["conftest.py"])

filegroup(
    name = "sources",
    srcs = glob(
        [
            "**/*.json",
            "**/*.py",
        ],
        exclude = [
            "**/*_test.py",
            "conftest.py",
        ],
    ),
    visibility = ["//visibility:public"],
)

pytest_package(data = [
    "checkouts/build_files_test.py",
    "checkouts/export_test.py",
    "conftest.py",
])
